"""Recognises a speaker's label at the start of a line, with any time stamp beside it."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

_DATE = r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4},?[ T])?"
_TIME = r"\d{1,3}:\d{2}(?::\d{2})?(?:[.,]\d{1,3})?(?:\s?[AaPp][Mm]\b)?"
_SPAN = rf"{_DATE}{_TIME}(?: ?(?:-{{1,2}}>?|\u2013) ?{_TIME})?"
STAMP = re.compile(rf"(?:\[{_SPAN}\]|\({_SPAN}\)|{_SPAN})")
_STAMP_BEFORE = rf"{STAMP.pattern}[\s\-\u2013|]{{0,8}}"
_BEFORE = rf"(?:{_STAMP_BEFORE})?(?:>> ?|- )?"
_WHO = r"(?P<who>[^\s:][^:]{0,59}?)"
_COLON = re.compile(rf"{_BEFORE}{_WHO}(?:\s{{0,8}}{STAMP.pattern})?\s?(?::(?![/\d])|\uff1a)(?P<said>.*)")
_BOLD = re.compile(rf"^({_BEFORE})(\*\*|__)([^*]{{1,80}}?)\2")
_ZOOM_CHAT = re.compile(r"From (.+?)(?: [Tt]o .+)?")
_PARTICLES = {"al", "bin", "da", "de", "del", "den", "der", "di", "du", "la", "le", "of", "the", "van", "von"}
_NUMBERED = re.compile(r"(?:spk|speaker|ch)[ _]?\d+")
_CODE = re.compile(r'[!?"=;{}<>]|,$|^[#*/]')

FIELDS = re.compile(
    r"#* ?(?:abstract|added|address|agenda|arg|attendee|bcc|bug ?fix|caution|changed?|chapter|classifier|comment|"
    r"copyright|created|date|debug|default|definition|depend|deprecated|description|duration|e-?mail|error|example|"
    r"exercise|fatal|figure|file|fix|fixed|from|homepage|id|info|ingredient|input|interview|key|keyword|language|lemma|"
    r"length|licen[cs]e|link|linux|location|macos|meeting|miscellaneous|name|(?:new )?feature|note|output|package|"
    r"parameter|participant(?=s)|phone|present|problem|project|proof|recorded|remark|remember|removed|result|return|"
    r"section|security|see|solution|source|speaker(?=s)|status|step|summary|table|theorem|time|tip|title|to|todo|"
    r"topic|transcript|type|update|url|usage|value|version|warn|warning|window)(?:e?s)?[ .\d]*",
    re.IGNORECASE,
)
"""They stand before a colon in forms, logs and manuals, and are nobody's name."""
FIELDS_OR_PEOPLE = {"author", "cc", "nb", "p.s.", "ps", "re", "subject"}
DENSE = 0.8
"""Where this share of the lines has a label, a label need not look like a name."""


class Label(NamedTuple):
    speaker: str
    said: str
    named: bool
    """Whether it looks like a name."""


def colon_label(line: str) -> Label | None:
    """`Ann: Hello`, `[00:01] Ann: Hello`, `Ann (00:01): Hello` or `**Ann:** Hello`."""
    if not (found := _COLON.fullmatch(_BOLD.sub(r"\1\3", line.strip(), count=1))):
        return None
    speaker = _unwrapped(found["who"])
    if STAMP.match(line) and (chat := _ZOOM_CHAT.fullmatch(speaker)):
        speaker = chat[1]
    return Label(speaker, found["said"].strip(), is_name(speaker))


def speakers_among(labels: Iterable[Label | None], lines: int, *, sure: bool = False) -> set[str]:
    """Which labels of so many lines are speakers. With `sure`, the text is known to be a transcript."""
    found = [label for label in labels if label]
    counts = Counter(label.speaker for label in found)
    dense = len(found) >= DENSE * lines
    speakers, doubtful = set(), set()
    for name, _, named in found:
        recurs, short = counts[name] > 1, len(name.split()) <= 4 and not _CODE.search(name)
        if is_field(name):
            doubtful |= {name} if recurs and (sure or name.lower() in FIELDS_OR_PEOPLE) else set()
        elif named or (short and (recurs or dense)):
            speakers.add(name)
    # `Subject` is somebody only beside other speakers, and not in a mail's header.
    return speakers | doubtful if speakers or sure else speakers


def is_name(label: str) -> bool:
    """Capitalised words, and perhaps remarks in brackets: `Dr. de Vries (she/her)`, `SPEAKER_01`, `Doe, Jane`."""
    if _NUMBERED.fullmatch(label):
        return True
    words = re.sub(r" \([^()]*\)", "", label).split()
    if not (0 < len(words) <= 5 and words[0][0].isalpha()) or re.search(r'[!?"=;{}<>*()]|,$', " ".join(words)):
        return False
    return not words[-1][0].islower() and all(not word[0].islower() or word in _PARTICLES for word in words)


def is_field(label: str) -> bool:
    return bool(FIELDS.fullmatch(label)) or label.lower() in FIELDS_OR_PEOPLE


def _unwrapped(label: str) -> str:
    return " ".join((label[1:-1] if label[0] + label[-1] == "[]" else label).split())
