"""Several people's labels of the same pages: the one that counts, and how far the people agree."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations

from conv_attn.prevalence.audit.cells import Label
from conv_attn.prevalence.results import PairAgreement
from conv_attn.prevalence.settings import UNNAMED


class Opinions:
    def __init__(self, labels: Iterable[tuple[str, Label]] = ()) -> None:
        """Takes page ids and labels, in the order in which they were handed in."""
        self.by_page: dict[str, dict[str, Label]] = {}
        """Each labeller's latest, and the very latest last."""
        self.withdrawn: set[tuple[str, str]] = set()
        """Each page and labeller of a label that was ever taken back."""
        for page_id, label in labels:
            self.add(page_id, label)

    def add(self, page_id: str, label: Label) -> None:
        known = self.by_page.setdefault(page_id, {})
        if (earlier := known.pop(label.by, None)) and earlier.yes is not None and label.yes is None:
            self.withdrawn.add((page_id, label.by))
        known[label.by] = label

    def of(self, by: str) -> dict[str, Label]:
        """That person's answers."""
        return {key: known[by] for key, known in self.by_page.items() if by in known and known[by].yes is not None}

    def counting(self) -> dict[str, Label]:
        """Each page's latest answer, credited to whoever gave it first. Without any, the page is a gap."""
        chosen = {}
        for page_id, known in self.by_page.items():
            answers = [label for label in known.values() if label.yes is not None] or list(known.values())
            latest = answers[-1]
            chosen[page_id] = next(one for one in answers if one.yes == latest.yes and latest.kind in (None, one.kind))
        return chosen

    def agreements(self) -> Iterator[PairAgreement]:
        """Of each two people who have pages in common. Labels without a name may be either's."""
        names = sorted({by for known in self.by_page.values() for by in known} - {UNNAMED})
        for first, second in combinations(names, 2):
            ours, theirs = self.of(first), self.of(second)
            if both := {key: (ours[key], theirs[key]) for key in ours if key in theirs}:
                kinds = [one.kind == other.kind for one, other in both.values() if one.kind and other.kind]
                differing = [key for key, (one, other) in both.items() if one.yes != other.yes]
                yield {
                    "labellers": [first, second],
                    "pages": len(both),
                    "share": 1 - len(differing) / len(both),
                    "kappa": _kappa([(one.yes, other.yes) for one, other in both.values()]),
                    "same_kind": sum(kinds) / len(kinds) if kinds else None,
                    "differing": differing,
                }


def _kappa(pairs: list[tuple[object, object]]) -> float | None:
    """Cohen's. None if both gave every page the same answer."""
    first, second = map(Counter, zip(*pairs, strict=True))
    by_chance = sum(first[answer] * second[answer] for answer in first) / len(pairs) ** 2
    agreed = sum(one == other for one, other in pairs) / len(pairs)
    return (agreed - by_chance) / (1 - by_chance) if by_chance < 1 else None
