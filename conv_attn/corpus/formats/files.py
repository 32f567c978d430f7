"""Opens one file, and hands its rows or lines to the reader of its format."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import IO, Any

from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import decoding, office, tables
from conv_attn.corpus.formats.structured import Records, parquet_records, record_documents
from conv_attn.corpus.formats.textgrid import Grid, named_tracks, read_grid
from conv_attn.corpus.formats.texts import from_lines, limited, recognise
from conv_attn.corpus.reading import MOST_CHARACTERS, Doubt, ForeignError, FormatError, Reading
from conv_attn.errors import UserError, first_line
from conv_attn.io.endings import BINARY, BY_ENDING, ending
from conv_attn.warc.limits import exceeded_limit

Opener = Callable[[], IO[bytes]]

COSTLY = "has more markup than a page of HTML may have"
_UNREAD = {
    rb"%PDF-": "It is a PDF. Save it as text",
    rb"\xd0\xcf\x11\xe0": "It is an old or encrypted Office file. Save it as .docx or .xlsx, without a password",
    rb"WARC/": "It is a crawl's shard. Give it to `scan`",
    rb"\{\\rtf": "It is rich text. Save it as .docx or as text",
    rb"ooBinaryFile": "It is a binary Praat file. Save it as a text file",
    rb"version \S+git-lfs": "It is only a pointer of Git LFS. Fetch the file with `git lfs pull`",
}


class NoDocumentsError(UserError):
    """The file is not of a kind that holds documents. None has been taken from it."""

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message)
        self.kind = kind


def read_file(open: Opener, name: str, location: str, reading: Reading) -> Iterator[Document]:
    """`name` makes the ids and `location` the messages. Only Parquet, xlsx and docx need a seekable file."""
    with _located(location), open() as file:
        documents = _documents(decoding.unpacked(file), name, location, reading)
        try:
            yield from islice(documents, 1)
        except ForeignError as error:
            raise NoDocumentsError(error.message(location), error.kind) from error
        # From here on, a fault is damage.
        yield from documents


def read_records(records: Records, name: str, location: str, reading: Reading) -> Iterator[Document]:
    try:
        yield from record_documents(records, name, location, reading, "row")
    except FormatError as error:
        raise UserError(error.message(location)) from error


def read_textgrids(files: Sequence[tuple[Opener, str]], name: str, reading: Reading) -> Iterator[Document]:
    """Files of one speaker each, with their locations, as one conversation."""
    grids = [textgrid(opener, location, reading) for opener, location in files]
    yield Document(name, reading.corpus, tuple(named_tracks(grids, [location for _, location in files])))


def textgrid(open: Opener, location: str, reading: Reading) -> Grid:
    note = partial(reading.note, location)
    with _located(location), open() as file:
        return read_grid("".join(decoding.text_lines(decoding.unpacked(file), note, reading.domain.encoding)), note)


@contextmanager
def _located(location: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except FormatError as error:
        raise UserError(error.message(location)) from error
    except (OSError, EOFError, zlib.error, decoding.ZstdError, pa.ArrowException) as error:
        raise UserError(f"Cannot read {location}: {first_line(error)}. Replace it, or leave it out.") from error


def _documents(file: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    start = file.peek(64)
    for pattern, what in _UNREAD.items():
        if re.match(pattern, start):
            raise ForeignError(None, f"this format is not read. {what}.", "has a format that is not read")
    if start.startswith(b"PAR1") and not start[4:5].isalnum():
        yield from record_documents(parquet_records(file, reading), name, location, reading, "row")
    elif start.startswith(b"PK\x03\x04"):
        yield from _office(file, name, location, reading)
    elif ending(name) in BINARY:
        raise FormatError(None, f"it does not begin as a {ending(name)} file does. Save or download it again.")
    else:
        yield from from_lines(_parsable(_lines(file, name, location, reading), name), name, location, reading)


def _lines(file: Any, name: str, location: str, reading: Reading) -> Iterator[str]:
    encoding = reading.domain.encoding
    if BY_ENDING.get(ending(name)) != "html" or encoding or decoding.marked_encoding(file):
        return decoding.text_lines(file, partial(reading.note, location), encoding)
    from conv_attn.warc.extract import decode_html

    [page] = limited([decode_html(file.read(4 * MOST_CHARACTERS + 4), None)])
    return iter(page.splitlines(keepends=True))


def _parsable(lines: Iterator[str], name: str) -> Iterator[str]:
    """Holds HTML to the limits of a crawl's pages, whatever the file is called."""
    head = []
    for line in islice(lines, 1000):
        head.append(line)
        if line.strip():
            break
    if recognise(name, head) == "html":
        head = limited(chain(head, lines))
        if reason := exceeded_limit("".join(head)):
            raise ForeignError(None, f"it {COSTLY} ({reason}). Save it as text, or split it up.", COSTLY)
    yield from chain(head, lines)


def _office(file: Any, name: str, location: str, reading: Reading) -> Iterator[Document]:
    kind = office.office_kind(file)
    if kind == "docx":
        yield from from_lines(iter(office.word_lines(file)), name, location, reading)
        return
    if kind != "xlsx":
        raise ForeignError(None, "it is a zip archive. Unpack it, and give the folder.", "is a zip archive")
    sheets, foreign = office.sheets(file), []
    for title, rows in sheets:
        where = f"{location}, sheet '{title}'"
        records = tables.sheet_records(rows, reading.domain, partial(reading.note, where))
        try:
            yield from record_documents(records, f"{name}:{title}" if len(sheets) > 1 else name, where, reading, "row")
        except FormatError as error:
            error.place = f"sheet '{title}'" + (f", {error.place}" if error.place else "")
            foreign.append(error)
            if not isinstance(error, ForeignError) or len(foreign) == len(sheets):
                raise (foreign[0] if isinstance(error, ForeignError) else error) from None
    reading.note(location, Doubt(f"a sheet that {tables.NO_TEXT_COLUMN} was left out"), len(foreign))
