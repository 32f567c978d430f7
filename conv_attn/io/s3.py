"""The `Storage` of objects on S3, by their `s3://` URLs. Credentials, region and endpoint are boto3's defaults.

A missing object is a FileNotFoundError, a refusal a UserError, and a failure that may pass a LostWorkError.
"""

import glob
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from errno import ENOENT
from fnmatch import fnmatchcase
from functools import cache
from itertools import takewhile
from typing import IO, Any

from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.io.storage import MANIFEST, Entry, is_hidden, passes_over

SCHEME = "s3://"
CONNECTIONS = 32
BUFFER_BYTES = 8 << 20
ONE_PUT_BYTES = 1 << 30


class ConflictError(Exception):
    """A conditional write found the object otherwise than it expected."""


def is_url(location: str) -> bool:
    return location.startswith(SCHEME)


def address(url: str) -> dict[str, str]:
    bucket, _, key = url.removeprefix(SCHEME).partition("/")
    return {"Bucket": bucket, "Key": key}


@cache
def client(attempts: int = 10) -> Any:
    import boto3
    import botocore.session
    from botocore.config import Config

    session = botocore.session.get_session()
    # Nothing here reads a date, and parsing them takes half the time of a long listing.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    config = Config(retries={"mode": "standard", "total_max_attempts": attempts}, max_pool_connections=CONNECTIONS)
    return boto3.Session(botocore_session=session).client("s3", config=config)


@contextmanager
def translated(url: str) -> Iterator[None]:
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        code, status = error.response["Error"].get("Code"), error.response["ResponseMetadata"]["HTTPStatusCode"]
        said = f"S3 answers {status} ({code}) for {url}."
        if code == "NoSuchBucket":
            raise UserError(f"{said} Check the bucket's name, or create it.") from error
        if status == 404:
            raise FileNotFoundError(ENOENT, f"S3 has no {url} (404)", url) from error
        if status in (409, 412):
            raise ConflictError(said) from error
        if status >= 500 or status == 429 or code == "RequestTimeout":
            raise LostWorkError(f"{said} Run the command again to resume.") from error
        raise UserError(f"{said} Check the AWS credentials of every node, and what they may access.") from error
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
        raise LostWorkError(f"Cannot reach {url}: {first_line(error)}. Run the command again to resume.") from error
    except exceptions.BotoCoreError as error:
        # A client that found no credentials never looks again.
        client.cache_clear()
        raise UserError(f"Cannot use {url}: {first_line(error)}. Check the URL and the AWS credentials.") from error


def entries(folder: str, *, recursive: bool = False, prefix: str = "") -> Iterator[Entry]:
    """Those whose names start with `prefix`."""
    bucket, start = address(f"{folder}/").values()
    options = {"Bucket": bucket, "Prefix": start + prefix} | ({} if recursive else {"Delimiter": "/"})
    with translated(folder):
        for page in client().get_paginator("list_objects_v2").paginate(**options):
            yield from (Entry(one["Prefix"][len(start) :], 0, "") for one in page.get("CommonPrefixes", ()))
            # Some tools mark a folder with an empty object.
            files = (one for one in page.get("Contents", ()) if not one["Key"].endswith("/"))
            yield from (Entry(one["Key"][len(start) :], one["Size"], one["ETag"]) for one in files)


def size(url: str) -> int | None:
    """None if there is no such object."""
    try:
        with translated(url):
            return int(client().head_object(**address(url))["ContentLength"]) if address(url)["Key"] else None
    except FileNotFoundError:
        return None


def exists(url: str) -> bool:
    return size(url) is not None or any(entries(url))


def delete(url: str) -> None:
    with translated(url):
        client().delete_object(**address(url))


@contextmanager
def writing(url: str) -> Iterator[IO[bytes]]:
    """Nothing is sent until the content is whole, and S3 shows an upload only once it has all arrived."""
    from boto3.s3.transfer import TransferConfig

    with tempfile.SpooledTemporaryFile(64 << 20) as file:
        yield file
        file.seek(0)
        with translated(url):
            client().upload_fileobj(file, **address(url), Config=TransferConfig(ONE_PUT_BYTES, use_threads=False))


def put_if(url: str, content: bytes, stamp: str | None) -> str:
    """Writes only over the version with that stamp, or with None only where there is no object. Returns the new one."""
    condition = {"IfMatch": stamp} if stamp else {"IfNoneMatch": "*"}
    with translated(url):
        return str(client().put_object(**address(url), Body=content, **condition)["ETag"])


def get(url: str, **options: str) -> tuple[bytes, str]:
    """The content and the stamp. boto3 repeats a request that fails, but not one whose body breaks off."""

    def once() -> tuple[bytes, str]:
        with translated(url):
            reply = client().get_object(**address(url), **options)
            return reply["Body"].read(), reply["ETag"]

    with suppress(LostWorkError):
        return once()
    return once()


def read(url: str) -> bytes:
    return get(url)[0]


def open_file(url: str, *, buffered: bool = True) -> Any:
    return io.BufferedReader(File(url), BUFFER_BYTES) if buffered else File(url)


def find(url: str) -> tuple[str, list[str]]:
    """By the rules of local folders and globs."""
    if size(url) is not None:
        return url, [url]
    parts = url.split("/")
    fixed = list(takewhile(lambda part: not glob.has_magic(part), parts))
    root, pattern = "/".join(fixed), parts[len(fixed) :]
    prefix = re.split(r"[*?[]", pattern[0])[0] if pattern else ""
    names = [entry.name for entry in entries(root, recursive=True, prefix=prefix)]
    if not (names or pattern):
        raise UserError(f"'{url}' does not exist. Check the URL.")
    folders = (name.removesuffix(f"/{MANIFEST}") for name in names if name.endswith(f"/{MANIFEST}"))
    runs = tuple(f"{one}/" for one in folders if passes_over(f"{root}/{one}", read, exists))
    visible = (name.split("/") for name in names if not name.startswith(runs))
    return root, ["/".join([root, *one]) for one in visible if not any(map(is_hidden, one)) and _matches(pattern, one)]


def _matches(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the glob names the file, or a folder above it."""
    if not (pattern and parts):
        return not pattern
    if pattern[0] == "**":
        return any(_matches(pattern[1:], parts[skipped:]) for skipped in range(len(parts)))
    return fnmatchcase(parts[0], pattern[0]) and _matches(pattern[1:], parts[1:])


class File(io.RawIOBase):
    """For random access. Each read is a request for just those bytes."""

    def __init__(self, url: str) -> None:
        with translated(url):
            head = client().head_object(**address(url))
        self.url, self.size, self.stamp, self.position = url, head["ContentLength"], head["ETag"], 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._next(self.size)

    def _next(self, length: int) -> bytes:
        stop = min(self.size, self.position + length)
        if stop <= self.position:
            return b""
        try:
            content, _ = get(self.url, Range=f"bytes={self.position}-{stop - 1}", IfMatch=self.stamp)
        except ConflictError as error:
            raise LostWorkError(f"{self.url} changed while it was read. Run the command again.") from error
        self.position = stop
        return content
