"""Records of one utterance each, as conversations. They pass through a temporary database, so any order will do."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import groupby, pairwise
from statistics import median
from typing import Any

from conv_attn.corpus.columns import OF_DOCUMENTS, SPEAKER, Columns, find, lacks_text, plain
from conv_attn.corpus.documents import Document, Turn, join_turns
from conv_attn.corpus.formats.faults import MOST_CHARACTERS, FormatError
from conv_attn.corpus.reading import Reading
from conv_attn.corpus.records import columns_of, group_of, speaker_name, string, text_of, turns_column
from conv_attn.settings import Domain

SHORT, LONG = 500, 2000
"""Median characters of a row: below the first it is like an utterance, and above the second like a document."""
MOST_SPEAKERS = 20

_IN_ORDER = """
    SELECT conversation, speaker, said, corpus, grouped, number FROM rows JOIN (
        SELECT conversation, MIN(rowid) AS first, COUNT(start) = COUNT(*) AS timed FROM rows GROUP BY conversation
    ) USING (conversation) ORDER BY first, CASE WHEN timed THEN start END, rows.rowid
"""


def are_utterances(head: Sequence[Any], domain: Domain) -> bool:
    """Judged by the first records. Raises ValueError where either reading is likely."""
    columns, names = columns_of(head[0], domain), list(head[0])
    if domain.read_as == "document" or not columns.text or turns_column(head[0], columns, domain):
        return False
    for given, found in ((domain.speaker_column, columns.speaker), (domain.conversation_column, columns.conversation)):
        if given and not found:
            raise ValueError(f"there is no column '{given}', only {', '.join(names)}. Check its spelling.")
    if domain.speaker_column or domain.conversation_column:
        return True
    if not columns.speaker or domain.read_as == "transcript":
        return bool(columns.speaker)

    rows = [row for row in head if isinstance(row, dict)]
    length = median(len(str(row.get(columns.text))) for row in rows)
    speakers, conversations = (
        len({str(row.get(name)) for row in rows}) for name in (columns.speaker, columns.conversation)
    )
    if not columns.conversation and plain(domain.group_by) == plain(columns.speaker):
        return False
    if plain(columns.speaker) in SPEAKER:
        if length > LONG and not (columns.conversation and conversations < len(rows)):
            raise ValueError(
                f"its rows have a '{columns.speaker}', but are as long as documents. Say which they are, with "
                "--read-as transcript or --read-as document."
            )
        return True
    if length > SHORT or speakers < 2 or find(names, *OF_DOCUMENTS):
        return False
    if columns.conversation:
        return conversations < len(rows)
    return speakers <= min(MOST_SPEAKERS, max(3, len(rows) / 2)) and (
        speakers < len(rows) or plain(columns.speaker) == "role"
    )


def conversations(
    records: Iterable[tuple[int, Any]], name: str, reading: Reading, note: Callable[[str, int], None], unit: str
) -> Iterator[Document]:
    # An empty name gives a file that SQLite unlinks at once, and that it uses only when its cache overflows.
    with closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("CREATE TABLE rows (conversation, start, speaker, said, corpus, grouped, number)")
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", _rows(records, reading, note, unit))
        for conversation, found in groupby(database.execute(_IN_ORDER), lambda row: row[0]):
            _, speakers, texts, corpora, groups, numbers = zip(*found, strict=True)
            if other := [number for number, group in zip(numbers, groups, strict=True) if group != groups[0]]:
                cause = f"'{reading.domain.group_by}' changes within a conversation, so it cannot name its group."
                raise FormatError(f"{unit} {other[0]}", cause)
            note("a conversation's rows were sorted by their times", int(any(a > b for a, b in pairwise(numbers))))
            turns = tuple(join_turns(map(Turn, speakers, texts)))
            yield Document(f"{name}:{conversation}" if conversation else name, corpora[0], turns, groups[0])


def _rows(
    records: Iterable[tuple[int, Any]], reading: Reading, note: Callable[[str, int], None], unit: str
) -> Iterator[tuple[Any, ...]]:
    first: Columns | None = None
    characters = empty = unnamed = 0
    for number, record in records:
        try:
            columns = columns_of(record, reading.domain)
            first = first or columns
            if not columns.text:
                raise ValueError(lacks_text(reading.domain, list(record)))
            value = record[columns.text]
            said = string(value) if isinstance(value, int | float) else text_of(value, columns.text)
            conversation, speaker = (
                string(record.get(first.conversation)).strip(),
                speaker_name(record.get(columns.speaker)),
            )
            characters += 0 if conversation else len(said)
            if first.conversation and said.strip() and not conversation:
                raise ValueError(f"its '{first.conversation}' is empty. Fill it in on every row.")
            if characters > MOST_CHARACTERS:
                raise ValueError("this is too long for one conversation. Give --conversation-column or --read-as.")
            group = group_of(record, reading.domain.group_column)
        except ValueError as error:
            raise FormatError(f"{unit} {number}", str(error)) from error
        if not said.strip():
            empty += 1
            continue
        unnamed += not speaker
        # Without a conversation column, times that start again may be another recording's, and must not be sorted.
        start = _seconds(record.get(columns.start)) if conversation else None
        yield conversation, start, speaker, said, string(record.get(columns.source)) or reading.corpus, group, number
    note("a row without text was left out", empty)
    note("a row names no speaker", unnamed)
    note("has no conversation column, so its rows are one conversation", int(bool(first and not first.conversation)))


def _seconds(value: object) -> float | None:
    """A clock's time is None: 1:00 may come after 12:59."""
    with suppress(ValueError):
        return float(str(value))
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(value))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if len(str(value)) > 10 else None
    return None
