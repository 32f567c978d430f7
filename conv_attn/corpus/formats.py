"""Reads one file as documents: JSONL and Parquet records, or a whole text or source file."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from conv_attn.corpus.documents import Document
from conv_attn.corpus.records import lacks_text, to_document
from conv_attn.errors import UserError, first_line
from conv_attn.files import SourceFile, open_file

JSONL = {".jsonl", ".ndjson", ".json"}
TEXT = {".txt", ".text", ".md", ".markdown", ".rst", ".tex"}
CODE = set(
    ".asm .bat .c .cc .cjs .clj .cmake .cpp .cs .css .cu .cxx .dart .el .erl .ex .f .f90 .go .h .hh .hpp .hs .java .jl "  # noqa: SIM905
    ".js .jsx .kt .lean .lisp .lua .m .mjs .ml .php .pl .pm .ps1 .py .r .rb .rs .s .scala .sh .sql .swift .tcc .tcl "
    ".ts .tsx .vb .vue .zig".split()
)
# Read as plain text, these would be measured with their time stamps, tags and delimiters.
STRUCTURED = {".cha", ".csv", ".htm", ".html", ".nlp", ".pdf", ".srt", ".textgrid", ".tsv", ".vtt", ".warc", ".wet"}
_HOUSEKEEPING = re.compile(r"(README|LICEN[CS]E|COPYING|NOTICE|SOURCES)(\.(md|txt|rst))?")


class NotTextError(UserError):
    """A file that was to be one document is binary, or in an encoding that we would have to guess."""


def is_document_file(path: PurePath) -> bool:
    """Whether a file found in a folder is read. A bare `.json` there is usually metadata."""
    if _HOUSEKEEPING.fullmatch(path.name) or path.suffix.lower() == ".json":
        return False
    return _ending(path) in {".parquet", *JSONL, *TEXT, *CODE}


def read_file(file: SourceFile, source: str, text_column: str, group_column: str | None = None) -> Iterator[Document]:
    """`source` is the corpus of any document that does not name its own."""
    ending = _ending(file.path)
    if ending in STRUCTURED:
        raise UserError(
            f"{file.location}: {ending} files are not read as documents. Convert it to JSONL or plain text."
        )
    try:
        if ending != ".parquet" and ending not in JSONL:
            yield Document(file.name, source, _whole_text(file.location))
            return
        records = _jsonl(file.location) if ending in JSONL else _parquet(file.location, text_column, group_column)
        for number, record in records:
            try:
                yield to_document(record, f"{file.name}:{number}", source, text_column, group_column)
            except ValueError as error:
                raise UserError(f"{file.location}, {'line' if ending in JSONL else 'row'} {number}: {error}") from error
    except (OSError, EOFError, zlib.error, UnicodeError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {file.location}: {first_line(error)}. Replace it, or leave it out.") from error


def _ending(path: PurePath) -> str:
    return PurePath(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _open_text(path: str) -> Iterator[TextIO]:
    """UTF-8, or UTF-16 where a byte-order mark says so. Bad UTF-8 becomes surrogates, so that it can be located."""
    with open_file(path) as raw:
        file = gzip.GzipFile(fileobj=raw) if path.lower().endswith(".gz") else raw
        utf16 = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
        yield io.TextIOWrapper(file, encoding="utf-16" if utf16 else "utf-8-sig", errors="surrogateescape")


def _is_text(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


def _whole_text(path: str) -> str:
    with _open_text(path) as file:
        text = file.read()
    if not _is_text(text):
        raise NotTextError(f"{path} is not UTF-8 text, or holds NUL bytes. Save it as UTF-8, or leave it out.")
    return text


def _jsonl(path: str) -> Iterator[tuple[int, Any]]:
    with _open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not _is_text(line):
                raise UserError(f"{path}, line {number}: this is not UTF-8 text. Save the file as UTF-8.")
            try:
                if line.strip():
                    yield number, json.loads(line)
            except json.JSONDecodeError as error:
                raise UserError(
                    f"{path}, line {number}: not valid JSON ({error.msg}). JSONL holds one whole object a line."
                ) from error


def _parquet(path: str, text_column: str, group_column: str | None) -> Iterator[tuple[int, Any]]:
    with open_file(path, buffered=False) as raw, pq.ParquetFile(raw, pre_buffer=False) as file:
        names = file.schema_arrow.names
        if text_column not in names and "turns" not in names:
            raise UserError(f"{path}: {lacks_text(text_column, names)}")
        wanted = ("id", "source", "turns", text_column, group_column)
        batches = file.iter_batches(256, columns=[name for name in names if name in wanted], use_threads=False)
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)
