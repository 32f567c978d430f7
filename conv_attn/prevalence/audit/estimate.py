"""The share of the crawl that is conversation by the audit's labels, whatever the classifier got wrong."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from conv_attn.prevalence.audit.cells import Cell, Label, Labels, Sampled
from conv_attn.prevalence.intervals import OF_A_CRAWL, TRANSCRIPT_WORDS, Hits, Read, estimate, with_unread
from conv_attn.prevalence.results import Share
from conv_attn.prevalence.scan.strata import is_screened_out


@dataclass(frozen=True)
class Population:
    pages: Mapping[str, int]
    """By shard, of those that have any."""
    words: Mapping[str, int]
    unscored_weight: float
    """What a page of the random share stands for; 0 if BERT read every page."""
    duplicates: Collection[str] = ()
    """Sampled pages that `pages` and `words` leave out."""
    read: Read = OF_A_CRAWL


@dataclass(frozen=True)
class Audit:
    """One labeller's view of the sample."""

    cells: Sequence[Cell]
    labels: Labels

    @cached_property
    def labelled(self) -> list[list[Sampled]]:
        """Each cell's pages that the estimate uses, gaps included."""
        return [cell.labelled(self.labels) for cell in self.cells]

    @cached_property
    def answered(self) -> list[list[Sampled]]:
        return [[page for page in pages if self.labels[page.id].yes is not None] for pages in self.labelled]

    @property
    def is_complete(self) -> bool:
        """Whether every cell has an answer. Until then there are limits, but no value."""
        return all(self.answered)

    def weighted(self) -> list[tuple[Sampled, Label, float]]:
        """Each answered page, and the pages of the crawl that it stands for."""
        pairs = zip(self.cells, self.answered, strict=True)
        return [(page, self.labels[page.id], cell.pages / len(pages)) for cell, pages in pairs for page in pages]

    def share(
        self,
        population: Population,
        is_hit: Callable[[Label], bool] = lambda label: bool(label.yes),
        *,
        words: bool = False,
        assume: bool = True,
    ) -> Share:
        """Of pages or of words. Gaps count as no for the lower limit, as yes for the upper, and not for the value."""
        sizes = population.words if words else population.pages
        found = [[page for page in pages if is_hit(self.labels[page.id])] for pages in self.answered]
        gaps = [[page for page in pages if self.labels[page.id].yes is None] for pages in self.labelled]
        possible = [hits + unknown for hits, unknown in zip(found, gaps, strict=True)]
        lengths = [page.words for pages in found for page in pages]
        typical = max(TRANSCRIPT_WORDS, sum(lengths) / max(1, len(lengths))) if words else 1

        def limits(hits: list[list[Sampled]], among: list[list[Sampled]], everywhere: bool) -> tuple[float, ...]:
            by_shard, squares, seen, seen_squares, unknown = dict.fromkeys(sizes, 0.0), 0.0, 0.0, 0.0, 0.0
            largest = max(1.0, population.unscored_weight * everywhere)
            for cell, cell_hits, pages in zip(self.cells, hits, among, strict=True):
                if not everywhere and is_screened_out(cell.stratum):
                    continue
                if not pages:
                    unknown += cell.pages * (cell.mean_words if words else 1)
                    continue
                weight = cell.pages / len(pages)
                largest = max(largest, weight)
                for page in cell_hits:
                    if page.id not in population.duplicates:
                        size = page.words if words else 1
                        by_shard[page.shard] += weight * size
                        squares += (weight * size) ** 2
                        seen, seen_squares = seen + size, seen_squares + weight * size**2
            largest *= typical * (max(largest, population.unscored_weight) > population.read.share)
            counted = Hits(list(by_shard.values()), squares, largest, seen, seen_squares)
            value, low, high = counted.share(list(sizes.values()), population.read.share)
            return value, low, min(1.0, high + unknown / sum(sizes.values()))

        hidden = any(pages for cell, pages in zip(self.cells, found, strict=True) if is_screened_out(cell.stratum))
        result = estimate(
            limits(found, self.answered, True)[0],
            limits(found, self.labelled, True)[1],
            limits(possible, self.labelled, True)[2],
            limits(possible, self.labelled, False)[2] if assume and not hidden else None,
        )
        result = with_unread(result, len(sizes), population.read)
        return result if self.is_complete else result | {"value": None}
