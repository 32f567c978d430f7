"""JSON, JSONL and Parquet as records, and records of any origin as documents, utterances or captions."""

import gc
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from statistics import median
from typing import Any, Literal

from conv_attn.corpus.columns import (
    END,
    OF_DOCUMENTS,
    SPEAKER,
    WHOLE_TRANSCRIPT,
    Columns,
    find,
    lacks_text,
    plain,
    wanted_columns,
)
from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats.labelled import read_labelled
from conv_attn.corpus.formats.transcribe import is_transcribe, read_transcribe
from conv_attn.corpus.formats.utterances import conversations
from conv_attn.corpus.reading import Doubt, ForeignError, FormatError, Note, Reading
from conv_attn.corpus.records import NoTextError, columns_of, to_document, turns_column
from conv_attn.corpus.settings import Domain

HEAD_RECORDS = 200
MOST_JSON = 200_000_000
"""Characters of a file that is one JSON value, and so is parsed whole."""
NO_TEXT = "has no field that is called like a text"

Records = Iterable[tuple[int, Any]]
Shape = Literal["documents", "utterances", "captions"]
SHORT, LONG = 500, 2000
"""Median characters of a row: below the first it is like an utterance, and above the second like a document."""
CHAT_ROLES = {"system", "developer", "user", "assistant", "tool", "human", "gpt"}
WRITERS = ("author", "user", "username")
"""Without a conversation column, their rows are posts."""
AS_DOCUMENTS = Doubt("rows with a name that recurs were each read as a document; see --read-as")


def record_documents(records: Records, name: str, location: str, reading: Reading, unit: str) -> Iterator[Document]:
    """`unit` is what the records' numbers count."""
    records = iter(records)
    first = list(islice(records, 1))
    if not first:
        return
    number, record = first[0]
    try:
        # Documents are large, and a reader who wants few should not wait for many.
        if columns_of(record, reading.domain).speaker:
            first += islice(records, HEAD_RECORDS)
        note = partial(reading.note, location)
        if (shape := shape_of([record for _, record in first], reading.domain, note)) != "documents":
            yield from conversations(chain(first, records), name, reading, note, unit, cues=shape == "captions")
            return
        for number, record in chain(first, records):
            yield _document(record, f"{name}:{number}", f"{location}, {unit} {number}", reading)
    except ValueError as error:
        if isinstance(error, NoTextError) and number == first[0][0]:
            raise ForeignError(f"{unit} {number}", str(error), NO_TEXT) from error
        raise FormatError(f"{unit} {number}", str(error)) from error


def json_documents(
    lines: Iterator[str], name: str, location: str, reading: Reading, *, by_line: bool
) -> Iterator[Document]:
    """One object a line, or else one value: a conversation, or a list of records. `by_line` rules out the latter."""
    numbered = ((number, line) for number, line in enumerate(lines, 1))
    head: list[tuple[int, str]] = []
    filled: list[str] = []
    while len(filled) < 2 and (one := next(numbered, None)):
        head.append(one)
        filled += [one[1]] if one[1].strip() else []
    if by_line or not filled or (len(filled) > 1 and _is_value(filled[0])):
        records = ((number, _parse(line, number)) for number, line in chain(head, numbered) if line.strip())
        yield from record_documents(records, name, location, reading, "line")
        return
    text = _whole(line for _, line in chain(head, numbered))
    with _uncollected():
        documents = list(_value_documents(_parse(text, 1), name, location, reading))
    yield from documents


