"""Files in a dataset's repository on the Hugging Face Hub, read at one commit and without being downloaded."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from pathlib import PurePosixPath
from typing import Any, Self
from urllib.parse import unquote

from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import read_file
from conv_attn.corpus.reading import STREAMED_DOCUMENTS, Part, Reading, Source
from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.io.endings import is_document_file
from conv_attn.io.hashing import digest
from conv_attn.models.hub_token import fetch_token

REPOSITORY = r"(?P<name>[\w.-]+/[\w.-]+)(?:@(?P<revision>refs/(?:convert|pr)/\w+|[^/:]+))?"
PATHS_A_REQUEST = 200
BLOCK = 1 << 20
"""Bytes a request. Often only the start of a file is wanted."""


@dataclass(frozen=True)
class Repository:
    name: str
    commit: str

    @classmethod
    def at(cls, name: str, revision: str | None) -> Self:
        from huggingface_hub import HfApi

        with using_hub(name):
            api = HfApi()
            info = api.dataset_info(name, revision=revision and unquote(revision), expand=["sha", "gated"], timeout=60)
            if info.gated:
                api.auth_check(name, repo_type="dataset")
        return cls(name, str(info.sha))

    def __str__(self) -> str:
        return f"{self.name}@{self.commit}"

    def find(self, pattern: str) -> list[str]:
        """The files that the path or glob names, and all that lie in the folders that it names."""
        from huggingface_hub import HfFileSystem

        system, root = HfFileSystem(), f"datasets/{self}"
        with using_hub(self.name):
            matches: Any = system.glob(f"{root}/{pattern}".rstrip("/"), detail=True)
            found = {
                file
                for path, entry in matches.items()
                for file in (system.find(path) if entry["type"] == "directory" else [path])
            }
        return sorted(file.removeprefix(f"{root}/") for file in found)

    def versions(self, paths: Sequence[str]) -> dict[str, tuple[int, str]]:
        """The size and the hash of those of the files that exist."""
        from huggingface_hub import HfApi

        def ask(start: int) -> Any:
            some = list(paths[start : start + PATHS_A_REQUEST])
            return HfApi().get_paths_info(self.name, some, revision=self.commit, repo_type="dataset")

        with using_hub(self.name):
            found = chain.from_iterable(map(ask, range(0, len(paths), PATHS_A_REQUEST)))
            return {one.path: (one.size, one.blob_id) for one in found}

    def open(self, path: str, **options: Any) -> Any:
        from huggingface_hub import HfFileSystem

        return HfFileSystem().open(f"datasets/{self}/{path}", "rb", block_size=BLOCK, **options)


def find_hub_files(source: str) -> tuple[Repository, str, list[str]]:
    """With the path or glob in the source."""
    if not (named := re.fullmatch(rf"hf://datasets/{REPOSITORY}(?:/(?P<pattern>.*))?", source)):
        raise UserError(f"'{source}' names no dataset's files. Write it like hf://datasets/OWNER/NAME/data/*.parquet.")
    repository, pattern = Repository.at(named["name"], named["revision"]), (named["pattern"] or "").strip("/")
    found = [path for path in repository.find(pattern) if path == pattern or not re.search(r"(^|/)\.", path)]
    return repository, pattern, found


def open_hub_files(source: str) -> Source:
    repository, pattern, found = find_hub_files(source)
    chosen = found == [pattern] or (glob.has_magic(pattern) and re.search(r"\.\w+$", pattern))
    paths = [path for path in found if chosen or (path != "README.md" and is_document_file(PurePosixPath(path)))]
    if not paths:
        others = f"no documents, only files such as {found[0]}" if found else "no file"
        raise UserError(f"'{source}' names {others}. Check the path on the dataset's page.")

    def read(path: str, reading: Reading) -> Iterator[Document]:
        with using_hub(repository.name):
            yield from read_file(partial(repository.open, path), path, f"hf://datasets/{repository}/{path}", reading)

    name = "/".join([repository.name, *takewhile(lambda part: part and not glob.has_magic(part), pattern.split("/"))])
    parts = [Part(path, partial(read, path)) for path in paths]
    identity = f"{repository}, files {digest(*paths)[:12]}"
    return Source(name, parts, lambda: identity, STREAMED_DOCUMENTS, passed_over=len(found) - len(paths))


@contextmanager
def using_hub(name: str) -> Iterator[None]:
    """Around every request. Rewords what the Hub or the connection caused, however the libraries have wrapped it."""
    from huggingface_hub import constants

    constants.HF_HUB_DISABLE_TELEMETRY = True
    fetch_token()
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause:
            if reworded := _reworded(cause, name):
                raise reworded from error
            cause = cause.__cause__
        raise


def _reworded(error: BaseException, name: str) -> Exception | None:
    from huggingface_hub import constants, errors

    dataset = f"The dataset '{name}'"
    if isinstance(error, errors.GatedRepoError):
        return UserError(
            f"{dataset} is gated. Accept its terms at {constants.ENDPOINT}/datasets/{name} and set HF_TOKEN."
        )
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return UserError(f"{dataset} is not on the Hub. Check its spelling; if it is private, set HF_TOKEN.")
    if isinstance(error, errors.RevisionNotFoundError):
        return UserError(f"{dataset} has no such revision. Check its spelling, or leave it out.")
    if isinstance(error, errors.OfflineModeIsEnabled):
        return UserError(f"{dataset} is read from the Hub, which HF_HUB_OFFLINE forbids. Unset it.")
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status and status < 500 and status not in (408, 429):
        return UserError(f"{dataset} cannot be read: the Hub answers HTTP {status}. Check HF_TOKEN and HF_ENDPOINT.")
    # By name, since versions of huggingface_hub differ in their HTTP library.
    if status or any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
        cause = f"it answers HTTP {status}" if status else first_line(error)
        return LostWorkError(
            f"{dataset} cannot be read from {constants.ENDPOINT} now: {cause}. Check the connection, and run again."
        )
    return None
