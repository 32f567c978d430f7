"""JSON, JSONL and Parquet as records, and records of any origin as documents, utterances or captions."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from statistics import median
from typing import Any, Literal

from conv_attn.corpus.columns import (
    END,
    OF_DOCUMENTS,
    SPEAKER,
    Columns,
    find,
    lacks_text,
    plain,
    wanted_columns,
)
from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import json_values
from conv_attn.corpus.formats.nested import holds_records, read_record
from conv_attn.corpus.formats.utterances import conversations
from conv_attn.corpus.reading import Doubt, ForeignError, FormatError, Note, Reading
from conv_attn.corpus.records import NoTextError, columns_of, turns_column
from conv_attn.corpus.settings import Domain

HEAD_RECORDS = 200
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
            yield from read_record(record, f"{name}:{number}", f"{location}, {unit} {number}", reading)
    except RecursionError as error:
        raise FormatError(f"{unit} {number}", json_values.TOO_DEEP) from error
    except ValueError as error:
        if isinstance(error, NoTextError) and number == first[0][0]:
            raise ForeignError(f"{unit} {number}", str(error), NO_TEXT) from error
        raise FormatError(f"{unit} {number}", str(error)) from error


def json_documents(
    lines: Iterator[str], name: str, location: str, reading: Reading, *, by_line: bool
) -> Iterator[Document]:
    """One object a line, or else one value: a conversation, or a list of records. `by_line` rules out the latter."""
    numbered = enumerate(lines, 1)
    filled = ((number, line) for number, line in numbered if line.strip())
    head = list(islice(filled, 2))
    if by_line or not head or (len(head) > 1 and json_values.is_value(head[0][1])):
        records = ((number, json_values.parse(line, number)) for number, line in chain(head, filled))
        yield from record_documents(records, name, location, reading, "line")
        return
    # The blank lines come back, for the sake of the lines' numbers.
    start = ["\n" * (number - before - 1) + line for (before, _), (number, line) in pairwise([(0, ""), *head])]
    del head
    with json_values.uncollected():
        value = json_values.parse(json_values.whole(chain(start, lines)), 1)
        documents = list(_value_documents(value, name, location, reading))
    yield from documents


def _value_documents(value: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    if (records := holds_records(value, reading.domain)) is not None:
        yield from record_documents(enumerate(records, 1), name, location, reading, "item")
        return
    record = {"items": value} if isinstance(value, list) else value
    for document in record_documents([(1, record)], name, location, reading, "line"):
        yield replace(document, id=name) if document.id == f"{name}:1" else document


def parquet_records(file: Any, reading: Reading) -> Records:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20) as table:
        wanted = wanted_columns(table.schema_arrow.names, reading.domain)
        batches = table.iter_batches(256, columns=wanted, use_threads=False)
        yield from enumerate((record for batch in batches for record in batch.to_pylist()), 1)


def shape_of(head: Sequence[Any], domain: Domain, note: Note) -> Shape:
    """Raises ValueError where two readings are likely."""
    columns, names = columns_of(head[0], domain), list(head[0])
    if not columns.text or isinstance(head[0][columns.text], dict) or turns_column(head[0], columns, domain):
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
