"""Reads one file as documents. Its first lines tell its format, and its name only where they cannot."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from conv_attn.corpus.documents import Document, Turn, join_turns
from conv_attn.corpus.formats import decoding, office, tables
from conv_attn.corpus.formats.bnc import read_bnc
from conv_attn.corpus.formats.chat import read_chat
from conv_attn.corpus.formats.cues import TIMING, read_cues
from conv_attn.corpus.formats.labelled import read_labelled
from conv_attn.corpus.formats.rev import read_nlp
from conv_attn.corpus.formats.structured import Records, json_documents, parquet_records, record_documents
from conv_attn.corpus.formats.tables import has_transcript_header
from conv_attn.corpus.formats.textgrid import Grid, named_tracks, read_grid
from conv_attn.corpus.formats.timed import by_time
from conv_attn.corpus.reading import MOST_CHARACTERS, Doubt, ForeignError, FormatError, Reading
from conv_attn.errors import UserError, first_line
from conv_attn.io.endings import BINARY, BY_ENDING, CODE, Kind, ending

Opener = Callable[[], IO[bytes]]

TOO_LONG = "is over 10 million characters long"
_UNREAD = {
    rb"%PDF-": "It is a PDF. Save it as text",
    rb"\xd0\xcf\x11\xe0": "It is an old or encrypted Office file. Save it as .docx or .xlsx, without a password",
    rb"WARC/": "It is a crawl's shard. Give it to `scan`",
    rb"\{\\rtf": "It is rich text. Save it as .docx or as text",
    rb"ooBinaryFile": "It is a binary Praat file. Save it as a text file",
    rb"version \S+git-lfs": "It is only a pointer of Git LFS. Fetch the file with `git lfs pull`",
}
HEAD_LINES = 8
_FIRST_LINES: dict[Kind, str] = {
    "cues": r"WEBVTT\b",
    "chat": r"@(?:UTF8|Begin)$|@(?:Font|PID|Languages|Participants):",
    "bnc": r"\*+ BNC Text ",
    "textgrid": r'File type = "ooTextFile',
    "nlp": r"(?i)token *\| *speaker\b",
    "html": r"(?i)<!doctype html|<html\b",
}
_JSON_START = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:')


class NoDocumentsError(UserError):
    """The file is not of a kind that holds documents. None has been taken from it."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind


def read_file(open: Opener, name: str, location: str, reading: Reading) -> Iterator[Document]:
    """`name` makes the ids and `location` the messages. Only Parquet, xlsx and docx need a seekable file."""
    with _located(location), open() as file:
        documents = _documents(decoding.unpacked(file), name, location, reading)
        try:
            yield from islice(documents, 1)
        except ForeignError as error:
            raise NoDocumentsError(error.message(location), error.kind) from error
        # From here on, a fault is damage.
        yield from documents


def read_records(records: Records, name: str, location: str, reading: Reading) -> Iterator[Document]:
    try:
        yield from record_documents(records, name, location, reading, "row")
    except FormatError as error:
        raise UserError(error.message(location)) from error


def read_textgrids(files: Sequence[tuple[Opener, str]], name: str, reading: Reading) -> Iterator[Document]:
    """Files of one speaker each, with their locations, as one conversation."""
    grids = [textgrid(opener, location, reading) for opener, location in files]
    yield Document(name, reading.corpus, tuple(named_tracks(grids, [location for _, location in files])))


def textgrid(open: Opener, location: str, reading: Reading) -> Grid:
    note = partial(reading.note, location)
    with _located(location), open() as file:
        return read_grid("".join(decoding.text_lines(decoding.unpacked(file), note)), note)


