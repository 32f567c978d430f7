"""Gives each line of a text to a turn, or counts it as something else."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from conv_attn.corpus.documents import Turn
from conv_attn.corpus.formats import notices
from conv_attn.corpus.formats.labels import is_field
from conv_attn.corpus.formats.layouts import Layout, mostly
from conv_attn.corpus.formats.shapes import ALONE, BESIDE, COLON, TIMED, Head, Line
from conv_attn.corpus.formats.stamps import MASK, REACH, TIME, is_dated, is_day, masked, seconds
from conv_attn.corpus.reading import Doubt

WRAPPED = range(50, 131)
"""The lengths of a line that was probably broken to fit a page."""
REFUSED = "a line that begins like a label was taken to go on with the turn above"
UNSURE = Doubt("a line that looks like the start of a turn was not read as one")
UNSTAMPED = Doubt("a label that comes once, and without the usual time stamp, was taken for a speaker")
TIERS = Doubt("a speaker has several tiers, and all were read as speech")
COUNTED = "the number of a turn was taken off its label"
LAST_TIMES = Doubt("most turns end in a time, which was kept as speech")
_WRITTEN = re.compile(r"^[\[(<{#]|\d:\d\d[:.,]\d|\d\.\d+s")
"""A stamp in brackets or with seconds, as nobody speaks one."""
_FIRST = re.compile(r"\0+(?: [|\-\u2013] |[:\s]*)")


@dataclass
class Passages:
    said: list[tuple[Head, list[str]]] = field(default_factory=list)
    heading: list[str] = field(default_factory=list)
    """The lines above the first turn."""
    loose: list[str] = field(default_factory=list)
    """Lines that belong to a paragraph without a label. In a transcript they go on with the turn above."""
    paragraphs: int = 0
    """How many such paragraphs there are."""
    fields: int = 0
    notes: Counter[str] = field(default_factory=Counter)

    def turns(self) -> list[Turn]:
        turns: list[Turn] = []
        earlier: set[str] = set()
        for head, lines in self._in_order():
            if notices.REACTIONS in lines:
                self.notes[notices.REACTION] += 1
                lines = lines[: lines.index(notices.REACTIONS)]
            first = lines[0] if lines and head.stamp else ""
            if what := notices.about_a_message(first, earlier, more=len(lines) > 1, dated=is_dated(head.stamp)):
                self.notes[what] += 1
                if what != notices.KEPT and not (lines := lines[1:]):
                    continue
            earlier.update(line[: notices.QUOTED] for line in lines[:1])
            turns.append(Turn(head.label.speaker, " ".join(" ".join(lines).split())))
        return _without_stamps(turns, self.notes)

    def _in_order(self) -> list[tuple[Head, list[str]]]:
        """Tracks that are listed one after another, with a start and an end to each line, are merged by time."""
        tracks = [track for track, _ in groupby((head.label.speaker, head.tier) for head, _ in self.said)]
        if len(set(tracks)) < len(tracks) or any(is_dated(h.stamp) or len(seconds(h.stamp)) < 2 for h, _ in self.said):
            return self.said
        ordered = sorted(self.said, key=lambda passage: seconds(passage[0].stamp)[0])
        self.notes["a conversation's rows were sorted by their times"] += ordered != self.said
        self.notes[TIERS] += len(tracks) - len(dict(tracks))
        return ordered


def lay_out(lines: Sequence[Line], layout: Layout) -> Passages:
    found, goes_on, loose, awaited = Passages(), False, False, False
    own_line, chat = not layout.is_inline, layout.is_chat
    ornaments, members = _ornaments(lines, layout), layout.speakers if chat else set()
    for number, line in enumerate(lines):
        text, head = line.text, layout.heads.get(number)
        broken = not (chat or layout.shape in TIMED or MASK in line.mask) and _is_cut(lines[number - 1])
        if not text or number in layout.stamps:
            goes_on = False
            continue
        if head and _opens(head, layout, awaited=awaited and own_line):
            once = layout.counts[head.label.speaker] == 1
            if what := notices.under_a_label(head.label, line.raw, members, once=once):
                found.notes[what] += 1
                if what != notices.KEPT:
                    continue
            found.notes[notices.KEPT] += chat and once and len(head.label.speaker.split()) > 5 and not head.label.named
            found.notes[COUNTED] += head.counted
            found.notes[UNSTAMPED] += MASK in layout.form and not head.stamp and once
            found.said.append((head, [head.label.said] if head.label.said else []))
            # After a label that stands alone, the speech is still to come.
            loose, awaited = False, not masked(head.label.said).strip(MASK)
        elif not found.said:
            found.heading += [] if line.is_stamp or number in ornaments else [text]
            found.notes[UNSURE] += bool(head and _may_open(head, layout))
        elif (
            what := _no_speech(lines, number, layout, found.said[-1][0], due=awaited or broken, ornaments=ornaments)
        ) and what != notices.KEPT:
            found.notes[what] += 1
            found.notes[UNSURE] += bool(chat and head and head.stamp and not re.search('["\u201c]', head.label.speaker))
            found.paragraphs += what == notices.SECTION and not line.is_stamp and layout.shape not in TIMED
            goes_on = False
            continue
        else:
            found.notes[notices.KEPT] += bool(what)
            stamp = None if chat else _leading_stamp(line, layout, found.said[-1][0])
            text = text[stamp.end() :] if stamp else text
            found.fields += bool(head and is_field(head.label.speaker))
            belongs = layout.shape in TIMED or chat or stamp or goes_on or awaited or line.raw[0].isspace()
            if not (belongs or line.text[0] + line.text[-1] in ("()", "[]")):
                loose, found.paragraphs = True, found.paragraphs + 1
                found.notes[REFUSED] += bool(head)
            found.notes[UNSURE] += bool(head and not awaited and _may_open(head, layout))
            found.loose += [text] * loose
            found.said[-1][1].append(text)
            awaited = False
        goes_on = len(line.text) in WRAPPED or line.text[-1].isalpha() or line.text[-1] == ","
    return found


def _is_cut(line: Line) -> bool:
    return len(line.text) in WRAPPED and (line.text[-1].isalpha() or line.text[-1] == ",")


def _opens(head: Head, layout: Layout, *, awaited: bool) -> bool:
    """Where speech is due, as in `See you at 10:30`, a line must be just like the others that begin a turn."""
    if head.label.speaker not in layout.speakers or (awaited and layout.shape == ALONE):
        return False
    usual = head.form == layout.form and layout.shape != BESIDE
    return not awaited or usual or (head.label.named and layout.counts[head.label.speaker] > 1)


def _may_open(head: Head, layout: Layout) -> bool:
    """A line that is like those which begin a turn, though its label is nobody's."""
    name = head.label.speaker
    if head.form != layout.form or is_field(name) or not any(map(str.isalpha, name)):
        return False
    return bool(head.stamp) or (len(name.split()) <= 3 and (layout.shape != COLON or not layout.is_named))


