"""The one interface to files. `disk` and `s3` are its two modules, and `files.storage` picks one for a location."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import IO, Any, NamedTuple, Protocol

log = logging.getLogger(__name__)

MANIFEST, STATUS = "run.json", "status.json"


class Entry(NamedTuple):
    name: str
    """Below the folder that was listed. A subfolder's ends with a slash."""
    size: int
    stamp: str
    """Changes when the file is written anew."""


class Storage(Protocol):
    def exists(self, location: str, /) -> bool:
        """As a file or as a folder."""

    def size(self, location: str, /) -> int | None: ...

    def entries(self, folder: str, /) -> Iterator[Entry]: ...

    def find(self, source: str, /) -> tuple[str, list[str]]:
        """The root of a file, folder or glob, and its files, without hidden ones and those of runs inside it."""

    def read(self, location: str, /) -> bytes:
        """One version, even of a file that is being rewritten."""

    def open_file(self, location: str, /, *, buffered: bool = True) -> Any:
        """A seekable binary file. Leave it unbuffered to read a few parts of it."""

    def writing(self, location: str, /) -> AbstractContextManager[IO[bytes]]:
        """The file appears whole or not at all."""

    def delete(self, location: str, /) -> None: ...


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name == "__pycache__"


def passes_over(folder: str, read: Callable[[str], bytes], exists: Callable[[str], bool]) -> bool:
    """Whether a folder's run.json is a run's, and not a user's document of that name."""
    try:
        is_run = json.loads(read(f"{folder}/{MANIFEST}")).keys() >= {"format_version", "stages"}
    except AttributeError:
        is_run = False
    except (OSError, ValueError):
        is_run = exists(f"{folder}/{STATUS}")
    if is_run:
        log.info("Passing over %s, which is a run folder.", folder)
    return is_run
