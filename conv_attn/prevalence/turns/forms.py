"""The ways in which pages write a speaker's label. Whether a label is really somebody's is decided in `speakers`."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from conv_attn.corpus.formats.labels import STAMP

Form = Literal["colon", "stamp", "bracket", "dash", "gap", "stop", "letter", "capitals", "alone"]

HEAD = 240
"""Labels are sought in so many characters of a line, which keeps the time linear."""
MOST_RUN_ON = 20
"""So many speakers are sought by name inside paragraphs."""
TIME = rf"(?:{STAMP.pattern}|[\[(] ?(?:{STAMP.pattern}|(?:\d+h ?)?(?:\d+m ?)?\d+s) ?[\])])"
TITLES = (
    "Mr|Mrs|Ms|Mx|Dr|Prof|Hon|Sen|Rep|Gov|Gen|Adm|Col|Lt|Sgt|Capt|Rev|Fr|St|Amb|Sec|Pres|"
    "Miss|Madam|Sir|Lord|Senator|Representative|Secretary|Chairman|Chairwoman|Chair|President|Governor|Mayor|"
    "Judge|Justice|General|Admiral|Ambassador|Professor|Commissioner|Councillor|Director|Minister"
)
_ABBREVIATIONS = TITLES.partition("|Miss")[0]
_WORD = r"[A-Z\u00c0-\u00de][\w'\u2019\-]{0,24}"
_LOUD = r"[A-Z][A-Z'\u2019\-]{1,24}\.?"
_REMARK = r"(?: ?[(\[][^()\[\]]{1,100}[)\]])"
_NAME = rf"(?:(?:(?i:{_ABBREVIATIONS})\.|[A-Z]\.|{_WORD}) ){{0,4}}{_WORD}(?: \d{{1,2}})?"
_DASHES = r"\u2013\u2014\-"
_BEFORE = re.compile(rf"(?:[>#/*\u2022{_DASHES}]{{1,4}}\s*){{0,2}}(?P<time>{TIME}[\s:|{_DASHES}]*(?:>> ?)?)?")
_BOLD = re.compile(r"(\*\*|__)([^*]{1,100}?)\1")
_WHO = r"(?P<who>[^\W_][^:\t]{0,59}?)"
_COLON = r"(?::(?![/:]|\d\d\b)|\uff1a)"
_PATTERNS: dict[Form, str] = {
    "colon": rf"\[?(?P<who>@?[^\W_][^:\t]{{0,139}}?)\]?(?:[\s,|{_DASHES}]{{0,8}}{TIME})?\s?{_COLON}\]?",
    "stamp": rf"\[?{_WHO}\]?(?:[\s,|\u00b7\u2022{_DASHES}]{{1,12}}|(?=[(\[])){TIME}(?:\s[{_DASHES}])?(?=\s|$)",
    "bracket": r"(?:\[|<(?:v |[@+ ])?|\()(?P<who>[^\W\d][^\[\]<>():]{0,39})[\]>)]:?",
    "dash": rf"(?P<who>{_NAME}{_REMARK}?)(?: [\u2013\u2014\-]{{1,2}}(?:\s|$)|[\u2013\u2014]\s?|- | ?>> ?)",
    "letter": r"(?P<who>Q|A)(?:\d{0,2}[.)]\s*|\s{2,}|\t|\s[\u2013\u2014\-]\s|$|(?<=Q) (?![&/]|and A)| (?=[A-Z]))",
    "gap": rf"(?P<who>{_NAME})(?:\s{{2,}}|\t)(?=\S)",
    "stop": rf"(?P<who>{_NAME}(?: of {_NAME})?{_REMARK}?)(?<!\b[A-Z])\.(?:\s+(?=\S)|$)",
    "capitals": rf"(?P<who>{_LOUD}(?: [A-Z]\.| {_LOUD}){{0,3}}(?: \d)?)(?<!\.) (?=[A-Z][a-z'\u2019]|[AI] \w)",
    "alone": rf"(?P<who>[^\W\d](?:[\w'\u2019.,\- ]{{0,58}}(?:\w|\b[JjSs][Rr]\.))?{_REMARK}?)$",
}
_FORMS = {form: re.compile(pattern) for form, pattern in _PATTERNS.items()}
_TITLE = re.compile(rf"(?:{_ABBREVIATIONS})", re.IGNORECASE)
_ABBREVIATED = re.compile(rf"\b(?:{_ABBREVIATIONS})\.", re.IGNORECASE)
_NOT_ABBREVIATED = "".join(rf"(?<!\b(?i:{title})\.)" for title in _ABBREVIATIONS.split("|")) + r"(?<!\b[A-Z]\.)"
_RUN_ON = re.compile(
    rf"(?<=[.?!\u2026\"\u201d\])\u2013\u2014]){_NOT_ABBREVIATED}\s{{0,4}}"
    rf"(?:>> ?)?(?:{TIME} )?(?P<who>{_NAME}){_REMARK}?(?: {TIME})?:(?![/\d])|"
    rf"(?:(?<=[a-z,]{{2}})|(?<=--)) (?:>> ?)?"
    rf"(?P<loud>(?:(?:{_ABBREVIATIONS.upper()})\. )?[A-Z]{{2,24}}(?: [A-Z]{{2,24}}){{0,2}}):(?= )"
)


class Label(NamedTuple):
    form: Form
    speaker: str
    said: str
    """The rest of the line."""


def labels_of(line: str) -> Iterator[Label]:
    """Every way in which the line can be read as beginning with a label, the plainest first."""
    head, rest = _BOLD.sub(r"\2", line[:HEAD], count=2), line[HEAD:]
    before = _BEFORE.match(head)
    head = head[before.end() :] if before else head
    for form, pattern in _FORMS.items():
        # Before a colon or a time, `MS` is somebody's initials.
        if (found := pattern.match(head)) and (
            form in ("colon", "stamp") or not _TITLE.fullmatch(found["who"].rpartition(" ")[2])
        ):
            timed = form == "alone" and before and before["time"]
            said = (head[found.end() :] + rest).strip()
            yield Label("stamp" if timed else form, " ".join(found["who"].split()), said)


def split_run_ons(lines: list[str]) -> list[str]:
    """Starts a new line where a label stands inside a paragraph, as it does in text that has lost its line breaks."""
    owns = [_FORMS["colon"].match(line, _label_start(line), HEAD) if ":" in line else None for line in lines]
    starting = Counter(own["who"] for own in owns if own)
    inside = [list(_run_ons(line, own, starting)) if ":" in line else [] for line, own in zip(lines, owns, strict=True)]
    counts = Counter(who for found in inside for _, who in found)
    habit = sum(count for count in counts.values() if count > 1) > max(3, starting.total() / 2)
    split = []
    for line, found in zip(lines, inside, strict=True):
        cuts = [at for at, who in found if habit or starting[who] > 1]
        split += _cut(line, cuts)
    if not habit:
        return split
    # A turn that is broken off has no stop, so only a name that is known shows where the next begins.
    known = "|".join(re.escape(who) for who, count in counts.most_common(MOST_RUN_ON) if count > 1)
    label = re.compile(rf" (?:{known}): ")
    return [
        part
        for line in split
        for part in _cut(line, [found.start() for found in label.finditer(line, line.find(": ") + 1)])
    ]


def _cut(line: str, cuts: list[int]) -> list[str]:
    return [part for start, end in pairwise([0, *cuts, len(line)]) if (part := line[start:end].strip())]


def _label_start(line: str) -> int:
    before = _BEFORE.match(line, 0, HEAD)
    return before.end() if before else 0


def _run_ons(line: str, own: re.Match[str] | None, starting: Counter[str]) -> Iterator[tuple[int, str]]:
    """A line's `own` label is not cut in two. But what ends at the first colon may be a sentence and then a label."""
    whole = own and not re.search(r"[?!]|[^\W\d]{2}\.", _ABBREVIATED.sub("", own["who"]))
    for found in _RUN_ON.finditer(line, own.end() if own and (whole or starting[own["who"]] > 2) else 0):
        yield found.start(), found["who"] or found["loud"]
