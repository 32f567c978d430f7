"""The JSON of speech services and of chat exports. Of its lists, the one that best tells who said what is read."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats.pieces import Piece, Pieces
from conv_attn.corpus.formats.timed import Stretch, by_time, phrases
from conv_attn.corpus.reading import Doubt, Note
from conv_attn.corpus.settings import ReadSettings

WHOLE = 0.9
"""The share of the longest list's letters from which another is as complete. They spell numbers differently."""
NOTICE = "a reaction or a notice of the chat program was left out"
NO_WORDS = "a message without text was left out"
LACKS_TEXT = Doubt("an item of a list of words or segments has no text, and was left out")
PARTIAL = Doubt("the list that names the speakers was read, but another in the same file has more text")
MAYBE_NOTICE = Doubt("a message whose type may mark a notice of the chat program was kept as speech")
REVERSED = "messages that were listed newest first were put in the order of their dates"
MAYBE_REVERSED = Doubt("messages whose times mostly run backwards were read in the order of the file")
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff9f\U00020000-\U0003ffff]"
"""Scripts without spaces between their words."""
_GAP = re.compile(f"(?<={_UNSPACED}) (?={_UNSPACED})")
_WORD = re.compile(rf"(?:(?!{_UNSPACED})\w)+|\w")
_OPENING = "([\u00bf\u00a1\u00ab\u201c"


class Speech(NamedTuple):
    conversations: list[list[Turn]]
    letters: int
    named: bool
    """Whether it tells who speaks."""
    notes: dict[str, int]
    voiced: bool = False
    """Whether it does so in a field for speakers or channels."""

    def repeats(self, text: str) -> bool:
        """Whether it is as long as the text, and has most of its pairs of words."""
        if not WHOLE <= letters(text) / self.letters <= 1 / WHOLE:
            return False
        said = " ".join(turn.text for turns in self.conversations for turn in turns)
        own, other = (Counter(pairwise(["", *_WORD.findall(one.casefold())])) for one in (said, text))
        return 2 * (own & other).total() >= other.total()

    def report(self, note: Note) -> None:
        for what, times in self.notes.items():
            note(what, times)


def find_speech(value: Any, given: ReadSettings) -> Speech | None:
    found = Pieces(value, given)
    lists = {path: _once(own) for path, own in found.lists.items() if _is_speech(own)}
    sizes = {path: letters("".join(one.text for one in own)) for path, own in lists.items()}
    if not (most := max(sizes.values(), default=0)):
        return None
    lists = {path: own for path, own in lists.items() if 2 * sizes[path] >= most}
    unnamed = [path for path, own in lists.items() if not any(one.speaker for one in own)]
    if found.spans and unnamed:
        # Words fit the speakers' times, where a segment may hold two speakers.
        finest, spans = max(unnamed, key=lambda path: len(lists[path])), sorted(found.spans, key=itemgetter(0))
        if len(unnamed) == len(lists) or _are_words(lists[finest]):
            lists[finest] = [_from_spans(one, spans) for one in lists[finest]]

    def merit(path: tuple[str, ...]) -> tuple[int, ...]:
        own = lists[path]
        speakers, channels = {one.speaker for one in own} - {""}, {one.channel for one in own} - {""}
        punctuated = any(one.text.endswith((".", ",", "?")) for one in own)
        return len(speakers) > 1, len(channels) > 1, bool(speakers), sizes[path] >= WHOLE * most, punctuated, -len(own)

    best = max(lists, key=merit)
    pieces, chat = lists[best], any(one.sent for one in lists[best])
    if not chat and letters(found.prose) > 2 * most:
        # Remarks on a document, or excerpts of it.
        return None
    notices = sum(one.kind == "notice" for one in pieces)
    empty = found.wordless[best] + (sum(not one.text for one in pieces) - notices if chat else 0)
    notes = {NOTICE: notices, NO_WORDS if chat else LACKS_TEXT: empty, PARTIAL: int(sizes[best] < WHOLE * most)}
    notes[MAYBE_NOTICE] = sum(one.kind == "maybe notice" for one in pieces)
    ordered = [_oldest_first(part, notes) if chat else part for part in _parts(pieces)]
    conversations = [turns for part in ordered if (turns := _turns(part))]
    named = any(turn.speaker for turns in conversations for turn in turns)
    return Speech(conversations, sizes[best], named, notes, named and any(one.voiced for one in pieces))


def letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _is_speech(pieces: Sequence[Piece]) -> bool:
    """Annotations start and end too, but at the places of their characters."""
    offsets = sum(len(one.text) > 1 and one.end == (one.start or 0) + len(one.text) for one in pieces)
    return 2 * sum(one.spoken for one in pieces) >= len(pieces) >= 2 * offsets


