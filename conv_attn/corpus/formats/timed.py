"""Reads times, and puts the speech of several tracks into one order."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from conv_attn.corpus.documents import Turn, join_turns

PAUSE = 0.5
"""Seconds of silence that end a phrase."""
_NUMBER = r"(\d{1,20}(?:[.,]\d+)?)"
_CLOCK = re.compile(rf"(?:(?:(\d{{1,9}}):)?(\d{{1,9}}):)?{_NUMBER}(?:s|:\d+)?")
_PERIOD = re.compile(rf"PT(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?")


class Stretch(NamedTuple):
    start: float
    end: float
    speaker: str
    text: str


def seconds(time: str) -> float | None:
    """Of `2.5`, `2.5s`, `00:00:02,500` or `PT2.5S`."""
    if not (found := _CLOCK.fullmatch(time) or _PERIOD.fullmatch(time)):
        return None
    hours, minutes, rest = (float(part.replace(",", ".")) for part in found.groups("0"))
    return 3600 * hours + 60 * minutes + rest


def by_time(stretches: Iterable[Stretch]) -> list[Turn]:
    ordered = sorted(stretches, key=lambda stretch: stretch.start)
    return join_turns((Turn(one.speaker, one.text) for one in ordered), unknown_too=True)


def phrases(words: Iterable[Stretch]) -> Iterator[Stretch]:
    """Joins one track's words up to a pause or a full stop, or two people who talk at once would alternate by word."""
    runs: list[list[Stretch]] = []
    for word in words:
        if not runs or word.start - runs[-1][-1].end > PAUSE or runs[-1][-1].text.endswith((".", "?", "!")):
            runs.append([])
        runs[-1].append(word)
    return (run[0]._replace(end=run[-1].end, text=" ".join(word.text for word in run)) for run in runs)
