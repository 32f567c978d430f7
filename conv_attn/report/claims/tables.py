"""The verdicts and the evidence behind them, as tables of text."""

from collections.abc import Iterator, Sequence

from conv_attn.report.claims import attention, prevalence
from conv_attn.report.claims.contrasts import Difference
from conv_attn.report.claims.evidence import Evidence, weigh
from conv_attn.report.claims.paper import ORDERINGS, Verdict
from conv_attn.report.measurements import Crawl, Model
from conv_attn.report.tables import METRICS, Cell, Table, chance, interval
from conv_attn.wording import listed

ATTENTION, PREVALENCE = "The paper's claims on attention", "The paper's claims on the crawl"


def claim_tables(models: Sequence[Model], crawls: Sequence[Crawl], cautions: list[str]) -> Iterator[Table]:
    """One table a question; with several models or crawls, their verdicts side by side and then one table each."""
    by_model = {model.name: attention.attention_verdicts(model) for model in models}
    by_crawl = {crawl.name: prevalence.prevalence_verdicts(crawl) for crawl in crawls if not crawl.settings.is_corpus}
    unchecked = [model.name for model in models if model.is_unchecked]
    controls = [f"No control was run for {listed(unchecked)}."] if unchecked else []
    for title, verdicts, rules, absent in (
        (ATTENTION, by_model, attention.RULES + controls, attention.attention_verdicts(None)),
        (
            PREVALENCE,
            by_crawl,
            prevalence.RULES,
            prevalence.prevalence_verdicts(None if by_crawl else next(iter(crawls), None)),
        ),
    ):
        if len(verdicts) > 1:
            yield _side_by_side(title, verdicts, rules + cautions)
            yield from (_claims(f"{title}: {name}", own, rules + cautions, True) for name, own in verdicts.items())
        elif verdicts:
            yield _claims(title, next(iter(verdicts.values())), rules + cautions, False)
        else:
            yield _claims(title, absent, [], True, f": not measured, since {absent[0].caveats[0]}")


def _claims(title: str, verdicts: list[Verdict], notes: list[str], folded: bool, remark: str = "") -> Table:
    rows = [[one.claim.text, one.claim.paper, one.measured, _cell(one)] for one in verdicts]
    return Table(title + remark, ["Claim", "In the paper", "Measured here", "Verdict"], rows, notes, 4, folded=folded)


def _side_by_side(title: str, verdicts: dict[str, list[Verdict]], notes: list[str]) -> Table:
    rows = [[same[0].claim.text, *map(_cell, same)] for same in zip(*verdicts.values(), strict=True)]
    return Table(title, ["Claim", *verdicts], rows, notes, 1 + len(verdicts))


def _cell(verdict: Verdict) -> Cell:
    return Cell(str(verdict), value=verdict.outcome, caveats="; ".join(verdict.caveats))


def evidence_table(models: Sequence[Model]) -> Table:
    rows = [
        [*([model.name] if len(models) > 1 else []), claim.key, variant, *cells]
        for model in models
        for claim in ORDERINGS
        if not claim.incomparable
        for variant, evidence in (
            {model.main.variant: weigh(model.main)[claim]} | attention.controls_on(model, claim)
        ).items()
        for cells in _contrasts(evidence)
    ]
    labels = [*(["Model"] if len(models) > 1 else []), "Claim", "Variant", "Comparison", "Metric"]
    notes = [
        "Each p has Holm's correction, and for the best head Bonferroni's over all heads too. The interval for a "
        "range of depths errs on the wide side.",
        " ".join(f"{claim.key}: {claim.text}." for claim in ORDERINGS if not claim.incomparable),
    ]
    header = [*labels, "Difference", "p", "Across corpora", "p across corpora"]
    return Table("The differences behind the verdicts", header, rows, notes, len(labels), folded=True)


def _contrasts(evidence: Evidence) -> Iterator[list[str]]:
    for one in evidence.contrasts:
        metric = ", ".join(filter(None, (METRICS[one.metric][0], one.place)))
        yield [f"{one.first} minus {one.second}", metric, *_tested(one.documents), *_tested(one.corpora)]


def _tested(difference: Difference | None) -> list[str]:
    return [interval(vars(difference), "+"), chance(difference.p_value, ".2g")] if difference else ["", ""]
