"""Plain text in which each turn begins with its speaker's name, and how it is told from other text."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats import labels
from conv_attn.corpus.formats.faults import FormatError

MOST_HEADING_WORDS = 150
WRAPPED = range(50, 131)
"""The lengths of a line that was probably broken to fit a page."""
_SPOKEN = re.compile(
    r"[.?!\u2026\u3002\uff1f\uff01]['\"\u201d]?$|\b(?:i|you|we|yes|yeah|ok|okay|hello|hi|um|uh)\b", re.I
)
_TEAMS_EVENT = re.compile(r".{1,80} (?:(?:started|stopped) transcription|(?:joined|left) the meeting)")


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
    events: int = 0


def read_labelled(lines: Sequence[str], note: Callable[[str, int], None], *, sure: bool = False) -> list[Turn] | None:
    """None if the text is no transcript. With `sure`, the user has said that it is one."""
    styles = [[find(line) for line in lines] for find in (labels.colon_label, labels.label_above)]
    known = [labels.speakers_among(style) for style in styles]
    counts = [
        sum(bool(one and one.speaker in names) for one in style) for style, names in zip(styles, known, strict=True)
    ]
    above = counts[1] > counts[0]
    layout = _lay_out(lines, styles[above], known[above], above=above)
    turns = [Turn(speaker, labels.without_stamps(" ".join(said))) for speaker, said in layout.turns]
    if sure and not turns:
        raise FormatError(1, "no line begins with a speaker, as in `Ann: Hello`. Add labels, or leave out --read-as.")
    if not (sure or _is_transcript(layout, turns)):
        recurring = sum(count > 2 for count in Counter(turn.speaker for turn in turns).values())
        if recurring > 1 and 4 * len(turns) > layout.paragraphs:
            note("has lines like `Name: text`, but was read as a document; --read-as transcript overrules that", 1)
        return None
    note("a line above the first turn was left out as a heading", len(layout.heading))
    note("a line that says who joined, left or recorded was left out", layout.events)
    return join_turns(turns)


def _lay_out(lines: Sequence[str], found: Sequence[labels.Label | None], speakers: set[str], *, above: bool) -> _Layout:
    layout, goes_on, loose = _Layout(), False, False
    for raw, label in zip(lines, found, strict=True):
        line = raw.strip()
        if not line or labels.STAMP.fullmatch(line):
            # After a label that stands alone, the speech is still to come.
            goes_on = bool(layout.turns) and not any(layout.turns[-1][1][-1:])
            continue
        if label and label.speaker in speakers:
            layout.turns.append((label.speaker, [label.said]))
            loose = False
        elif not layout.turns:
            layout.heading.append(line)
        elif above and _TEAMS_EVENT.fullmatch(line):
            layout.events += 1
        else:
            layout.fields += bool(label and labels.is_field(label.speaker))
            if not (above or goes_on or raw[0].isspace() or line[0] + line[-1] in ("()", "[]")):
                loose, layout.paragraphs = True, layout.paragraphs + 1
            layout.loose += [line] * loose
            layout.turns[-1][1].append(labels.without_stamps(line))
        goes_on = len(line) in WRAPPED or not line[-1].strip(":") or line[-1].isalpha()
    return layout


def _is_transcript(layout: _Layout, turns: list[Turn]) -> bool:
    """Several speakers who recur and talk in sentences, and little else. A glossary, a form and a novel each fail."""
    count, speakers = len(turns), len({turn.speaker for turn in turns})
    words, heading, loose = (
        len(" ".join(part).split()) for part in ([t.text for t in turns], layout.heading, layout.loose)
    )
    recur = speakers <= 2 * count / 3 or (speakers < count <= 8) or (count == 2 and not (heading or loose))
    little_else = heading <= MOST_HEADING_WORDS and 2 * loose <= words and 3 * layout.paragraphs <= 2 * count
    spoken = sum(bool(_SPOKEN.search(turn.text)) for turn in turns)
    sentences = 10 * spoken >= 3 * count and 4 * layout.fields <= count and 2 * sum(bool(t.text) for t in turns) > count
    return speakers > 1 and recur and little_else and sentences and words <= 1000 * count
