"""Recognises a speaker's label at the start of a line, with any time stamp beside it."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_TIME = r"\d{1,3}:\d{2}(?::\d{2})?(?:[.,]\d{1,3})?(?: ?[AaPp][Mm])?"
_SPAN = rf"{_TIME}(?: ?(?:-{{1,2}}>?|\u2013) ?{_TIME})?"
_BRACKETED = rf"(?:\[{_SPAN}\]|\({_SPAN}\))"
STAMP = re.compile(rf"(?:{_BRACKETED}|{_SPAN})")
_BEFORE = rf"(?:{STAMP.pattern}[\s\-\u2013|]{{0,8}})?(?:>> ?|- )?"
_COLON = re.compile(
    rf"{_BEFORE}(?P<who>[^\s:][^:]{{0,59}}?)(?:\s{{0,8}}{STAMP.pattern})?\s?(?::(?!/|\d)|\uff1a)"
    rf"\s*(?:{_BRACKETED})?(?P<said>.*)"
)
_ABOVE = re.compile(rf"(?P<who>[^\s:][^:]{{0,59}}?)(?P<gap>\s{{1,12}})(?:[-\u2013|] )?{STAMP.pattern}")
_BOLD = re.compile(rf"^({_BEFORE})(\*\*|__)([^*]{{1,80}}?)\2")
_INLINE = re.compile(rf"\[\d{{1,2}}:\d{{2}}:\d{{2}}(?:[.,]\d{{1,3}})?\]|^{_BRACKETED}:?")
_PARTICLES = {"al", "bin", "da", "de", "del", "den", "der", "di", "du", "la", "le", "of", "the", "van", "von"}
_NUMBERED = re.compile(r"(?:spk|speaker|ch)[ _]?\d+")

FIELDS = frozenset(
    "abstract address agenda args attendees author bcc caution cc chapter classifier comment copyright created date "  # noqa: SIM905
    "debug default definition depends description duration e-mail email error example exercise fatal figure file from "
    "homepage id info ingredients input interview key keywords language lemma length licence license link location "
    "meeting name nb note notes output p.s. package parameters participants phone present problem proof ps re "
    "recorded remark remember result returns section see solution source speakers status step subject summary table "
    "theorem time tip title to todo topic transcript type update url usage value version warn warning".split()
)
"""They stand before a colon in forms, logs and manuals, and are nobody's name."""


class Label(NamedTuple):
    speaker: str
    said: str
    sure: bool
    """Whether it is taken even if it occurs only once."""


def colon_label(line: str) -> Label | None:
    """`Ann: Hello`, `[00:01] Ann: Hello`, `Ann (00:01): Hello` or `**Ann:** Hello`."""
    if not (found := _COLON.fullmatch(_BOLD.sub(r"\1\3", line.strip(), count=1))):
        return None
    speaker = _unwrapped(found["who"])
    return Label(speaker, found["said"].strip(), is_name(speaker))


def label_above(line: str) -> Label | None:
    """`Ann   0:03` on a line of its own, as Teams, Otter and Zoom write it."""
    if not (found := _ABOVE.fullmatch(line.strip())) or found["who"].endswith(","):
        return None
    speaker = _unwrapped(found["who"])
    return Label(speaker, "", found["gap"] != " " or speaker != found["who"] or is_name(speaker))


def speakers_among(labels: Iterable[Label | None]) -> set[str]:
    """Those that look like names, and any short ones that recur, such as `agent` or `ann's phone`."""
    found = [label for label in labels if label and not is_field(label.speaker)]
    counts = Counter(label.speaker for label in found)
    return {
        name
        for name, _, sure in found
        if sure or (counts[name] > 1 and len(name.split()) <= 4 and not re.search(r'[!?"=;{}<>]|^\W|,$', name))
    }


def is_name(label: str) -> bool:
    """Capitalised words, and perhaps a remark in brackets: `Dr. de Vries (she/her)`, `SPEAKER_01`, `Doe, Jane`."""
    if _NUMBERED.fullmatch(label):
        return True
    words = re.sub(r" \([^()]*\)$", "", label).split()
    if not (0 < len(words) <= 5 and words[0][0].isalpha()) or re.search(r'[!?"=;{}<>*()]|,$', " ".join(words)):
        return False
    return not words[-1][0].islower() and all(not word[0].islower() or word in _PARTICLES for word in words)


def is_field(label: str) -> bool:
    return label.lower().lstrip("# ").rstrip(" .0123456789") in FIELDS or label.lower() in FIELDS


def without_stamps(said: str) -> str:
    """A time that is part of the speech, as in `at 10:30`, stays."""
    return " ".join(_INLINE.sub(" ", said.strip()).split())


def _unwrapped(label: str) -> str:
    return " ".join((label[1:-1] if label[0] + label[-1] == "[]" else label).split())
