"""Progress and an ETA: a bar on a terminal, plain lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each amount of work done."""
    if sys.stderr.isatty():
        columns = (TextColumn(label, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
        with Progress(*columns, console=Console(stderr=True), speed_estimate_period=3600) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    done = first_amount = 0
    started = printed = first_done = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, printed, first_amount, first_done
        now = time.monotonic()
        if not done:
            # The rate leaves out the first piece of work, which had to wait for the workers to start.
            first_amount, first_done, printed = amount, now, now
        done += amount
        if done == total:
            log.info("%s: %d of %d, in %s", label, done, total, timedelta(seconds=round(now - started)))
        elif now - printed >= SECONDS_BETWEEN_LINES:
            left = timedelta(seconds=round((now - first_done) * (total - done) / (done - first_amount)))
            log.info("%s: %d of %d, ETA %s", label, done, total, left)
            printed = now

    yield advance
