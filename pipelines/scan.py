"""shards -> Ray Data: stream, extract and screen (tasks) -> BERT (actor pool) -> commit by shard -> dedup -> estimate

A row of the dataset is a whole shard, so that one actor commits it as one file.
"""

from __future__ import annotations

import logging
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from conv_attn.classifier.screen import Screen
from conv_attn.crawl.extract import check_language
from conv_attn.crawl.ledger import build_ledger
from conv_attn.crawl.scan import score_shard, screen_shard
from conv_attn.crawl.shards import Shard, list_shards, warc_wet_twins
from conv_attn.crawl.stream import DamagedShardError
from conv_attn.errors import LostWorkError, UserError, first_line
from conv_attn.hashing import digest
from conv_attn.models import Checkpoint
from conv_attn.prevalence.summary import write_prevalence
from conv_attn.settings import ScanSettings
from conv_attn.store import crawl as store
from conv_attn.store.classifier import ClassifierFolder
from conv_attn.store.duplicates import Plan, survivors
from conv_attn.store.run import MANIFEST, RunFolder
from pipelines.cluster import node_id
from pipelines.dedup import deduplicate
from pipelines.placement import Node, Placement, place
from pipelines.progress import progress

if TYPE_CHECKING:
    from conv_attn.classifier.bert import Bert

log = logging.getLogger(__name__)

# A BERT-base actor, and beside it a task that holds one shard.
REPLICA_BYTES = 3e9

Batch = dict[str, Any]
"""One row: a shard's `index`, and its `outcome` so far. That is pickled, or Ray Data would take a table apart."""


def _screen(batch: Batch, shards: list[Shard], screen: Screen, settings: ScanSettings) -> Batch:
    index = int(batch["id"][0])
    try:
        pages, counts = screen_shard(shards[index], screen, settings)
    except DamagedShardError as error:
        return _row(index, error)
    except Exception as error:
        # A parser that chokes on one shard must not cost the others.
        log.exception("Reading %s failed.", shards[index].path)
        return _row(index, DamagedShardError(f"{type(error).__name__}: {first_line(error)}"))
    return _row(index, (shards[index], pages, counts | {"read_on": node_id()}))


def _row(index: int, outcome: object) -> Batch:
    return {"index": [index], "outcome": [pickle.dumps(outcome)]}


class Scorer:
    """An actor. Errors travel on as outcomes, because Ray Data would bury their messages."""

    def __init__(self, checkpoint: Checkpoint, run: RunFolder, placement: Placement, settings: ScanSettings) -> None:
        self.checkpoint, self.run, self.placement, self.settings = checkpoint, run, placement, settings

    @cached_property
    def bert(self) -> Bert:
        from conv_attn.classifier.bert import Bert

        if not self.run.exists(MANIFEST):
            raise UserError(f"A worker cannot see {self.run.root}. Put --out on a file system that all nodes share.")
        self.placement.use_cores()
        return Bert.load(self.checkpoint, self.placement.device)

    def __call__(self, batch: Batch) -> Batch:
        index, outcome = int(batch["index"][0]), pickle.loads(batch["outcome"][0])
        if isinstance(outcome, Exception):
            return _row(index, outcome)
        shard, screened, counts = outcome
        try:
            pages, hits = score_shard(screened, self.bert, self.settings)
            self.run.write_table(store.unit_name(shard.name), pages, counts | hits | {"scored_on": node_id()})
        except (UserError, LostWorkError) as error:
            return _row(index, error)
        return _row(index, None)