def _oldest_first(messages: list[Piece], notes: dict[str, int]) -> list[Piece]:
    """Messenger lists the newest first. Only dates can show that: a clock starts anew."""
    dates = [one.date for one in messages if one.date]
    if len(dates) == len(messages) and dates[0] > dates[-1] and all(one >= other for one, other in pairwise(dates)):
        notes[REVERSED] = notes.get(REVERSED, 0) + len(messages)
        return messages[::-1]
    steps = [other - one for one, other in pairwise(one.start for one in messages if one.start is not None)]
    if sum(step < 0 for step in steps) > max(1, sum(step > 0 for step in steps)):
        notes[MAYBE_REVERSED] = notes.get(MAYBE_REVERSED, 0) + len(messages)
    return messages


def _once(pieces: Sequence[Piece]) -> list[Piece]:
    """A later list may give the same words at the same times again, with more that is known of them."""

    def key(one: Piece) -> tuple[object, ...]:
        return one.text, one.start, one.end, one.channel, one.part, one.holder[1]

    last = {key(one): one.holder for one in pieces if one.end is not None}
    return [one for one in pieces if last.get(key(one), one.holder) == one.holder]


def _from_spans(piece: Piece, spans: Sequence[tuple[float, str]]) -> Piece:
    if piece.start is None:
        return piece
    return piece._replace(
        speaker=spans[max(bisect_right(spans, piece.start, key=itemgetter(0)) - 1, 0)][1], voiced=True
    )


def _parts(pieces: list[Piece]) -> list[list[Piece]]:
    """Parts through which one recording's clock runs on are paragraphs, and others are conversations."""
    parts = [list(run) for _, run in groupby(pieces, attrgetter("part"))]
    starts = [[one.start for one in part if one.start is not None and not one.sent] for part in parts]
    return [pieces] if all(one and other and one[-1] <= other[0] for one, other in pairwise(starts)) else parts


def _turns(pieces: Sequence[Piece]) -> list[Turn]:
    speakers, channels = {one.speaker for one in pieces} - {""}, {one.channel for one in pieces} - {""}
    if len(channels) > 1 and len(speakers) < 2:
        pieces = [one._replace(speaker=one.channel) for one in pieces]
    elif len(channels) > 1 and len({(one.channel, one.speaker) for one in pieces if one.speaker}) > len(speakers):
        # Each channel numbers its speakers anew.
        pieces = [one._replace(speaker=f"{one.channel}-{one.speaker}") for one in pieces]
    said = list(_stretches(pieces))
    if any(one.sent for one in pieces):
        return join_turns(Turn(one.speaker, one.text) for one in said)
    words = _are_words(pieces)
    if len(channels) > 1 or (any(other.start < one.start for one, other in pairwise(said)) and _one_run_each(said)):
        tracks = defaultdict(list)
        for one in said:
            tracks[one.speaker].append(one)
        turns = by_time(one for track in tracks.values() for one in (phrases(track) if words else track))
    else:
        turns = join_turns((Turn(one.speaker, one.text) for one in said), unknown_too=True)
    return [Turn(who, _GAP.sub("", text)) for who, text in turns] if words else turns


def _are_words(pieces: Sequence[Piece]) -> bool:
    return sum(" " in one.text.strip() for one in pieces) <= len(pieces) / 10


def _one_run_each(said: Sequence[Stretch]) -> bool:
    runs = [speaker for speaker, _ in groupby(one.speaker for one in said)]
    return 1 < len(runs) == len(set(runs))


def _stretches(pieces: Sequence[Piece]) -> Iterator[Stretch]:
    """Punctuation joins its word. So do the parts of a word, in a list whose words bring their own spaces."""
    spaces = sum(one.text[:1] == " " and not one.text.isspace() for one in pieces)
    spaced = _are_words(pieces) and spaces > len(pieces) / 4
    groups: list[list[Piece]] = []
    glued = False
    for before, one in pairwise([Piece(), *pieces]):
        if not one.text.strip():
            continue
        opens = one.text in _OPENING and not one.sent
        goes_on = (before.holder, before.speaker) == (one.holder, one.speaker) and before.text[-1:].strip()
        if groups and (
            glued or (one.kind.startswith("punct") and not opens) or (spaced and goes_on and one.text[0] != " ")
        ):
            groups[-1].append(one)
        else:
            groups.append([one])
        glued = opens
    start = 0.0
    for group in groups:
        word = next((one for one in group if one.text not in _OPENING), group[0])
        start = start if word.start is None else word.start
        yield Stretch(start, word.end or start, word.speaker, "".join(one.text for one in group).strip())
