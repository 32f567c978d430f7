"""From a file's bytes to its lines: gzip and zstd, then UTF-8, UTF-16 or Windows-1252."""

import codecs
import gzip
import io
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from conv_attn.corpus.reading import ForeignError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZstdError = zstd.ZstdError
NOT_TEXT = "is not text in a known encoding"
LONGEST_LINE = 200_000_000
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\0-\x7f\udc80-\udcff]")
# Western text has its accents one or two at a time, and Windows-1252 leaves five bytes unused.
_NOT_WESTERN = re.compile("[\udcc0-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]")


def unpacked(file: Any) -> Any:
    """The content, as a file that has `peek`."""
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    start = file.peek(4)
    if start.startswith(b"\x1f\x8b"):
        return io.BufferedReader(gzip.GzipFile(fileobj=file))
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", start):
        # Some corpora are packed with a window of 2 GB, which the decoder refuses unless told.
        return io.BufferedReader(zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31}))
    return file


def marked_encoding(file: Any) -> str | None:
    start = file.peek(4)
    return next((encoding for mark, encoding in MARKS.items() if start.startswith(mark)), None)


def text_lines(file: Any, note: Callable[[str], None]) -> Iterator[str]:
    """Each ends in a plain newline, but for the last."""
    marked = marked_encoding(file)
    text = io.TextIOWrapper(file, encoding=marked or "utf-8", errors="surrogateescape")
    unicode, western, number = bool(marked), False, 0
    try:
        while line := text.readline(LONGEST_LINE):
            number += 1
            if "\0" in line or len(line) == LONGEST_LINE:
                raise _not_text(number, "it holds NUL bytes" if "\0" in line else "it is over 200 MB long")
            if not line.isascii():
                undecoded = bool(_UNDECODED.search(line))
                unicode = unicode or bool(_DECODED.search(line))
                if (unicode and (undecoded or western)) or _NOT_WESTERN.search(line):
                    raise _not_text(number, "the file is damaged, or mixes encodings, or has another")
                if undecoded and not western:
                    note("is not UTF-8, and was read as Windows-1252")
                western = western or undecoded
                line = line.encode(errors="surrogateescape").decode("cp1252") if undecoded else line
                # Files that were joined each bring their mark.
                line = line.removeprefix("\ufeff")
            yield line
    except UnicodeError as error:
        raise _not_text(number + 1, f"its {marked} is broken here or further on") from error


def _not_text(line: int, why: str) -> ForeignError:
    return ForeignError(line, f"this is not UTF-8, UTF-16 or Windows-1252 text: {why}. Save it as UTF-8.", NOT_TEXT)
