"""Infers how a text marks the start of a turn: every line is parsed in every way, and the way that recurs wins."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise

from conv_attn.corpus.formats.labels import DENSE, Label, is_field, is_name, speakers_among
from conv_attn.corpus.formats.shapes import (
    ABOVE,
    ALONE,
    BESIDE,
    COLON,
    NAMELESS,
    PLAIN,
    Head,
    Line,
    heads_of,
    nameless_head,
)
from conv_attn.corpus.formats.stamps import MASK, is_dated, seconds

LATEST_START = 300
"""Seconds. A list of times that begins later is a timetable."""
_COUNTED = re.compile(r"(\d{1,6})[.)]? (.+)|([^\W\d_]+)[ ._-]?(\d{1,6})")


@dataclass(frozen=True)
class Layout:
    shape: str
    heads: dict[int, Head]
    """By the number of their line. Not every label is a speaker's."""
    speakers: set[str]
    stamps: frozenset[int] = frozenset()
    """The lines that hold the stamp of a label on the line beside them."""

    @cached_property
    def opening(self) -> list[Head]:
        return [head for head in self.heads.values() if head.label.speaker in self.speakers]

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(head.label.speaker for head in self.opening)

    @cached_property
    def form(self) -> str:
        """The usual one."""
        forms = Counter(head.form for head in self.opening)
        return max(forms, key=forms.__getitem__, default="")

    @cached_property
    def is_chat(self) -> bool:
        """Whether the turns have dates."""
        return mostly([is_dated(head.stamp) for head in self.opening])

    @cached_property
    def is_named(self) -> bool:
        return 2 * sum(head.label.named for head in self.opening) >= len(self.opening)

    @property
    def is_inline(self) -> bool:
        """Whether the speech begins on its label's line."""
        return self.form.endswith("S")

    @property
    def weight(self) -> float:
        """A label that recurs counts double. A rare shape counts less, since `Ann - Acme: Hello` has it too."""
        return sum(count * min(count, 2) for count in self.counts.values()) * (1 if self.shape in PLAIN else 0.7)


def infer(lines: Sequence[Line], *, sure: bool) -> Layout:
    """With `sure`, the text is known to be a transcript."""
    found: dict[tuple[str, str], dict[int, Head]] = defaultdict(dict, {(shape, ""): {} for shape in (COLON, ABOVE)})
    filled = [number for number, line in enumerate(lines) if line.text]
    for number in filled:
        for shape, mark, head in heads_of(lines[number]):
            found[shape, mark][number] = head
    found[COLON, ""] = _at_the_margin(found[COLON, ""], lines)
    alone, stamps = found[ALONE, ""], sum(lines[number].is_stamp for number in filled)
    layout = partial(_layout, filled=len(filled) - stamps, sure=sure)
    layouts = [layout(shape, _uncounted(heads)) for (shape, _), heads in found.items()]
    for order in (filled, filled[::-1]):
        pairs = {name: stamp for name, stamp in pairwise(order) if name in alone and lines[stamp].is_stamp}
        if len(pairs) >= max(2, DENSE * stamps):
            heads = {name: alone[name]._replace(stamp=lines[at].text) for name, at in sorted(pairs.items())}
            layouts.append(replace(layout(BESIDE, heads), stamps=frozenset(pairs.values())))
    best = max((one for one in layouts if one.shape in PLAIN or len(one.opening) > 1), key=lambda layout: layout.weight)
    nameless = _nameless(lines)
    # Labels that recur are speakers, even if they come only where the speaker changes.
    labelled = sum(count > 1 for count in best.counts.values()) > 1 and best.shape != ALONE
    return best if labelled or 4 * len(best.opening) >= len(nameless.heads) else nameless


def _nameless(lines: Sequence[Line]) -> Layout:
    """Stamps alone part a recording's speech, if they rise from near its start."""
    heads = {number: head for number, line in enumerate(lines) if (head := nameless_head(line))}
    times = [seconds(head.stamp)[0] for head in heads.values() if not is_dated(head.stamp)]
    rising = mostly([a < b for a, b in pairwise(times)]) and times[0] < LATEST_START
    return Layout(NAMELESS, heads if rising else {}, {""})


def _at_the_margin(heads: dict[int, Head], lines: Sequence[Line]) -> dict[int, Head]:
    """Where messages are indented under a stamped label, a colon in one begins no turn."""
    outer = {place: head for place, head in heads.items() if head.stamp or not lines[place].raw[0].isspace()}
    return outer if mostly([bool(head.stamp) for head in outer.values()]) else heads


def _uncounted(heads: dict[int, Head]) -> dict[int, Head]:
    """`A.1`, `B.2`, `A.3`: a number that rises from label to label, while the names take turns, counts the turns."""
    found = {place: match for place, head in heads.items() if (match := _COUNTED.fullmatch(head.label.speaker))}
    names = {place: match[2] or match[3] for place, match in found.items()}
    rising = mostly([a < b for a, b in pairwise(int(match[1] or match[4]) for match in found.values())])
    if not rising or len(names) < DENSE * len(heads) or sum(n > 1 for n in Counter(names.values()).values()) < 2:
        return heads
    # `Nurse 1` and `Nurse 2` may be two people, but `1 Ann` and `2 Ann` are one.
    alternate = mostly([a != b for a, b in pairwise(names.values())])
    distinct = len({match[0] for match in found.values()}) == len(found)
    if not (all(match[1] for match in found.values()) or (distinct and alternate)):
        return heads
    labels = {place: Label(name, heads[place].label.said, is_name(name)) for place, name in names.items()}
    return heads | {place: heads[place]._replace(label=label, counted=True) for place, label in labels.items()}


def _layout(shape: str, heads: dict[int, Head], *, filled: int, sure: bool) -> Layout:
    labels = [head.label for head in heads.values()]
    layout = Layout(shape, heads, speakers_among(labels, filled, sure=sure))
    if shape == ALONE:
        return Layout(shape, heads, {name for name, count in layout.counts.items() if count > 1})
    if layout.is_inline and MASK in layout.form:
        usual = {head.label.speaker for head in heads.values() if head.form == layout.form}
        layout = Layout(
            shape, heads, layout.speakers | {name for name in usual if name.isalpha() and not is_field(name)}
        )
    dated = {place: head for place, head in heads.items() if is_dated(head.stamp)}
    if len(dated) < 2 or 2 * len(dated) < len(layout.opening):
        return layout
    # A chat dates every message, and its people call themselves anything.
    names = {head.label.speaker for head in dated.values()}
    short = {name for name in names if len(name.split()) <= 5}
    # A longer label is a notice, unless it begins as a full name does, and with nobody else's.
    first = {name.split()[0] for name in short}
    long = {name for name in names - short if name.split()[0] not in first and is_name(" ".join(name.split()[:2]))}
    odd = {name for name in short | long if not (is_field(name) or re.search('["\u201c=<]', name))}
    return Layout(shape, dated, layout.speakers | odd)


def mostly(flags: Sequence[bool]) -> bool:
    return sum(flags) >= max(2, DENSE * len(flags))
