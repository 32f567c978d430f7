"""Reads one file as documents: JSONL and Parquet records, or a whole text or source file."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from conv_attn.corpus.documents import Document, Turn
from conv_attn.errors import UserError, first_line
from conv_attn.files import SourceFile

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


def is_document_file(path: Path) -> bool:
    """Whether a file found in a folder is read. A bare `.json` there is usually metadata."""
    if _HOUSEKEEPING.fullmatch(path.name) or path.suffix.lower() == ".json":
        return False
    return _ending(path) in {".parquet", *JSONL, *TEXT, *CODE}


def read_file(file: SourceFile, text_column: str) -> Iterator[Document]:
    ending = _ending(file.path)
    if ending in STRUCTURED:
        raise UserError(f"{file.path}: {ending} files are not read as documents. Convert it to JSONL or plain text.")
    try:
        if ending == ".parquet" or ending in JSONL:
            records = _parquet(file.path, text_column) if ending == ".parquet" else _jsonl(file.path)
            yield from (_document(record, file, number, text_column) for number, record in records)
        else:
            yield Document(file.name, file.root.name, _whole_text(file.path))
    except (OSError, EOFError, zlib.error, UnicodeError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {file.path}: {first_line(error)}. Replace it, or leave it out.") from error


def _ending(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _open_text(path: Path) -> TextIO:
    """UTF-8, or UTF-16 where a byte-order mark says so. Bad UTF-8 becomes surrogates, so that it can be located."""
    file = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
    utf16 = file.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
    return io.TextIOWrapper(file, encoding="utf-16" if utf16 else "utf-8-sig", errors="surrogateescape")


def _is_text(text: str) -> bool:
    return not re.search("[\0\ud800-\udfff]", text)


def _whole_text(path: Path) -> str:
    with _open_text(path) as file:
        text = file.read()
    if not _is_text(text):
        raise NotTextError(f"{path} is not UTF-8 text, or holds NUL bytes. Save it as UTF-8, or leave it out.")
    return text


def _jsonl(path: Path) -> Iterator[tuple[int, Any]]:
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


def _parquet(path: Path, text_column: str) -> Iterator[tuple[int, Any]]:
    with pq.ParquetFile(path) as file:
        names = file.schema_arrow.names
        if text_column not in names and "turns" not in names:
            raise UserError(f"{path}: {_lacks_text(text_column, names)}")
        batches = file.iter_batches(256, columns=[n for n in names if n in ("id", "source", "turns", text_column)])
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)


def _document(record: Any, file: SourceFile, number: int, text_column: str) -> Document:
    try:
        content = _content(record, text_column)
    except ValueError as error:
        raise UserError(
            f"{file.path}, {'row' if _ending(file.path) == '.parquet' else 'line'} {number}: {error}"
        ) from error
    name = f"{file.name}:{number}" if record.get("id") is None else record["id"]
    return Document(_string(name), _string(record.get("source") or file.root.name), content)


def _content(record: Any, text_column: str) -> str | tuple[Turn, ...]:
    if not isinstance(record, dict):
        raise ValueError(f'a record must be an object such as {{"text": "..."}}, not a {type(record).__name__}.')
    # A column that the user chose wins over `turns`.
    if record.get("turns") and (text_column == "text" or text_column not in record):
        return _turns(record["turns"])
    if text_column not in record and "turns" not in record:
        raise ValueError(_lacks_text(text_column, list(record)))
    text = record.get(text_column)
    if not isinstance(text, str | None):
        raise ValueError(f"'{text_column}' must be a string, not a {type(text).__name__}.")
    return _string(text)


def _turns(turns: Any) -> tuple[Turn, ...]:
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise ValueError('\'turns\' must be a list of objects such as {"speaker": "A", "text": "..."}.')
    for number, turn in enumerate(turns, 1):
        if "speaker" not in turn or not isinstance(turn.get("text", 0), str | None):
            raise ValueError(
                f"turn {number} needs 'speaker' (null if unknown) and a string 'text'; it has {list(turn)}."
            )
    return tuple(Turn(" ".join(_string(turn["speaker"]).split()), _string(turn["text"])) for turn in turns)


def _string(value: object) -> str:
    """JSON can spell half a surrogate pair, which no tokenizer or Parquet file takes: it becomes U+FFFD."""
    return "" if value is None else re.sub("[\ud800-\udfff]", "\ufffd", str(value))


def _lacks_text(text_column: str, names: list[str]) -> str:
    return (
        f"there is neither '{text_column}' nor 'turns', only {', '.join(names) or 'an empty record'}. "
        "Name the field that holds the text with --text-column (text_column in a study)."
    )
