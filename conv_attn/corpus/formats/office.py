"""Word and Excel files, which are zip archives."""

import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from conv_attn.corpus.formats.office_limits import MOST_CELLS, MOST_ROWS, MOST_TEXT, check, check_archive
from conv_attn.corpus.formats.tables import Row, cell_text
from conv_attn.corpus.formats.texts import TOO_LONG
from conv_attn.corpus.reading import MOST_CHARACTERS, ForeignError, FormatError
from conv_attn.errors import first_line


def office_kind(file: Any) -> str | None:
    """Refuses a file that would unpack to too much."""
    with _checked(), zipfile.ZipFile(file) as archive:
        folders = {name.partition("/")[0] for name in archive.namelist()}
        kind = "docx" if "word" in folders else "xlsx" if "xl" in folders else None
        if kind:
            check_archive(archive, kind)
    return kind


def word_lines(file: Any) -> list[str]:
    """A table's rows become lines of cells with tabs between them."""
    import docx
    from docx.oxml.ns import qn

    def text(element: Any) -> str:
        # Unlike python-docx's own `text`, this has the tracked insertions and the content controls too.
        return "".join(run.text for run in element.xpath(".//w:r[not(ancestor::w:r)]"))

    def row(element: Any) -> str:
        return "\t".join(" ".join(" ".join(map(text, cell.xpath(".//w:p"))).split()) for cell in element.xpath("w:tc"))

    with _checked():
        root = docx.Document(file).element
        if sum(len(one.text or "") for one in root.iter(qn("w:t"))) > MOST_CHARACTERS:
            raise ForeignError(None, f"it {TOO_LONG}, too much for one document. Split it up.", TOO_LONG)
        outermost = ".//*[self::w:p or self::w:tr][not(ancestor::w:tr or ancestor::w:p)]"
        blocks = [(text if one.tag.endswith("}p") else row)(one) for one in root.xpath(outermost)]
    return [f"{line}\n" for block in blocks for line in block.split("\n")]


def sheets(file: Any) -> list[tuple[str, Iterator[Row]]]:
    """Each one's title and numbered rows. Formulas give the values that were saved with them."""
    import openpyxl

    with _checked(), warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    return [(sheet.title, _rows(sheet)) for sheet in book.worksheets]


def _rows(sheet: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    # Some programs record a wrong size, and the rows beyond it would be lost.
    sheet.reset_dimensions()
    count = size = 0
    with _checked():
        for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
            texts = ["" if cell is None else unescape(cell_text(cell)) for cell in cells]
            # A few bytes can name a far row or column, or a long text once more.
            count, size = count + len(texts), size + len("".join(texts))
            check(number, MOST_ROWS, "rows")
            check(count, MOST_CELLS, "cells")
            check(size, MOST_TEXT, "characters")
            yield number, texts


@contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    # Both XML parsers' errors are SyntaxErrors.
    except (zipfile.BadZipFile, LookupError, ValueError, SyntaxError, TypeError, RuntimeError) as error:
        raise FormatError(None, f"it is damaged ({first_line(error)}). Save it again from Word or Excel.") from error
