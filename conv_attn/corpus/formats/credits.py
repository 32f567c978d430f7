"""The credits that captions' makers put into the first or last cues."""

import re
from collections import Counter
from collections.abc import Sequence

from conv_attn.corpus.formats.labels import is_name
from conv_attn.corpus.reading import Note

CREDIT = "a line of the captions' credits was left out"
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
_LABELLED = re.compile(r"([^:\uff1a<]{1,30}?) ?[:\uff1a] ?(.+)")


def without_credits(cues: Sequence[list[str]], note: Note) -> list[list[str]]:
    labels = Counter(found[1] for cue in cues for line in cue if (found := _LABELLED.fullmatch(line)))
    kept = list(cues)
    for place in {*range(len(cues))[:EDGE], *range(len(cues))[-EDGE:]}:
        cue = cues[place]
        roles = [_role(line, labels) for line in cue]
        # In any language: the first cue names two people, and nobody else has a label.
        two_people = place == 0 and len(cue) == labels.total() == 2 and all(len(line.split()) > 2 for line in cue)
        if (two_people and all(roles)) or _is_credit(cue):
            kept[place] = []
        else:
            kept[place] = [line for line, role in zip(cue, roles, strict=True) if not _ROLE.match(role)]
        note(CREDIT, len(cue) - len(kept[place]))
    return [cue for cue in kept if cue]


def _role(line: str, labels: Counter[str]) -> str:
    """Of `Translator: Ann Lee`. An interpreter in the recording speaks more than once, and in sentences."""
    found = _LABELLED.fullmatch(line)
    if not found or labels[found[1]] > 1 or re.search(r"\w\w[.,?!]$|[\u3002\uff01\uff1f]$", line):
        return ""
    return found[1] if is_name(found[2]) or (_ROLE.match(found[1]) and len(found[2].split()) <= 2) else ""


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
