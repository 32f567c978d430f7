"""All that an audit's labels say: the estimate, who made it, the judge's and the classifier's errors, and the kinds."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from conv_attn.definition import AUTHENTIC, OTHER_DIALOGUE
from conv_attn.prevalence.audit.cells import Label, Labels, Sampled, make_cells
from conv_attn.prevalence.audit.estimate import Audit, Population
from conv_attn.prevalence.intervals import fraction_of, part_of_both, proportion_limits, shard_warnings
from conv_attn.prevalence.results import Estimate, Kinds, Share
from conv_attn.prevalence.scan.strata import is_screened_out

MOST_WITHOUT_KIND = 0.01
UNVERIFIED = (
    "The audited figure is a model's and is not verified. One false yes in 1,000 can make it ten times too high. "
    "Have a person check it, with `audit --sheet`."
)


@dataclass(frozen=True)
class Labelling:
    sample: Sequence[Sampled]
    strata: Mapping[str, Counter[str]]
    judge: Labels
    person: Labels
    screened_out: Collection[str] = ()
    """Those of the pages that any sheet offered. The present sample may no longer hold them."""

    @cached_property
    def by_judge(self) -> Audit:
        return Audit(make_cells(self.sample, self.strata, {}), self.judge)

    @cached_property
    def by_person(self) -> Audit:
        return Audit(make_cells(self.sample, self.strata, self.judge), self.person)

    @property
    def chosen(self) -> Audit:
        """A person's labels replace the judge's once they reach every cell."""
        return self.by_person if self.by_person.is_complete or not self.judge else self.by_judge

    @cached_property
    def hidden(self) -> int:
        """Conversations that are known among the screened-out pages, whether or not the estimate uses their labels."""
        labels = {**(self.judge if self.chosen is self.by_judge else {}), **self.person}
        pages = {*self.screened_out, *(page.id for page in self.sample if is_screened_out(page.stratum))}
        return sum(bool(labels[page_id].yes) for page_id in pages & labels.keys())

    def estimate(self, population: Population) -> Estimate:
        audit = self.chosen
        used = [page.id for pages in audit.labelled for page in pages]
        answers = Counter(audit.labels[page_id].yes for page_id in used if page_id not in population.duplicates)
        return {
            **audit.share(population, assume=not self.hidden),
            "words": audit.share(population, words=True, assume=not self.hidden),
            "verified": audit is self.by_person and audit.is_complete,
            "labelled_by": sorted({audit.labels[page_id].by for page_id in used}),
            "pages": sum(population.pages.values()),
            "sample": len(self.sample),
            "labels": answers[True] + answers[False],
            "hits": answers[True],
            "gaps": answers[None],
            "warnings": shard_warnings(len(population.pages), population.read)
            + self._warnings(set(used), answers[None]),
        }

    def details(self, population: Population, threshold: float) -> Mapping[str, object]:
        judge = {"labelled_by": sorted({label.by for label in self.judge.values()}), "verified": False}
        return {
            "judge": self.by_judge.share(population) | judge if self.judge else None,
            "agreement": self._agreement(),
            "classifier": self._classifier(threshold),
            "precision": self._precision_limits(threshold),
            "kinds": self._kinds(population),
        }

    def _warnings(self, used: set[str], gaps: int) -> list[str]:
        audit, warnings = self.chosen, []
        if audit is self.by_judge:
            warnings.append(UNVERIFIED)
        if self.person and not self.by_person.is_complete:
            warnings.append("The sheet's labels do not reach every stratum yet. Fill in a new sheet from its top.")
        if audit is self.by_judge and not audit.is_complete:
            warnings.append("In some stratum the judge has answered no page, so there is no value.")
        if gaps:
            warnings.append(
                f"{gaps:,} pages were passed over or got no answer. They count as no for the lower limit and as yes "
                "for the upper, and the value takes them to be like the answered pages of their stratum."
            )
        if waiting := len(audit.labels.keys() - used):
            warnings.append(
                f"{waiting:,} labels are kept but not used, until the sample holds their pages and those drawn before "
                "them have labels."
            )
        wanted = (page.id for cell in audit.cells if cell.judged is not False for page in cell.members)
        if left := sum(page_id not in audit.labels for page_id in wanted):
            warnings.append(f"{left:,} pages of the sample await their label. Each one narrows the interval.")
        if self.hidden:
            warnings.append(
                f"The audit found {self.hidden} among the pages that the screen left out. "
                "The upper limit therefore assumes nothing about the screen."
            )
        return warnings

    def _agreement(self) -> dict[str, float] | None:
        """Over the pages that both answered, unweighted: the sheet holds every yes but few noes."""
        both = (page.id for page in self.sample if page.id in self.judge and page.id in self.person)
        pairs = Counter((self.judge[page_id].yes, self.person[page_id].yes) for page_id in both)
        counts = {
            "yes_confirmed": pairs[True, True],
            "yes_overturned": pairs[True, False],
            "no_confirmed": pairs[False, False],
            "no_overturned": pairs[False, True],
        }
        pages = sum(counts.values())
        return {"pages": pages, "share": (pairs[True, True] + pairs[False, False]) / pages, **counts} if pages else None

    def _classifier(self, threshold: float) -> dict[str, float | None] | None:
        """The screen and BERT together, on the crawl. Pages that they were trained on are left out."""
        if not self.chosen.is_complete:
            return None
        pages = {(found, yes): 0.0 for found in (False, True) for yes in (False, True)}
        for page, label, weight in self.chosen.weighted():
            if not page.in_training:
                pages[_is_found(page, threshold), bool(label.yes)] += weight
        return {
            "precision": fraction_of(pages[True, True], pages[True, False]),
            "recall": fraction_of(pages[True, True], pages[False, True]),
            "false_alarms": fraction_of(pages[True, False], pages[False, False]),
        }

    def _precision_limits(self, threshold: float) -> dict[str, float] | None:
        answers = self.chosen.weighted() if self.chosen.is_complete else []
        found = [one for one in answers if _is_found(one[0], threshold) and not one[0].in_training]
        if not found:
            return None
        low, high = proportion_limits([weight for *_, weight in found], [bool(label.yes) for _, label, _ in found])
        return {"labels": len(found), "ci_low": low, "ci_high": high}

    def _kinds(self, population: Population) -> Kinds | None:
        """The screen is not made to pass written dialogue, so the other kinds' limits assume nothing about it."""
        audit = self.chosen
        noes = [label for _, label, _ in audit.weighted() if not label.yes]
        if not (audit.is_complete and any(label.kind for label in noes)):
            return None

        # Only noes can lack a kind, so these gaps are not like the answered pages, and many of them leave no value.
        unknown = sum(not label.kind for label in noes)
        by_kind = Audit(
            audit.cells, {key: one if one.yes or one.kind else Label(None) for key, one in audit.labels.items()}
        )

        def share(*kinds: str) -> Share:
            result = by_kind.share(population, lambda label: label.kind in kinds, assume=False)
            return result if unknown <= MOST_WITHOUT_KIND * len(noes) else result | {"value": None}

        talk, other = audit.share(population, assume=not self.hidden), share(*OTHER_DIALOGUE)
        return {
            "shares": {AUTHENTIC: talk} | {kind: share(kind) for kind in OTHER_DIALOGUE},
            "authentic_share_of_dialogue": part_of_both(talk, other),
            "noes_without_kind": unknown,
        }


def _is_found(page: Sampled, threshold: float) -> bool:
    return page.score >= threshold and not is_screened_out(page.stratum)
