"""WebVTT, SRT and Teams' older export: timed cues, with speakers in voice tags, before a colon or on a line above."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats import labels
from conv_attn.corpus.formats.labelled import HEADING
from conv_attn.corpus.reading import CUT_OFF, FormatError, Note

_TIME = r"(?:\d+:){1,2}\d+(?:[.,:]\d+)?"
TIMING = re.compile(rf"{_TIME} *--> *{_TIME}(?:\s.*)?|\d+:\d\d:\d\d\.\d{{3}},\d+:\d\d:\d\d\.\d{{3}}")
_TEAMS_TIMING = re.compile(r"\d:\d:\d{1,2}\.")
_BROKEN_TIMING = re.compile(r"[\d:.,]* *-->|\d+:\d\d(?::\d\d)?[.,]\d+(?:$|\W+\d|\W+$)|\d\d:[\d:]*$")
_NO_SPEECH = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?(?:\s([^<>]*))?>")
_STYLING = re.compile(r"</?(?:[bciuv]|font|lang|ruby|rt|span)(?:[\s.][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE)
_WORD_TIME = re.compile(r"<\d[\d:.]*><c>")
_NEW_SPEAKER = re.compile(r">> ?|- ")


def read_cues(lines: Sequence[str], note: Note) -> list[Turn]:
    cues = list(_cues([line.strip() for line in lines], note))
    if any(_VOICE.search(line) for cue in cues for line in cue):
        return join_turns((turn for cue in cues for turn in _voices(" ".join(cue))), unknown_too=True)
    rolling = any(_WORD_TIME.search(line) for cue in cues for line in cue)
    cues = [kept for cue in cues if (kept := list(filter(None, map(_plain, cue))))]
    if rolling:
        # YouTube's automatic captions show each line again, above the next one.
        cues = [[line] for line, _ in groupby(line for cue in cues for line in cue)]
    names = [cue[0] for cue in cues if len(cue) > 1 and labels.is_name(cue[0]) and ":" not in cue[0]]
    named = len(names) >= labels.DENSE * len(cues) and 2 * len(set(names)) <= len(names)
    if named or any(map(_TEAMS_TIMING.match, lines)):
        return join_turns(Turn(cue[0], " ".join(cue[1:])) if cue[1:] else Turn("", cue[0]) for cue in cues)
    return _by_labels(cues)


def _cues(lines: Sequence[str], note: Note) -> Iterator[list[str]]:
    """Each cue's lines of text."""
    webvtt = next(filter(None, lines), "").startswith("WEBVTT")
    numbers = list(_said(lines, webvtt))
    timed = {number for number in numbers if TIMING.fullmatch(lines[number])}
    if numbers and not timed:
        raise FormatError(numbers[-1] + 1, "there is no cue, such as 00:00:01.000 --> 00:00:02.000, up to here.")
    cue: list[str] | None = None
    # Unless the first cue has an id, a number before a cue's times is the end of what was said before.
    have_ids = False
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        line, opens = lines[number], not (number and lines[number - 1])
        numbered = line.isdecimal() and (have_ids or cue is None)
        if number in timed:
            yield cue or []
            cue = []
        elif following in timed and (numbered or (webvtt and opens and following == number + 1)):
            have_ids = True
        elif _BROKEN_TIMING.match(line) and (opens or "-->" in line):
            raise FormatError(number + 1, "this cue's times are damaged. Write them as 00:00:01.000 --> 00:00:02.000.")
        elif cue is None:
            note(HEADING, 1)
        elif cue and opens and have_ids and (numbered or (webvtt and " " not in line and re.search(r"\d", line))):
            raise FormatError(number + 2, "the cue above has no times here. The file is cut off or damaged.")
        else:
            cue.append(line)
    note(CUT_OFF, int(cue == []))
    yield cue or []


def _said(lines: Sequence[str], webvtt: bool) -> Iterator[int]:
    """The numbers, from 0, of the lines that are neither blank nor WebVTT's header, notes and styles."""
    for filled, numbers in groupby(range(len(lines)), lambda number: bool(lines[number])):
        block = list(numbers) if filled else []
        if block and webvtt and _NO_SPEECH.match(lines[block[0]]):
            # The blank line after the header may be missing.
            first = next((place for place, number in enumerate(block) if TIMING.fullmatch(lines[number])), len(block))
            block = block[first:]
        yield from block


def _voices(cue: str) -> Iterator[Turn]:
    before, *tagged = _VOICE.split(cue)
    yield Turn("", _plain(before))
    for speaker, said in zip(tagged[::2], tagged[1::2], strict=True):
        yield Turn(_plain(speaker or ""), _plain(said))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), _STYLING.sub("", text)).split())


def _by_labels(cues: list[list[str]]) -> list[Turn]:
    """A label holds until the next."""
    found = [[labels.colon_label(line) for line in cue] for cue in cues]
    speakers = _speakers(found)
    turns: list[tuple[str, list[str]]] = [("", [])]
    for cue, of_cue in zip(cues, found, strict=True):
        for line, label in zip(cue, of_cue, strict=True):
            if label and label.speaker in speakers:
                turns.append((label.speaker, [label.said]))
            elif (mark := _NEW_SPEAKER.match(line)) and (line[0] == ">" or not speakers):
                turns.append(("", [line[mark.end() :]]))
            else:
                turns[-1][1].append(line)
    return join_turns(Turn(speaker, " ".join(said)) for speaker, said in turns)


def _speakers(cues: list[list[labels.Label | None]]) -> set[str]:
    first = [cue[0] for cue in cues if cue[0]]
    if len(first) >= labels.DENSE * len(cues):
        # Zoom labels every cue, with whatever name a guest typed.
        return {label.speaker for label in first}
    every = [label for cue in cues for label in cue]
    speakers = labels.speakers_among(every, len(every))
    # Captions without speakers have the odd `Listen:`. Those with speakers begin with one, or have several that recur.
    counts = Counter(label.speaker for label in every if label and label.speaker in speakers)
    begins = bool(cues[0][0] and cues[0][0].speaker in speakers)
    return speakers if begins or sum(count > 1 or name.isupper() for name, count in counts.items()) > 1 else set()
