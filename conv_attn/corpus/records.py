"""A record of JSON, a table or a notebook, as a document. A malformed one raises ValueError."""

import re
from functools import cache
from typing import Any

from conv_attn.corpus.columns import Columns, find, find_columns, lacks_text, plain
from conv_attn.corpus.documents import Document, Turn, join_turns
from conv_attn.corpus.settings import ReadSettings

Fields = dict[str, Any]
"""A record, or an object inside one."""
CUT_BY_A_MACHINE = ("segments", "chunks", "transcription")
"""Lists of Whisper and its relatives, whose items need have no speaker."""
_USUAL = ReadSettings()


class NoTextError(ValueError):
    """Nothing in the record is called like a text."""


def to_document(record: Any, name: str, source: str, given: ReadSettings, group_column: str | None) -> Document:
    """`name` and `source` are for a record that has no `id` or `source` of its own."""
    columns = columns_of(record, given)
    return Document(
        string(record.get(columns.id)) or name,
        string(record.get(columns.source)) or source,
        _content(record, columns, given),
        group_of(record, group_column),
    )


def columns_of(record: Any, given: ReadSettings) -> Columns:
    if not isinstance(record, dict):
        raise NoTextError(f'a record must be an object such as {{"text": "..."}}, not a {type(record).__name__}.')
    return find_columns(tuple(record), given)


def turns_column(record: Fields, columns: Columns, given: ReadSettings) -> str | None:
    """A text column that the user chose wins over turns."""
    if given.text_column != _USUAL.text_column and columns.text:
        return columns.text if isinstance(record[columns.text], list) and columns.text in columns.turns else None
    for name in columns.turns:
        items = record[name]
        if items and (name == "turns" or (isinstance(items, list) and _is_turn(items[0], given))):
            return name
    return None


def group_of(record: Fields, column: str | None) -> str | None:
    if not column:
        return None
    group = record[column] if column in record else record.get(find(list(record), column) or column)
    if isinstance(group, list | dict):
        raise ValueError(f"'{column}' must name one group, and not be a {type(group).__name__}.")
    return string(group) or None


def speaker_name(value: object) -> str:
    if isinstance(value, dict):
        value = value.get("name") or value.get("id")
    return " ".join(string(value).split()).removesuffix(":")


def string(value: object) -> str:
    """JSON can spell half a surrogate pair, which no tokenizer or Parquet file takes: it becomes U+FFFD."""
    # NaN is how pandas writes a missing value.
    return "" if value is None or value != value else re.sub("[\ud800-\udfff]", "\ufffd", str(value))


def text_of(value: object, column: str | None) -> str:
    if not isinstance(value, str | None):
        raise ValueError(f"'{column}' must be a string, not a {type(value).__name__}.")
    return string(value)


def _content(record: Fields, columns: Columns, given: ReadSettings) -> str | tuple[Turn, ...]:
    if name := turns_column(record, columns, given):
        return _turns(record[name], name, given)
    if columns.text and record[columns.text] != []:
        return text_of(record[columns.text], columns.text)
    if not columns.turns or any(record[name] for name in columns.turns):
        raise NoTextError(lacks_text(given, list(record)))
    return ""


def _is_turn(item: object, given: ReadSettings) -> bool:
    return isinstance(item, dict) and bool(_turn_columns(item, given).text)


def _turn_columns(item: Fields, given: ReadSettings) -> Columns:
    """The text is in the column that the user gave, in a usual one, or in ShareGPT's `value`."""
    for name in (given.text_column, _USUAL.text_column, "value"):
        if (columns := find_columns(tuple(item), _with_text(name, given.speaker_column))).text:
            break
    return columns


@cache
def _with_text(name: str, speaker: str | None) -> ReadSettings:
    return ReadSettings(text_column=name, speaker_column=speaker)


def _turns(items: Any, name: str, given: ReadSettings) -> tuple[Turn, ...]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f'\'{name}\' must be a list of objects such as {{"speaker": "A", "text": "..."}}.')
    segments = plain(name) in CUT_BY_A_MACHINE
    turns = []
    for number, item in enumerate(items, 1):
        if "tool_calls" in item and not item.get("content"):
            item = item | {"content": [{"type": "tool_calls"}]}
        columns = _turn_columns(item, given)
        said = _parts(item.get(columns.text))
        if not (columns.text and isinstance(said, str | None) and (columns.speaker or segments)):
            raise ValueError(
                f"turn {number} needs '{given.speaker_column or 'speaker'}' (null if unknown) and a string 'text'; "
                f"it has {list(item)}."
            )
        speaker = item.get(columns.speaker)
        if speaker is None and plain(columns.speaker) == "name":
            speaker = item.get("role")
        turns.append(Turn(speaker_name(speaker), string(said)))
    return tuple(join_turns(turns, unknown_too=True) if segments else turns)


def _parts(content: Any) -> Any:
    """A chat message may be a list of parts. One that is not text leaves a mark, as a transcriber would."""
    if not (isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content)):
        return content
    return " ".join(string(part.get("text") or "<not_text/>") for part in content)
