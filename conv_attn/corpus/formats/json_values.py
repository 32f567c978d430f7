"""Parses JSON within limits. Parsed, it takes up to thirty times the memory of its text."""

import gc
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from conv_attn.corpus.reading import FormatError

MOST_JSON = 200_000_000
"""Bytes of a file that is one JSON value, and so is parsed whole."""
MOST_VALUES = 10_000_000
"""In such a file, or in a line of JSONL. Commas and opening brackets count, and a file may have as many lines."""
TOO_DEEP = "this JSON is nested too deeply, or has too long a number."
_TOO_MANY = "one JSON value of over 10 million items or lines cannot be streamed. Save it as JSONL, a record a line."
_VALUE = r'(?:[^"\[{,]++|"(?:[^"\\]++|\\.)*+")*+[\[{,]'


def whole(lines: Iterable[str]) -> str:
    # A list of short lines would take many times their size.
    text = bytearray()
    for number, line in enumerate(lines, 1):
        text += line.encode(errors="surrogatepass")
        if len(text) > MOST_JSON:
            raise FormatError(number, "one JSON value of over 200 MB cannot be streamed. Save it as JSONL.")
        if number > MOST_VALUES:
            raise FormatError(number, _TOO_MANY)
    return text.decode(errors="surrogatepass")


def parse(text: str, first_line: int) -> Any:
    if len(text) > MOST_VALUES and _has_too_many(text):
        raise FormatError(first_line, _TOO_MANY)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + text.count("\n", 0, min(error.pos, len(text.rstrip())))
        raise FormatError(line, f"not valid JSON ({error.msg}). Mend it.") from error
    except (ValueError, RecursionError) as error:
        raise FormatError(first_line, TOO_DEEP) from error


def is_value(line: str) -> bool:
    try:
        parse(line, 1)
    except FormatError:
        return False
    return True


def _has_too_many(text: str) -> bool:
    """The quick count includes what is inside strings."""
    return sum(map(text.count, "[{,")) > MOST_VALUES and bool(re.match(f"(?:{_VALUE}){{{MOST_VALUES + 1}}}+", text))


@contextmanager
def uncollected() -> Iterator[None]:
    """JSON has no cycles, yet the garbage collector would walk a large value again and again while it is in use."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
