"""Praat's TextGrid, long or short: a tier for each speaker, or a file for each, as call_doctor and call_patient."""

import re
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from conv_attn.corpus.documents import Turn
from conv_attn.corpus.formats.timed import Stretch, by_time, phrases
from conv_attn.corpus.reading import Doubt, FormatError, Note

# Praat itself reads only the quoted texts and the numbers. The names between them, which the short form lacks, are not.
_TOKEN = re.compile(r'"(?P<text>(?:[^"]++|"")*+)"|\[\d*\]|!.*|(?<![\w.])(?P<number>-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)|"')
_KIND = re.compile(
    r"(?:^|\s-\s|[_-])(words?|phones?|phonemes?|syllables?|comments?|notes|transcript|text|utterances?)$", re.I
)
_NOT_SPEECH = ("phone", "syllable", "comment", "note")
TRACK = re.compile(r"(?P<recording>.*[^/])[_. -](?P<speaker>[^_. /-]+)\.textgrid", re.IGNORECASE)
LENGTH_TOLERANCE = 0.5
"""Seconds by which the tracks of one recording may differ. In PriMock57, they differ by up to 0.06."""
MOST_OVERLAP = 0.5
"""Of the quietest track's speech. In PriMock57, up to 0.31 of it falls together with the other's."""
MERGED = "was merged by time with its other speakers' TextGrids"
MERGED_BY_FIT = Doubt(
    "TextGrids whose tiers name no speaker were merged into one conversation, since they are named like its tracks, "
    "are equally long and take turns. The speakers' names are from the files' names"
)
KEPT_APART = (
    "TextGrids that are named like the tracks of one conversation were read apart, since {}. "
    "To merge them, name each tier after its file, as `doctor` in call_doctor.TextGrid"
)
_NOBODY = re.compile(r"(?:speaker|spk|speech|tier|ortho\w*|transcription|sentences?)?[ _-]?\d*", re.IGNORECASE)


class Grid(NamedTuple):
    seconds: float
    """The length of its recording."""
    stretches: list[Stretch]


class _Tokens:
    def __init__(self, text: str) -> None:
        self.source = text
        self.found = (one for one in _TOKEN.finditer(text) if one.lastgroup or one[0] == '"')

    def text(self) -> str:
        return self._next("text").replace('""', '"')

    def number(self) -> float:
        return float(self._next("number"))

    def end(self) -> None:
        if extra := next(self.found, None):
            raise self._fault(extra.start(), "there is more here than the sizes above announce")

    def _next(self, kind: str) -> str:
        token = next(self.found, None)
        if token is None or token.lastgroup != kind:
            where, what = (token.start(), "something else stands") if token else (len(self.source) - 1, "the file ends")
            raise self._fault(where, f"{what} where a {kind} is due")
        return token[kind]

    def _fault(self, position: int, what: str) -> FormatError:
        return FormatError(self.source.count("\n", 0, position) + 1, f"{what}. Save the TextGrid again from Praat.")


def read_grid(text: str, note: Note) -> Grid:
    tokens = _Tokens(text)
    if (tokens.text()[:10], tokens.text()) != ("ooTextFile", "TextGrid"):
        raise FormatError(2, "this is a Praat file, but not a TextGrid.")
    start, end = tokens.number(), tokens.number()
    stretches: list[Stretch] = []
    for _ in range(int(tokens.number())):
        intervals, name = tokens.text() == "IntervalTier", tokens.text()
        tokens.number(), tokens.number()
        suffix = _KIND.search(name)
        speaker, kind = (name[: suffix.start()], suffix[1].lower()) if suffix else (name, "")
        tier = [
            Stretch(
                tokens.number(), tokens.number() if intervals else 0, speaker.strip(), " ".join(tokens.text().split())
            )
            for _ in range(int(tokens.number()))
        ]
        tier = [one for one in tier if one.text]
        if not intervals or kind.startswith(_NOT_SPEECH):
            note("a tier of points, sounds or comments was left out", int(bool(tier)))
        else:
            stretches += phrases(tier) if kind.startswith("word") else tier
    tokens.end()
    return Grid(end - start, stretches)


def merge_tracks(grids: Sequence[Grid], names: Sequence[str], note: Note) -> list[Turn] | None:
    """None unless the files, whose `names` match TRACK, are shown to be of one conversation."""
    tiers = [{one.speaker.lower() for one in grid.stretches} for grid in grids]
    if not all(len(own) == 1 for own in tiers):
        return None
    unnamed = [tier for [tier], name in zip(tiers, names, strict=True) if tier != _speaker(name).lower()]
    if not all(map(_NOBODY.fullmatch, unnamed)):
        return None
    if unnamed and (misfit := _misfit(grids)):
        note(Doubt(KEPT_APART.format(misfit)), 1)
        return None
    note(MERGED_BY_FIT if unnamed else MERGED, 1)
    return named_tracks(grids, names)


def named_tracks(grids: Sequence[Grid], names: Sequence[str]) -> list[Turn]:
    """A tier that names nobody has the speaker with whom its file's name ends."""
    return by_time(
        one._replace(speaker=_named(one.speaker, _speaker(name)))
        for grid, name in zip(grids, names, strict=True)
        for one in grid.stretches
    )


def _named(tier: str, speaker: str) -> str:
    return speaker if speaker and _NOBODY.fullmatch(tier) and tier.lower() != speaker.lower() else tier


def _speaker(name: str) -> str:
    speaker = found["speaker"] if (found := TRACK.fullmatch(name)) else ""
    return speaker[:1].upper() + speaker[1:]


def _misfit(grids: Sequence[Grid]) -> str | None:
    if max(grid.seconds for grid in grids) - min(grid.seconds for grid in grids) > LENGTH_TOLERANCE:
        return "they differ in length"
    overlap = reached = 0.0
    for one in sorted(chain.from_iterable(grid.stretches for grid in grids), key=attrgetter("start")):
        overlap += max(0, min(reached, one.end) - one.start)
        reached = max(reached, one.end)
    quietest = min(sum(one.end - one.start for one in grid.stretches) for grid in grids)
    return "they mostly speak at once" if overlap > MOST_OVERLAP * quietest else None
