"""The credits that captions' makers put into the first or last cues."""

import re
from collections import Counter
from collections.abc import Sequence

from conv_attn.corpus.formats.labels import is_name
from conv_attn.corpus.reading import Doubt, Note

CREDIT = "a line of the captions' credits was left out"
MAYBE_CREDIT = Doubt("a line that may be of the captions' credits was kept as speech")
EDGE = 3
"""Cues at either end that may be credits."""
_CAPTIONS = (
    r"sub(?:s|bed|t[ií]t\w+)|(?:closed[ -])?caption\w*|(?:re-?)?sync\w*|"
    r"untertitel\w*|sous-titr\w+|sottotitoli|legendas?|ondertitel\w*"
)
_WORK = r"transl\w+|transcri\w+|review\w*|revis\w+|proofread\w*|correct\w+|tim(?:ed|ing)|ripped|tradu\w+|übersetz\w+"
_BY = re.compile(
    rf"\W{{0,9}}(?:\w+ )?(?:(?P<captions>{_CAPTIONS})|{_WORK})(?:,? [\w&]+){{0,4}}? "
    r"(?:by|von|par|por|door)\b:? ?(?P<who>.*)",
    re.IGNORECASE,
)
_ROLE = re.compile(rf"(?:{_CAPTIONS}|{_WORK})\b", re.IGNORECASE)
_ADDRESS = re.compile(r"www\.|https?://|\w\.(?:com|org|net)\b", re.IGNORECASE)
_SITE = re.compile(r"subtitle|amara\.org|addic7ed|downloaded from", re.IGNORECASE)
_PRESENT = re.compile(r"host|guest|interview|moderator|presenter|speaker", re.IGNORECASE)
_CLOSED = re.compile(
    r"[.?!\u2026\u3002\uff01\uff1f\u061f\u0964\u266a\u266b)\]][\"'\u2019\u201c\u201d\u00bb\u300d ]{0,3}$"
)
_LABELLED = re.compile(r"([^:\uff1a<]{1,30}?) ?[:\uff1a] ?(.+)")


def without_credits(cues: Sequence[list[str]], note: Note) -> list[list[str]]:
    labels = Counter(found[1] for cue in cues for line in cue if (found := _LABELLED.fullmatch(line)))
    kept = list(cues)
    for place in sorted({*range(len(cues))[:EDGE], *range(len(cues))[-EDGE:]}):
        cue = cues[place]
        roles = [_role(line, labels) for line in cue]
        # In any language: the first cue names two people, and nobody else has a label.
        two_people = place == 0 and len(cue) == labels.total() == 2 and all(len(line.split()) > 2 for line in cue)
        two_people = two_people and all(roles) and not any(map(_PRESENT.match, roles))
        whole = two_people or _is_credit(cue)
        rest = [] if whole else [line for line, role in zip(cue, roles, strict=True) if not _ROLE.match(role)]
        before = kept[place - 1] if place else []
        left_open = bool(before) and not _CLOSED.search(before[-1])
        # An interpreter's only turn, between those of others.
        around = [before[0], cues[place + 1][0]] if before and place + 1 < len(cues) else [""]
        answers = not whole and all((found := _LABELLED.fullmatch(one)) and labels[found[1]] > 1 for one in around)
        if left_open or answers or (whole and not two_people and _is_sentence(" ".join(cue))):
            note(MAYBE_CREDIT, len(cue) - len(rest))
        else:
            kept[place] = rest
        note(CREDIT, len(cue) - len(kept[place]))
    return [cue for cue in kept if cue]


def _role(line: str, labels: Counter[str]) -> str:
    """Of `Translator: Ann Lee`. An interpreter in the recording speaks more than once, and in sentences."""
    found = _LABELLED.fullmatch(line)
    if not found or labels[found[1]] > 1 or re.search(r"\w\w[.,?!]$|[\u3002\uff01\uff1f]$", line):
        return ""
    return found[1] if is_name(found[2]) or (_ROLE.match(found[1]) and len(found[2].split()) <= 2) else ""


def _is_sentence(text: str) -> bool:
    """`The subs by Ann won the game.`, but not `Subtitles by Ann Lee.`"""
    found = _BY.fullmatch(text)
    who = found["who"].rstrip(".?! ") if found else ""
    return text.endswith((".", "?", "!")) and not (len(who.split()) == 1 or is_name(who))


def _is_credit(cue: Sequence[str]) -> bool:
    """`Subtitles by Ann`, but not `Translated by my mother, the book sold well.`"""
    text = " ".join(cue)
    if len(text) > 200:
        return False
    if _ADDRESS.search(text) and _SITE.search(text) and not _LABELLED.fullmatch(text.replace("://", "")):
        return True
    if not (found := _BY.fullmatch(text)):
        return False
    who = found["who"].strip(" -=[]()")
    if found["captions"]:
        return len(who.split()) == 1 or who[:1].isupper() or bool(_ADDRESS.search(who))
    return bool(_ADDRESS.search(who) or _BY.search(who)) or (is_name(who) and not who.endswith("."))