def _no_speech(
    lines: Sequence[Line], number: int, layout: Layout, above: Head, *, due: bool, ornaments: set[int]
) -> str | None:
    """The note for a line without a label that nobody said. `due`: the line above leaves speech to come."""
    line = lines[number]
    if layout.is_chat and layout.form.startswith(MASK) and _begins_like(line, above):
        return notices.NOTICE
    if line.is_stamp and re.search(r"\d[:.]\d|\d\D+\d", line.text):
        return None if above.stamp and (due or layout.is_chat) else notices.SECTION
    if due:
        return None
    stamp = _FIRST.match(line.mask)
    text = line.text[stamp.end() :] if stamp else line.text
    if number in ornaments:
        return notices.SECTION
    below = "".join(one.text for one in lines[number + 1 : number + 3])
    runs_on = below[:1].islower() and number + 1 not in layout.heads and bool(lines[number + 1].text)
    apart = bool(stamp) or not (lines[number - 1].text or runs_on)
    if (above.stamp or TIME.match(above.label.said)) and is_day(text):
        return notices.SECTION if apart else notices.KEPT
    logged = layout.shape not in TIMED and _begins_like(line, above)
    what = notices.between_turns(text, layout.speakers, logged=logged, apart=apart or not below)
    return None if layout.is_chat and text[:1] == "#" else what


def _leading_stamp(line: Line, layout: Layout, above: Head) -> re.Match[str] | None:
    """A time that begins a line is speech, unless it is in brackets or written as those before the labels are."""
    if not (stamp := _FIRST.match(line.mask)):
        return None
    inline = layout.form.startswith(MASK) and layout.is_inline
    return stamp if line.text[0] in "[(" or (inline and _begins_like(line, above)) else None


def _begins_like(line: Line, head: Head) -> bool:
    """Whether with a stamp of the same pattern."""
    stamp = line.text[: len(line.mask) - len(line.mask.lstrip(MASK))]
    return bool(stamp) and re.sub(r"\w+", "0", stamp) == re.sub(r"\w+", "0", head.stamp)


def _ornaments(lines: Sequence[Line], layout: Layout) -> set[int]:
    """The lines just above a label of its own line that only repeat it, in full or as initials."""
    found = set()
    for number, head in layout.heads.items() if layout.shape in TIMED else ():
        name = head.label.speaker
        for above in range(number - 1, max(number - 8, -1), -1):
            text = lines[above].text
            if text == name or (text.isupper() and len(text) <= 3 and set(text) <= {w[0] for w in name.split()}):
                found.add(above)
            elif text and not lines[above].is_stamp:
                break
    return found


def _without_stamps(turns: list[Turn], notes: Counter[str]) -> list[Turn]:
    """A time at the start or the end of a turn is speech, unless most turns have one there."""
    first = [_FIRST.match(masked(said)) for _, said in turns]
    if mostly([bool(stamp) for stamp in first]):
        turns = [Turn(who, said[at.end() :] if at else said) for (who, said), at in zip(turns, first, strict=True)]
    ends = [masked(said[-REACH:]) for _, said in turns]
    last = [said[len(said) - len(end) + len(end.rstrip(MASK)) :] for (_, said), end in zip(turns, ends, strict=True)]
    written = [stamp if _WRITTEN.search(stamp) else "" for stamp in last]
    if mostly([bool(stamp) for stamp in written]):
        return [Turn(who, said.removesuffix(stamp).rstrip()) for (who, said), stamp in zip(turns, written, strict=True)]
    notes[LAST_TIMES] += mostly([bool(stamp) for stamp in last])
    return turns
