"""Decides how a record is read: by its own text or turns, or by the speech that is nested in it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from conv_attn.corpus.columns import WHOLE_TRANSCRIPT, find, plain
from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats.labelled import read_labelled
from conv_attn.corpus.formats.pieces import fields_of
from conv_attn.corpus.formats.speech import Speech, find_speech
from conv_attn.corpus.reading import Doubt, FormatError, Reading
from conv_attn.corpus.records import Fields, NoTextError, columns_of, to_document, turns_column
from conv_attn.corpus.settings import Domain, ReadSettings

SAMPLE = 50
"""Items of a list that tell whether it holds speech."""
_USUAL = ReadSettings()


def read_record(record: Any, name: str, where: str, reading: Reading) -> Iterator[Document]:
    """Raises ValueError if it is malformed."""
    domain, note = reading.domain, partial(reading.note, where)
    columns = columns_of(record, domain)
    if speech := _nested_speech(record, domain):
        speech.report(note)
        bare = record | dict.fromkeys(columns.turns) | {domain.text_column: ""}
        document = to_document(bare, name, reading.corpus, domain, domain.group_column)
        for number, turns in enumerate(speech.conversations, 1):
            suffix = f":{number}" if len(speech.conversations) > 1 else ""
            yield replace(document, id=document.id + suffix, content=tuple(turns))
        return
    document = to_document(record, name, reading.corpus, domain, domain.group_column)
    sure = domain.read_as == "transcript"
    if not isinstance(document.content, str):
        _check_text_column(record, where, reading)
    elif not document.is_empty and (sure or (domain.read_as == "auto" and plain(columns.text) in WHOLE_TRANSCRIPT)):
        try:
            labelled = read_labelled(document.content.splitlines(), note, sure=sure)
        except FormatError as error:
            raise ValueError(str(error)) from error
        document = replace(document, content=tuple(labelled)) if labelled else document
    yield document


def holds_records(value: Any, domain: Domain) -> list[Any] | None:
    """Those of `[...]` or `{"data": [...]}`. None if the value is one record, or the list is of one's words."""
    if isinstance(value, dict):
        lists = list(filter(_is_of_objects, value.values()))
        if len(lists) != 1 or _has_content(value, domain):
            return None
        if _has_content(lists[0][0], domain) and not _is_chat(lists[0], value):
            return lists[0]
        start = {key: one[:SAMPLE] if one is lists[0] else one for key, one in value.items()}
        # The whole text beside a sample of its words would make them look like excerpts.
        alone = {key: start[key] for key, one in value.items() if one is lists[0]}
        return None if _speech_or_none(alone, domain) or _speech_or_none(start, domain) else lists[0]
    if not isinstance(value, list):
        return None
    if not _is_of_objects(value) or _has_content(value[0], domain):
        return value
    keys = fields_of(tuple(value[0]), domain)
    of_one = keys["speaker"] or keys["start"] or keys["guesses"]
    return None if of_one and _speech_or_none(value[:SAMPLE], domain) else value


def _nested_speech(record: Fields, domain: Domain) -> Speech | None:
    """None where the record's own text or turns say as much."""
    columns = columns_of(record, domain)
    text = record.get(columns.text or "")
    if name := turns_column(record, columns, domain):
        if name == "turns" and not _is_of_objects(record[name]):
            return None
        first = record[name][0]
        keys = fields_of(tuple(first), _USUAL)
        if _is_chat(record[name], record):
            return find_speech({name: record[name]}, domain)
        in_words = any(_is_of_objects(first[key]) and "type" not in first[key][0] for key in keys["text"][:1])
        if (name == "turns" or columns_of({"text": ""} | first, domain).speaker) and keys["text"] and not in_words:
            return None
        speech = find_speech({name: record[name]}, domain)
        return speech if speech and (speech.named or _is_refused(record, domain)) else None
    if not isinstance(text, str):
        return find_speech(record, domain)
    chosen = domain.read_as == "document" or domain.text_column != _USUAL.text_column
    speech = None if chosen or not any(map(_is_of_objects, record.values())) else find_speech(record, domain)
    # The same words with their speakers, and not the comments under an article.
    return speech if speech and speech.voiced and speech.repeats(text) else None


def _check_text_column(record: Fields, where: str, reading: Reading) -> None:
    """Turns are found by their usual names, so a mistyped column would go unnoticed."""
    columns = columns_of(record, domain := reading.domain)
    if domain.text_column == _USUAL.text_column or columns.text:
        return
    inner = list(dict.fromkeys(key for turn in record[turns_column(record, columns, domain) or ""] for key in turn))
    if reading.shares_columns:
        reading.note(
            where,
            Doubt("a record lacks the --text-column, and its turns were read"),
            not find(inner, domain.text_column),
        )
    elif not find(inner, domain.text_column):
        raise NoTextError(
            f"there is no '{domain.text_column}', only {', '.join(list(record)[:20])}, and in its turns "
            f"{', '.join(inner[:20])}. Check the spelling of --text-column."
        )


def _is_chat(items: list[Any], record: Fields) -> bool:
    """An export's messages have a sender and a date."""
    keys = fields_of(tuple(items[0]), _USUAL)
    exported = any(record[key] is items for key in record if plain(key) == "messages")
    return exported and bool(keys["sent"] and keys["sender"]) and not keys["speaker"] and "role" not in items[0]


def _has_content(record: Fields, domain: Domain) -> bool:
    try:
        columns = columns_of(record, domain)
        return isinstance(record.get(columns.text or ""), str) or bool(turns_column(record, columns, domain))
    except ValueError:
        return True


def _is_refused(record: Fields, domain: Domain) -> bool:
    try:
        to_document(record, "", "", domain, None)
    except ValueError:
        return True
    return False


def _speech_or_none(value: Any, domain: Domain) -> Speech | None:
    try:
        return find_speech(value, domain)
    except RecursionError:
        return None


def _is_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
