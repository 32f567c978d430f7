"""A file on an HTTP server or S3, as one stream of bytes however often the connection breaks. It touches no disk."""

import io
import logging
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import requests
import tenacity
import urllib3

from conv_attn import s3
from conv_attn.errors import LostWorkError, UserError, first_line

log = logging.getLogger(__name__)

ATTEMPTS = 10
"""In a row, without a byte gained."""
SHORTEST_WAIT, LONGEST_WAIT = 1.0, 60.0
"""Seconds. Common Crawl asks for at most one retry a second."""
TIMEOUTS = (10, 60)
BUFFER = 1 << 16


class DownloadError(OSError):
    """The file cannot be had."""


class UnavailableError(DownloadError):
    """Not now, that is."""


class _PassingError(Exception):
    def __init__(self, what: str, retry_after: float = 0) -> None:
        super().__init__(what)
        self.retry_after = retry_after


@dataclass(frozen=True)
class _Body:
    read: Callable[[int], bytes]
    close: Callable[[], None]
    start: int
    size: int
    """Of the whole file."""
    stamp: str | None


def is_http(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def is_remote(location: str) -> bool:
    return is_http(location) or s3.is_url(location)


def open_stream(location: str, start: int = 0) -> io.BufferedReader:
    """From the byte `start`, which must lie inside the file. A local file is simply opened."""
    if is_remote(location):
        return io.BufferedReader(Download(location, start), BUFFER)
    stream: io.BufferedReader = io.BufferedReader(io.FileIO(location), BUFFER)
    if start:
        stream.seek(start)
    return stream


def size_of(stream: io.BufferedReader) -> int:
    """Of the whole file behind an `open_stream`."""
    stream.peek(1)
    return stream.raw.size if isinstance(stream.raw, Download) else os.fstat(stream.fileno()).st_size


class Download(io.RawIOBase):
    """Ends only after as many bytes as the server announced."""

    def __init__(self, url: str, start: int = 0) -> None:
        self.url, self._position = url, start
        self._body: _Body | None = None
        self._version: tuple[int, str | None] | None = None
        self._arrived = 0
        """The place in the file that the current body has reached."""
        jitter = tenacity.wait_random_exponential(2 * SHORTEST_WAIT, LONGEST_WAIT)
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=lambda state: _least_wait(state) + jitter(state),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            before_sleep=self._announce,
            reraise=True,
        )

    @property
    def size(self) -> int:
        """Known after the first read."""
        return self._version[0] if self._version else 0

    @property
    def stamp(self) -> str | None:
        """The server's ETag, or else its date of the file. Known after the first read."""
        return self._version[1] if self._version else None

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._retrying(self._read, len(buffer))
        except _PassingError as error:
            raise UnavailableError(f"{error}, {ATTEMPTS} times in a row") from error
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _announce(self, state: tenacity.RetryCallState) -> None:
        cause = state.outcome.exception() if state.outcome else None
        log.info("%s: %s. Trying again in %.0f seconds.", self.url, cause, state.upcoming_sleep)

    def _read(self, length: int) -> bytes:
        if self._version and self._position >= self._version[0]:
            return b""
        body = self._body or self._connect()
        try:
            # A server that ignores Range starts again at the first byte.
            while self._arrived < self._position:
                self._take(body, min(BUFFER, self._position - self._arrived))
            return self._take(body, length) if body.size else b""
        except _PassingError:
            self._hang_up()
            raise

    def _take(self, body: _Body, length: int) -> bytes:
        data = body.read(length)
        if not data:
            raise _PassingError(f"the connection broke after {self._arrived:,} of {body.size:,} bytes")
        self._arrived += len(data)
        return data

    def _connect(self) -> _Body:
        body = self._body = (_ask_http if is_http(self.url) else _ask_s3)(self.url, self._position)
        self._version, self._arrived = self._version or (body.size, body.stamp), body.start
        if self._version != (body.size, body.stamp):
            raise DownloadError("it changed on the server while it was read")
        if body.start > self._position:
            raise DownloadError(f"the server sent byte {body.start:,} when asked for byte {self._position:,}")
        return body

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body = None


@cache
def user_agent() -> str:
    name = "conv-attn"
    # A job's working folder may hold conv-attn without installing it.
    with suppress(PackageNotFoundError):
        name += f"/{version(name)}"
    return f"{name} (research: measures the share of conversation in web archives)"


def _ask_http(url: str, start: int) -> _Body:
    headers = {"User-Agent": user_agent(), "Accept-Encoding": "identity"}
    headers |= {"Range": f"bytes={start}-"} if start else {}
    try:
        reply = requests.get(url, headers=headers, stream=True, timeout=TIMEOUTS)
    except (requests.ConnectionError, requests.Timeout) as error:
        raise _PassingError(f"the server cannot be reached ({type(error).__name__})") from error
    except requests.RequestException as error:
        raise DownloadError(first_line(error)) from error
    try:
        _check_status(reply)
        extent = _extent(reply.headers.get("Content-Range"), reply.headers.get("Content-Length"))
    except Exception:
        reply.close()
        raise

    def read(length: int) -> bytes:
        with suppress(OSError, urllib3.exceptions.HTTPError):
            return bytes(reply.raw.read(length, decode_content=False))
        return b""

    return _Body(read, reply.close, *extent, reply.headers.get("ETag") or reply.headers.get("Last-Modified"))


def _check_status(reply: requests.Response) -> None:
    said = f"the server answers HTTP {reply.status_code}"
    if reply.status_code in (408, 429) or reply.status_code >= 500:
        wait = 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
        if wait > 10 * LONGEST_WAIT:
            raise DownloadError(f"{said}, and asks for a wait of {wait:,.0f} seconds")
        raise _PassingError(said, wait)
    if reply.status_code not in (200, 206):
        raise DownloadError(said)


def _ask_s3(url: str, start: int) -> _Body:
    try:
        # boto3's own retries would come sooner than Common Crawl allows.
        with s3.translated(url):
            reply = s3.client(1).get_object(**s3.address(url), **({"Range": f"bytes={start}-"} if start else {}))
    except (LostWorkError, UserError, FileNotFoundError) as error:
        what = (getattr(error, "strerror", None) or str(error)).partition(". ")[0]
        raise (_PassingError if isinstance(error, LostWorkError) else DownloadError)(what) from error

    def read(length: int) -> bytes:
        with suppress(OSError, LostWorkError, urllib3.exceptions.HTTPError), s3.translated(url):
            return bytes(reply["Body"].read(length))
        return b""

    extent = _extent(reply.get("ContentRange"), reply.get("ContentLength"))
    return _Body(read, reply["Body"].close, *extent, reply.get("ETag"))


def _extent(content_range: str | None, content_length: object) -> tuple[int, int]:
    """Where a reply starts, and the size of the whole file."""
    if found := re.fullmatch(r"bytes (\d+)-\d+/(\d+)", content_range or ""):
        return int(found[1]), int(found[2])
    if content_range or not str(content_length).isdecimal():
        raise DownloadError("the server does not give its length, so a cut could go unnoticed")
    return 0, int(str(content_length))


def _least_wait(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(SHORTEST_WAIT, getattr(error, "retry_after", 0))
