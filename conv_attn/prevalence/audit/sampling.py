"""Which pages an audit labels: how many of each stratum, and which. Nothing here reads a label."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from conv_attn.prevalence.scan.strata import is_screened_out

SCREENED_OUT_EVERY = 10
"""Labels of screened-out pages do not narrow `ci_high`. They test its assumption, and get one label in so many."""


class Group(NamedTuple):
    stratum: str
    members: int
    """Pages that can be labelled."""
    pages: float
    """Pages of the crawl that they stand for."""
    mean_score: float

    def variance(self, labels: int) -> float:
        """Its part in the variance behind the upper limit: that of its hits, and of one more hit that was not seen.

        Scores are calibrated for equal classes, so on the web they overstate the share of hits. Their square is a guess
        at that share, and a wrong guess costs width but never coverage.
        """
        weight = self.pages / labels
        return weight * self.pages * self.mean_score**2 + weight**2


def allocate(groups: Sequence[Group], size: int) -> list[int]:
    """Gives each label to the group where it lowers the variance most, so a larger size takes from no group."""
    labels = [0] * len(groups)
    queues: dict[bool, list[tuple[float, int]]] = {False: [], True: []}
    for index, group in enumerate(groups):
        queues[is_screened_out(group.stratum)].append((-math.inf, index))
    for number in range(min(size, sum(group.members for group in groups))):
        # Every group gets one label before any gets a second.
        turn = queues[True] and (queues[True][0][0] == -math.inf or number % SCREENED_OUT_EVERY == 0)
        first = queues[False] and queues[False][0][0] == -math.inf
        queue = queues[bool(not queues[False] or (turn and not first))]
        _, index = heapq.heappop(queue)
        labels[index] += 1
        group, given = groups[index], labels[index]
        if given < group.members:
            heapq.heappush(queue, (group.variance(given + 1) - group.variance(given), index))
    return labels


def stratum_sizes(strata: Mapping[str, Counter[str]], size: int) -> dict[str, int]:
    groups = [
        Group(name, int(one["scored"]), one["pages"], one["scores"] / one["pages"]) for name, one in strata.items()
    ]
    return dict(zip(strata, allocate(groups, size), strict=True))


def id_numbers(ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """The first 64 bits of pages' ids, which are hashes."""
    return np.frombuffer(bytes.fromhex("".join(ids.to_pylist())), ">u8")[::2].astype(np.uint64)


def permanent_numbers(ids: NDArray[np.uint64], salt: int) -> NDArray[np.uint64]:
    """A random number for each page that no growth of the run changes: SplitMix64's mixing of its id and the salt."""
    numbers = ids ^ np.uint64(salt)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(multiplier)
    return numbers ^ (numbers >> np.uint64(31))


def lowest(tables: Iterable[pa.Table], sizes: Mapping[str, int]) -> pa.Table:
    """Each `stratum`'s rows with the lowest `number`, in that order. Holds the sample and one table at a time."""
    stratum, kept = pl.col("stratum"), pl.DataFrame()
    wanted = pl.col("number").rank("ordinal").over(stratum) <= stratum.replace_strict(sizes, default=0)
    for table in tables:
        kept = kept.vstack(pl.DataFrame(table)).filter(wanted)
    return kept.sort(stratum.cast(pl.Enum(list(sizes))), "number").to_arrow().cast(table.schema)