class ScanStage:
    def __init__(self, settings: ScanSettings, run: RunFolder, notices: list[str]) -> None:
        """Checks all that it can without Ray or the classifier, which may not be trained yet. Writes nothing."""
        self.settings, self.folder = settings, run
        check_language(settings.language)
        listed = list_shards(settings.sources, settings.seed)
        self.listed, self.shards = len(listed), listed[: settings.shards]
        if len(listed) < (settings.shards or 0):
            log.warning(
                "scan: there are only %d shards, fewer than the %d asked for; using them all.",
                len(listed),
                settings.shards,
            )
        listing = {"count": len(listed), "names": digest(*sorted(shard.name for shard in listed))}
        if twins := warc_wet_twins(self.shards):
            twice = f"A WARC shard and its WET hold the same pages, which are counted twice: {twins[0]}"
            notices = [*notices, f"{twice}{f' and {len(twins) - 1} more' * (len(twins) > 1)}. Scan only one kind."]
            log.warning(notices[-1])
        self.record: dict[str, Any] = {"settings": asdict(settings), "inputs": {"listing": listing}, "notices": notices}
        committed = store.shard_counts(run)
        done = {shard["shard"] for shard in committed}
        self.unread = [shard for shard in self.shards if shard.name not in done]
        self.free = "shards" if done <= {shard.name for shard in self.shards} else None
        run.check("scan", self.record, free=self.free)
        store.check_shards_unchanged(run, self.shards, committed)
        if settings.dedup == "near" and not all(shard["has_near_keys"] for shard in committed):
            raise UserError(
                f"{run.root} was scanned without MinHash keys. Give --dedup exact or off, or another --out."
            )
        self.pending = bool(self.unread or (settings.dedup != "off" and self._plan(committed).pending_batches()))
        self.failed: dict[str, str] = {}

    def use_classifier(self, location: str) -> None:
        self.classifier = ClassifierFolder.open(location)
        card = self.classifier.card()
        self.record["settings"]["classifier"] = location
        self.record["inputs"]["classifier"] = self.classifier.checkpoint().revision
        self.record["inputs"]["training_pages"] = self.classifier.screen().training_digest
        self.record["classifier"] = {name: card.get(name) for name in ("settings", "inputs", "held_out", "overall")}
        self.record["notices"] = list(dict.fromkeys(self.record["notices"] + card["notices"]))
        self.folder.check("scan", self.record, free=self.free)

    def place(self, nodes: Sequence[Node]) -> None:
        if not any(node.cpus for node in nodes):
            raise UserError("scan needs a CPU to read the shards, and the cluster offers none. Add a worker node.")
        self.placement = place("scan", self.settings, nodes, len(self.unread), REPLICA_BYTES)

    def run(self) -> None:
        self.folder.begin("scan", self.record)
        if done := len(self.shards) - len(self.unread):
            log.info("scan: resuming; %d of %d shards are done.", done, len(self.shards))
        if self.unread:
            log.info("scan: reading %d shards, with BERT on %s.", len(self.unread), self.placement)
            with progress("scan, shards", len(self.unread)) as advance:
                for shard, outcome in self._stream():
                    if isinstance(outcome, DamagedShardError):
                        log.warning("scan: %s is left out: %s.", shard.path, outcome)
                        self.failed[shard.name] = str(outcome)
                    elif outcome is not None:
                        raise outcome
                    advance(1)
        self._summarize()
        self.folder.finish("scan")

    def _stream(self) -> Iterator[tuple[Shard, Exception | None]]:
        import ray.data

        # Ray's annotations allow a function no further arguments.
        screen: Any = _screen
        dataset = (
            ray.data.range(len(self.unread), override_num_blocks=len(self.unread))
            .map_batches(screen, batch_size=1, fn_args=(self.unread, self.classifier.screen(), self.settings))
            .map_batches(
                Scorer,
                batch_size=1,
                fn_constructor_args=(self.classifier.checkpoint(), self.folder, self.placement, self.settings),
                compute=ray.data.ActorPoolStrategy(size=self.placement.replicas),
                # Actors that reserved cores would leave none for the tasks that feed them, and the job would hang.
                num_cpus=0,
                num_gpus=self.placement.ray_options["num_gpus"],
            )
        )
        for row in dataset.iter_rows():
            yield self.unread[row["index"]], pickle.loads(row["outcome"])

    def _plan(self, shards: list[dict[str, Any]]) -> Plan:
        return Plan.of(self.folder, shards, self.settings.dedup, self.settings.threshold)

    def _summarize(self) -> None:
        shards, duplicates = store.shard_counts(self.folder), None
        if self.settings.dedup != "off":
            deduplicate(self._plan(shards))
            duplicates = sum(one["pages"] for one in shards) - sum(
                one["pages"] for one in survivors(self.folder, shards)
            )
        self.folder.write_json(store.LEDGER, build_ledger(shards, self.failed, self.listed, duplicates))
        write_prevalence(self.folder, shards)
