"""A seeded sample of distinct documents, drawn in one pass while holding only the sample, and its cautions."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypedDict, TypeVar

from conv_attn.corpus.documents import Document
from conv_attn.corpus.reading import Doubt
from conv_attn.errors import UserError
from conv_attn.io.hashing import rank
from conv_attn.wording import listed

Item = TypeVar("Item")

MOST_SOURCES = 10_000
MOST_SHORT = 100_000
"""Short documents that are remembered one by one. More are counted by their rough place in the order."""
ROUGH_BITS = 12


class Account(TypedDict, total=False):
    """How one source was read."""

    source: str
    files: int
    passed_over: int
    files_read: int
    documents: int
    complete: bool
    notes: Counter[str]
    places: dict[str, list[str]]
    """For a note that is a doubt, the first few files that it concerns."""


class SampleNotes(TypedDict):
    """What every stage's summary says of a domain's sample."""

    asked: int
    read: int
    skipped: dict[str, int]
    reading: Sequence[Account]
    sources: dict[str, int]


class Documents(Protocol):
    @property
    def skipped(self) -> Counter[str]:
        """By reason, in the latest pass."""

    @property
    def account(self) -> Sequence[Account]:
        """How each source was read, in the latest pass."""

    def documents(self) -> Iterator[Document]: ...


@dataclass(frozen=True)
class Sample(Generic[Item]):
    items: list[Item]
    """A larger sample begins with the same items."""
    read: int
    """Documents read, skipped ones included."""
    skipped: dict[str, int]
    """By reason. Duplicates and short documents are counted only as far along the order as the sample reaches."""
    sources: frozenset[str] = frozenset()
    """The corpora that were read, or the first MOST_SOURCES of them."""
    reading: Sequence[Account] = ()


def draw(
    corpus: Documents,
    size: int,
    seed: int,
    salt: str,
    prepare: Callable[[Document], Item | None],
    *,
    of_each_source: bool = False,
) -> Sample[Item]:
    """`size` usable documents: the listed sources take turns, each giving its next one in hash order.

    With `of_each_source`, every corpus gives `size`, and all stand in one hash order.

    `prepare` makes an item of a document, or returns None if it is too short. It may be slow: only a document that
    would enter the sample so far reaches it.
    """
    shortlists: dict[object, _Shortlist[Item]] = defaultdict(lambda: _Shortlist(size))
    sources: set[str] = set()
    read = 0
    for document in corpus.documents():
        read += 1
        if len(sources) < MOST_SOURCES:
            sources.add(document.source)
        named = document.source if document.source in sources else ""
        shortlist = shortlists[named if of_each_source else document.listed]
        shortlist.offer(rank(seed, salt, document.key), partial(prepare, document))

    taken, skipped = _take_turns(shortlists.values(), size * len(shortlists) if of_each_source else size)
    items = [taken[place] for place in (sorted(taken) if of_each_source else taken)]
    reasons = dict(sorted((skipped + corpus.skipped).items()))
    return Sample(items, read + corpus.skipped.total(), reasons, frozenset(sources), list(corpus.account))


class _Shortlist(Generic[Item]):
    """The first usable documents of one source by their places in the order, and a count of the others among them."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.items: dict[int, Item] = {}
        self._last_first: list[int] = []
        self._short: set[int] = set()
        self._roughly_short: Counter[int] = Counter()
        self._copies: Counter[int] = Counter()

    def offer(self, place: int, prepare: Callable[[], Item | None]) -> None:
        if len(self.items) == self.size and place > -self._last_first[0]:
            return
        if place in self.items or place in self._short:
            self._copies[place] += 1
        elif (item := prepare()) is None:
            self._add_short(place)
        else:
            self.items[place] = item
            heapq.heappush(self._last_first, -place)
            if len(self.items) > self.size:
                del self.items[last := -heapq.heappop(self._last_first)]
                del self._copies[last]

    def skipped(self, reach: float) -> Counter[str]:
        short = Counter(self._short) + self._roughly_short
        counts = {"too_short": short, "duplicate": self._copies}
        return Counter({why: sum(n for place, n in one.items() if place <= reach) for why, one in counts.items()})

    def _add_short(self, place: int) -> None:
        self._short.add(place)
        while len(self._short) > MOST_SHORT:
            old = self._short.pop()
            shift = max(0, old.bit_length() - ROUGH_BITS)
            self._roughly_short[old >> shift << shift] += 1 + self._copies.pop(old, 0)


