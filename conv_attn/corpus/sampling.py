"""A seeded sample of distinct documents, drawn in one pass while holding only the sample."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Generic, Protocol, TypeVar

from conv_attn.corpus.documents import Document
from conv_attn.hashing import rank

Item = TypeVar("Item")

MOST_SOURCES = 10_000


class Documents(Protocol):
    @property
    def skipped(self) -> Counter[str]:
        """By reason, in the latest pass."""

    def documents(self) -> Iterator[Document]: ...


@dataclass(frozen=True)
class Sample(Generic[Item]):
    items: list[Item]
    """In hash order: a larger sample begins with the same items."""
    read: int
    """Documents in the sources, skipped ones included."""
    skipped: dict[str, int]
    """By reason. Duplicates and short documents are counted only as far along the order as the sample reaches."""
    sources: frozenset[str] = frozenset()
    """The corpora that were read, or the first MOST_SOURCES of them."""


def draw(
    corpus: Documents,
    size: int,
    seed: int,
    salt: str,
    prepare: Callable[[Document], Item | None],
    *,
    of_each_source: bool = False,
) -> Sample[Item]:
    """The first `size` usable documents in hash order.

    `prepare` makes an item of a document, or returns None if it is too short. It may be slow: only a document that
    would enter the sample so far reaches it.
    """
    heaps: dict[str, list[tuple[int, Item]]] = defaultdict(list)
    seen: set[int] = set()
    passed_over: list[tuple[list[tuple[int, Item]], int, str]] = []
    sources: set[str] = set()
    read = 0
    for document in corpus.documents():
        read += 1
        if len(sources) < MOST_SOURCES:
            sources.add(document.source)
        heap = heaps[document.source if of_each_source and document.source in sources else ""]
        place = rank(seed, salt, document.key)
        if len(heap) == size and place > -heap[0][0]:
            continue
        if place in seen:
            passed_over.append((heap, place, "duplicate"))
        elif (item := prepare(document)) is None:
            passed_over.append((heap, place, "too_short"))
        else:
            (heapq.heappushpop if len(heap) == size else heapq.heappush)(heap, (-place, item))
        seen.add(place)

    reached = Counter(reason for heap, place, reason in passed_over if len(heap) < size or place <= -heap[0][0])
    items = [item for _, item in sorted(chain(*heaps.values()), reverse=True)]
    return Sample(
        items, read + corpus.skipped.total(), dict(sorted((reached + corpus.skipped).items())), frozenset(sources)
    )


def describe_counts(counts: dict[str, int]) -> str:
    """`{"too_short": 3, "empty": 1}` as `3 too short, 1 empty`."""
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in Counter(counts).most_common()) or "none"
