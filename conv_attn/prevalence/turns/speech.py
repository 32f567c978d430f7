"""Tells speech from what else stands on a page: headings, menus, notices and time stamps."""

import re
from collections.abc import Sequence
from itertools import pairwise

from conv_attn.prevalence.turns.forms import HEAD, TIME

LONG = 14
"""So many words are speech even without a final stop."""
_ENDED = re.compile(r"(?:[.?!\u2026\u3002\uff1f\uff01\u0964\u061f\u2013\u2014,;:\-][\s'\"\u201d\u2019)\]*_]*|[)\]])$")
_STOPPED = re.compile(r"[.?!\u2026\u3002\uff1f\uff01)\]][\s'\"\u201d\u2019]*$")
_PERSONAL = re.compile(
    r"[?\uff1f\u061f]|\b(?:i|me|my|you|your|we|our|yes|yeah|ok|okay|hello|hi|um|uh|thanks|bye|sir)\b", re.IGNORECASE
)
_CHATTY = re.compile(
    r"[?\uff1f\u061f]|\b(?:I|i(?=['\u2019 ][a-z])|[Mm]y|[Yy]eah|[Oo]kay|[Uu][hm]|[Tt]hank(?:s| you))\b"
)
_CONTRACTED = re.compile(r"n['\u2019]t\b|\b(?:it|that|there|they)['\u2019](?:s|re)\b", re.IGNORECASE)
_DIRECTION = re.compile(r"\[[^\[\]]*\]\.?|\([^()]*\)\.?")
_NOTICE = re.compile(
    r"\W*(?:advertisement\W*$|story continues|(?:article|continue reading) (?:continues|below)|sponsored\W*$|"
    r"(?:related|read (?:more|also|next)|see (?:also|more)|also read|more|watch|photo|image|credit|source|via|tags?|"
    r"editor.s note|correction)(?: \w+)?\s?:|(?:read|learn|show) more\W*$|click here|share (?:this|on)\b|"
    r"sign up (?:for|to)\b|subscribe (?:to|now|on)\b|https?://\S+$|page \d+(?: of \d+)?$)",
    re.IGNORECASE,
)
_CLOSING = re.compile(
    r"\W*(?:ends?(?: of [\w ]{1,30})?|(?:\d+ |reader |no )?(?:comments?|responses|replies)(?: \(?\d+\)?)?|"
    r"about the (?:author|guest|host)s?|related (?:posts|articles|stories|episodes|content))\W*$|"
    r"\W*(?:leave|post|add) a (?:comment|reply)|\d+ (?:thoughts?|comments?|responses?|replies) (?:on|to) |"
    r"(?:copyright )?(?:\u00a9|\(c\) \d)|copyright \d|.{0,150}all rights reserved|"
    r"\W*(?:this|the) (?:interview|transcript|conversation|article|post|work|story) (?:has been|was|is|may) "
    r"(?:\w+ ){0,2}(?:edited|condensed|licensed|published|generated|contain)|\W*transcri(?:bed|pt(?:ion)?) by\b",
    re.IGNORECASE,
)
_ONLY_TIME = re.compile(rf"[\s\-\u2013|]*(?:{TIME}[\s:\-\u2013>|]*){{1,2}}")
_LEADING_TIME = re.compile(rf"{TIME}[\s:|\u2013\-]*")
_INNER_TIME = re.compile(rf"(?=[\[(]){TIME}:?|(?<!\S)\d\d:\d\d:\d\d(?:[.,]\d{{1,3}})?(?!\S)")


def is_time(line: str) -> bool:
    return len(line) < HEAD and bool(_ONLY_TIME.fullmatch(line))


def is_personal(text: str) -> bool:
    """Whether it asks, or speaks of `I` or `you`, as talk does and a catalogue does not."""
    return bool(_PERSONAL.search(text))


def is_chatty(text: str) -> bool:
    """Stricter than `is_personal`: shops and manuals also say `we` and `you`."""
    return bool(_CHATTY.search(text))


def is_sentence(text: str) -> bool:
    return bool(_ENDED.search(text[-8:])) or len(text[:HEAD].split()) >= LONG


def is_closing(line: str) -> bool:
    """Whether a page has such a line below its main text: `Leave a reply`, a copyright, `END`."""
    return not line[:1].islower() and bool(_CLOSING.match(line[:HEAD]))


def has_time(line: str) -> bool:
    return bool(_LEADING_TIME.match(line[:HEAD]))


def without_times(line: str, *, timed: bool) -> str:
    """A bare time at the start is speech, unless the transcript is `timed`."""
    if timed and (found := _LEADING_TIME.match(line)):
        line = line[found.end() :]
    return " ".join(_INNER_TIME.sub(" ", line).split())


def spoken(lines: Sequence[str], *, last: bool = False) -> list[str]:
    """Those of a turn's lines that are speech. No label ends the `last` turn, so it ends at the first doubt."""
    kept = list(lines[:1])
    for line, following in pairwise([*lines[1:], ""]):
        unfinished = not _STOPPED.search(kept[-1][-8:])
        wrapped = following[:1].islower() and (unfinished or line.count(" ") > 2)
        if unfinished and line[0].islower():
            kept.append(line)
        elif _DIRECTION.fullmatch(line) and not is_closing(line):
            continue
        elif _is_speech(line, wrapped=wrapped) and (not last or wrapped or _goes_on(kept[-1], line)):
            kept.append(line)
        elif last:
            break
    return kept


def _is_speech(line: str, *, wrapped: bool) -> bool:
    if _NOTICE.match(line[:HEAD]) or is_closing(line) or not any(map(str.isalpha, line)):
        return False
    words = line[:HEAD].split()
    long_words = [word for word in words if len(word) > 3]
    if len(long_words) > 2 and all(word.istitle() for word in long_words) and line[-1] not in ".,":
        return False
    return wrapped or is_sentence(line) or (len(words) > 3 and is_personal(line))


def _goes_on(above: str, line: str) -> bool:
    """Whether a line sounds like more of the last turn, and not like the page's own words below it."""
    more = is_chatty(line) or _CONTRACTED.search(line) or (len(above) > HEAD and is_personal(line))
    return is_sentence(line) and bool(more or not is_sentence(above))
