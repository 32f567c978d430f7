"""Counts and lists as they stand in a sentence, and text as it stands in a cell."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

# A spreadsheet that expects another delimiter starts new cells inside ours, so every such place is guarded too.
_FORMULA = re.compile(r"(^|[\n;,])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def plural(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or f'{one}s'}"


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def listed(names: Iterable[str], word: str = "and") -> str:
    *first, last = names
    return f"{', '.join(first)} {word} {last}" if first else last


def without_formulas(cell: str) -> str:
    """Keeps text from running as a formula when a CSV file is opened."""
    return _FORMULA.sub(r"\1'", cell)


def printable(text: str) -> str:
    """Shows control characters as escapes, so that no document or file name can drive a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], text)


def never_a_number(cell: str) -> str:
    """Excel would round an id that happens to look like one."""
    return f"'{cell}" if re.fullmatch(r"\d+(e\d+)?", cell) else cell


def concerning(said: Mapping[str, Iterable[str]], joined: Callable[[list[str]], str] = "; ".join) -> dict[str, str]:
    """Each sentence once, and that sentence with whom it concerns unless that is everyone."""
    concerned: dict[str, list[str]] = {}
    for name, sentences in said.items():
        for sentence in dict.fromkeys(sentences):
            concerned.setdefault(sentence, []).append(name)
    return {text: text if len(names) == len(said) else f"{text} ({joined(names)})" for text, names in concerned.items()}