@contextmanager
def _located(location: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except FormatError as error:
        raise UserError(error.message(location)) from error
    except (OSError, EOFError, zlib.error, decoding.ZstdError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {location}: {first_line(error)}. Replace it, or leave it out.") from error


def _documents(file: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    start, note = file.peek(64), partial(reading.note, location)
    for pattern, what in _UNREAD.items():
        if re.match(pattern, start):
            raise ForeignError(None, f"this format is not read. {what}.", "has a format that is not read")
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        yield from record_documents(parquet_records(file, reading), name, location, reading, "row")
    elif start.startswith(b"PK\x03\x04"):
        yield from _office(file, name, location, reading)
    elif ending(name) in BINARY:
        raise FormatError(None, f"it does not begin as a {ending(name)} file does. Save or download it again.")
    elif BY_ENDING.get(ending(name)) == "html" and not decoding.marked_encoding(file):
        from conv_attn.warc.extract import decode_html

        page = _limited([decode_html(file.read(4 * MOST_CHARACTERS), None)])
        yield from _from_lines(iter(page[0].splitlines(keepends=True)), name, location, reading)
    else:
        yield from _from_lines(decoding.text_lines(file, note), name, location, reading)


def _office(file: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    kind = office.office_kind(file)
    if kind == "docx":
        yield from _from_lines(iter(office.word_lines(file)), name, location, reading)
        return
    if kind != "xlsx":
        raise ForeignError(None, "it is a zip archive. Unpack it, and give the folder.", "is a zip archive")
    sheets, foreign = office.sheets(file), []
    for title, rows in sheets:
        where = f"{location}, sheet '{title}'"
        records = tables.sheet_records(rows, reading.domain, partial(reading.note, where))
        try:
            yield from record_documents(records, f"{name}:{title}" if len(sheets) > 1 else name, where, reading, "row")
        except FormatError as error:
            error.place = f"sheet '{title}'" + (f", {error.place}" if error.place else "")
            foreign.append(error)
            if not isinstance(error, ForeignError) or len(foreign) == len(sheets):
                raise (foreign[0] if isinstance(error, ForeignError) else error) from None
    reading.note(location, Doubt(f"a sheet that {tables.NO_TEXT_COLUMN} was left out"), len(foreign))


def _from_lines(stream: Iterator[str], name: str, location: str, reading: Reading) -> Iterator[Document]:
    with nullcontext() if BY_ENDING.get(ending(name), "text") == "text" else _must_be_text():
        head = _head(stream)
        kind, note, rest = recognise(name, head), partial(reading.note, location), chain(head, stream)
        if kind in ("json", "jsonl"):
            yield from json_documents(rest, name, location, reading, by_line=kind == "jsonl")
            return
        if kind == "table":
            yield from record_documents(
                tables.delimited_records(rest, reading.domain, note), name, location, reading, "line"
            )
            return
        lines = _limited(rest)

    def transcript(turns: Iterable[Turn], written: Iterable[Turn] = (), suffix: str = "") -> Document:
        return Document(name + suffix, reading.corpus, tuple(join_turns(turns)), verbatim=tuple(written))

    if kind == "cues":
        yield transcript(read_cues(lines, note))
    elif kind == "chat":
        yield transcript(*read_chat(lines, note))
    elif kind == "bnc":
        yield from (transcript(turns, written, f":{number}") for number, turns, written in read_bnc(lines))
    elif kind == "textgrid":
        yield transcript(by_time(read_grid("".join(lines), note).stretches))
    elif kind == "nlp":
        yield transcript(read_nlp(lines))
    else:
        text = "".join(lines)
        if kind == "html":
            from conv_attn.warc.extract import html_text

            text = html_text(text)
        read_as = "document" if kind == "code" or not text.strip() else reading.domain.read_as
        turns = None if read_as == "document" else read_labelled(text.split("\n"), note, sure=read_as == "transcript")
        yield transcript(turns) if turns else Document(name, reading.corpus, text)


def _head(stream: Iterator[str]) -> list[str]:
    """The first lines, up to a few that are not blank."""
    head: list[str] = []
    filled = 0
    for line in islice(stream, 1000):
        head.append(line)
        if (filled := filled + bool(line.strip())) == HEAD_LINES:
            break
    return head


@contextmanager
def _must_be_text() -> Iterator[None]:
    """Trees of source code hold the odd binary file, but a .vtt or a .jsonl that is not text is damaged."""
    try:
        yield
    except ForeignError as error:
        if error.kind != decoding.NOT_TEXT:
            raise
        raise FormatError(error.place, str(error)) from error


def _limited(lines: Iterable[str]) -> list[str]:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        if (size := size + len(line)) > MOST_CHARACTERS:
            raise ForeignError(len(kept), f"it {TOO_LONG}, too much for one document. Split it up.", TOO_LONG)
    return kept


def recognise(name: str, head: Sequence[str]) -> Kind:
    if ending(name) in CODE:
        return "code"
    filled = [line.strip()[:1000] for line in head if line.strip()]
    by_name = BY_ENDING.get(ending(name), "text")
    if not filled:
        return "jsonl" if by_name in ("json", "jsonl") else "text"
    for kind, pattern in _FIRST_LINES.items():
        if re.match(pattern, filled[0]):
            return kind
    if (
        any(map(TIMING.fullmatch, filled[: HEAD_LINES if by_name == "text" and ending(name) != ".md" else 3]))
        and by_name != "table"
    ):
        return "cues"
    if by_name != "jsonl" and _JSON_START.match("\n".join(filled[:3])):
        return "json"
    return "table" if by_name == "text" and has_transcript_header(head) else by_name
