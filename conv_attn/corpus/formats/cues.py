"""WebVTT, SRT and Teams' older export: timed cues, with speakers in voice tags, before a colon or on a line above."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats import labels
from conv_attn.corpus.formats.faults import FormatError

_TIME = r"(?:\d+:){1,2}\d+(?:[.,:]\d+)?"
TIMING = re.compile(rf"{_TIME} *--> *(?:\d+:){{1,2}}\d+(?:[.,:]\d+)?(?:\s.*)?")
_BROKEN_TIMING = re.compile(r"[\d:.,]* *-->|\d+:\d\d(?::\d\d)?[.,]\d+(?:$|\W+\d|\W+$)|\d\d:[\d:]*$")
_NO_SPEECH = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?(?:\s([^<>]*))?>")
_STYLING = re.compile(r"</?(?:[bciuv]|font|lang|ruby|rt|span)(?:[\s.][^<>]*)?>|<\d[\d:.]*>|\{\\[^{}]*\}", re.IGNORECASE)
_WORD_TIME = re.compile(r"<\d[\d:.]*><c>")
_NEW_SPEAKER = re.compile(r">> ?|- ")

Note = Callable[[str, int], None]


def read_cues(lines: Sequence[str], note: Note) -> list[Turn]:
    cues = [cue for cue in _cues(lines, note) if cue]
    if any(_VOICE.search(line) for cue in cues for line in cue):
        return join_turns((turn for cue in cues for turn in _voices(" ".join(cue))), unknown_too=True)
    rolling = any(_WORD_TIME.search(line) for cue in cues for line in cue)
    cues = [kept for cue in cues if (kept := list(filter(None, map(_plain, cue))))]
    if rolling:
        # YouTube's automatic captions show each line again, above the next one.
        cues = [[line] for line, _ in groupby(line for cue in cues for line in cue)]
    names = [cue[0] for cue in cues if len(cue) > 1 and not cue[0].endswith(".") and labels.is_name(cue[0])]
    if len(names) == len(cues) > len(set(names)):
        return join_turns(Turn(cue[0], " ".join(cue[1:])) for cue in cues)
    return _by_labels(cues)


def _cues(lines: Sequence[str], note: Note) -> Iterator[list[str]]:
    """Each cue's lines of text."""
    numbered = enumerate((line.strip() for line in lines), 1)
    blocks = [list(block) for filled, block in groupby(numbered, lambda line: bool(line[1])) if filled]
    webvtt = bool(blocks) and blocks[0][0][1].startswith("WEBVTT")
    cue: list[str] | None = None
    # Unless the cues are numbered, a number before a cue's times is the end of what was said before.
    counted = False
    for index, block in enumerate(blocks):
        texts = [text for _, text in block]
        timed = [bool(TIMING.fullmatch(text)) for text in texts]
        if webvtt and _NO_SPEECH.match(texts[0]) and not any(timed):
            continue
        # What follows the block's last line, for a file with a blank line after every line.
        timed.append(len(block) == 1 and any(TIMING.fullmatch(one[0][1]) for one in blocks[index + 1 : index + 2]))
        for place, (number, text) in enumerate(block):
            if timed[place]:
                yield cue or []
                cue = []
            elif timed[place + 1] and (place == 0 < len(block) - 1 or (text.isdecimal() and (cue is None or counted))):
                counted = counted or text.isdecimal()
            elif _BROKEN_TIMING.match(text) and not (place and timed[place - 1]):
                raise FormatError(number, "this cue's times are damaged. Write them as 00:00:01.000 --> 00:00:02.000.")
            elif cue is None:
                note("a line above the first turn was left out as a heading", int(not (webvtt and index == 0)))
            elif place == 0 and text.isdecimal() and cue:
                raise FormatError(number + 1, f"cue {text} has no times here. The file is cut off or damaged.")
            else:
                cue.append(text)
    if cue is None and len(blocks) > webvtt:
        raise FormatError(blocks[-1][0][0], "there is no cue, such as 00:00:01.000 --> 00:00:02.000, up to here.")
    if cue == []:
        note("ends in a cue without text, so it may be cut off", 1)
    yield cue or []


def _voices(cue: str) -> Iterator[Turn]:
    before, *tagged = _VOICE.split(cue)
    yield Turn("", _plain(before))
    for speaker, said in zip(tagged[::2], tagged[1::2], strict=True):
        yield Turn(_plain(speaker or ""), _plain(said))


def _plain(text: str) -> str:
    return " ".join(re.sub(r"&#?\w{1,32};", lambda entity: html.unescape(entity[0]), _STYLING.sub("", text)).split())


def _by_labels(cues: list[list[str]]) -> list[Turn]:
    """A label holds until the next. Zoom labels every cue, with whatever name a guest typed."""
    found = [[labels.colon_label(line) for line in cue] for cue in cues]
    first = [cue[0] for cue in found if cue[0]]
    if len(first) >= 0.8 * len(cues):
        speakers = {label.speaker for label in first}
    else:
        # Where most cues have no label, a phrase before a colon may recur by chance.
        sure = [label for cue in found for label in cue if label and (label.sure or " " not in label.speaker)]
        speakers = labels.speakers_among(sure) if len(sure) > 1 or found[0][0] else set()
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
