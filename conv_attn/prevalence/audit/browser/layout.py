"""A page's text as blocks for the browser, already cut into pieces, since JavaScript counts characters differently."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, pairwise
from statistics import median
from typing import NamedTuple

from conv_attn.corpus.formats import labels
from conv_attn.prevalence.turns.speakers import turn_starts

PASSAGE_CHARACTERS = 30_000
"""Of a page that is cut, a passage keeps at most so many. Only endless words make one longer."""
MOST_LINES, SHORT_LINE = 5_000, 80
MENU_LINES, MENU_WORDS = 4, 5
"""So many short lines in a row are run together, if most have at most so many words."""
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD, _SPACE = re.compile(r"\S+"), re.compile(r"\s")

Range = tuple[int, int]
"""Of characters."""


class Piece(NamedTuple):
    text: str
    is_label: bool
    passages: list[int]
    """The ranks of those that it lies in."""


class Block(NamedTuple):
    style: str
    """`turn`, `prose`, `short`, `menu` or `cut`."""
    lines: list[list[Piece]]


class _Line(NamedTuple):
    start: int
    text: str


def lay_out(text: str, spans: Sequence[Sequence[int]], room: int) -> list[Block]:
    """A text of more than `room` characters keeps its start, and its passages with their surroundings."""
    passages = _passages(text, spans)
    # A browser's time goes by lines as much as by characters.
    room = min(room, len(text) * MOST_LINES // (text.count("\n") - text.count("\n\n") + 1))
    blocks, reached = [], 0
    for start, stop in [*_kept(text, passages, room), (len(text), len(text))]:
        if left_out := text[reached:start].strip():
            notice = f"Left out of this long page: {len(left_out.split()):,} words, {len(left_out):,} characters"
            blocks.append(Block("cut", [[Piece(notice, False, [])]]))
        blocks += _blocks(list(_lines(text[start:stop], start)), passages)
        reached = stop
    return blocks


def visible(text: str) -> str:
    """Names the characters that would show as nothing or reorder their neighbours."""
    return _UNPRINTABLE.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)


def _passages(text: str, spans: Sequence[Sequence[int]]) -> list[Range]:
    words, read = _WORD.finditer(text), 0
    places: dict[int, Range] = {}
    spans = [(first, after) for first, after in spans if first < after]
    for number in sorted({number for first, after in spans for number in (first, after - 1)}):
        word, read = next(islice(words, number - read, None), None), number + 1
        places[number] = word.span() if word else (len(text), len(text))
    return [(places[first][0], places[after - 1][1]) for first, after in spans if places[first][0] < len(text)]


def _kept(text: str, passages: list[Range], room: int) -> list[Range]:
    if len(text) <= room:
        return [(0, len(text))]
    passages = [(start, min(stop, start + PASSAGE_CHARACTERS)) for start, stop in passages]
    spare = max(room - sum(stop - start for start, stop in passages), room // 4)
    margin = spare // (2 * len(passages) + 2)
    kept = [(0, _word_end(text, 2 * margin))]
    for start, stop in sorted(passages):
        start, stop = min(start, _word_end(text, max(0, start - margin))), _word_end(text, stop + margin)
        if start <= kept[-1][1]:
            kept[-1] = kept[-1][0], max(kept[-1][1], stop)
        else:
            kept.append((start, stop))
    return kept


def _word_end(text: str, place: int) -> int:
    space = _SPACE.search(text, place, place + 100)
    return space.start() if space else min(place, len(text))


def _lines(text: str, start: int) -> Iterator[_Line]:
    for line in text.splitlines(keepends=True):
        if stripped := line.strip():
            yield _Line(start + len(line) - len(line.lstrip()), stripped)
        start += len(line)


def _blocks(lines: list[_Line], passages: list[Range]) -> Iterator[Block]:
    labelled = zip(lines, _label_lengths([line.text for line in lines]), strict=True)
    for style, group in groupby(labelled, lambda one: "turn" if one[1] else _style(one[0].text)):
        run = list(group)
        menu = style == "short" and _is_menu([line.text for line, _ in run])
        yield Block("menu" if menu else style, [_pieces(line, label, passages) for line, label in run])


def _style(line: str) -> str:
    """A short sentence may be a turn without a label, and keeps its own line."""
    return "short" if len(line) <= SHORT_LINE and line[-1] not in '.?!"\u201d\u2026\u3002\uff01\uff1f' else "prose"


def _is_menu(lines: list[str]) -> bool:
    return len(lines) >= MENU_LINES and median(len(line.split()) for line in lines) <= MENU_WORDS


def _label_lengths(lines: list[str]) -> list[int]:
    """How many characters of each line are a label, with its time stamp. Before a colon, one need not take turns."""
    found = [labels.colon_label(line) for line in lines]
    speakers = labels.speakers_among(found, len(lines))
    said = {index: label.said for index, label in enumerate(found) if label and label.speaker in speakers}
    said |= {
        start.line: start.label.said for start in turn_starts(lines) if lines[start.line].endswith(start.label.said)
    }
    return [len(line.removesuffix(said.get(index, line)).rstrip()) for index, line in enumerate(lines)]


def _pieces(line: _Line, label: int, passages: list[Range]) -> list[Piece]:
    ranges = [(start - line.start, stop - line.start) for start, stop in passages]
    edges = {0, label, len(line.text), *(edge for one in ranges for edge in one if 0 < edge < len(line.text))}
    return [
        Piece(visible(line.text[a:b]), a < label, [rank for rank, one in enumerate(ranges) if one[0] <= a < one[1]])
        for a, b in pairwise(sorted(edges))
    ]
