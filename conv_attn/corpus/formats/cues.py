"""WebVTT, SRT and Teams' older export: timed cues, with speakers in voice tags, before a colon or on a line above."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats import labels
from conv_attn.corpus.formats.credits import without_credits
from conv_attn.corpus.formats.labelled import HEADING
from conv_attn.corpus.formats.repeats import VOICE, Cue, said_once
from conv_attn.corpus.formats.timed import seconds
from conv_attn.corpus.reading import CUT_OFF, FormatError, Note

_TIME, _SECONDS = r"(?:\d+:){1,2}\d+(?:[.,:]\d+)?", r"\d+(?:[.,]\d+)?"
TIMING = re.compile(rf"({_TIME}) *--> *({_TIME})(\s.*)?|(\d+:\d\d:\d\d\.\d{{3}}),(\d+:\d\d:\d\d\.\d{{3}})()")
_IN_SECONDS = re.compile(rf"({_SECONDS}) *--> *({_TIME}|{_SECONDS})(\s.*)?|({_TIME}) *--> *(\d+[.,]\d+)(\s.*)?")
"""These do not show that a file holds captions: a list of versions has such lines too."""
_SETTINGS = re.compile(r"(?:\s+\w+:\S+(?!\S))*")
_TEAMS_TIMING = re.compile(r"\d:\d:\d{1,2}\.")
_LIKE_TIMING = re.compile(r"\d+:\d\d(?::\d\d)?[.,]\d+(?:$|\W+\d|\W+$)|\d\d:[\d:]*$")
"""At the head of a block. Further down, it may have been said."""
_BROKEN_TIMING = re.compile(
    r"[\d:.,]* *-->|.{0,20}\d[:.,]\d\S* *-->|\S{0,20} *--> *\S{0,9}\d[:.,]\d|"
    r"\S{0,9}:\d\d[.,]\d{3}\W{1,9}\S{0,9}:\d\d[.,]\d{3}"
)
_NO_SPEECH = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_NEW_SPEAKER = re.compile(r">> ?|- ")


def read_cues(lines: Sequence[str], note: Note) -> list[Turn]:
    cues = list(_cues([line.strip() for line in lines], note))
    return cue_turns(cues, note, names_above=any(map(_TEAMS_TIMING.match, lines)))


def cue_turns(timed: Sequence[Cue], note: Note, *, names_above: bool = False) -> list[Turn]:
    cues = without_credits([cue.lines for cue in said_once(timed, note) if cue.lines], note)
    if any(VOICE.search(line) for cue in cues for line in cue):
        return join_turns((turn for cue in cues for turn in _voices(" ".join(cue))), unknown_too=True)
    cues = [kept for cue in cues if (kept := list(filter(None, map(_plain, cue))))]
    names = [cue[0] for cue in cues if len(cue) > 1 and labels.is_name(cue[0]) and ":" not in cue[0]]
    if names_above or (len(names) >= labels.DENSE * len(cues) and 2 * len(set(names)) <= len(names)):
        return join_turns(Turn(cue[0], " ".join(cue[1:])) if cue[1:] else Turn("", cue[0]) for cue in cues)
    return _by_labels(cues)


def _cues(lines: Sequence[str], note: Note) -> Iterator[Cue]:
    webvtt = next(filter(None, lines), "").startswith("WEBVTT")
    numbers = list(_said(lines, webvtt))
    timed = {number: found for number in numbers if (found := _timing(lines[number]))}
    if numbers and not timed:
        raise FormatError(numbers[-1] + 1, "there is no cue, such as 00:00:01.000 --> 00:00:02.000, up to here.")
    cue: Cue | None = None
    # Unless the first cue has an id, a number before a cue's times is the end of what was said before.
    have_ids = False
    for number, following in zip(numbers, [*numbers[1:], None], strict=False):
        line, opens = lines[number], not (number and lines[number - 1])
        numbered = line.isdecimal() and (have_ids or cue is None)
        like_id = numbered or (webvtt and " " not in line and re.search(r"\d", line))
        if number in timed:
            yield (cue := timed[number])
        elif _BROKEN_TIMING.match(line) or (
            opens and not (webvtt and number + 1 in timed) and _LIKE_TIMING.match(line)
        ):
            raise FormatError(number + 1, "this cue's times are damaged. Write them as 00:00:01.000 --> 00:00:02.000.")
        elif following in timed and (numbered or (webvtt and opens and following == number + 1)):
            have_ids = True
        elif opens and (cue.lines and have_ids and like_id if cue else line == "1"):
            raise FormatError(number + 2, "the cue above has no times here. The file is cut off or damaged.")
        elif cue:
            cue.lines.append(line)
        else:
            note(HEADING, 1)
    note(CUT_OFF, int(bool(cue and not cue.lines)))


def _timing(line: str) -> Cue | None:
    """A new cue, with any words that follow its times on the same line."""
    if not (found := TIMING.fullmatch(line) or _IN_SECONDS.fullmatch(line)):
        return None
    start, end, *rest = (part for part in found.groups() if part)
    said = _SETTINGS.sub("", "".join(rest), count=1).strip()
    return Cue(seconds(start) or 0, seconds(end) or 0, [said] if said else [])


def _said(lines: Sequence[str], webvtt: bool) -> Iterator[int]:
    """The numbers, from 0, of the lines that are neither blank nor WebVTT's header, notes and styles."""
    for filled, numbers in groupby(range(len(lines)), lambda number: bool(lines[number])):
        block = list(numbers) if filled else []
        if block and webvtt and _NO_SPEECH.match(lines[block[0]]):
            # The blank line after the header may be missing.
            stamps = (place for place, number in enumerate(block) if place and _BROKEN_TIMING.match(lines[number]))
            block = block[next(stamps, len(block)) :]
        yield from block


def _voices(cue: str) -> Iterator[Turn]:
    before, *tagged = VOICE.split(cue)
    yield Turn("", _plain(before))
    for speaker, said in zip(tagged[::2], tagged[1::2], strict=True):
        yield Turn(_plain(speaker or ""), _plain(said))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), text).split())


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