def _take_turns(shortlists: Iterable[_Shortlist[Item]], size: int) -> tuple[dict[int, Item], Counter[str]]:
    """The items by place, in the order taken, and what was skipped on the way to them."""
    queues = {one: deque(sorted(one.items)) for one in shortlists}
    reach = dict.fromkeys(queues, -1)
    taken: dict[int, Item] = {}
    skipped: Counter[str] = Counter()
    waiting = list(queues)
    while len(taken) < size and (waiting := [one for one in waiting if queues[one]]):
        # Within a round too the hash decides, so the order in which sources are listed does not.
        for one in sorted(waiting, key=queues.__getitem__):
            while queues[one] and len(taken) < size:
                place = reach[one] = queues[one].popleft()
                if place not in taken:
                    taken[place] = one.items[place]
                    break
                skipped["duplicate"] += 1
    for one, queue in queues.items():
        skipped += one.skipped(reach[one] if queue or len(one.items) == one.size else float("inf"))
    return taken, skipped


def reading_cautions(name: str, sample: Sample[Any]) -> Iterator[str]:
    for one in sample.reading:
        if not one["complete"]:
            yield (
                f"{name} is drawn from part of {one['source']}: {one['documents']:,} documents, from the start of "
                f"{one['files_read']:,} of its {one['files']:,} files. max_read sets how many."
            )
        if doubts := [_with_places(what, one) for what in one["notes"] if isinstance(what, Doubt)]:
            yield f"{name}, in {one['source']}: {'; '.join(doubts)}."


def _with_places(doubt: Doubt, account: Account) -> str:
    times, places = account["notes"][doubt], account.get("places", {}).get(doubt, [])
    if places in ([], [account["source"]]):
        return f"{doubt} ({times:,})"
    return f"{doubt} ({times:,}{', first in' if times > len(places) else ', in'} {listed(places)})"


def describe_counts(counts: dict[str, int]) -> str:
    """`{"too_short": 3, "empty": 1}` as `3 too short, 1 empty`."""
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in Counter(counts).most_common()) or "none"


def check_groups(
    groups: Mapping[str, Sequence[str | None]], own: Mapping[str, str | None], common: str | None
) -> list[str]:
    """`groups` holds each domain's sampled documents' groups; `own` and `common` are the `group_by` settings.

    A domain's own setting must apply to that domain, and the common one to some domain. Returns warnings,
    since intervals over ungrouped documents can be far too narrow.
    """
    grouped = {name: [group for group in one if group is not None] for name, one in groups.items()}
    for name, group_by in own.items():
        if group_by and not grouped[name]:
            raise _no_groups(group_by, f"the domain '{name}'")
    inheriting = [name for name in groups if not own.get(name)]
    if common and inheriting and not any(grouped[name] for name in inheriting):
        raise _no_groups(common, "any domain")

    warnings = []
    for name, one in groups.items():
        if (own.get(name) or common) and (left := len(one) - len(grouped[name])):
            warnings.append(f"{name}: {left:,} of {len(one):,} documents have no group, and count as independent.")
        if len(set(one)) == 1 and grouped[name]:
            warnings.append(f"{name}: all its documents are of one group, so it has no intervals.")
    return warnings


def _no_groups(group_by: str, where: str) -> UserError:
    if group_by == "folder":
        return UserError(f"--group-by folder finds no two folders in {where}. Give each group a folder of its own.")
    return UserError(f"--group-by finds no value of '{group_by}' in {where}. Name a field of its records, or `folder`.")
