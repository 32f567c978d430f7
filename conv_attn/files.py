"""Expands a source (a file, a folder or a glob) into the files that it stands for."""

import glob
import logging
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from conv_attn.errors import UserError

log = logging.getLogger(__name__)

STAGE_FOLDERS = ("attention", "audit", "comparison", "crawl", "themes")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    """Absolute."""
    name: str
    """Relative to the source, so that moving the source changes no id."""
    root: Path
    """The file or folder that the source names; for a glob, the folder before its first wildcard."""


def local_path(location: str) -> Path:
    """An absolute path. Workers do not share the driver's working folder."""
    if not location:
        raise UserError("A path is empty. Give a file or a folder.")
    if re.match(r"[a-z0-9]+://|(hf|preset):", location):
        raise UserError(f"'{location}' is not a local path, and only those are supported. Use a mounted file system.")
    return Path(os.path.abspath(os.path.expanduser(location)))  # noqa: PTH100 (resolve() would lose a link's name)


def list_files(source: str, wanted: Callable[[Path], bool], kind: str) -> list[SourceFile]:
    """The source's files in a fixed order.

    A file is taken if the source names it or a glob spells out its ending. In a folder, `wanted` chooses, and the log
    says what was passed over. `kind` describes the wanted files for messages.
    """
    root, found = find_files(source)
    if found == [root]:
        return [SourceFile(root, _printable(root.name), root)]
    chosen = root != local_path(source) and bool(re.search(r"\.\w+$", source))

    files, passed_over = [], []
    for file in sorted(set(found)):
        name = _printable(file.relative_to(root).as_posix())
        if chosen or wanted(file):
            files.append(SourceFile(file, name, root))
        else:
            passed_over.append(name)
    if not files:
        others = f", only others such as {passed_over[0]}" if passed_over else ""
        raise UserError(f"'{source}' holds no {kind}{others}. Check the path.")
    if passed_over:
        log.info(
            "%s: taking %d files; passed over %d that are not %s (%s%s).",
            *(source, len(files), len(passed_over), kind, ", ".join(passed_over[:3]), ", ..." * (len(passed_over) > 3)),
        )
    return files


def find_files(source: str) -> tuple[Path, list[Path]]:
    """The source's root, and all of its files."""
    path = local_path(source)
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on an impossible name)
        return path, list(_walk(path)) if path.is_dir() else [path]
    if not glob.has_magic(source):
        raise UserError(f"'{source}' does not exist. Check the path; a relative one starts at {Path.cwd()}.")
    pattern = Path(os.path.expanduser(source))
    root = next(parent for parent in pattern.parents if not glob.has_magic(str(parent)))
    matches = [local_path(match) for match in glob.glob(str(pattern), recursive=True)]  # noqa: PTH207 (absolute patterns)
    return local_path(str(root)), [file for path in matches for file in (_walk(path) if path.is_dir() else [path])]


def short_names(paths: set[Path]) -> dict[Path, str]:
    """Each path's last part; where two share that, as much more as tells them apart."""
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[path.name].append(path)
    names: dict[Path, str] = {}
    for alike in namesakes.values():
        common = os.path.commonpath([path.parent for path in alike])
        names |= {path: _printable(path.relative_to(common).as_posix()) for path in alike}
    return names


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file below the folder, through links, except hidden ones."""
    if folder.resolve() in above:
        return
    try:
        entries = list(folder.iterdir())
    except OSError as error:
        raise UserError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from error
    if above and (folder / "run.json").exists() and any(entry.name in STAGE_FOLDERS for entry in entries):
        log.info("Passing over %s, which is a run folder.", folder)
        return
    for entry in entries:
        if not entry.name.startswith((".", "~$")) and entry.name != "__pycache__":
            yield from _walk(entry, (*above, folder.resolve())) if entry.is_dir() else [entry]


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
