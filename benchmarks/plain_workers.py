"""The functions of the two pipelines in a pool of plain processes, without Ray."""

import multiprocessing
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from conv_attn.attention.files import ATTENTION, commit_unit
from conv_attn.attention.sums import WindowSums
from conv_attn.classifier.folder import ClassifierFolder
from conv_attn.classifier.screen import Screen
from conv_attn.corpus.settings import Domain, WindowSettings
from conv_attn.corpus.sources import Corpus
from conv_attn.corpus.windows import sample_windows
from conv_attn.models.checkpoints import Checkpoint, find_checkpoint
from conv_attn.models.decoders import load_decoder
from conv_attn.prevalence.scan.files import unit_name
from conv_attn.prevalence.scan.shard import score_shard, screen_shard
from conv_attn.prevalence.settings import ScanSettings
from conv_attn.runs.run import RunFolder
from conv_attn.runs.units import pending_units
from conv_attn.warc.shards import Shard, list_shards
from pipelines.placement import Placement

CORES = 2


@cache
def load_classifier(path: str) -> tuple[Screen, Any]:
    from conv_attn.classifier.bert import Bert

    Placement(CORES, cores=1).use_cores()
    folder = ClassifierFolder(path)
    with folder.checkpoint(folder.revision()) as checkpoint:
        return folder.screen(), Bert.load(checkpoint, "cpu")


def _scan_shard(classifier: str, out: Path, shard: Shard) -> None:
    (screen, bert), settings = load_classifier(classifier), ScanSettings(sources=(shard.location,), dedup="off")
    screened, counts = screen_shard(shard, screen, settings)
    pages, counts = score_shard(screened, counts, bert, settings)
    RunFolder(str(out)).write_table(unit_name(shard.name), pages, counts)


def scan(crawl: Path, classifier: str, shards: int, out: Path) -> None:
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        pool.map(partial(_scan_shard, classifier, out), list_shards([str(crawl)], 0, None)[:shards], chunksize=1)


@cache
def _batches(checkpoint: Checkpoint) -> Any:
    from conv_attn.attention.batches import Batches

    Placement(CORES, cores=1).use_cores()
    return Batches(load_decoder(checkpoint), loss=False, warn=print)


def _measure(checkpoint: Checkpoint, task: tuple[list[Sequence[int]], int]) -> list[WindowSums]:
    return list(_batches(checkpoint).measure(*task))


def attention(source: Path, model: str, samples: int, out: Path) -> None:
    checkpoint, run, corpus = find_checkpoint(model), RunFolder(str(out)), Corpus(Domain(sources=(str(source),)))
    windows = sample_windows("web", corpus, checkpoint.tokenizer(), WindowSettings(samples=samples)).items
    units = pending_units(run, ATTENTION, "web", len(windows))
    tasks = [([window.tokens for window in windows[unit.documents]], unit.start) for unit in units]
    with multiprocessing.get_context("spawn").Pool(CORES) as pool:
        for unit, sums in zip(units, pool.imap(partial(_measure, checkpoint), tasks), strict=True):
            commit_unit(run, unit, windows, sums, "")
