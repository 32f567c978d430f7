"""Decides which of a page's labels are speakers: those that take turns, and others that are written like them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from conv_attn.corpus.formats.labels import is_field, is_name
from conv_attn.prevalence.turns.forms import TITLES, Form, Label, labels_of
from conv_attn.prevalence.turns.speech import is_personal, is_sentence, is_time

_ROLE = re.compile(
    rf"\b(?:{TITLES}|speaker|audience|member|host|guest|moderator|interviewer|interviewee|reporter|journalist|caller|"
    r"announcer|narrator|operator|unidentified|unknown|voice|voiceover|man|woman|male|female|student|participant|clerk|"
    r"witness|court|officer|question|answer|everyone|all|both|crowd|recording|q|a)(?:\b|_)",
    re.IGNORECASE,
)
_NOBODY = re.compile(
    r"(?:related|read|see|also|more|watch|listen|photos?|images?|credits?|tags?|categor(?:y|ies)|posted|filed|share|"
    r"reply|quote|like|edit|next|previous|price|size|colou?r|rating|pros|cons|advertisement|correction|sponsors?|"
    r"part|episode|day|item|option|tip|rule|number|website|twitter|facebook|first|second|third|finally|"
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:jan|febr)uary|march|july|(?:septem|octo|novem|decem)ber|"
    r"and|but|so|well|now|yes|yeah|yep|no|oh|ok|okay|right|sure|thanks?|exactly|absolutely|great|good|wow|hi|hello|"
    r"i|it|we|you|this|that|here|there|what|why|how|when|if|in|on|for|by|to|from|re|"
    r"laugh(?:s|ter|ing)|applause|music|inaudible|crosstalk)(?![\w\-])(?!\.? [A-Z][a-z]+ [A-Z])|"
    r".*\b(?:says?|said|wrote|writes|asks|follows|is|are|was|this|ago|\d{4})$",
    re.IGNORECASE,
)
"""How captions, forms, readers' comments and sentences begin or end."""
_REMARK = re.compile(r" ?[(\[][^()\[\]]*[)\]]")
_HANDLE = re.compile(r"@?[\w'\u2019.\-|^]+(?: (?:[\w'\u2019.\-]+|&|#\d+)){0,3}")
_WORDS = re.compile(r"[^\W\d_]+")
_PLAIN: tuple[Form, ...] = ("colon", "stamp")
"""Forms that little else on a page has. A label of another form needs more to be believed."""


class Start(NamedTuple):
    """Where a turn begins."""

    line: int
    label: Label
    regular: bool
    """Whether its speaker has other turns."""


def turn_starts(lines: Sequence[str]) -> list[Start]:
    """In the page's order. Empty if no form of label has speakers who take turns."""
    by_form: dict[Form, list[Start]] = defaultdict(list)
    for index, line in enumerate(lines):
        for label in labels_of(line):
            if _may_be_somebody(label.speaker):
                by_form[label.form].append(Start(index, label, False))
    regulars = {form: _regulars(form, starts, lines) for form, starts in by_form.items()}
    main = max(regulars, key=lambda form: _changes(regulars[form]) * (1 + (form in _PLAIN)), default=None)
    if main is None or not regulars[main]:
        return []
    if main == "letter":
        main = max(regulars, key=lambda form: (form != "letter") * len(regulars[form]) + (form == "colon"))
    sure = [*regulars[main], *regulars.get("letter", [])]
    known = {_key(start.label.speaker) for start in sure} - {"a"}
    common = {word for word in _WORDS.findall(" ".join(lines)) if word.islower()} - set(_WORDS.findall(" ".join(known)))
    chosen = {start.line: start._replace(regular=True) for start in reversed(sure)}
    for form, starts in by_form.items():
        for start in starts:
            if start.line in chosen:
                continue
            if _key(start.label.speaker) in known and _is_variant(start.label):
                chosen[start.line] = start._replace(regular=True)
            elif form in (main, "colon") and _speaks_once(start.label, _opening(start, lines), common):
                chosen[start.line] = start
    return sorted(chosen.values())


