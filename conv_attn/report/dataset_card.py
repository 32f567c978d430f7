"""The card that goes with an export: what it holds, how it was made, how often it is right, and its terms."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from conv_attn.prevalence.export import Export
from conv_attn.prevalence.settings import ExportSettings
from conv_attn.report.measurements import Crawl
from conv_attn.report.methods import CITATION, scan_method
from conv_attn.report.prevalence_tables import labellers, share_text
from conv_attn.wording import plural

MARK = "<!-- Written by conv-attn export. Delete this line to keep your changes from the next export. -->"
COLUMNS = {
    "turns": "A list of `speaker` and `text`, without navigation and show notes. Null where none were found",
    "text, title, words": "The whole page, its title if it had one, and its length",
    "source_id, file, row": "The id of the row or record that it came from, and its place, from 0",
    "id, url, shard, offset": "The page in the scan, its address, and where a WARC record starts",
    "score, kind": "The classifier's probability of authentic conversation, and its likeliest kind",
    "inclusion": "The chance that the classifier read such a page. Weight by its inverse",
    "duplicate, truncated": "Whether it copies another page of the scan, and whether the crawler cut it short",
    "label, label_kind, labelled_by, verified": "The audit's answer, if any. `verified` means that it is not a judge's",
}


def write_card(export: Export, crawl: Crawl, counts: Counter[str]) -> str:
    """Returns its path. It never replaces a file that somebody else wrote or has taken over."""
    stem, folder = export.name.removesuffix(".parquet"), export.folder
    names = (f"{stem}.card{f'-{number}' * (number > 1)}.md" for number in range(1, 1000))
    free = (
        one
        for one in chain(["README.md"] * export.is_folder, names)
        if not folder.exists(one) or MARK.encode() in folder.read(one)
    )
    folder.write(name := next(free), "\n\n".join(_card(export, crawl, counts)).encode() + b"\n")
    return folder.path(name)


def gaps(crawl: Crawl, settings: ExportSettings) -> Iterator[str]:
    """What a user might expect in the export, and will not find."""
    shards, ledger = crawl.ledger["shards"], crawl.ledger
    if shards["failed"] or (crawl.settings.is_corpus and shards["done"] < shards["listed"]):
        yield f"It covers {shards['done']:,} of {shards['listed']:,} shards; {len(shards['failed']):,} failed."
    if ledger["scored"] < ledger["pages"] and (settings.scores or settings.kind or settings.min_score is not None):
        yield (
            f"Only {ledger['scored']:,} of {ledger['pages']:,} pages have a score and a kind: those that passed the "
            "screen, and a random share of the others. A scan with --score-all gives all of them one."
        )


def _card(export: Export, crawl: Crawl, counts: Counter[str]) -> Iterator[str]:
    settings, language = export.settings, crawl.settings.language
    files = export.path.rpartition("/")[2] + "/*.parquet" * settings.parts
    header: dict[str, object] = {
        "license": "other",
        "tags": ["conversation"],
        "configs": [{"config_name": "default", "data_files": files}],
    }
    header |= {} if language == "all" else {"language": [language]}
    yield "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in header.items()), "---", MARK])
    yield f"# Pages found in {_plain(crawl.source_names)}"
    chosen = f"those selected by `{' '.join(settings.filters)}`"
    usual = f"those with a score of at least {crawl.settings.threshold:g}, corrected by any labels of people"
    yield (
        f"{plural(counts['exported'], 'page')}: {chosen if settings.filters else usual}. "
        f"Speakers' turns were found in {counts['with_turns']:,}. " + " ".join(gaps(crawl, settings))
    ).strip()
    yield "\n".join(["| Columns | Hold |", "|---|---|", *(f"| {key} | {value} |" for key, value in COLUMNS.items())])
    yield "## Source and method"
    yield _plain(f"The source is {crawl.source_names}. {' '.join(scan_method(crawl))}")
    yield _plain(f"Turns are found by rules from speakers' labels, and may be wrong. The method follows {CITATION}.")
    yield from map(_plain, crawl.stages["scan"]["notices"])
    yield "## Measured precision"
    yield _plain(_precision(crawl))
    yield "## Terms"
    yield (
        "conv-attn grants no rights in these texts. Each remains its owner's, under the terms of its source"
        + (", and Common Crawl's [terms of use](https://commoncrawl.org/terms-of-use) apply" if crawl.is_dump else "")
        + ". Transcripts name people and may hold personal data: nothing was removed. Check both before you publish."
    )


def _precision(crawl: Crawl) -> str:
    audited = crawl.prevalence.get("audited")
    if not (audited and (limits := audited.get("precision")) and (quality := audited["classifier"])):
        return (
            "Not measured: this scan has no audit that labelled enough of it. The classifier's false alarms can "
            "outnumber the real conversations. Run conv-attn audit, and export again."
        )
    return (
        f"Of the pages that passed the screen and scored at least {crawl.settings.threshold:g}, "
        f"{share_text({**limits, 'value': quality['precision']})} are conversation, with a 95% interval. That rests on "
        f"{plural(int(limits['labels']), 'label')} {labellers(audited)}. It is the classifier's own figure, before "
        "any filter and before people's labels corrected the selection."
    )


def _plain(text: str) -> str:
    """Names of files and people must not turn into Markdown or HTML."""
    return re.sub(r"[\\`*_\[\]<>|&#]", r"\\\g<0>", " ".join(text.split()))
