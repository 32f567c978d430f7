"""From measured windows to every table. The command and the Python API both end here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conv_attn.attention.estimates import share_interval
from conv_attn.attention.examples import choose_examples
from conv_attn.attention.layout import Columns, Layout
from conv_attn.attention.reducer import Measured, reduce_domain
from conv_attn.attention.sums import WindowSums
from conv_attn.attention.tables import statistics_tables, summarize
from conv_attn.corpus.sampling import Sample
from conv_attn.corpus.windows import Window
from conv_attn.settings import AnalysisSettings, choose_baselines

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase


@dataclass(frozen=True)
class AttentionResults:
    """What a run folder's `attention/` holds."""

    tables: dict[str, Columns]
    """By file name, each as lists by column, which pandas, polars and pyarrow all take."""
    summary: dict[str, Any]
    examples: list[dict[str, Any]]

    def __repr__(self) -> str:
        return f"AttentionResults(domains={list(self.summary['domains'])}, tables={list(self.tables)})"


def analyze(
    samples: dict[str, Sample[Window]],
    sums: Mapping[str, Sequence[WindowSums]],
    tokenizer: PreTrainedTokenizerBase,
    settings: AnalysisSettings,
) -> AttentionResults:
    """All but the table of documents, which grows with the corpus."""
    from conv_attn.attention.embeddings import embedding_tables

    measured = {name: Measured(sample.items, sums[name]) for name, sample in samples.items()}
    layout = Layout.of(next(iter(sums.values()))[0], settings.tokens)
    domains = {name: reduce_domain(one, layout) for name, one in measured.items()}
    baselines = choose_baselines(settings.baseline, domains)
    tables = statistics_tables(domains, baselines, layout) | embedding_tables(measured, layout.layers, settings.seed)
    summary = summarize(domains, baselines, tables)
    summary["sampling"] = {name: _describe(sample, settings) for name, sample in samples.items()}
    examples = choose_examples(measured, tables["ranked_heads"], tokenizer, settings.examples)
    return AttentionResults(tables, summary, examples)


def _describe(sample: Sample[Window], settings: AnalysisSettings) -> dict[str, Any]:
    windows = sample.items
    full = sum(len(window.tokens) == settings.tokens for window in windows)
    examined = len(windows) + sample.skipped.get("too_short", 0)
    exact = len(windows) + sum(sample.skipped.values()) == sample.read
    low, high = (full / examined,) * 2 if exact else share_interval(full, examined)
    return {
        "asked": settings.samples,
        "read": sample.read,
        "skipped": sample.skipped,
        "sources": dict(Counter(window.source for window in windows).most_common()),
        "long_enough": {"value": full / examined, "ci_low": low, "ci_high": high, "examined": examined},
        "grouped": sum(window.group is not None for window in windows),
        "shuffled": sum(window.shuffled for window in windows),
    }
