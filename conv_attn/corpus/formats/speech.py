"""The JSON of speech services and of chat exports. Of its lists, the one that best tells who said what is read."""

from bisect import bisect_right
from collections import defaultdict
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
_OPENING = "([\u00bf\u00a1\u00ab\u201c"


class Speech(NamedTuple):
    conversations: list[list[Turn]]
    letters: int
    named: bool
    """Whether it tells who speaks."""
    notes: dict[str, int]

    def report(self, note: Note) -> None:
        for what, times in self.notes.items():
            note(what, times)


def find_speech(value: Any, given: ReadSettings) -> Speech | None:
    found = Pieces(value, given)
    lists = {path: _once(own) for path, own in found.lists.items() if 2 * sum(one.spoken for one in own) >= len(own)}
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
    notices = sum(one.kind == "notice" for one in pieces)
    empty = found.wordless[best] + (sum(not one.text for one in pieces) - notices if chat else 0)
    notes = {NOTICE: notices, NO_WORDS if chat else LACKS_TEXT: empty, PARTIAL: int(sizes[best] < WHOLE * most)}
    conversations = [turns for part in _parts(pieces) if (turns := _turns(part))]
    return Speech(conversations, sizes[best], any(turn.speaker for turns in conversations for turn in turns), notes)


def letters(text: str) -> int:
    return sum(map(str.isalnum, text))


def _once(pieces: Sequence[Piece]) -> list[Piece]:
    """A later list may give the same words at the same times again, with more that is known of them."""

    def key(one: Piece) -> tuple[object, ...]:
        return one.text, one.start, one.end, one.channel, one.part, one.holder[1]

    last = {key(one): one.holder for one in pieces if one.end is not None}
    return [one for one in pieces if last.get(key(one), one.holder) == one.holder]


def _from_spans(piece: Piece, spans: Sequence[tuple[float, str]]) -> Piece:
    if piece.start is None:
        return piece
    return piece._replace(speaker=spans[max(bisect_right(spans, piece.start, key=itemgetter(0)) - 1, 0)][1])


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
    steps = [other.start - one.start for one, other in pairwise(said)]
    if any(one.sent for one in pieces):
        # Messenger lists the newest first.
        said = said[::-1] if sum(step < 0 for step in steps) > sum(step > 0 for step in steps) else said
    elif len(channels) > 1 or (min(steps, default=0) < 0 and _one_run_each(said)):
        tracks = defaultdict(list)
        for one in said:
            tracks[one.speaker].append(one)
        words = _are_words(pieces)
        return by_time(one for track in tracks.values() for one in (phrases(track) if words else track))
    return join_turns((Turn(one.speaker, one.text) for one in said), unknown_too=not any(one.sent for one in pieces))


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
