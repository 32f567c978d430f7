"""Runs a validated study, and shows what came of it."""

from conv_attn.errors import LostWorkError
from conv_attn.report.model_card import classifier_table
from conv_attn.report.page import headline_tables, write_report
from conv_attn.report.results import Results
from conv_attn.settings import Study
from conv_attn.store.crawl import LEDGER
from conv_attn.store.run import RunFolder
from jobs.sample import expand_study
from jobs.terminal import print_tables, printable
from pipelines.study import run_study


def execute(study: Study, *, verbose: bool) -> None:
    outcome = run_study(expand_study(study), verbose=verbose)
    if outcome.classifier:
        card = outcome.classifier.card()
        print_tables([classifier_table(card)])
        print(printable(f"Classifier: {outcome.classifier.root}"))
        if not outcome.run:
            _print_cautions(card["notices"])
    if outcome.run:
        publish(outcome.run)
        if outcome.failed_shards:
            raise LostWorkError(
                f"{outcome.failed_shards} of the shards could not be read and are left out of the estimate. "
                f"{outcome.run.path(LEDGER)} lists them. Replace them, and run the command again to add them."
            )


def publish(run: RunFolder) -> None:
    """Writes the report, and prints the headline figures and the report's path."""
    results = Results.read(run)
    path = write_report(run, results)
    print_tables(headline_tables(results))
    _print_cautions(results.cautions)
    print(printable(f"\nReport: {path}"))


def _print_cautions(cautions: list[str]) -> None:
    for caution in cautions:
        print(printable(f"\n{caution}"))
