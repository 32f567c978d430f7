"""What the command prints: results on standard output; notes, progress and errors on standard error."""

import io
import logging
import os
import sys
from collections.abc import Iterable

import rich.box
import rich.console
import rich.table

from conv_attn.report.tables import Table
from conv_attn.wording import printable

UTF8_CURE = "Set PYTHONUTF8=1, or use names in ASCII."


class _Notes(logging.Handler):
    """Looks standard error up for each line, so that a progress bar can take it over meanwhile."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(printable(prefix + record.getMessage()), file=sys.stderr, flush=True)


def escape_what_cannot_be_shown() -> None:
    """As Python does on standard error, for a locale that lacks some characters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def set_up_logging(*, verbose: bool) -> None:
    for name in ("conv_attn", "pipelines", "jobs"):
        logger = logging.getLogger(name)
        logger.handlers = [_Notes()]
        logger.setLevel(logging.INFO)
    if not verbose:
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_VERBOSITY", "error")
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")


def print_tables(tables: Iterable[Table]) -> None:
    console = rich.console.Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200
    )
    for table in tables:
        shown = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False)
        for number, heading in enumerate(table.header):
            shown.add_column(heading, justify="left" if number < table.labels else "right", overflow="fold")
        for row in table.rows:
            shown.add_row(*map(printable, row))
        console.print(f"\n{printable(table.title)}", style="bold", soft_wrap=True)
        console.print(shown)
        for note in table.notes:
            console.print(printable(note), soft_wrap=True)
