"""A thread beside the stages. It writes `status.json`, adds up the cluster's hours, and ends a run at `max_hours`."""

import logging
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.io.storage import STATUS
from conv_attn.runs import status
from conv_attn.runs.folder import Folder
from conv_attn.runs.lock import TakenOverError
from conv_attn.runs.progress import current_meter

log = logging.getLogger(__name__)

QUIET_SECONDS = 120


@dataclass
class Watch:
    folder: Folder
    max_hours: float | None
    scans: Callable[[], dict[str, status.Snapshot]]
    """Each scan's snapshot, by its name."""
    capacity: Callable[[], Counter[str]]
    """The `nodes`, `cores` and `gpus` that are up."""
    started: float = field(default_factory=time.time)
    hours: dict[str, float] = field(default_factory=lambda: dict.fromkeys(status.HOURS, 0.0))
    stop: LostWorkError | None = None
    message: str | None = None
    waiting: str | None = None
    """Why a scan is held up, if its server is the reason."""

    @contextmanager
    def running(self) -> Iterator[None]:
        """In the main thread. A stop interrupts it as Ctrl-C would, which every stage can resume from."""
        self.earlier = status.read(self.folder)
        self.counted_until = self.said = self.started
        self._write("running")
        ended = threading.Event()

        def interrupt(*_: object) -> None:
            if not ended.is_set():
                raise KeyboardInterrupt

        thread = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        handler, outcome = signal.signal(signal.SIGUSR1, interrupt), "finished"
        try:
            try:
                thread.start()
                yield
            finally:
                ended.set()
        except BaseException as error:
            cause = self.stop or error
            outcome = "interrupted" if isinstance(cause, KeyboardInterrupt) else "stopped"
            self.message = str(cause) if isinstance(cause, UserError | LostWorkError) else None
            if self.stop:
                raise self.stop from None
            raise
        finally:
            thread.join()
            signal.signal(signal.SIGUSR1, handler)
            self._beat(outcome)

    def _watch(self, ended: threading.Event) -> None:
        deadline = self.started + 3600 * (self.max_hours or float("inf"))
        while not (self.stop or ended.wait(min(status.BEAT_SECONDS, max(0, deadline - time.time())))):
            if time.time() >= deadline:
                self.stop = LostWorkError(
                    f"The run has stopped at its limit of {self.max_hours:g} hours. What it committed is kept: "
                    "run the command again to resume, or see `conv-attn status`."
                )
            else:
                self._beat("running")
        # Again and again, since a library may swallow an interrupt.
        while not ended.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            ended.wait(10)

    def _beat(self, state: str) -> None:
        """A status that cannot be written must stop neither the work nor this thread, which keeps the time limit."""
        try:
            self._write(state)
            self._explain_silence()
        except TakenOverError as error:
            self.stop = error
        except Exception as error:
            log.warning("The status could not be updated: %s.", first_line(error))

    def _write(self, state: str) -> None:
        now, self.up, meter = time.time(), self.capacity(), current_meter()
        for name, kind in status.HOURS.items():
            self.hours[name] += self.up[kind] * (now - self.counted_until) / 3600
        self.counted_until = now
        command = {"started": self.started, "updated": now, "state": state, "message": self.message, **self.hours}
        step, scans = meter.snapshot() if meter and state == "running" else None, self.scans()
        self.waiting = next(filter(None, (scan.get("waiting") for scan in scans.values())), None)
        commands = [*self.earlier["commands"], command]
        used = {name: sum(one[name] for one in commands) for name in status.HOURS}
        written = status.Status(used=used, step=step, scans=scans or self.earlier["scans"], commands=commands)
        self.folder.write_json(STATUS, written)

    def _explain_silence(self) -> None:
        meter = current_meter()
        if time.time() - self.said <= QUIET_SECONDS:
            return
        if self.waiting:
            self.said = time.time()
            log.warning("scan: %s.", self.waiting)
        elif meter and meter.silence() > QUIET_SECONDS:
            self.said = time.time()
            log.info(
                "%s: nothing has finished for %d minutes. The cluster has %d cores and %d GPUs now; work that needs "
                "more waits for them.",
                *(meter.label, meter.silence() // 60, self.up["cores"], self.up["gpus"]),
            )
