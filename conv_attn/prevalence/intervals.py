"""A 95% interval for a weighted count of rare hits, in pages that come in shards."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from conv_attn.prevalence.results import Share
from conv_attn.wording import plural

HIDDEN_SHARE = 0.1
ENOUGH_SHARDS = 30
MOST_MISSED = 0.12
"""What a draw of ENOUGH_SHARDS of one size may miss."""
TRANSCRIPT_WORDS = 10_000
"""About an hour of speech. A hit that was not seen is taken to be so long, or as the mean hit if that is longer."""
ASSUMPTION = f"The upper limit assumes that pages that the screen left out hold at most {HIDDEN_SHARE:.0%} of the hits."
ALIKE = "The upper limit assumes that the shards which were not read vary as much as those that were."
# Below this shape a gamma's 97.5% point falls again as its variance grows, and in the end drops under its mean.
MIN_SHAPE = 0.041


class Read(NamedTuple):
    """How much of the population the shards that were read are, by size."""

    share: float = 0
    """1 for a census. Any number of shards is next to nothing of a crawl."""
    missed: float = 0
    """The part of a corpus that may be wholly unlike them."""
    is_rough: bool = False

    @classmethod
    def of(cls, done: Sequence[float], failed: Sequence[float], others: Sequence[float]) -> "Read":
        """From the sizes of a corpus's shards. A draw may miss the largest ones, and a failure is no draw."""
        whole, drawn = sum(done) + sum(failed) + sum(others), len(done) + len(failed)
        unlucky = sorted(others, reverse=True)[: shards_missed(drawn, drawn + len(others))]
        missed = (sum(failed) + sum(unlucky)) / whole
        return cls(sum(done) / whole, missed, missed > MOST_MISSED)

    def of_group(self, part: float) -> "Read":
        """For a group with that part of the pages that were read. All that was missed may belong to it."""
        return self._replace(missed=self.missed and self.missed / (self.missed + (1 - self.missed) * part))

    def is_too_little(self, shards: int) -> bool:
        """To judge the other shards by."""
        return 0 < self.share < 1 and (self.is_rough or shards < ENOUGH_SHARDS)


OF_A_CRAWL = Read()


def gamma_interval(total: float, variance: float, largest_weight: float) -> tuple[float, float]:
    """Fay and Feuer's interval. The upper limit allows for one more hit of the largest weight, seen or not.

    With all weights 1 it is the exact Poisson interval.
    """
    low = special.gammaincinv(total**2 / variance, 0.025) * variance / total if total else 0.0
    mean = total + largest_weight
    shape = max(MIN_SHAPE, mean**2 / (variance + largest_weight**2))
    return float(low), float(special.gammaincinv(shape, 0.975) * mean / shape)


def variance_between_shards(hits: Sequence[float], pages: Sequence[int]) -> float:
    """Of the total, times (t/z)² because few shards estimate it poorly. One shard gives none.

    A large shard pulls the mean towards itself, which Bell and McCaffrey's residuals undo, and uneven shards count as
    fewer, by Kish's formula. Without the two, five uneven shards give a coverage of 90%.
    """
    if len(pages) < 2:
        return 0.0
    shares = np.array(pages) / sum(pages)
    residuals = np.array(hits) - shares * sum(hits)
    freedom = max(1.0, 1 / (shares**2).sum() - 1)
    return float(widening(freedom) * (residuals**2 / (1 - shares)).sum())


def widening(freedom: float) -> float:
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975)) ** 2


