"""Scans whose scores are known, made in this process by the product's own steps."""

import itertools
import json
import os
import random
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from conv_attn.classifier.folder import ClassifierFolder
from conv_attn.classifier.screen import fit_screen
from conv_attn.prevalence.scan import files as crawl
from conv_attn.warc.pace import Pace
from conv_attn.warc.stream import DamagedShardError
from jobs.sample.crawl import warc_record
from pipelines.scan_flow import Flow
from tests.helpers import wait_until, write_encoder

SCORES = {"talk": 0.95, "play": 0.8, "missed": 0.2, "blog": 0.01, "prose": 0.001}
"""By a page's first word. `talk` and `missed` are conversation, and the screen passes all but `prose`."""
A_SHARD = {"talk": 3, "play": 4, "missed": 1, "blog": 12, "prose": 80}


def page_text(kind, seed, words=60):
    chance = random.Random(f"{kind} {seed}")
    return " ".join(f"{kind} w{chance.randrange(10**6)}" for _ in range(words // 2))


def write_shard(path, pages):
    """From URLs and texts."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(warc_record("conversion", url, text.encode()) for url, text in pages))


def shard_rows(shard):
    names = [(kind, f"{shard}-{number}") for kind, count in A_SHARD.items() for number in range(count)]
    return [{"id": f"{kind}-{n}", "url": f"http://{kind}.test/{n}", "text": page_text(kind, n)} for kind, n in names]


def write_crawl(folder, shards=6):
    for shard in range(shards):
        write_shard(folder / f"{shard}.wet", [(row["url"], row["text"]) for row in shard_rows(shard)])
    return folder


def write_rows(path, rows, **options):
    """As Parquet or JSON Lines, packed as the name says."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows), path, **options)
    else:
        with pa.output_stream(path) as file:
            file.write("".join(json.dumps(row) + "\n" for row in rows).encode())
    return path


def write_corpus(folder, ending="parquet", shards=6):
    """The texts of `write_crawl`."""
    for shard in range(shards):
        write_rows(folder / f"{shard}.{ending}", shard_rows(shard))
    return folder


def write_classifier(folder, encoder=False, **changes):
    """A real screen. The scores are to come from `KnownFlow`, or else from a tiny random encoder."""
    windows = [page_text(kind, number).split() for kind in SCORES for number in range(5)]
    screen = fit_screen(windows, [window[0] != "prose" for window in windows], 250)
    card = {"settings": {}, "inputs": {}, "held_out": {}, "notices": []}
    files = {path.name: path.read_bytes() for path in write_encoder(folder).iterdir()} if encoder else {}
    ClassifierFolder(str(folder)).save(replace(screen, **changes), files, card, "")
    return folder


class KnownFlow(Flow):
    """With the scores of SCORES in place of BERT's, so that a worker need not import torch."""

    seconds, faults, log, until, broken = 0, None, None, None, False

    @property
    def bert(self):
        return SimpleNamespace(
            probabilities=lambda texts: np.array([SCORES.get(one.split()[0], 0) for one in texts]), overflowed=0
        )

    def screen(self, shard, screen):
        if self.is_at_fault(shard, "raising"):
            raise ValueError("a parser choked")
        if self.is_at_fault(shard, "reading"):
            # A parser that never returns.
            with (
                mock.patch("conv_attn.warc.pages.html_text", lambda _: sum(itertools.count())),
                mock.patch.object(Flow, "stuck_seconds", 0.1),
            ):
                super().screen(shard, screen)
        return super().screen(shard, screen)

    def commit(self, shard, screened, counts):
        if self.is_at_fault(shard, "scoring"):
            os._exit(1)
        if self.broken or (self.log and shard.name not in self.tried() and self.is_at_fault(shard, "breaking")):
            type(self).broken = True
            raise RuntimeError("CUDA error")
        time.sleep(self.seconds)
        wait_until(lambda: not self.until or self.until.exists())
        is_first = not self.run.exists(crawl.unit_name(shard.name))
        counts = super().commit(shard, screened, counts)
        if is_first and self.is_at_fault(shard, "committed"):
            os._exit(1)
        return counts

    def tried(self):
        return self.log.read_text().split() if self.log.exists() else []

    def is_at_fault(self, shard, step):
        if found := (self.faults or {}).get(shard.name) == step:
            with self.log.open("a") as log:
                print(shard.name, file=log)
        return found


def flow_with(**changes):
    """A commit takes `seconds`, or `until` a file exists. `faults` has the step at which a shard fails."""
    return type("ChangedFlow", (KnownFlow,), changes)


@dataclass(frozen=True)
class FastClock:
    """The same in every process of this machine."""

    speed: float

    def __call__(self):
        return time.monotonic() * self.speed

    def sleep(self, seconds):
        time.sleep(seconds / self.speed)

    def use(self, monkeypatch):
        """For a scan's waits, on the driver and in the workers."""

        def screen(flow, shard, screen):
            with mock.patch("tenacity.nap.time", self):
                return KnownFlow.screen(flow, shard, screen)

        monkeypatch.setattr("pipelines.scan.Flow", flow_with(screen=screen))
        monkeypatch.setattr("pipelines.scan_flow.Pace", lambda **options: Pace(self, **options))


def scan_here(stage, scan):
    """In place of `ScanStage._stream`."""
    revision = scan.record["inputs"]["classifier"]
    flow = KnownFlow(scan.unit_settings, scan.folder, scan.classifier, revision, stage.placements[scan], 1, {})
    with mock.patch("pipelines.scan_flow.node_id", lambda: "here"):
        for index, shard in enumerate(scan.unread):
            try:
                yield index, flow.commit(shard, *flow.screen(shard, scan.classifier.screen()))
            except DamagedShardError as error:
                yield index, error


def scorers():
    """The processes of the scan's actors, among this process's own descendants."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * ("Scorer" in " ".join(process.cmdline()))
    return found


def shuffle_here(_label, parts, read, groups, commit):
    """In place of Ray Data's shuffle."""
    rows = pa.concat_tables(read(part, groups) for part in range(parts))
    for group in groups:
        commit(group, rows.filter(pc.field("group") == group))
