"""SubStation Alpha subtitles, `.ssa` and `.ass`: a `Dialogue:` line for each cue, which may name its speaker."""

import html
import re
from collections.abc import Iterator, Sequence

from conv_attn.corpus.documents import Turn
from conv_attn.corpus.formats.cues import cue_turns
from conv_attn.corpus.formats.repeats import Cue
from conv_attn.corpus.formats.timed import seconds
from conv_attn.corpus.reading import FormatError, Note

_USUAL = "layer, start, end, style, name, marginl, marginr, marginv, effect, text"
_BRACES = re.compile(r"\{[^{}]*\}")
_DRAWING = re.compile(r"\\p[1-9]")
_NOT_SPEECH = re.compile(r"(?<![a-z])(?:signs?|credits?|titles?)(?![a-z])", re.IGNORECASE)


def read_ssa(lines: Sequence[str], note: Note) -> list[Turn]:
    cues: dict[tuple[object, ...], tuple[str, Cue]] = {}
    for start, end, event in _events(lines, note):
        name, text = event.get("name") or event.get("actor", ""), event["text"]
        key = (start, end, name, _BRACES.sub("", text))
        if _DRAWING.search(text) or _NOT_SPEECH.search(event.get("style", "")):
            note("a sign, title or drawing among the subtitles was left out", 1)
        elif key in cues:
            note("a subtitle's second layer was left out", 1)
        else:
            cues[key] = name, Cue(start, end, _lines(text))
    # Some programs put one word, such as `NTP`, into every name.
    named = len({name for name, _ in cues.values()}) > 1
    for name, cue in cues.values():
        if named and name:
            cue.lines[0] = f"<v {html.escape(name)}>{cue.lines[0]}"
    return cue_turns(sorted((cue for _, cue in cues.values()), key=lambda cue: cue.start), note)


def _events(lines: Sequence[str], note: Note) -> Iterator[tuple[float, float, dict[str, str]]]:
    fields = _USUAL.split(", ")
    for number, line in enumerate(lines, 1):
        kind, _, rest = line.strip().partition(":")
        if kind == "Format" and rest.lower().endswith("text"):
            fields = [name.strip().lower() for name in rest.split(",")]
        elif kind == "Comment":
            note("a comment among the subtitles was left out", 1)
        elif kind == "Dialogue":
            event = dict(zip(fields, map(str.strip, rest.split(",", len(fields) - 1)), strict=False))
            start, end = seconds(event.get("start", "")), seconds(event.get("end", ""))
            if start is None or end is None or "text" not in event:
                raise FormatError(number, "this cue's times or fields are damaged. Write it as the Format line says.")
            yield start, end, event


def _lines(text: str) -> list[str]:
    """As WebVTT would write them. Braces without a backslash hold an editor's remark."""
    text = _BRACES.sub(lambda found: "{\\" + found[0][1:] if "\\" in found[0] else "", text)
    return re.split(r"\\[Nn]", html.escape(text.replace("\\h", " "), quote=False))
