"""A conversation as each program would save it, for the tests and the benchmark of the parsers."""

import csv
import html
import io
import json
import textwrap
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any

Turns = Sequence[tuple[str, str]]


def _cues(turns: Turns, words: int = 5) -> Iterator[tuple[int, str, str, bool]]:
    """Each cue's number, speaker and text, and whether it begins a turn."""
    numbers = count(1)
    for speaker, text in turns:
        split = text.split()
        for start in range(0, len(split), words):
            yield next(numbers), speaker, " ".join(split[start : start + words]), not start


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _span(number: int, point: str = ".") -> str:
    return f"{_clock(number)}{point}000 --> {_clock(number)}{point}900"


def _zoom(turns: Turns) -> str:
    return "WEBVTT\n" + "".join(f"\n{n}\n{_span(n)}\n{who}: {html.escape(said)}\n" for n, who, said, _ in _cues(turns))


def _voices(turns: Turns) -> str:
    cues = (f"\nid/{n}-0\n{_span(n)}\n<v {who}>{html.escape(said)}</v>\n" for n, who, said, _ in _cues(turns))
    return "WEBVTT\nKind: captions\n\nNOTE made by hand\n" + "".join(cues)


def _srt(turns: Turns) -> str:
    return "\n".join(f"{n}\n{_span(n, ',')}\n{f'{who}: ' * new}<i>{said}</i>\n" for n, who, said, new in _cues(turns))


def _chat(turns: Turns) -> str:
    tiers = (
        f"*{who}:\t{said} \x15{n}_{n}9\x15\n%com:\tloud\n\tstill\n" if new else f"*{who}:\n\t{said}\n"
        for n, who, said, new in _cues(turns)
    )
    return f"@UTF8\n@Begin\n@Languages:\teng\n{''.join(tiers)}@End\n"


def _bnc(turns: Turns) -> str:
    lines = (f"{f'{who} (PS001)' * new:27} [{n}] {said}\n" for n, who, said, new in _cues(turns))
    return f"****** BNC Text X ******\n*** 1 recordings ***\n*** 1 (Tape 1) ***\n{''.join(lines)}"


def _item(number: int, word: str) -> list[dict[str, Any]]:
    bare = word.rstrip(".,?") or word
    times = {"start_time": f"{number}.0", "end_time": f"{number}.9"}
    mark = {"type": "punctuation", "alternatives": [{"content": word[len(bare) :]}]}
    return [times | {"type": "pronunciation", "alternatives": [{"content": bare}]}, *[mark] * (bare != word)]


def _transcribe(turns: Turns) -> str:
    words = [(who, _item(n, word)) for n, who, word, _ in _cues(turns, 1)]
    labels = {"segments": [{"speaker_label": who, "items": items[:1]} for who, items in words]}
    items = [item for _, items in words for item in items]
    return json.dumps({"results": {"transcripts": [], "speaker_labels": labels, "items": items}})


def _channels(turns: Turns) -> str:
    tracks: dict[str, list[dict[str, Any]]] = {}
    for number, who, word, _ in _cues(turns, 1):
        tracks.setdefault(who, []).extend(_item(number, word))
    channels = [{"channel_label": who, "items": items} for who, items in tracks.items()]
    return json.dumps({"results": {"transcripts": [], "channel_labels": {"channels": channels}}})


def _listed(key: str, speaker: str, text: str, **others: Any) -> Callable[[Turns], str]:
    def write(turns: Turns) -> str:
        items = [{speaker: who, text: said} for _, who, said, _ in _cues(turns)]
        return json.dumps(others | {key: items}, indent=1, ensure_ascii=False)

    return write


