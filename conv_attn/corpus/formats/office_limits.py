"""What a Word or Excel file may unpack to. It is measured before it is parsed, since a parser cannot be stopped."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZipFile, ZipInfo

from conv_attn.corpus.reading import FormatError

MOST_UNPACKED = {"docx": 400_000_000, "xlsx": 1_000_000_000}
"""Bytes, with pictures. All of a Word file is held in memory, and a sheet streams."""
MOST_ROWS, MOST_CELLS, MOST_TEXT = 1 << 20, 30_000_000, 250_000_000
"""Of a sheet. The first is Excel's own limit."""
_NEVER_PARSED = re.compile(r"xl/(?:calcChain|pivot|drawings|comments|threadedComments|revisions)")


class Held(NamedTuple):
    """XML that is in memory at once."""

    size: int = 0
    nodes: int = 0

    def plus(self, chunk: bytes, most: "Held") -> "Held":
        nodes = self.nodes + chunk.count(b"<") - chunk.count(b"</") + chunk.count(b'="') + chunk.count(b"='")
        check(self.size + len(chunk), most.size, "bytes of XML")
        check(nodes, most.nodes, "XML elements and attributes")
        return Held(self.size + len(chunk), nodes)


MOST_HELD = Held(64_000_000, 2_000_000)
MOST_STRINGS = Held(MOST_TEXT, 6_000_000)
"""A workbook keeps the texts of its cells in one table."""


def check(amount: int, most: int, what: str) -> None:
    if amount > most:
        raise FormatError(None, f"it unpacks to over {most:,} {what}. Split it up, or save it as text or CSV.")


def check_archive(archive: ZipFile, kind: str) -> None:
    check(sum(part.file_size for part in archive.infolist()), MOST_UNPACKED[kind], "bytes")
    rest = strings = Held()
    for part in archive.infolist():
        name, chunks = part.filename, _chunks(archive, part)
        if re.fullmatch(r"xl/worksheets/[^/]+", name):
            _check_sheet(chunks)
        elif name.lower() == "xl/sharedstrings.xml":
            for chunk in chunks:
                strings = strings.plus(chunk, MOST_STRINGS)
        elif name.endswith((".xml", ".rels")) and not _NEVER_PARSED.match(name):
            for chunk in chunks:
                rest = rest.plus(chunk, MOST_HELD)


def _check_sheet(chunks: Iterator[bytes]) -> None:
    """It is held from one row to the next."""
    held, rows = Held(), 0
    for chunk in chunks:
        ended = chunk.count(b"</row>") or chunk.count(b":row>")
        held, rows = Held() if ended else held.plus(chunk, MOST_HELD), rows + ended
        check(rows, MOST_ROWS, "rows")


def _chunks(archive: ZipFile, part: ZipInfo) -> Iterator[bytes]:
    with archive.open(part) as stream:
        while chunk := stream.read(1 << 20):
            yield chunk
