"""One command at a time in a folder. A lock never outlasts its holder for long, however that ends.

On a file system it is the kernel's, and ends with the process. On S3 it is a lease: an object that its holder rewrites
every few seconds. A rival takes it once it has watched it stand still, so no two clocks are ever compared.
"""

import errno
import fcntl
import json
import logging
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import IO

import psutil

from conv_attn.errors import LostWorkError, UserError
from conv_attn.io import s3
from conv_attn.io.files import storage

log = logging.getLogger(__name__)

LOCK = ".lock"
STARTING_SECONDS = 3600
"""Another host's lock that is older, and has led to no status, is taken for a dead command's."""
RENEW_SECONDS, LEASE_SECONDS = 5.0, 45.0

_leases: dict[str, "Lease"] = {}
"""Those that this process holds, by folder."""


_PROCESS = uuid.uuid4().hex
_expired: set[str] = set()
"""Processes whose lease this one has watched run out. Their leases on other folders need no watching."""


class TakenOverError(LostWorkError):
    """The folder is another command's now."""


def locked(root: str) -> AbstractContextManager[None]:
    """Leaves nothing behind, not even the folder if nothing else was written to it."""
    return Lease(root).held() if s3.is_url(root) else _file_lock(Path(root))


def check_held(path: str) -> None:
    """Before a write. A driver that was asleep or cut off may have lost its lease meanwhile."""
    for root, lease in list(_leases.items()):
        if path.startswith(f"{root}/") and time.time() - lease.renewed > 2 * RENEW_SECONDS:
            lease.renew()


def is_held(root: str) -> bool:
    """A guess, for `status`. Trying the lock would turn away a command that is just starting."""
    try:
        holder = json.loads(storage(root).read(f"{root}/{LOCK}"))
    except (OSError, ValueError):
        return False
    if s3.is_url(root):
        return bool(time.time() - holder["at"] < LEASE_SECONDS)
    if holder["host"] == socket.gethostname():
        return bool(psutil.pid_exists(holder["process"]))
    return time.time() - Path(root, LOCK).stat().st_mtime < STARTING_SECONDS


def _holder() -> dict[str, str | int]:
    return {"host": socket.gethostname(), "process": os.getpid()}


def _in_use(root: object, content: bytes) -> UserError:
    who = ""
    with suppress(ValueError, KeyError, TypeError):
        who = " (process {process} on {host})".format(**json.loads(content))
    return UserError(f"Another command is writing {root}{who}. Wait for it or stop it, or choose another --out.")


@contextmanager
def _file_lock(root: Path) -> Iterator[None]:
    new = [folder for folder in (root, *root.parents) if not folder.exists()]
    try:
        file = _take(root / LOCK)
    except OSError as error:
        raise UserError(f"Cannot write to {root}: {error.strerror}. Choose another --out.") from error
    try:
        yield
    finally:
        # While it is still locked: see `_take`.
        with suppress(OSError), file:
            (root / LOCK).unlink()
            for folder in new:
                folder.rmdir()


def _take(path: Path) -> IO[bytes]:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a+b", buffering=0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with file:
                file.seek(0)
                raise _in_use(path.parent, file.read()) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            log.warning("The file system of %s has no locks. Run only one command at a time in it.", path.parent)
            return file
        # The last holder may have deleted the file after we opened it, and then ours locks nobody out.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                file.truncate(0)
                file.write(json.dumps(_holder()).encode())
                return file
        file.close()


class Lease:
    def __init__(self, root: str) -> None:
        self.root, self.url = root, f"{root}/{LOCK}"
        self.owner = _holder() | {"owner": f"{_PROCESS}/{uuid.uuid4().hex}"}
        self.stamp: str | None = None
        self.renewed = 0.0
        self.renewing = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        self._take()
        ended = threading.Event()
        keeper = threading.Thread(target=self._keep, args=(ended,), daemon=True)
        keeper.start()
        _leases[self.root] = self
        try:
            yield
        finally:
            del _leases[self.root]
            ended.set()
            keeper.join()
            with suppress(LostWorkError, UserError):
                self.renew()
                s3.delete(self.url)

    def renew(self) -> None:
        with self.renewing:
            if not self._write():
                raise TakenOverError(f"Another command has taken over {self.root}, because this one fell silent.")

    def _write(self) -> bool:
        """Over the version that `stamp` names. Returns whether the lease is ours."""
        now = time.time()
        try:
            self.stamp = s3.put_if(self.url, json.dumps(self.owner | {"at": now}).encode(), self.stamp)
        except (s3.ConflictError, FileNotFoundError):
            # A write whose reply was lost is sent again, and then conflicts with itself.
            content, stamp = self._read()
            if str(self.owner["owner"]).encode() not in content:
                return False
            self.stamp = stamp
        else:
            self.renewed = now
        return True

    def _read(self) -> tuple[bytes, str | None]:
        try:
            return s3.get(self.url)
        except FileNotFoundError:
            return b"", None

    def _take(self) -> None:
        content, self.stamp = self._read()
        process = re.findall(r'"owner": "(\w+)/', content.decode(errors="replace"))
        wait = LEASE_SECONDS if self.stamp and not _expired.intersection(process) else 0
        if wait:
            log.info("%s is locked. Watching for up to %d seconds whether its holder lives.", self.root, wait)
        expires = time.monotonic() + wait
        while self.stamp and time.monotonic() < expires:
            time.sleep(RENEW_SECONDS / 5)
            if (stamp := self._read()[1]) not in (None, self.stamp):
                raise _in_use(self.root, content)
            self.stamp = stamp
        if self.stamp:
            _expired.update(set(process) - {_PROCESS})
        if not self._write():
            raise _in_use(self.root, self._read()[0])

    def _keep(self, ended: threading.Event) -> None:
        while not ended.wait(RENEW_SECONDS):
            # `check_held` reports a lease that could not be renewed.
            with suppress(LostWorkError, UserError):
                self.renew()
