"""The edits that publishers make to a transcript. Both classes get them, so that no edit marks a class."""

import random
import re
from itertools import groupby

from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.markup import strip_markup

_LABELLED = re.compile(r"([A-Z][\w.'-]*(?: [\w.'-]+){0,2}): (.+)")
_FILLER = re.compile(r"\b(?:mm-hmm|uh-huh|u+[hm]+|erm?|a+h+|eh|h?m{2,}|hm|mhm)(?![\w'-])[,.]?", re.IGNORECASE)
_CUT_OFF = re.compile(r"\b\w+-[,…]*(?= |$)|…")
_REPEATED = re.compile(r"\b([\w']+(?: [\w']+){0,2})(?:,? \1(?![\w']))+", re.IGNORECASE)
_HEDGE = re.compile(r"\b(?:you know|I mean|like),", re.IGNORECASE)
_DIRECTION = re.compile(r"\[[^\]]{1,200}\]")
_IN_FULL = {"gonna": "going to", "wanna": "want to", "kinda": "kind of", "gotta": "got to", "cos": "because"}
_SLURRED = re.compile(rf"\b(?:{'|'.join(_IN_FULL)})\b|'cause\b")
_EVENTS = ("(Laughter.)", "[laughs]", "(laughter)", "[inaudible]", "[crosstalk]", "(Applause.)")
_SHORTEST_EDITED_TURN = 6


def as_turns(document: Document) -> list[Turn]:
    """Any document as turns. Text that is mostly `Name: words` is a dialogue, and other lines have no speaker."""
    if not isinstance(document.content, str):
        return [turn for turn in document.content if turn.text.strip()]
    lines = [line.strip() for line in document.content.splitlines() if line.strip()]
    matches = [_LABELLED.fullmatch(line) for line in lines]
    is_dialogue = sum(map(bool, matches)) > max(2, len(lines) / 2)
    return [
        Turn(*match.groups()) if match and is_dialogue else Turn("", line)
        for line, match in zip(lines, matches, strict=True)
    ]


def excerpt(turns: list[Turn], words: int, chance: random.Random) -> list[Turn]:
    """A stretch of that many words, from a random place."""
    # Counting spaces is near enough, and spares splitting the turns that are passed over.
    lengths = [turn.text.count(" ") + 1 for turn in turns]
    skip = chance.randint(0, max(0, sum(lengths) - words))
    taken = []
    for turn, length in zip(turns, lengths, strict=True):
        if words <= 0:
            break
        if skip < length:
            part = turn.text.split(" ")[skip : skip + words]
            taken.append(Turn(turn.speaker, " ".join(part)))
            words -= len(part)
        skip = max(0, skip - length)
    return taken


def publish(turns: list[Turn], chance: random.Random) -> list[Turn]:
    """Verbatim, without fillers, or edited for reading; now and then as captions, with no capitals or stops."""
    turns = [Turn(speaker, strip_markup(text).lstrip(",. ")) for speaker, text in turns]
    level = chance.choices(("verbatim", "clean", "edited"), (1, 1.5, 2.5))[0]
    if level != "verbatim":
        turns = [Turn(speaker, _clean(text, hedges=level == "edited")) for speaker, text in turns]
    if level == "edited":
        turns = _without_asides(turns)
    if chance.random() < 0.05:
        turns = [Turn(speaker, re.sub(r"[,.?!;]", "", text).lower()) for speaker, text in turns]
    elif chance.random() < 0.15:
        turns = [
            Turn(speaker, f"{text} {chance.choice(_EVENTS)}" if speaker and chance.random() < 0.1 else text)
            for speaker, text in turns
        ]
    return [turn for turn in turns if re.search(r"\w", turn.text)]


def _clean(text: str, *, hedges: bool) -> str:
    text = " ".join(_CUT_OFF.sub(" ", _FILLER.sub(" ", text)).split())
    text = _REPEATED.sub(r"\1", text)
    if hedges:
        text = _SLURRED.sub(lambda word: _IN_FULL.get(word[0], "because"), _DIRECTION.sub(" ", _HEDGE.sub(" ", text)))
    text = " ".join(text.split()).lstrip(",. ")
    return text[:1].upper() + text[1:]


def _without_asides(turns: list[Turn]) -> list[Turn]:
    """Drops the listeners' short remarks, and joins what they interrupted."""
    kept = [turn for turn in turns if not turn.speaker or len(turn.text.split()) >= _SHORTEST_EDITED_TURN] or turns
    joined = []
    for speaker, run in groupby(kept, lambda turn: turn.speaker):
        texts = [turn.text for turn in run]
        joined += [Turn(speaker, text) for text in ([" ".join(texts)] if speaker else texts)]
    return joined
