"""A file on an HTTP server or S3, as one stream of bytes however often the connection breaks. It touches no disk."""

import io
import logging
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import requests
import tenacity
import urllib3

from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.io import s3
from conv_attn.warc.pace import LONGEST_WAIT, PATIENCE, SHORTEST_WAIT, Pacing

log = logging.getLogger(__name__)

ATTEMPTS = 10
"""In a row, without a byte gained."""
KEYS = "crawl-data/"
"""How Common Crawl's files are known, on any mirror."""
RATE_LIMITS = (403, 429, 503)
"""What its servers answer when they get too many requests. From any other, a 403 is final."""
TIMEOUTS = (10, 60)
BUFFER = 1 << 16

_pace: ContextVar[Pacing | None] = ContextVar("pace", default=None)


class DownloadError(OSError):
    """The file cannot be had."""


class UnavailableError(DownloadError):
    """Not now, that is."""


class _PassingError(Exception):
    def __init__(self, what: str, retry_after: float = 0) -> None:
        super().__init__(what)
        self.retry_after = retry_after


class _RateLimitError(_PassingError):
    """Says nothing about the file, so it is waited out and uses up no attempt."""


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


def is_crawl(location: str) -> bool:
    return is_remote(location) and f"/{KEYS}" in location


@contextmanager
def paced(pace: Pacing) -> Iterator[None]:
    """Downloads from Common Crawl that are opened meanwhile take turns with the job's others."""
    before = _pace.set(pace)
    try:
        yield
    finally:
        _pace.reset(before)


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
        self._pace = _pace.get() if is_crawl(url) else None
        self._refusals = 0
        jitter = tenacity.wait_random_exponential(2 * SHORTEST_WAIT, LONGEST_WAIT)
        self._retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=lambda state: _least_wait(state) + jitter(state),
            stop=self._is_hopeless,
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
        self._refusals = 0
        try:
            data = self._retrying(self._read, len(buffer))
        except _RateLimitError as error:
            raise UnavailableError(f"{error}, and has for {PATIENCE / 60:.0f} minutes") from error
        except _PassingError as error:
            raise UnavailableError(f"{error}, {ATTEMPTS} times in a row") from error
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _is_hopeless(self, state: tenacity.RetryCallState) -> bool:
        if isinstance(_error(state), _RateLimitError):
            self._refusals += 1
            return state.idle_for >= PATIENCE
        return state.attempt_number - self._refusals >= ATTEMPTS

    def _announce(self, state: tenacity.RetryCallState) -> None:
        cause = _error(state)
        if isinstance(cause, _RateLimitError) and self._refusals == 1:
            log.warning("%s: %s. That is a rate limit: waiting up to %.0f minutes.", self.url, cause, PATIENCE / 60)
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
        if self._pace and (witness := self._pace.witness()):
            # Only the pace needs the answer. If the file is at fault, its own reader will say so.
            with suppress(_PassingError, DownloadError):
                self._ask_in_turn(self._pace, witness, 0).close()
        body = self._body = (
            self._ask_in_turn(self._pace, self.url, self._position) if self._pace else _ask(self.url, self._position)
        )
        self._version, self._arrived = self._version or (body.size, body.stamp), body.start
        if self._version != (body.size, body.stamp):
            raise DownloadError("it changed on the server while it was read")
        if body.start > self._position:
            raise DownloadError(f"the server sent byte {body.start:,} when asked for byte {self._position:,}")
        return body

    def _ask_in_turn(self, pace: Pacing, url: str, start: int) -> _Body:
        while wait := pace.turn():
            if wait == math.inf:
                raise UnavailableError(str(pace.limit()))
            self._retrying.sleep(wait)
        try:
            body = _ask(url, start)
        except _RateLimitError as error:
            pace.answered(url, str(error), error.retry_after)
            raise
        pace.answered(url)
        return body

    def _hang_up(self) -> None:
        if self._body:
            self._body.close()
        self._body = None


class SeekableDownload(Download):
    """Each jump is a new request, for the bytes from there on."""

    def __init__(self, url: str, size: int) -> None:
        super().__init__(url)
        self._end = size

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._end)[whence]) != self._position:
            self._hang_up()
        self._position = position
        return position


@cache
def user_agent() -> str:
    name = "conv-attn"
    # A job's working folder may hold conv-attn without installing it.
    with suppress(PackageNotFoundError):
        name += f"/{version(name)}"
    return f"{name} (research: measures the share of conversation in web archives)"


def _ask(url: str, start: int) -> _Body:
    return (_ask_http if is_http(url) else _ask_s3)(url, start)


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
        _check_status(reply, url)
        extent = _extent(reply.headers.get("Content-Range"), reply.headers.get("Content-Length"))
    except Exception:
        reply.close()
        raise

    def read(length: int) -> bytes:
        with suppress(OSError, urllib3.exceptions.HTTPError):
            return bytes(reply.raw.read(length, decode_content=False))
        return b""

    return _Body(read, reply.close, *extent, reply.headers.get("ETag") or reply.headers.get("Last-Modified"))


def _passing(url: str, status: int | None) -> type[_PassingError]:
    return _RateLimitError if status in RATE_LIMITS and is_crawl(url) else _PassingError


def _check_status(reply: requests.Response, url: str) -> None:
    said, passing = f"the server answers HTTP {reply.status_code}", _passing(url, reply.status_code)
    if passing is _RateLimitError or reply.status_code in (408, 429) or reply.status_code >= 500:
        wait = 0.0
        with suppress(urllib3.exceptions.InvalidHeader):
            wait = urllib3.Retry().parse_retry_after(reply.headers.get("Retry-After", "0"))
        if wait > 10 * LONGEST_WAIT and passing is not _RateLimitError:
            raise DownloadError(f"{said}, and asks for a wait of {wait:,.0f} seconds")
        raise passing(said, min(wait, PATIENCE))
    if reply.status_code not in (200, 206):
        raise DownloadError(said)


def _ask_s3(url: str, start: int) -> _Body:
    try:
        # boto3's own retries would come sooner than Common Crawl allows.
        with s3.translated(url):
            reply = s3.client(1).get_object(**s3.address(url), **({"Range": f"bytes={start}-"} if start else {}))
    except (LostWorkError, UserError, FileNotFoundError) as error:
        what = (getattr(error, "strerror", None) or str(error)).partition(". ")[0]
        if not isinstance(error, LostWorkError):
            # That includes a 403, by which S3 means the credentials.
            raise DownloadError(what) from error
        answer = getattr(error.__cause__, "response", None) or {}
        raise _passing(url, answer.get("ResponseMetadata", {}).get("HTTPStatusCode"))(what) from error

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


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _least_wait(state: tenacity.RetryCallState) -> float:
    return max(SHORTEST_WAIT, getattr(_error(state), "retry_after", 0))