def _value_documents(value: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    if isinstance(value, dict) and (inner := _wrapped_records(value, reading)):
        value = inner
    if isinstance(value, list):
        yield from record_documents(enumerate(value, 1), name, location, reading, "item")
    else:
        for document in record_documents([(1, value)], name, location, reading, "line"):
            yield replace(document, id=name) if document.id == f"{name}:1" else document


@contextmanager
def _uncollected() -> Iterator[None]:
    """JSON has no cycles, yet the garbage collector would walk a large value again and again while it is in use."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def parquet_records(file: Any, reading: Reading) -> Records:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as table:
        wanted = wanted_columns(table.schema_arrow.names, reading.domain)
        batches = table.iter_batches(256, columns=wanted, use_threads=False)
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)


def _document(record: Any, name: str, where: str, reading: Reading) -> Document:
    domain = reading.domain
    if is_transcribe(record):
        record = record | {"turns": [turn._asdict() for turn in read_transcribe(record)]}
    document = to_document(record, name, reading.corpus, domain, domain.group_column)
    column = columns_of(record, domain).text
    sure = domain.read_as == "transcript"
    if not isinstance(document.content, str):
        if not column and domain.text_column != "text":
            reading.note(where, "lacks the text column that was given, so its turns were read")
    elif not document.is_empty and (sure or (domain.read_as == "auto" and plain(column) in WHOLE_TRANSCRIPT)):
        try:
            turns = read_labelled(document.content.splitlines(), partial(reading.note, where), sure=sure)
        except FormatError as error:
            raise ValueError(str(error)) from error
        return replace(document, content=tuple(turns)) if turns else document
    return document


def _wrapped_records(value: dict[str, Any], reading: Reading) -> list[Any] | None:
    """Those of `{"data": [...]}`."""
    lists = [one for one in value.values() if isinstance(one, list) and one and isinstance(one[0], dict)]
    try:
        columns = columns_of(value, reading.domain)
        has_content = isinstance(value.get(columns.text or ""), str) or turns_column(value, columns, reading.domain)
    except ValueError:
        return None
    return lists[0] if len(lists) == 1 and not has_content else None


def _whole(lines: Iterable[str]) -> str:
    parts, size = [], 0
    for line in lines:
        parts.append(line)
        if (size := size + len(line)) > MOST_JSON:
            raise FormatError(len(parts), "one JSON value of over 200 MB cannot be streamed. Save it as JSONL.")
    return "".join(parts)


def _is_value(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        raise FormatError(first_line + error.lineno - 1, f"not valid JSON ({error.msg}). Mend it.") from error
    except (ValueError, RecursionError) as error:
        raise FormatError(first_line, "this JSON is nested too deeply, or has too long a number.") from error


def shape_of(head: Sequence[Any], domain: Domain, note: Note) -> Shape:
    """Raises ValueError where two readings are likely."""
    columns, names = columns_of(head[0], domain), list(head[0])
    if not columns.text or turns_column(head[0], columns, domain):
        return "documents"
    rows = [row for row in head if isinstance(row, dict)]
    if plain(columns.text) != plain(domain.text_column):
        if all(re.fullmatch(r"[\d.]+", str(row.get(columns.text))) for row in rows):
            raise NoTextError(lacks_text(domain, names))
        note(f"the text is from the column called {plain(columns.text)}", 1)
    if domain.read_as == "document":
        return "documents"
    for given, found in ((domain.speaker_column, columns.speaker), (domain.conversation_column, columns.conversation)):
        if given and not found:
            raise ValueError(f"there is no column '{given}', only {', '.join(names)}. Check its spelling.")
    if not columns.speaker and columns.start and find(names, *END):
        return "captions"
    if domain.speaker_column or domain.conversation_column or (columns.speaker and domain.read_as == "transcript"):
        return "utterances"
    grouped_by_speaker = not columns.conversation and plain(domain.group_by) == plain(columns.speaker)
    if not columns.speaker or grouped_by_speaker:
        return "documents"
    return "utterances" if _are_utterances(rows, columns, note) else "documents"


def _are_utterances(rows: Sequence[dict[Any, Any]], columns: Columns, note: Note) -> bool:
    speakers, conversations = ({str(row.get(name)) for row in rows} for name in (columns.speaker, columns.conversation))
    if speakers <= CHAT_ROLES or (columns.conversation and len(conversations) < len(rows) and len(speakers) > 1):
        return True
    length, titled = median(len(str(row.get(columns.text))) for row in rows), find(list(rows[0]), *OF_DOCUMENTS)
    if plain(columns.speaker) in SPEAKER:
        if length > LONG or (not columns.conversation and (titled or 5 < len(rows) == len(speakers))):
            raise ValueError(
                f"its rows have a '{columns.speaker}', but look like documents. Say which they are, with "
                "--read-as transcript or --read-as document."
            )
        return True
    recur = len(speakers) < len(rows) and len(speakers) <= max(3, len(rows) / 2)
    posts = titled or columns.conversation or plain(columns.speaker) in WRITERS
    if recur and len(speakers) > 1 and length <= SHORT and not posts:
        return True
    note(AS_DOCUMENTS, int(recur and not titled))
    return False
