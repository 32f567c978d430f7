"""Splits a passage where its embeddings shift.

The unit of embedding is a block of a fixed number of words. Sentences or turns would not do: a transcript's are tiny
or unmarked, and short texts have noisy embeddings, which alone would set conversation apart.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from conv_attn.themes.encoder import Encoder

BLOCK_WORDS = 25
SHORTEST_BLOCKS = 2
PENALTY = 1.75
"""The price of a cut, in units of the variance of the passage's blocks. Chosen with benchmarks/segmentation.py."""
LEAST_SCATTER = 1e-6
"""Or blocks that are all alike would be cut by rounding error."""
METHOD = {"block_words": BLOCK_WORDS, "shortest_blocks": SHORTEST_BLOCKS, "penalty": PENALTY}
"""What a resumed run must find unchanged."""


@dataclass(frozen=True)
class Segments:
    """Those of one passage."""

    bounds: list[int]
    """In words: 0, each cut, and the passage's length."""
    embeddings: NDArray[np.float32]
    """(segments, width): the mean of each segment's blocks, of length 1."""


def block_bounds(words: int) -> list[int]:
    """Blocks of nearly one length, so that none is a stub."""
    blocks = math.ceil(words / BLOCK_WORDS)
    return [words * index // blocks for index in range(blocks + 1)]


def most_segments(words: int) -> int:
    return max(1, math.ceil(words / BLOCK_WORDS) // SHORTEST_BLOCKS)


def embed_blocks(encoder: Encoder, text: str) -> NDArray[np.float64]:
    words = text.split()
    return encoder.embed([" ".join(words[start:stop]) for start, stop in pairwise(block_bounds(len(words)))])


def split(encoder: Encoder, text: str) -> Segments:
    blocks, places = embed_blocks(encoder, text), block_bounds(len(text.split()))
    bounds = [0, *find_cuts(blocks), len(blocks)]
    sums = np.add.reduceat(blocks, bounds[:-1])
    embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return Segments([places[bound] for bound in bounds], embeddings.astype(np.float32))


def find_cuts(blocks: NDArray[np.float64]) -> list[int]:
    """The blocks that begin a new segment: the exact minimum of the scatter within segments plus a price for each cut.

    The price follows the passage's own scatter, so an encoder or a domain whose embeddings all lie close together is
    not cut less for that.
    """
    count = len(blocks)
    if count < 2 * SHORTEST_BLOCKS:
        return []
    price = PENALTY * max(LEAST_SCATTER, blocks.var(axis=0, ddof=1).sum())
    sums = np.vstack([np.zeros_like(blocks[0]), blocks.cumsum(axis=0)])
    best, last_start = np.r_[0, np.full(count, -np.inf)], np.zeros(count + 1, int)
    for stop in range(SHORTEST_BLOCKS, count + 1):
        starts = np.arange(stop - SHORTEST_BLOCKS + 1)
        # A segment's scatter is its blocks' squared lengths, which no cut changes, less this term.
        gains = best[starts] + ((sums[stop] - sums[starts]) ** 2).sum(axis=1) / (stop - starts) - price
        best[stop], last_start[stop] = gains.max(), gains.argmax()
    cuts = [count]
    while start := int(last_start[cuts[0]]):
        cuts.insert(0, start)
    return cuts[:-1]
