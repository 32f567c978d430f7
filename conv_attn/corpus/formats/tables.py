"""CSV, TSV and spreadsheets as records: finds the header below any title, and the delimiter from the header."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from itertools import chain, dropwhile, islice, pairwise, starmap
from typing import Any

from conv_attn.corpus.columns import SPEAKER, TEXT, find_columns, lacks_text, plain
from conv_attn.corpus.reading import MOST_CHARACTERS, Doubt, ForeignError, FormatError, Note
from conv_attn.corpus.settings import ReadSettings

DELIMITERS = ",\t;|"
HEAD_ROWS = 30
NO_TEXT_COLUMN = "has no column that is called like a text"
SHORT_ROW = Doubt("a row has fewer cells than the header")
_RULE = re.compile(r"\s*(?::?-{3,}:?\s*)?")
"""Under the header of a table in Markdown."""

Row = tuple[int, list[str]]


def has_transcript_header(head: Sequence[str]) -> bool:
    """For a file whose name does not say that it is a table, such as Excel's "Unicode text"."""
    for delimiter in DELIMITERS:
        rows = [cells for _, cells in _split([line for line in head if line.strip()], delimiter)]
        for cells, below in pairwise(rows):
            names = set(map(plain, cells))
            if names & set(SPEAKER) and names & {"text", *TEXT} and len(below) == len(cells):
                return True
    return False


def delimited_records(lines: Iterable[str], given: ReadSettings, note: Note) -> Iterator[tuple[int, dict[str, str]]]:
    numbered = dropwhile(lambda one: not one[1].strip(), enumerate(lines, 1))
    if not (first := next(numbered, None)):
        return
    lines = starmap(_within_limit, chain([first], numbered))
    head = list(islice(lines, HEAD_ROWS))
    splits = {delimiter: _split(head, delimiter, first[0]) for delimiter in DELIMITERS}
    fits = {
        one: max(((_fit(cells, given), len(cells)) for _, cells in rows), default=(0, 0))
        for one, rows in splits.items()
    }
    delimiter = max(fits, key=fits.__getitem__)
    index = _header_index(splits[delimiter], given, "line")
    above = splits[delimiter][: index + 1]
    body = _parse(chain(head[index + 1 :], lines), delimiter, above[-1][0] + 1)
    yield from _records(above, body, given, note, "line")


def _within_limit(number: int, line: str) -> str:
    if len(line) > MOST_CHARACTERS:
        raise FormatError(number, "this row is over 10 million characters long. Split it up.")
    return line


def sheet_records(rows: Iterable[Row], given: ReadSettings, note: Note) -> Iterator[tuple[int, dict[str, str]]]:
    rows = (row for row in rows if any(row[1]))
    if head := list(islice(rows, HEAD_ROWS)):
        index = _header_index(head, given, "row")
        width = len(head[index][1])
        # A sheet stores nothing for the empty cells at the end of a row.
        body = ((number, cells + [""] * (width - len(cells))) for number, cells in chain(head[index + 1 :], rows))
        yield from _records(head[: index + 1], body, given, note, "row")


def _split(lines: Sequence[str], delimiter: str, first: int = 1) -> list[Row]:
    """Each line by itself, which is enough to find a header."""
    readers = (csv.reader([line[:100_000].rstrip("\n")], delimiter=delimiter, skipinitialspace=True) for line in lines)
    return [(number, next(reader, [])) for number, reader in enumerate(readers, first)]


class _Fit(IntEnum):
    """How much a row is like a header. A title may well be the one word `Transcript`."""

    NONE = 0
    TEXT_ALONE = 1
    TEXT = 2
    TEXT_AND_MORE = 3


def _fit(cells: Sequence[str], given: ReadSettings) -> _Fit:
    names = tuple(cell.strip() for cell in cells if cell.strip())
    try:
        columns = find_columns(tuple(name for name in names if len(name) <= 100), given)
    except ValueError:
        # Two columns of text, which `_records` refuses.
        return _Fit.TEXT_AND_MORE
    if not columns.text:
        return _Fit.NONE
    return _Fit.TEXT_AND_MORE if columns.speaker else _Fit.TEXT if len(names) > 1 else _Fit.TEXT_ALONE


def _header_index(rows: Sequence[Row], given: ReadSettings, unit: str) -> int:
    fits = [_fit(cells, given) for _, cells in rows]
    widths = [sum(bool(cell.strip()) for cell in cells) for _, cells in rows]
    if not any(fits) or (max(fits) == _Fit.TEXT_ALONE and sorted(widths)[len(widths) // 2] > 1):
        number, cells = rows[widths.index(max(widths))]
        raise ForeignError(f"{unit} {number}", lacks_text(given, cells), NO_TEXT_COLUMN)
    return fits.index(max(fits))


def _records(
    above: Sequence[Row], body: Iterable[Row], given: ReadSettings, note: Note, unit: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """`above` ends with the header."""
    start, header = above[-1][0], [cell.strip() for cell in above[-1][1]]
    note("a line above the header was left out as a title", sum(any(map(str.strip, cells)) for _, cells in above[:-1]))
    try:
        used = [name for name in find_columns(tuple(header), given)[:3] if name]
    except ValueError as error:
        raise FormatError(f"{unit} {start}", str(error)) from error
    if twice := [name for name in used if list(map(plain, header)).count(plain(name)) > 1]:
        raise FormatError(f"{unit} {start}", f"two columns are called '{twice[0]}'. Rename one.")
    needed = max(map(header.index, used)) + 1
    width = max(place for place, name in enumerate(header, 1) if name)
    for number, cells in body:
        if not any(map(str.strip, cells)) or all(map(_RULE.fullmatch, cells)):
            continue
        if len(cells) < needed or any(map(str.strip, cells[width:])):
            cure = "Complete or remove it" if len(cells) < needed else "Quote its text, or give every column a heading"
            raise FormatError(f"{unit} {number}", f"it has {len(cells)} cells and the header {width}. {cure}.")
        if [cell.strip() for cell in cells[:width]] == header[:width]:
            note("a repeat of the header was left out", 1)
        else:
            note(SHORT_ROW, int(len(cells) < width))
            yield number, dict(zip(header, cells + [""] * (len(header) - len(cells)), strict=False))


def _parse(lines: Iterator[str], delimiter: str, number: int) -> Iterator[Row]:
    """Each row with the line on which it begins."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CHARACTERS))
    again: deque[str] = deque()
    taken: list[str] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            yield line

    while True:
        try:
            cells = next(csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True), None)
            literal = delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells or ())
        except csv.Error as error:
            if not (literal := delimiter == "\t"):
                raise FormatError(
                    number, f"a quotation mark in this row is not closed or doubled ({error})."
                ) from error
        if literal:
            # Most programs write TSV without quoting, so a cell may begin with a quotation mark of its own.
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells = taken[0].rstrip("\n").split("\t")
        if cells is None:
            return
        yield number, cells
        number += len(taken)
        taken.clear()


def cell_text(value: Any) -> str:
    """A spreadsheet keeps a typed 7 as the number 7.0."""
    return "" if value is None else str(int(value) if isinstance(value, float) and value.is_integer() else value)
