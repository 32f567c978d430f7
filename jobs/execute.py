"""Runs a validated study, and shows what came of it."""

import logging
import time
from contextlib import ExitStack
from typing import Any

from conv_attn.errors import LostWorkError
from conv_attn.report.status import used_text
from conv_attn.runs import status
from conv_attn.runs.lock import locked
from conv_attn.runs.run import RunFolder
from jobs.report import print_cautions, publish
from jobs.sample import expand_study
from jobs.terminal import print_tables, printable
from pipelines.settings import Study
from pipelines.stage import Stage
from pipelines.study import folders_written, run_study

log = logging.getLogger(__name__)


def execute(study: Study, *, verbose: bool) -> None:
    started = time.time()
    with ExitStack() as locks:
        for folder in folders_written(study):
            locks.enter_context(locked(folder))
        _show(study, run_study(expand_study(study), verbose=verbose, started=started))


def _show(study: Study, stages: list[Stage[Any]]) -> None:
    folder = RunFolder.at(study.run_folder or stages[0].out)
    if used := status.read(folder).get("used"):
        log.info("In all, %s has used %s.", folder.root, used_text(used))
    for shown in filter(None, (stage.shown() for stage in stages)):
        print_tables([shown.table])
        print(printable(shown.line))
        if not study.run_folder:
            print_cautions(shown.cautions)
    if study.run_folder:
        publish(folder)
    if losses := [loss for stage in stages if (loss := stage.loss())]:
        raise LostWorkError(" ".join(losses))
