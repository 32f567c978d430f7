"""A table as CSV, for programs and spreadsheets, and as LaTeX, for a paper. Whatever a cell holds stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from typing import Any

from conv_attn.report.tables import Cell, Table
from conv_attn.wording import without_formulas

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
WRAPPED = 32
"""A LaTeX column with a longer cell is set as a paragraph."""
PAGE_EMS = 66
"""A little more than a page is wide: a table that does not fit is scaled down."""


def unique_name(text: str, taken: Collection[str], joint: str = "-") -> str:
    """Lower-case letters and digits only, so it is safe as a file's name, a column's and an anchor."""
    name = re.sub(r"[^a-z0-9]+", joint, text.lower())[:80].strip(joint) or "x"
    numbered = (f"{name}{joint}{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(one for one in numbered if one not in taken)


def csv_bytes(table: Table) -> bytes:
    columns: dict[str, list[Any]] = {}
    for name, values in _columns(table):
        columns[unique_name(name, columns, "_")] = [_as_text(one) if isinstance(one, str) else one for one in values]
    writer = csv.writer(out := io.StringIO())
    writer.writerows([columns, *zip(*columns.values(), strict=True)])
    return out.getvalue().encode(errors="backslashreplace")


def _columns(table: Table) -> Iterator[tuple[str, list[Any]]]:
    """One for each raw number of a column's cells. Limits without a value are named after the column before them."""
    name = ""
    for index, heading in enumerate(table.header):
        cells = [row[index] for row in table.rows]
        raw = [cell.raw if isinstance(cell, Cell) else {"value": cell} if cell else {} for cell in cells]
        keys = list(dict.fromkeys(key for one in raw for key in one)) or ["value"]
        name = name if keys[0] == "ci_low" else heading
        for key in keys:
            yield name if key == "value" else f"{name} {key}", [one.get(key) for one in raw]


def _as_text(cell: str) -> str:
    return without_formulas(_CONTROL.sub(" ", cell))


def latex_bytes(table: Table, name: str) -> bytes:
    """ASCII only, so that every engine takes it."""
    original = f" (counterpart of {table.original} in Jawale et al., 2024)" if table.original else ""
    lines = [
        r"% Needs \usepackage{array,booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering\small",
        rf"\caption{{{latex(table.title + original)}.}}\label{{tab:{name}}}",
        r"\sbox0{%",
        rf"\begin{{tabular}}{{{''.join(_column_types(table))}}}",
        r"\toprule",
        _latex_row(table.header),
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi",
        r"\ifdim\dimexpr\ht0+\dp0>.75\textheight\resizebox*{!}{.75\textheight}{\usebox0}\else\usebox0\fi",
    ]
    if table.notes:
        lines.append(rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {latex(' '.join(table.notes))}}}")
    return "\n".join([*lines, r"\end{table*}", ""]).encode()


def _column_types(table: Table) -> Iterator[str]:
    """The columns of prose share the room that the others leave."""
    longest = [max((len(row[index]) for row in table.rows), default=0) for index in range(len(table.header))]
    prose = {index: length**0.5 for index, length in enumerate(longest[: table.labels]) if length > WRAPPED}
    plain = (max(length, len(table.header[index])) for index, length in enumerate(longest) if index not in prose)
    room = PAGE_EMS - 1.3 * len(longest) - sum(plain) / 2
    for index in range(len(longest)):
        if index in prose:
            yield rf">{{\raggedright\arraybackslash}}p{{{max(10, room * prose[index] / sum(prose.values())):.0f}em}}"
        else:
            yield "l" if index < table.labels else "r"


def _latex_row(cells: list[str]) -> str:
    return " & ".join(re.sub(r"(?<![^\s(])-(?=\d)", "$-$", latex(cell)) for cell in cells) + r" \\"


def latex(text: str) -> str:
    """A character that pdfLaTeX would stop at is spelled as its code point."""
    text = re.sub(r"[^A-Za-z0-9 .,:;()+-]", lambda found: _latex_character(found[0]), _CONTROL.sub(" ", text))
    return re.sub(r"(?<= )'(?=\w)", "`", text)


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return rf"\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"
