"""Plain text in which each turn begins with its speaker's name, and how it is told from other text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats import labels
from conv_attn.corpus.formats.labels import STAMP
from conv_attn.corpus.reading import Doubt, FormatError, Note

MOST_HEADING_WORDS = 150
WRAPPED = range(50, 131)
"""The lengths of a line that was probably broken to fit a page."""
HEADING = "a line above the first turn was left out as a heading"
NEARLY = Doubt("a text with many labels or time stamps was read as a document; see --read-as")
_PERSONAL = re.compile(r"\?|\b(?:i|you|we|yes|yeah|ok|okay|hello|hi|um|uh)\b", re.IGNORECASE)
_SENTENCE = re.compile(r"[.?!\u2026\u3002\uff1f\uff01\u0964\u061f]['\"\u201d]?$|^(?:[^\W\d]+,? ){4}")
_EVENT = re.compile(r"(.{1,80}) (?:(?:started|stopped) transcription|(?:joined|left) the meeting)")
_FOOTER = re.compile(
    r"(?:Meeting|Transcription) ended after [\d:]+\W*|This editable transcript was computer generated.*|"
    r"Transcribed by https?://\S+"
)


@dataclass
class _Layout:
    turns: list[tuple[str, list[str]]] = field(default_factory=list)
    heading: list[str] = field(default_factory=list)
    """The lines above the first turn."""
    loose: list[str] = field(default_factory=list)
    """Lines that belong to a paragraph without a label. In a transcript they go on with the turn above."""
    paragraphs: int = 0
    """How many such paragraphs there are."""
    fields: int = 0
    refused: int = 0
    """Paragraphs that begin like a label which is nobody's."""
    events: int = 0


def read_labelled(lines: Sequence[str], note: Note, *, sure: bool = False) -> list[Turn] | None:
    """None if the text is no transcript. With `sure`, the user has said that it is one."""
    lines = _names_beside_stamps(lines)
    filled = sum(bool(line.strip()) for line in lines)
    styles = [[find(line) for line in lines] for find in (labels.colon_label, labels.label_above)]
    known = [labels.speakers_among(style, filled, sure=sure) for style in styles]
    counts = [sum(bool(one and one.speaker in who) for one in style) for style, who in zip(styles, known, strict=True)]
    above = counts[1] > counts[0]
    layout = _lay_out(lines, styles[above], known[above], above=above)
    turns = _without_stamps([Turn(speaker, " ".join(" ".join(said).split())) for speaker, said in layout.turns])
    if sure and not turns:
        raise FormatError(1, "no line begins with a speaker, as in `Ann: Hello`. Add labels, or leave out --read-as.")
    if not (sure or _is_transcript(layout, turns, above=above)):
        recurring = sum(count > 2 for count in Counter(turn.speaker for turn in turns).values())
        stamped = sum(bool(STAMP.match(line.strip())) for line in lines)
        note(NEARLY, int((recurring > 1 and 4 * len(turns) > layout.paragraphs) or 4 * stamped > max(filled, 8)))
        return None
    note(HEADING, len(layout.heading))
    note("a line that the recording program added was left out", layout.events)
    note("a line that begins like a label was taken to go on with the turn above", layout.refused)
    return join_turns(turns)


def _names_beside_stamps(lines: Sequence[str]) -> Sequence[str]:
    """Some programs give the name a line, and the time the next."""
    stamps = [index for index, line in enumerate(lines) if index and STAMP.fullmatch(line.strip())]
    named = {index for index in stamps if labels.is_name(lines[index - 1].strip()) and ":" not in lines[index - 1]}
    if len(named) < max(2, labels.DENSE * len(stamps)):
        return lines
    return [f"{line.strip()}  0:00" if index + 1 in named else line for index, line in enumerate(lines)]


def _lay_out(lines: Sequence[str], found: Sequence[labels.Label | None], speakers: set[str], *, above: bool) -> _Layout:
    layout, goes_on, loose = _Layout(), False, False
    for raw, label in zip(lines, found, strict=True):
        line = raw.strip()
        # After a label that stands alone, the speech is still to come.
        awaited = bool(layout.turns) and not STAMP.sub("", layout.turns[-1][1][-1][:40])
        if not line or STAMP.fullmatch(line):
            goes_on = False
            continue
        event = _EVENT.fullmatch(line) if above and not awaited else None
        if label and label.speaker in speakers:
            layout.turns.append((label.speaker, [label.said]))
            loose = False
        elif not layout.turns:
            layout.heading.append(line)
        elif _FOOTER.fullmatch(line) or (event and (event[1] in speakers or labels.is_name(event[1]))):
            layout.events += 1
        else:
            layout.fields += bool(label and labels.is_field(label.speaker))
            if not (above or goes_on or awaited or raw[0].isspace() or line[0] + line[-1] in ("()", "[]")):
                loose, layout.paragraphs, layout.refused = True, layout.paragraphs + 1, layout.refused + bool(label)
            if loose:
                layout.loose.append(line)
            layout.turns[-1][1].append(line)
        goes_on = len(line) in WRAPPED or line[-1].isalpha() or line[-1] == ","
    return layout


def _without_stamps(turns: list[Turn]) -> list[Turn]:
    """A time at the start of a turn is speech, unless most turns have one."""
    stamps = [STAMP.match(turn.text) for turn in turns]
    if sum(map(bool, stamps)) < max(2, labels.DENSE * len(turns)):
        return turns
    return [
        Turn(who, said[stamp.end() :].lstrip(": ") if stamp else said)
        for (who, said), stamp in zip(turns, stamps, strict=True)
    ]


def _is_transcript(layout: _Layout, turns: list[Turn], *, above: bool) -> bool:
    """Speakers who recur and talk in sentences, and little else. A glossary, a form and a novel each fail."""
    texts = [turn.text for turn in turns]
    count, speakers = len(turns), len({turn.speaker for turn in turns})
    words, heading, loose = (len(" ".join(part).split()) for part in (texts, layout.heading, layout.loose))
    personal = sum(bool(_PERSONAL.search(text)) for text in texts)
    spoken = sum(bool(_PERSONAL.search(text) or _SENTENCE.search(text)) for text in texts)
    lists = sum(not text or text[0] in "*-\u2022" for text in texts)

    brief = count <= 4 and 2 * personal >= count - 1 > 0 and not (heading or loose)
    recur = (speakers > 1 or above) and (speakers <= 2 * count / 3 or speakers < count <= 8 or brief)
    little_else = heading <= MOST_HEADING_WORDS and 2 * loose <= words and 3 * layout.paragraphs <= 2 * count
    sentences = 10 * spoken >= 3 * count and 4 * layout.fields <= count and 3 * lists < count
    return recur and little_else and sentences and words <= 1000 * count
