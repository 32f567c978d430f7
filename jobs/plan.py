"""`conv-attn plan`: what a scan and an audit would cost and give, from a short trial on this machine. Needs no Ray."""

import logging
import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from conv_attn.classifier.folder import CARD, ClassifierFolder
from conv_attn.classifier.screen import BITS, Screen
from conv_attn.errors import UserError
from conv_attn.models.checkpoints import find_checkpoint
from conv_attn.prevalence.forecast import Crawl
from conv_attn.prevalence.scan.trial import time_reading, time_scoring
from conv_attn.prevalence.settings import AUDIT_SIZE, PlanSettings, ScanSettings
from conv_attn.runs.folder import Folder
from conv_attn.warc.listings import dumps_of
from conv_attn.warc.shards import Shard, default_connections, list_shards
from jobs.sample import expand_sources
from pipelines.settings import Study

log = logging.getLogger(__name__)

UNTRAINED_FALSE_ALARMS = 0.004
"""About what docs/classifier.md measures."""


def make_plan(study: Study) -> dict[str, Any]:
    """For one dump, if the study has several."""
    if not study.scan:
        raise UserError("plan sizes a scan and its audit, and the study has no scan. Add one.")
    dumps = dumps_of(study.scan.sources)
    with tempfile.TemporaryDirectory() as scratch:
        scan = replace(study.scan, sources=tuple(dumps[:1]) or expand_sources(study.scan.sources, Folder(scratch)))
        listed = list_shards(scan.sources, scan.seed, scan.mirror)
        scan = scan.sized(len(listed[: scan.shards]), {})
        trial = _trial(study, scan, listed)
    asked = min(scan.shards or trial["listed"], trial["listed"]), (study.audit and study.audit.size) or AUDIT_SIZE
    shards = sorted({asked[0], trial["listed"], *(10**power for power in range(1, 6) if 10**power < trial["listed"])})
    rows = []
    for count in shards:
        sizes = {size: _row(count, size, trial, scan, study.plan) for size in (asked[1], AUDIT_SIZE, 10 * AUDIT_SIZE)}
        # Sizes beyond the pages that BERT reads all come to the same audit.
        distinct = {sizes[size]["labels"]: sizes[size] for size in sorted(sizes)}
        own = sizes[asked[1]]["labels"] if count == asked[0] else None
        rows += [row | {"is_study": labels == own} for labels, row in distinct.items()]
    return {"trial": trial, "assumed": vars(study.plan), "dumps": max(1, len(dumps)), "rows": rows}


def _trial(study: Study, scan: ScanSettings, shards: list[Shard]) -> dict[str, Any]:
    import torch

    from conv_attn.classifier.bert import Bert

    device = "cuda" if scan.gpus != 0 and torch.cuda.is_available() else "cpu"
    torch.set_num_threads(1)
    location = study.find("scan", "classifier")[0]
    trained = bool(scan.classifier) or ClassifierFolder.at(location).exists(CARD)
    if trained:
        classifier = ClassifierFolder.open(location)
        with classifier.checkpoint(classifier.revision()) as checkpoint:
            screen, bert = classifier.screen(), Bert.load(checkpoint, device)
    else:
        # These judge nothing, and take as long as trained ones.
        assert study.train
        screen = Screen(np.zeros(1 << BITS, np.float32), 0, 1, study.train.window_words)
        bert = Bert.load(find_checkpoint(study.train.base_model), device)

    log.info("plan: a trial of up to %g seconds.", study.plan.trial_seconds)
    reading, pages = time_reading(shards, screen, scan, study.plan.trial_seconds / 2)
    scoring = time_scoring(pages[: reading.passed or None], screen, bert, scan.threshold, study.plan.trial_seconds / 2)
    # Half a page more, since a short trial that sees none does not show that there are none.
    passes = min(1.0, (reading.passed + 0.5) / reading.pages)
    called = passes * (scoring.hits * bool(reading.passed) + 0.5) / (scoring.pages + 1)
    if not trained and study.train:
        passes, called = study.train.screen_pass, UNTRAINED_FALSE_ALARMS
    return {
        "listed": len(shards),
        "connections": scan.connections or default_connections(shards),
        "trained": trained,
        "device": device,
        "pages_read": reading.pages,
        "pages_scored": scoring.pages,
        "pages_a_shard": reading.a_shard(reading.pages),
        "gigabytes_a_shard": reading.a_shard(reading.bytes_read) / 1e9,
        "seconds_a_shard": reading.a_shard(reading.seconds),
        "bert_seconds_a_page": scoring.seconds / scoring.pages,
        "passes_screen": passes,
        "false_alarms": max(called / 2, called - study.plan.rate),
    }


def _row(shards: int, labels: int, trial: dict[str, Any], scan: ScanSettings, plan: PlanSettings) -> dict[str, Any]:
    passes = 1.0 if scan.score_all else trial["passes_screen"]
    scored = shards * trial["pages_a_shard"] * (passes + (1 - passes) * scan.random_share)
    reading, bert = shards * trial["seconds_a_shard"] / 3600, scored * trial["bert_seconds_a_page"] / 3600
    on_gpus = trial["device"] == "cuda" or bool(scan.gpus)
    cores = reading + bert * (not on_gpus)
    gpus = bert * on_gpus / (1 if trial["device"] == "cuda" else plan.gpu_speed)
    used, gigabytes = min(labels, round(scored)), shards * trial["gigabytes_a_shard"]
    crawl = Crawl(trial["pages_a_shard"], plan.rate, trial["false_alarms"], passes, scan.random_share)
    low, high = crawl.interval(shards, labels)
    return {
        "shards": shards,
        "labels": used,
        "pages": round(shards * trial["pages_a_shard"]),
        "core_hours": cores,
        "gpu_hours": gpus,
        "least_hours": reading / trial["connections"] if trial["connections"] else None,
        "computing_dollars": cores * plan.core_hour + gpus * plan.gpu_hour,
        "label_dollars": used * plan.label,
        "gigabytes": gigabytes,
        "nat_dollars": gigabytes * plan.nat_gigabyte,
        "region_dollars": gigabytes * plan.region_gigabyte,
        "ci_low": low,
        "ci_high": high,
    }
