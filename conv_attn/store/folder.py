"""A folder whose files appear whole or not at all."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from conv_attn.errors import LostWorkError, UserError, first_line

FOOTER_KEY = b"conv_attn"


@dataclass(frozen=True)
class Folder:
    """Names are relative to `root`, with forward slashes."""

    root: str
    filesystem: fs.FileSystem = field(default_factory=fs.LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound)

    def names(self, subfolder: str, ending: str = "") -> list[str]:
        """The committed files in a subfolder, sorted."""
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path(subfolder), allow_not_found=True))
        names = (entry.base_name for entry in entries if entry.is_file)
        return sorted(name for name in names if name.endswith(ending) and not name.startswith("."))

    def subfolders(self, subfolder: str) -> list[str]:
        entries = self.filesystem.get_file_info(fs.FileSelector(self.path(subfolder), allow_not_found=True))
        return sorted(entry.base_name for entry in entries if entry.type == fs.FileType.Directory)

    def delete(self, name: str) -> None:
        """For derived files only."""
        if self.exists(name):
            self.filesystem.delete_file(self.path(name))

    def write(self, name: str, content: bytes | pa.Buffer) -> None:
        with self.writing(name) as stream:
            stream.write(content)

    @contextmanager
    def writing(self, name: str) -> Iterator[pa.NativeFile]:
        """Writes under a hidden name that no reader lists, then renames."""
        parent = self.path(name).rpartition("/")[0]
        partial = f"{parent}/.{uuid.uuid4().hex}.partial"
        try:
            self.filesystem.create_dir(parent)
            with self.filesystem.open_output_stream(partial, compression=None) as stream:
                yield stream
            if isinstance(self.filesystem, fs.LocalFileSystem):
                # Or a power cut could leave the new name on an empty file.
                with Path(partial).open("ab") as file:
                    os.fsync(file)
            self.filesystem.move(partial, self.path(name))
        except OSError as error:
            with suppress(OSError):
                self.filesystem.delete_file(partial)
            raise LostWorkError(
                f"Cannot write {self.path(name)}: {first_line(error)}. Mend that and run the command again to resume."
            ) from error

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_file(self.path(name)) as file:
            return bytes(file.read())

    def write_json(self, name: str, value: Any) -> None:
        text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
        self.write(name, (text + "\n").encode(errors="backslashreplace"))

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read {self.path(name)}: {first_line(error)}. Restore it from a copy.") from error

    def write_table(self, name: str, table: pa.Table, footer: dict[str, Any] | None = None) -> None:
        """A unit's counts go in its Parquet footer, so that they commit together with its rows."""
        if footer is not None:
            table = table.replace_schema_metadata({FOOTER_KEY: json.dumps(footer)})
        self.write_parts(name, [table])

    def write_parts(self, name: str, tables: Iterable[pa.Table]) -> None:
        """One file from one or more tables of one schema, holding one at a time."""
        rest = iter(tables)
        first = next(rest)
        options = {"compression": "zstd", "write_page_checksum": True}
        with self.writing(name) as stream, pq.ParquetWriter(stream, first.schema, **options) as writer:
            for table in chain([first], rest):
                writer.write_table(table)

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        try:
            with pq.ParquetFile(self.path(name), filesystem=self.filesystem, page_checksum_verification=True) as file:
                return file.read(columns)
        except (OSError, pa.ArrowException) as error:
            raise self._damaged(name, error) from error

    def read_footer(self, name: str) -> Any:
        try:
            return json.loads(pq.read_metadata(self.path(name), filesystem=self.filesystem).metadata[FOOTER_KEY])
        except (OSError, pa.ArrowException, KeyError, TypeError) as error:
            raise self._damaged(name, error) from error

    def _damaged(self, name: str, error: Exception) -> UserError:
        return UserError(
            f"{self.path(name)} is damaged ({first_line(error)}). Delete it and run the stage again to redo its work."
        )