@dataclass(frozen=True)
class Hits:
    """A weighted count."""

    by_shard: Sequence[float]
    squares: float
    """The sum of the hits' squared weights."""
    largest: float
    """The largest weight that a hit could have had. 0 if none can have gone unseen."""
    seen: float = 0
    """The hits without their weights."""
    seen_squares: float = 0
    """As `squares`, with each weight taken once."""

    def share(self, sizes: Sequence[int], read: float = 0) -> tuple[float, float, float]:
        """The value and its limits, as fractions of the summed sizes. Of the share `read`, what was seen is certain."""
        total, known = float(sum(self.by_shard)), read * self.seen
        between = variance_between_shards(self.by_shard, sizes)
        variance = max(0.0, self.squares - read * self.seen_squares) + (1 - read) * between
        unseen = max(0.0, total - known) if variance else 0.0
        limits = gamma_interval(unseen, variance, self.largest) if self.largest else (unseen, unseen)
        value, low, high = (min(1.0, one / sum(sizes)) for one in (total, known + limits[0], known + limits[1]))
        return value, low, high


def estimate(value: float, low: float, high: float, high_passed: float | None) -> Share:
    """`high_passed` is the upper limit for the pages that passed the screen, or None once a hit lay outside them."""
    assumed = high if high_passed is None else min(high, high_passed / (1 - HIDDEN_SHARE))
    return {
        "value": value,
        "ci_low": min(low, value),
        "ci_high": max(assumed, value),
        "ci_high_no_assumption": max(high, value),
        "assumption": ASSUMPTION if assumed < high else None,
    }


def with_unread(share: Share, shards: int, read: Read) -> Share:
    """A corpus's files may be sorted, so that a few shards which the draw has missed hold all of its conversation.

    The limit without assumptions allows for them, and so does the interval if too little was read.
    """
    if not 0 < read.share < 1:
        return share
    high, highest = (one + read.missed * (1 - one) for one in (share["ci_high"], share["ci_high_no_assumption"]))
    share = share | {"ci_low": share["ci_low"] * (1 - read.missed), "ci_high_no_assumption": highest}
    if read.is_too_little(shards):
        return share | {"ci_high": high}
    return share | {"assumption": f"{share['assumption'] or ''} {ALIKE}".strip()}


def shards_missed(drawn: int, listed: int) -> int:
    """The most shards that one draw in forty misses altogether."""

    def is_met(some: int) -> bool:
        ways = (math.lgamma(n + 1) - math.lgamma(n - drawn + 1) for n in (listed - some, listed))
        return next(ways) - next(ways) < math.log(0.025)

    return bisect_left(range(listed - drawn + 1), True, key=is_met) - 1


def part_of_both(these: Share, others: Share) -> dict[str, float | None]:
    """Each limit takes the others' opposite one, which errs on the wide side."""
    return {
        "value": None if others["value"] is None else fraction_of(these["value"], others["value"]),
        "ci_low": fraction_of(these["ci_low"], others["ci_high"]),
        "ci_high": fraction_of(these["ci_high"], others["ci_low"]),
    }


def fraction_of(these: float | None, others: float) -> float | None:
    return these / (these + others) if these is not None and these + others else None


def proportion_limits(weights: Sequence[float], hits: Sequence[bool]) -> tuple[float, float]:
    """Clopper and Pearson's, for Kish's effective number of observations."""
    size = sum(weights) ** 2 / sum(weight**2 for weight in weights)
    yes = size * float(np.average(hits, weights=weights))
    low = special.betaincinv(yes, size - yes + 1, 0.025) if any(hits) else 0
    return float(low), float(1 if all(hits) else special.betaincinv(yes + 1, size - yes, 0.975))


def shard_warnings(shards: int, read: Read = OF_A_CRAWL) -> list[str]:
    if read.share:
        few = (
            f"Only {plural(shards, 'shard')} gave pages, and {read.share:.0%} of the corpus was read. Its files may be "
            f"sorted, so the interval allows for {read.missed:.0%} of it being wholly different. Read more, or all."
        )
        return [few] if read.is_too_little(shards) else []
    if shards == 1:
        return ["One shard describes only itself: the interval leaves out how shards differ."]
    if shards < ENOUGH_SHARDS:
        return [f"Only {shards} shards hold pages. Below {ENOUGH_SHARDS}, the interval is rough."]
    return []
