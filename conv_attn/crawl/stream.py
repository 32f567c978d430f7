"""A shard's bytes, inflated as they stream past.

FastWARC can inflate gzip itself, but takes a cut-off stream for a finished one, and reports meaningless offsets when
a gzip member holds several records. This reader notices the first and gives no offset for the second.
"""

import io
from collections import deque
from collections.abc import Iterator

from isal import isal_zlib

CHUNK = 1 << 16
GZIP_MAGIC = b"\x1f\x8b"


class DamagedShardError(Exception):
    """The shard cannot be read to its end, so nobody knows what it held."""


class ShardStream:
    """The reader that FastWARC parses. Anything but gzip passes through unchanged."""

    def __init__(self, file: io.BufferedReader) -> None:
        self.gzipped = file.peek(2).startswith(GZIP_MAGIC)
        self.plain = file.peek(5).startswith(b"WARC/")
        self.damage: str | None = None
        """Why the bytes stopped early, once they have."""
        self._file = file
        self._chunks = self._inflate() if self.gzipped else iter(lambda: file.read(CHUNK), b"")
        self._chunk = io.BytesIO()
        self._position = 0
        self._tail = b""
        self._members: deque[tuple[int, int]] = deque()

    def read(self, size: int = CHUNK) -> bytes:
        data = self._chunk.read(size)
        if not data and size:
            self._chunk = io.BytesIO(next(self._chunks, b""))
            data = self._chunk.read(size)
        self._position += len(data)
        self._tail = (self._tail + data[-4:])[-4:]
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Only to where it already is, which is how FastWARC asks for the position."""
        if (offset, whence) not in ((0, io.SEEK_CUR), (self._position, io.SEEK_SET)):
            raise io.UnsupportedOperation("a shard is read as a stream")
        return self._position

    def close(self) -> None:
        """The file belongs to the caller."""

    def ended_between_records(self) -> bool:
        return self._tail == b"\r\n\r\n"

    def has_member_after(self, position: int) -> bool:
        return bool(self._members) and self._members[-1][0] > position

    def file_offset(self, position: int) -> int | None:
        """Where in the file to start reading the record at `position`. Positions must be asked for in order."""
        if not self.gzipped:
            return position
        while self._members and self._members[0][0] < position:
            self._members.popleft()
        return self._members[0][1] if self._members and self._members[0][0] == position else None

    def _inflate(self) -> Iterator[bytes]:
        inflated, data = 0, b""
        while data := data or self._file.read(CHUNK):
            start = self._file.tell() - len(data)
            self._members.append((inflated, start))
            member = isal_zlib.decompressobj(wbits=31)
            while not member.eof:
                if not (data := data or self._file.read(CHUNK)):
                    self.damage = f"the file is cut off inside the gzip member at byte {start}"
                    return
                try:
                    chunk = member.decompress(data)
                except isal_zlib.error:  # type: ignore[misc]
                    self.damage = f"the gzip member at byte {start} is corrupt"
                    return
                data = member.unused_data
                inflated += len(chunk)
                if chunk:
                    yield chunk
