"""The `Storage` of a local or mounted file system."""

import glob
import os
import re
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from conv_attn.errors import UserError
from conv_attn.io.storage import MANIFEST, Entry, is_hidden, passes_over


def entries(folder: str) -> Iterator[Entry]:
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as found:
        for entry in found:
            # A worker may rename its unfinished file meanwhile.
            with suppress(FileNotFoundError):
                stat = entry.stat()
                yield Entry(
                    entry.name + ("/" if entry.is_dir() else ""), stat.st_size, f"{stat.st_size} {stat.st_mtime_ns}"
                )


def exists(path: str) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises on an impossible name)


def size(path: str) -> int | None:
    return Path(path).stat().st_size


def read(path: str) -> bytes:
    return Path(path).read_bytes()


def open_file(path: str, *, buffered: bool = True) -> Any:
    return Path(path).open("rb", buffering=-1 if buffered else 0)


def delete(path: str) -> None:
    with suppress(FileNotFoundError, NotADirectoryError):
        Path(path).unlink()


@contextmanager
def writing(path: str) -> Iterator[IO[bytes]]:
    """Writes under a hidden name that no reader lists, then renames."""
    partial = Path(path).with_name(f"{_partial_prefix(Path(path).name)}{uuid.uuid4().hex}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            # Or a power cut could leave the new name on an empty file.
            os.fsync(file)
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def sweep(folder: str, name: str) -> None:
    for partial in Path(folder).glob(f"{_partial_prefix(name) if name else '.'}*.partial"):
        delete(str(partial))


def _partial_prefix(name: str) -> str:
    return f".{zlib.crc32(os.fsencode(name)):08x}-"


def local_path(location: str, expected: str = "a local path") -> Path:
    """An absolute path. Workers do not share the driver's working folder."""
    if not location:
        raise UserError("A path is empty. Give a file or a folder.")
    if re.match(r"[a-z0-9]+://|(hf|preset):", location):
        raise UserError(f"'{location}' is not {expected}, which is needed here. Copy or mount it.")
    return Path(os.path.abspath(os.path.expanduser(location)))  # noqa: PTH100 (resolve() would lose a link's name)


def find(source: str) -> tuple[str, list[str]]:
    path = local_path(source, "a local path or an s3:// URL")
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an impossible name)
        return str(path), list(_walk(path))
    if not glob.has_magic(source):
        raise UserError(f"'{source}' does not exist. Check the path; a relative one starts at {Path.cwd()}.")
    pattern = Path(os.path.expanduser(source))
    root = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    matches = [local_path(match) for match in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207 (absolute patterns)
    matches = [path for path in matches if not path.name.startswith("~$")]
    return str(local_path(str(root))), [file for path in matches for file in _walk(path)]


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[str]:
    """A file itself, or every file below a folder, through links, except hidden ones."""
    if not folder.is_dir():
        yield str(folder)
        return
    if folder.resolve() in above:
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    if above and (folder / MANIFEST).is_file() and passes_over(str(folder), read, exists):
        return
    for entry in entries:
        if not is_hidden(entry.name):
            yield from _walk(entry, (*above, folder.resolve()))
