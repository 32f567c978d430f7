"""The answers in plain sentences. Which way a sentence goes is the verdict's decision, never the bare value's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from conv_attn.report.claims.attention import attention_verdicts
from conv_attn.report.claims.contrasts import Domains
from conv_attn.report.claims.evidence import weigh
from conv_attn.report.claims.paper import ORDERINGS, PAGES, Ordering
from conv_attn.report.claims.prevalence import prevalence_verdicts
from conv_attn.report.measurements import Crawl, Measurement, Model, other_pairs
from conv_attn.report.prevalence_tables import labellers, share_text
from conv_attn.report.tables import METRICS, Row, interval
from conv_attn.report.themes import theme_interval
from conv_attn.themes.summary import ThemesSummary
from conv_attn.wording import listed, plural, some

LEADS = {
    "distance-web": {
        "holds": "Attention reaches further back in conversation than in web text, as in the paper",
        "reversed": "Attention reaches less far back in conversation than in web text, the reverse of the paper",
        "undecided": "It is undecided whether attention reaches further back in conversation than in web text",
    },
    "entropy-web": {
        "holds": "Attention is spread more widely in conversation than in web text, as in the paper",
        "reversed": "Attention is spread less widely in conversation than in web text, the reverse of the paper",
        "undecided": "It is undecided whether attention is spread more widely in conversation than in web text",
    },
}
SHOWN_PAIRS = 6


@dataclass(frozen=True)
class Answer:
    question: str
    sentences: list[tuple[str, str]]
    """Each with what it rests on."""


def answers(models: Sequence[Model], crawls: Sequence[Crawl], themes: Mapping[str, ThemesSummary]) -> Iterator[Answer]:
    """`themes` has each summary by the words that tell it from the others."""
    for model in models:
        yield Answer(f"How does {model.name} attend to human conversation?", list(_attention(model)))
    for crawl in crawls:
        yield Answer(f"How much of {crawl.name} is human conversation?", list(_prevalence(crawl)))
    for name, summary in themes.items():
        yield Answer(f"How often does the theme change{name}?", [_themes(summary)])


def _attention(model: Model) -> Iterator[tuple[str, str]]:
    main, verdicts = model.main, attention_verdicts(model)
    if not (main.playing("conversation") and main.playing("web")):
        yield (
            "The paper's main comparison is not measured.",
            "It needs a domain with the role conversation and one with the role web. A domain's role is its name, "
            "unless the study sets another.",
        )
        yield from _without_roles(main)
    for claim, verdict in zip(ORDERINGS, verdicts, strict=False):
        if claim.key in LEADS and verdict.outcome != "not measured":
            yield f"{LEADS[claim.key][verdict.outcome]}{verdict.brackets}.", _numbers(main, claim)
    yield from _other_texts(model)
    outcomes = [verdict.outcome for verdict in verdicts]
    tally = (
        f"{outcomes.count(one)} {('holds', 'hold')[outcomes.count(one) > 1] if one == 'holds' else one}"
        for one in ("holds", "reversed", "undecided", "not comparable", "not measured")
        if one in outcomes
    )
    windows = some([f"{one['documents']:,} of {name}" for name, one in main.summary["domains"].items()])
    length = f"{'' if main.settings['length'] == 'matched' else 'up to '}{main.settings['tokens']:,}"
    yield (
        f"Of the paper's {len(verdicts)} claims on attention: {', '.join(tally)}.",
        f"That is for this model, on windows of {length} tokens: {windows}. ± is a 95% interval.",
    )


def _numbers(measurement: Measurement, claim: Ordering) -> str:
    sentences = []
    for one in weigh(measurement)[claim].contrasts:
        heading, unit = METRICS[one.metric]
        first, second = (interval(measurement.summary["domains"][name][one.metric]) for name in (one.first, one.second))
        corpora = f", or {interval(vars(one.corpora), '+')} across corpora" if one.corpora else ""
        sentences.append(
            f"{heading} is {first} {unit} in {one.first} and {second} in {one.second}: a difference of "
            f"{interval(vars(one.documents), '+')}{corpora}."
        )
    return " ".join(sentences)


def _without_roles(measurement: Measurement) -> Iterator[tuple[str, str]]:
    summary = measurement.summary
    pairs = [(name, baseline, one) for baseline, each in summary["differences"].items() for name, one in each.items()]
    for name, baseline, one in pairs[:SHOWN_PAIRS]:
        yield "", f"In {name} minus {baseline}, {_both(one['distance'], one['entropy'], '+')}."
    if len(pairs) > SHOWN_PAIRS:
        yield "", f"The tables give {len(pairs) - SHOWN_PAIRS:,} more comparisons."
    for name, one in summary["domains"].items() if not pairs else ():
        yield "", f"In {name}, {_both(one['distance'], one['entropy'], '')}."


def _other_texts(model: Model) -> Iterator[tuple[str, str]]:
    for measurement, talk, other in list(other_pairs(model))[:SHOWN_PAIRS] if model.main.playing("web") else ():
        domains = Domains(measurement)
        distance, entropy = (vars(domains.contrast(talk, other, one).documents) for one in ("distance", "entropy"))
        short = " Their windows differ in length." if any(map(domains.is_short, (talk, other))) else ""
        own = f" (in the control '{measurement.variant}', with its own sample)" if measurement is not model.main else ""
        yield "", f"In {talk} minus {other}{own}, {_both(distance, entropy, '+')}, for these corpora.{short}"


def _both(distance: Row, entropy: Row, sign: str) -> str:
    return f"distance is {interval(distance, sign)} tokens and entropy {interval(entropy, sign)} nats"


def _prevalence(crawl: Crawl) -> Iterator[tuple[str, str]]:
    counted, audited = crawl.prevalence["counted"], crawl.prevalence.get("audited")
    if not counted["pages"]:
        yield "There is no estimate.", "The scan found no page. The ledger says why."
        return
    language = f" of the language '{crawl.settings.language}'" if crawl.settings.language != "all" else ""
    sample = f"{plural(counted['pages'], 'page')}{language} in {plural(counted['shards'], 'shard')}"
    sample += ", which are all that there are" * crawl.is_census + "; brackets hold 95% intervals"
    if audited:
        shares = f"{share_text(audited)} of pages, which hold {share_text(audited['words'])} of the words"
        labels = f"That rests on {plural(audited['labels'], 'label')} {labellers(audited)}"
        unverified = "Model-labelled and not verified" if audited.get("judge") else "Not verified"
        lead = "Conversation is" if audited["verified"] else f"{unverified}: conversation is"
        yield f"{lead} {shares}.", f"{labels}, from {sample}. {audited['assumption'] or ''}".strip()
        yield "", f"The classifier alone counts {share_text(counted)}, false alarms included."
    else:
        yield (
            f"The classifier calls {share_text(counted)} of pages conversation. That count is not audited.",
            f"Its false alarms can outnumber the real conversations, so the true share is not known. "
            f"It is of {sample}. {counted['assumption'] or ''}".strip(),
        )
    if crawl.settings.is_corpus:
        return
    verdict = next(one for one in prevalence_verdicts(crawl) if one.claim is PAGES)
    stands = verdict if verdict.outcome == "holds" else f"is {verdict}"
    yield "", f"The paper's claim of at most {PAGES.limit:.4%} of pages {stands}."


def _themes(summary: ThemesSummary) -> tuple[str, str]:
    rates = (f"{theme_interval(one['changes'])} times in {name}" for name, one in summary["domains"].items())
    return (
        f"In 1,000 words, {listed(rates)}.",
        "Brackets hold 95% intervals. The paper gives neither a method nor a result for themes, so this has no "
        "verdict; and the splitter misses more changes in speech than in web text.",
    )
