"""A record of JSONL, Parquet or a notebook, as a document. A malformed one raises ValueError."""

import re
from typing import Any

from conv_attn.corpus.documents import Document, Turn


def to_document(record: Any, name: str, source: str, text_column: str, group_column: str | None) -> Document:
    """`name` and `source` are for a record that has no `id` or `source` of its own."""
    content = _content(record, text_column)
    group = record.get(group_column) if group_column else None
    if isinstance(group, list | dict):
        raise ValueError(f"'{group_column}' must name one group, and not be a {type(group).__name__}.")
    return Document(
        _string(name if record.get("id") is None else record["id"]),
        _string(record.get("source") or source),
        content,
        # NaN is how pandas writes a missing value.
        None if group != group else _string(group) or None,
    )


def _content(record: Any, text_column: str) -> str | tuple[Turn, ...]:
    if not isinstance(record, dict):
        raise ValueError(f'a record must be an object such as {{"text": "..."}}, not a {type(record).__name__}.')
    # A column that the user chose wins over `turns`.
    if record.get("turns") and (text_column == "text" or text_column not in record):
        return _turns(record["turns"])
    if text_column not in record and "turns" not in record:
        raise ValueError(lacks_text(text_column, list(record)))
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


def lacks_text(text_column: str, names: list[str]) -> str:
    return (
        f"there is neither '{text_column}' nor 'turns', only {', '.join(names) or 'an empty record'}. "
        "Name the field that holds the text with --text-column (text_column in a study)."
    )