def _convokit(turns: Turns) -> str:
    rows = ({"id": n, "conversation_id": 0, "speaker": who, "text": said} for n, who, said, _ in _cues(turns))
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _textgrid(turns: Turns, *, long: bool) -> str:
    tiers: dict[str, list[tuple[str, object]]] = {}
    for number, who, said, _ in _cues(turns):
        tiers.setdefault(who, []).extend(
            [(f"intervals [{number}]:\nxmin", number), ("xmax", number + 0.9), ("text", said)]
        )
    values: list[tuple[str, object]] = [("xmin", 0), ("xmax", 1e6), ("tiers? <exists>\nsize", len(tiers))]
    for who, tier in tiers.items():
        values += [("item [1]:\nclass", "IntervalTier"), ("name", who), ("xmin", 0), ("xmax", 1e6)]
        values += [("intervals: size", len(tier) // 3), *tier]
    written = (
        f"{name} = " * long + ('"{}"'.format(one.replace('"', '""')) if isinstance(one, str) else str(one))
        for name, one in values
    )
    return 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n' + "\n".join(written) + "\n"


def _nlp(turns: Turns) -> str:
    words = ((who, word, word.rstrip(".,?")) for _, who, word, _ in _cues(turns, 1))
    return "token|speaker|ts|punctuation\n" + "".join(
        f"{bare}|{who}||{word[len(bare) :]}\n" for who, word, bare in words
    )


def _rows(turns: Turns) -> list[list[str]]:
    return [["Time", "Speaker", "Text"], *([_clock(n), who, said] for n, who, said, _ in _cues(turns))]


def delimited(rows: Sequence[Sequence[str]], delimiter: str = ",") -> str:
    csv.writer(out := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def xlsx(**sheets: Sequence[Sequence[Any]]) -> bytes:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def _docx(paragraphs: Sequence[str]) -> bytes:
    import docx

    document = docx.Document()
    last = document.add_paragraph()
    for paragraph in paragraphs:
        last.insert_paragraph_before(paragraph)
    document.save(out := io.BytesIO())
    return out.getvalue()


def _teams(turns: Turns) -> bytes:
    heading = [
        "Weekly sync-20260105_Meeting Recording",
        "January 5, 2026, 2:00PM",
        "4m 2s",
        "\nAnn started transcription",
    ]
    said = (f"\n{who}   {n // 60 % 60}:{n % 60:02}\n{said}" for n, who, said, _ in _cues(turns))
    return _docx([*heading, *said, "\nAnn stopped transcription"])


def _lines(pattern: str, width: int = 10**6) -> Callable[[Turns], str]:
    def write(turns: Turns) -> str:
        wrapped = ((who, textwrap.fill(said, width, break_on_hyphens=False)) for who, said in turns)
        return "".join(pattern.format(who=who, said=said, time=_clock(n)) for n, (who, said) in enumerate(wrapped))

    return write


EXPORTS: dict[str, Callable[[Turns], str | bytes]] = {
    "zoom.vtt": _zoom,
    "voices.vtt": _voices,
    "subtitles.srt": _srt,
    "talkbank.cha": _chat,
    "bnc.txt": _bnc,
    "transcribe.json": _transcribe,
    "channels.json": _channels,
    "analytics.json": _listed("Transcript", "ParticipantRole", "Content", Channel="VOICE", JobName="a.wav"),
    "whisperx.json": _listed("segments", "speaker", "text", language="en"),
    "qmsum.json": _listed("meeting_transcripts", "speaker", "content", topic_list=[{"topic": "none"}]),
    "turns.json": _listed("turns", "speaker", "text"),
    "messages.json": _listed("messages", "role", "content"),
    "utterances.jsonl": _convokit,
    "long.TextGrid": lambda turns: _textgrid(turns, long=True),
    "short.TextGrid": lambda turns: _textgrid(turns, long=False),
    "rev.nlp": _nlp,
    "rows.csv": lambda turns: delimited(_rows(turns)),
    "rows.tsv": lambda turns: delimited(_rows(turns), "\t"),
    "rows.xlsx": lambda turns: xlsx(Calls=_rows(turns)),
    "teams.docx": _teams,
    "old-teams.docx": lambda turns: _docx(
        [f"0:0:{n}.0 --> 0:0:{n}.9\n{who}\n{said}" for n, who, said, _ in _cues(turns)]
    ),
    "plain.txt": _lines("{who}: {said}\n"),
    "wrapped.txt": _lines("[{time}] {who}: {said}\n\n", 70),
    "rev.txt": _lines("{who} ({time}):\n{said}\n\n"),
    "otter.txt": _lines("{who}  {time}\n{said}\n\n"),
    "zoom.txt": _lines("[{who}] {time}\n{said}\n\n"),
    "word.txt": _lines("{time} {who}\n{said}\n"),
    "stamp-below.txt": _lines("{who}\n{time}\n{said}\n\n"),
    "stamp-after.txt": _lines("{who}: ({time})\n{said}\n\n"),
    "zoom-chat.txt": _lines("2026-01-05 {time} From {who} to Everyone:\n\t{said}\n"),
    "bold.md": _lines("**{who}:** {said}\n\n"),
}


def exported(name: str, turns: Turns) -> bytes:
    content = EXPORTS[name](turns)
    return content.encode() if isinstance(content, str) else content
