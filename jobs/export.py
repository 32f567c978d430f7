"""`conv-attn export`: the Parquet file, its dataset card, and a line on what was written."""

import logging
from collections.abc import Iterator

from conv_attn.prevalence.export import Export
from conv_attn.prevalence.settings import ExportSettings
from conv_attn.report.dataset_card import gaps, write_card
from conv_attn.report.measurements import Crawl
from conv_attn.wording import plural, printable
from pipelines.cluster import check_outlives_job
from pipelines.export import run_export

log = logging.getLogger(__name__)


def export(run: str, destination: str, settings: ExportSettings, *, verbose: bool) -> None:
    check_outlives_job(destination)
    plan = Export(run, destination, settings)
    counts, crawl = run_export(plan, verbose=verbose), Crawl.read(plan.run)
    assert crawl
    for gap in gaps(crawl, settings):
        log.warning("%s", gap)

    def sentences() -> Iterator[str]:
        if settings.scores:
            yield f"Wrote {plural(counts['exported'], 'row')} to {plan.path}. BERT scored {counts['scored']:,} of them."
            return
        yield f"Wrote {counts['exported']:,} pages to {plan.path}."
        if counts["rejected"]:
            yield f"Left out {counts['rejected']:,} that a person labelled no."
        yield f"Turns were found in {counts['with_turns']:,}. The dataset card is {write_card(plan, crawl, counts)}."

    print(printable(" ".join(sentences())))
