"""What `themes/summary.json` holds: the figures, how the sample was drawn, and what to beware of."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from conv_attn.corpus.sampling import Sample, SampleNotes, reading_cautions
from conv_attn.themes.analysis import Analysis, Figures, Theme
from conv_attn.themes.passages import Passage
from conv_attn.themes.settings import ThemesSettings

MANY_TOKENS_A_WORD = 2.5
MANY_UNKNOWN = 0.02
FEW_GROUPS = 10
FEW_SEGMENTS_A_THEME = 5
LITTLE_OVERLAP = 0.5


class ThemesSummary(Figures):
    words: int
    themes: list[Theme]
    sampling: dict[str, SampleNotes]
    """With the encoder's `tokens_per_word` and `unknown_tokens`."""
    cautions: list[str]


def summarize(
    analysis: Analysis,
    samples: Mapping[str, Sample[Passage]],
    vocabulary: Mapping[str, dict[str, float]],
    settings: ThemesSettings,
) -> ThemesSummary:
    private = [name for name, domain in settings.domains.items() if domain.private]
    summary: Any = {"words": settings.words, **analysis.figures(settings.baselines), "themes": analysis.themes(private)}
    summary["sampling"] = {
        name: {
            "asked": settings.samples,
            "usable": len(sample.items),
            "read": sample.read,
            "skipped": sample.skipped,
            "reading": sample.reading,
            "sources": dict(Counter(passage.source for passage, _ in analysis.domains[name]).most_common()),
            **vocabulary[name],
        }
        for name, sample in samples.items()
    }
    return summary | {"cautions": [*sample_cautions(samples, vocabulary, settings), *_result_cautions(summary)]}


def sample_cautions(
    samples: Mapping[str, Sample[Passage]], vocabulary: Mapping[str, dict[str, float]], settings: ThemesSettings
) -> Iterator[str]:
    """Those that are known before the work starts."""
    fewest = min(len(sample.items) for sample in samples.values())
    if fewest < settings.samples:
        limiting = [name for name, sample in samples.items() if len(sample.items) == fewest]
        yield (
            f"Every domain gives {fewest:,} of the {settings.samples:,} documents asked for: there are no more of "
            f"{settings.words:,} words in {' or '.join(limiting)}."
        )
    for name, fit in vocabulary.items():
        yield from reading_cautions(name, samples[name])
        if settings.domains[name].private:
            yield f"{name} is private, so none of the words that name the themes is taken from it."
        if fit["tokens_per_word"] > MANY_TOKENS_A_WORD or fit["unknown_tokens"] > MANY_UNKNOWN:
            yield (
                f"The encoder may not be made for the language of {name}: it needs {fit['tokens_per_word']:.1f} tokens "
                f"a word, and {fit['unknown_tokens']:.0%} of them are unknown to it. The themes there may mean little."
            )


def _result_cautions(summary: ThemesSummary) -> Iterator[str]:
    for name, domain in summary["domains"].items():
        if domain["groups"] == 1:
            yield f"{name} has one document or group, so it has no intervals."
        elif domain["effective_groups"] < FEW_GROUPS:
            yield f"{name} amounts to fewer than {FEW_GROUPS} documents or groups of one size: its intervals are rough."
    segments, themes = sum(domain["segments"] for domain in summary["domains"].values()), len(summary["themes"])
    if segments < FEW_SEGMENTS_A_THEME * themes:
        yield f"{segments:,} segments are few for {themes:,} themes, so a theme may be no more than one document."
    for baseline, overlaps in summary["overlap"].items():
        for name, overlap in overlaps.items():
            if (overlap["value"] or 0) < LITTLE_OVERLAP:
                yield (
                    f"{name} and {baseline} mostly use different themes (overlap {overlap['value']:.0%}), so their "
                    "difference also reflects how finely each one's themes are divided."
                )