def _key(speaker: str) -> str:
    """`ANN LEE, HOST (on tape)` is `Ann Lee`."""
    return _bare(speaker).lower()


def _bare(speaker: str) -> str:
    return _REMARK.sub("", speaker).partition(",")[0].partition(" - ")[0].partition(" \u2013 ")[0].strip()


@lru_cache(maxsize=4096)
def _may_be_somebody(speaker: str) -> bool:
    name = _bare(speaker)
    if not name or is_field(name) or _NOBODY.match(name) or not _WORDS.search(name):
        return False
    return _is_named(name) or bool(_HANDLE.fullmatch(name))


def _is_named(name: str) -> bool:
    """Also two names, and the long titles of parliaments."""
    parts = re.split(r" (?:and|&|for|of|from) |/", name)
    return all(is_name(part.removeprefix("the ").replace(" #", " ")) for part in parts)


def _opening(start: Start, lines: Sequence[str]) -> str:
    """The first of what is said, on the label's line or below it."""
    rest = (start.label.said, *lines[start.line + 1 : start.line + 4])
    return next((text for text in rest if text and not is_time(text)), "")


def _regulars(form: Form, starts: list[Start], lines: Sequence[str]) -> list[Start]:
    """The labels of those who have several, mostly followed by speech."""
    if form == "stop":
        starts = [start for start in starts if _is_formal(start.label.speaker)]
    elif form == "letter" and not any(start.label.speaker == "Q" for start in starts):
        return []
    counts, speaking = Counter[str](), Counter[str]()
    for start in starts:
        key, opening = _key(start.label.speaker), _opening(start, lines)
        counts[key] += 1
        if form in _PLAIN:
            speaking[key] += is_sentence(opening) or is_personal(opening) or len(opening.split()) > 3
        else:
            speaking[key] += is_sentence(opening) or (len(opening.split()) > 6 and is_personal(opening))
    share = 0.4 if form in _PLAIN else 0.6
    regular = {key for key, count in counts.items() if count > 1 and speaking[key] >= share * count}
    return [start for start in starts if _key(start.label.speaker) in regular]


def _changes(starts: Sequence[Start]) -> int:
    return sum(1 for _ in groupby(_key(start.label.speaker) for start in starts))


def _is_formal(speaker: str) -> bool:
    """`Senator Lee.` and `HAMLET.` are labels, where `Certainly.` is a sentence."""
    return speaker.isupper() or (" " in speaker and bool(_ROLE.search(speaker)))


def _is_variant(label: Label) -> bool:
    """Whether a known speaker's name in another form is a label still. `Ann.` and `Ann - hello` address her."""
    if label.form in ("stop", "dash", "capitals"):
        return label.speaker.isupper() and bool(label.said)
    return label.form != "bracket" or bool(label.said)


def _speaks_once(label: Label, opening: str, common: set[str]) -> bool:
    """A name or a role, before speech. Headings look the same, but are made of the page's `common` words."""
    name = _bare(label.speaker)
    if label.form == "stamp" and not label.said and is_sentence(opening):
        return _is_named(name) or " " not in name
    words = _WORDS.findall(name.lower())
    role = bool(_ROLE.search(name)) and (len(words) < 4 or name.isupper() or name.startswith(("The ", "Hon")))
    rare = sum(word not in common or len(word) < 3 for word in words)
    if not (_is_named(name) or (role and len(words) < 3 and name[0].isupper()) or (name.islower() and rare == len(words))):
        return False
    if label.form == "colon":
        somebody = role or name.isupper() or 2 * rare >= len(words) > 0
        return somebody and (is_sentence(opening) or is_personal(opening) or bool(role and opening))
    if label.form == "stop":
        return _is_formal(name) and bool(label.said)
    return is_sentence(opening) and not opening[0].islower() and ((role and len(words) < 4) or rare == len(words))
