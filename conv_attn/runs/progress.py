"""Progress and an ETA: a bar on a terminal, plain lines anywhere else, and the same figures for `status`."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from conv_attn.runs.status import Step

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15
RATE_SECONDS = 3600
"""A cluster grows and shrinks, so the rate is a recent one."""

_open: list["Meter"] = []


class Meter:
    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.done, self.started = label, total, 0, time.monotonic()
        self.marks: deque[tuple[float, int]] = deque()
        """Times and amounts. The rate leaves out the first piece of work, which waited for the workers to start."""

    def advance(self, amount: int) -> None:
        self.done += amount
        self.marks.append((time.monotonic(), self.done))
        while len(self.marks) > 2 and self.marks[0][0] < time.monotonic() - RATE_SECONDS:
            self.marks.popleft()

    def silence(self) -> float:
        return time.monotonic() - (self.marks[-1][0] if self.marks else self.started)

    def snapshot(self) -> Step:
        since, before = self.marks[0] if self.marks else (0.0, self.done)
        rate = (self.done - before) / max(1e-9, time.monotonic() - since)
        left = (self.total - self.done) / rate if rate else None
        return Step(label=self.label, done=self.done, total=self.total, an_hour=3600 * rate or None, seconds_left=left)


def current_meter() -> Meter | None:
    return next(iter(_open[-1:]), None)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done."""
    meter = Meter(label, total)
    with ExitStack() as stack:
        _open.append(meter)
        stack.callback(_open.remove, meter)
        show = stack.enter_context(_bar(meter)) if sys.stderr.isatty() else _lines(meter)

        def advance(amount: int) -> None:
            meter.advance(amount)
            show()

        yield advance


@contextmanager
def _bar(meter: Meter) -> Iterator[Callable[[], None]]:
    columns = (TextColumn(meter.label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), speed_estimate_period=RATE_SECONDS) as bar:
        task = bar.add_task(meter.label, total=meter.total)
        yield lambda: bar.update(task, completed=meter.done)


def _lines(meter: Meter) -> Callable[[], None]:
    printed = None

    def show() -> None:
        nonlocal printed
        now, where = time.monotonic(), (meter.label, meter.done, meter.total)
        printed = printed or now
        if meter.done == meter.total:
            log.info("%s: %d of %d, in %s", *where, timedelta(seconds=round(now - meter.started)))
        elif now - printed >= SECONDS_BETWEEN_LINES and (left := meter.snapshot()["seconds_left"]) is not None:
            log.info("%s: %d of %d, ETA %s", *where, timedelta(seconds=round(left)))
            printed = now

    return show
