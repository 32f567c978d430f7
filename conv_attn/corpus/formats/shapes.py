"""The ways in which one line can begin a turn: a label, stamps and a separator, in any order."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from conv_attn.corpus.formats.labels import Label, is_name
from conv_attn.corpus.formats.stamps import MASK, masked, stamps_in
from conv_attn.corpus.markup import strip_markup

COLON, BRACKET, ABOVE, BESIDE, ALONE, NAMELESS = "colon", "bracket", "above", "beside", "alone", "nameless"
TIMED = (ABOVE, BESIDE, NAMELESS)
"""Shapes in which a stamp parts the turns, so that everything up to the next is speech."""
PLAIN = (COLON, ABOVE, BESIDE)
"""Shapes that little but a transcript has. Any other has to show more."""

# These match a line whose stamps are masked, up to where its speech begins.
_GAP = r"[\s,|\-\u2013\u2014]"
_LEAD = r"(?:(?:[-*>] |#{1,6} )?[*_]{0,2}\0++[*_]{0,2}[\s,:|\-\u2013\u2014]{0,8}+){0,3}+(?:>> ?|[->] )?"
_STAMP = rf"(?:{_GAP}{{0,12}}[*_]{{0,2}}\0++[*_]{{0,2}})"
_WHO = r"(?P<who>[^\s:\0][^:\uff1a\0\t]{0,59}?)"
_NUMBER = r"(?:[\0\d.:]++ *\t+)"
_DASH = r"[-\u2013\u2014]"
_SHAPES = {
    # `[0:03] Ann: Hello`, `Ann (0:03): Hello`
    COLON: rf"(?=.*[:\uff1a]){_LEAD}(?P<who>[^\s:\0][^:\0]{{0,79}}?){_STAMP}?\s?(?::(?![/\d\0])|\uff1a)",
    # `Ann  0:03` or `0:03 Ann`, on a line of its own
    ABOVE: rf"(?=.*\0)(?:(?:#+ )?{_WHO}(?=[\s,]){_STAMP}{{1,2}}|{_LEAD}(?<=\s)(?P<last>[^:\0]{{1,60}})(?<![.?!,]))$",
    # Cells between tabs, of which the last is the speech
    "cells": rf"(?=.*\t){_NUMBER}*+{_LEAD}(?:(?P<tier>[^\t\0]{{1,60}})\t(?=[^\t\0]+\t{_NUMBER}))?{_WHO}"
    rf"(?: {_STAMP})? *\t+{_NUMBER}*",
    # `[Ann] Hello`, `0:03 <ann> Hello`, `(Ann, 0:03) Hello`
    BRACKET: rf"{_LEAD}(?P<mark>[\[(<{{\u3010]|\*\*|__)(?:(?<=<)[ @+])?(?:\0++{_GAP}*+)?{_WHO}{_STAMP}?"
    rf"(?:[\])>}}\u3011]|\*\*|__)(?:{_STAMP}?:| {_DASH})?(?:\s|$|(?<=\u3011))",
    # `Ann 0:03 Hello`
    "stamp": rf"(?=.*\0){_WHO}{_STAMP}(?: {_DASH}| ?[|>])?\s+(?=\S)",
    # `Ann - Hello`, `Ann> Hello`, or any other sign
    "sign": rf"{_LEAD}(?P<who>\w[\w.,'()-]*+(?: [\w(][\w.,'()-]*+){{0,4}}){_STAMP}?"
    r"(?P<mark> ?(?:[-=]?>++|[|\u00bb\u2014])| [^\w\s\0(\[\"'&]{1,2})\s+",
    # `Ann`, on a line of its own
    ALONE: r"(?=.{1,60}+$)(?:#+ )?(?P<who>[^\s:\0][^:\uff1a\0\t]*+)$",
}
_PATTERNS = {shape: re.compile(pattern) for shape, pattern in _SHAPES.items()}
_UNLABELLED = re.compile(_LEAD)
_WRAPPED = re.compile(r"\[ ?([^\[\]]+?) ?\]|[(<]((?:[A-Z]|speaker)[^()<>]*)[)>]")
_SPEECH_BEFORE_A_TIME = re.compile(r" (?:at|by|for|from|in|is|to|till|until|about|around|before|after|me|us|you)$")
_CELL = re.compile(r"(?<![^\t])[\d.:]*\d(?= *\t)")
_BOLD = re.compile(r"[^\w*]*+(\*\*|__)([^*]{1,80}?)\1")
_ADDRESSED = re.compile(r"From (.+?)(?: [Tt]o .+)?|(?:Von|De|Da|Van) (.+?) (?:an|à|a|para|aan) .+")
_ONLY_STAMP = re.compile(r"[\0\s#*_:|=()\[\]\-\u2013\u2014]*")
_INVISIBLE = dict.fromkeys([0x200E, 0x200F, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])


class Line(NamedTuple):
    raw: str
    text: str
    """Without its margins and marks of direction."""
    mask: str

    @property
    def is_stamp(self) -> bool:
        return MASK in self.mask and bool(_ONLY_STAMP.fullmatch(self.mask))


class Head(NamedTuple):
    """A line that may begin a turn."""

    label: Label
    stamp: str
    form: str
    """The line with `N` for its label, `MASK` for each stamp and `S` for its speech."""
    tier: str = ""
    counted: bool = False
    """Whether the number of the turn was taken off the label."""


def parsed(raw: str) -> Line:
    text = (raw if raw.isascii() else raw.translate(_INVISIBLE)).strip()
    return Line(raw, text, masked(text))


def heads_of(line: Line) -> Iterator[tuple[str, str, Head]]:
    """Each way to read the line as the start of a turn, with its shape and its bracket or sign."""
    plain = line
    if bold := _BOLD.match(line.mask):
        plain = parsed(line.text[: bold.start(1)] + line.text[slice(*bold.span(2))] + line.text[bold.end() :])
    for shape, pattern in _PATTERNS.items():
        _, text, mask = line if shape == BRACKET else plain
        if (match := pattern.match(mask)) and (head := _head(shape, match, text)):
            yield shape, match.groupdict().get("mark", "").strip(), head


def _head(shape: str, match: re.Match[str], text: str) -> Head | None:
    group = "who" if match["who"] else "last"
    written, said = " ".join(match[group].split()), text[match.end() :].strip()
    who = found[1] or found[2] if (found := _WRAPPED.fullmatch(written)) else written
    named = is_name(who[1:-1] if who[:1] == who[-1:] == "#" else who)
    if not who or (shape == ALONE and not (named if " " in who else re.fullmatch(r"[^\W\d][\w#-]*", who))):
        return None
    if shape == BRACKET and not strip_markup(f"[{who}]"):
        return None
    before, after = match[0][: match.start(group)], match[0][match.end(group) :]
    if MASK in before and (addressed := _ADDRESSED.fullmatch(who)):
        who = addressed[1] or addressed[2]
        named = is_name(who)
    form = re.sub(f"{MASK}+", MASK, f"{before}N{after.rstrip()}") + "S" * bool(said)
    set_apart = shape == ABOVE and (who != written or after[:2].isspace() or after[:1] == "\t")
    if shape == ABOVE and not set_apart and _SPEECH_BEFORE_A_TIME.search(who):
        return None
    stamps = _CELL.findall(text[: match.end()]) if shape == "cells" else []
    stamp = " ".join(stamps or stamps_in(text, match[0]))
    return Head(Label(who, said, named or set_apart), stamp, form, match.groupdict().get("tier") or "")


def nameless_head(line: Line) -> Head | None:
    """A line that begins with a stamp, as a turn of nobody's."""
    if not (MASK in line.mask and (lead := _UNLABELLED.match(line.mask)) and MASK in lead[0]):
        return None
    label = Label("", line.text[lead.end() :], named=False)
    return Head(label, line.text[: lead.end()], MASK + "S" * bool(label.said))
