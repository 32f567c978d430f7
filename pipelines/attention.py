"""sources -> seeded windows -> actors that hold the model -> partial sums, committed by unit -> reducer -> tables"""

from __future__ import annotations

import logging
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any

from conv_attn import models
from conv_attn.attention import reducer
from conv_attn.attention.sums import WindowSums
from conv_attn.corpus.sources import Corpus
from conv_attn.corpus.windows import Window, sample_windows
from conv_attn.errors import UserError
from conv_attn.settings import AttentionSettings
from conv_attn.store import attention as store
from conv_attn.store.run import RunFolder
from pipelines.cluster import node_id
from pipelines.placement import Node, Placement, place
from pipelines.progress import progress

if TYPE_CHECKING:
    from transformers import PreTrainedModel

log = logging.getLogger(__name__)

BATCH_TOKENS = {"cpu": 512, "cuda": 4096}
RESTARTS = 2
QUIET_SECONDS = 120


class Replica:
    """An actor. It needs no access to the sources or the run folder: tokens come in and sums go out."""

    def __init__(self, checkpoint: models.Checkpoint, dtype: str, placement: Placement, settings: AttentionSettings):
        self.checkpoint, self.dtype, self.placement, self.settings = checkpoint, dtype, placement, settings

    @cached_property
    def model(self) -> PreTrainedModel:
        # Not in the constructor, from which an error would reach the driver only as a dead actor.
        self.placement.use_cores()
        return models.load_decoder(self.checkpoint, self.placement.device, self.dtype)

    def measure(self, windows: list[list[int]]) -> tuple[list[WindowSums], str]:
        from conv_attn.attention.probe import measure

        size = max(1, BATCH_TOKENS[self.placement.device] // self.settings.tokens)
        batches = (windows[start : start + size] for start in range(0, len(windows), size))
        return [sums for batch in batches for sums in measure(self.model, batch, loss=self.settings.loss)], node_id()


class AttentionStage:
    def __init__(self, settings: AttentionSettings, run: RunFolder, notices: list[str]) -> None:
        """Checks all that can be checked without Ray, and draws the sample. Writes nothing."""
        self.settings, self.folder = settings, run
        corpora = {name: Corpus(domain) for name, domain in settings.domains.items()}
        self.checkpoint = models.find_checkpoint(settings.model, settings.revision)
        self.record: dict[str, Any] = {
            "settings": asdict(settings) | {"baseline": settings.baselines},
            "inputs": {
                "model": self.checkpoint.identity,
                "domains": {name: corpus.identity() for name, corpus in corpora.items()},
            },
            "notices": notices,
        }
        self._check_resumable()
        self.config = self.checkpoint.config()
        if (limit := models.context_length(self.config)) and settings.tokens > limit:
            raise UserError(
                f"--tokens is {settings.tokens}, more than the context of '{settings.model}'. Use {limit} or fewer."
            )
        if not settings.baseline and len(corpora) > 1 and "web" not in corpora:
            log.warning(
                "No domain is called web, so the baseline is '%s'. --baseline chooses another.", *settings.baselines
            )

        tokenizer = self.checkpoint.tokenizer()
        self.samples = {name: sample_windows(name, corpus, tokenizer, settings) for name, corpus in corpora.items()}
        if settings.speakers != "keep" and not any(corpus.has_transcripts for corpus in corpora.values()):
            raise UserError(
                f"--speakers {settings.speakers} would change nothing: it applies to records with `turns`, and no "
                "domain has any. Give the transcripts in that form, or leave the option out."
            )
        self.pending = [
            unit for name, sample in self.samples.items() for unit in store.pending_units(run, name, len(sample.items))
        ]
        # The weights in float32, room to load them, the logits and their softmax, and the process itself.
        logits = 3 * settings.tokens * self.config.get_text_config().vocab_size * settings.loss
        self.replica_bytes = 4 * (1.5 * models.count_parameters(self.checkpoint) + logits) + 1e9

    def _check_resumable(self) -> None:
        units = (unit for name in self.settings.domains for unit in store.committed_units(self.folder, name))
        covered = all(unit.stop <= self.settings.samples for unit in units)
        self.folder.check("attention", self.record, free="samples" if covered else None)

    def place(self, nodes: Sequence[Node]) -> None:
        self.placement = place("attention", self.settings, nodes, len(self.pending), self.replica_bytes)
        self.dtype = models.choose_dtype(self.settings.dtype, self.config, gpu=self.placement.device == "cuda")
        self.record["inputs"]["precision"] = self.dtype
        self._check_resumable()

    def run(self) -> None:
        self.folder.begin("attention", self.record)
        total = sum(len(sample.items) for sample in self.samples.values())
        left = sum(unit.stop - unit.start for unit in self.pending)
        if left < total:
            log.info("attention: resuming; %d of %d windows are done.", total - left, total)
        if left:
            log.info("attention: loading %s in %s on %s.", self.settings.model, self.dtype, self.placement)
            with progress("attention, windows", left) as advance:
                for unit, sums, node in self._measure():
                    store.commit_unit(self.folder, unit, self._windows(unit), sums, node)
                    advance(len(sums))
        self._reduce()
        self.folder.finish("attention")

    def _windows(self, unit: store.Unit) -> list[Window]:
        return self.samples[unit.domain].items[unit.start : unit.stop]

    def _measure(self) -> Iterator[tuple[store.Unit, list[WindowSums], str]]:
        """Keeps one unit in flight on each replica, and yields the units as they finish."""
        import ray

        actor = ray.remote(Replica).options(
            max_restarts=RESTARTS, max_task_retries=RESTARTS, **self.placement.ray_options
        )
        arguments = (self.checkpoint, self.dtype, self.placement, self.settings)
        replicas: list[Any] = [actor.remote(*arguments) for _ in range(self.placement.replicas)]
        queue, busy = deque(self.pending), {}

        def employ(replica: Any) -> None:
            if queue:
                unit = queue.popleft()
                busy[replica.measure.remote([window.tokens for window in self._windows(unit)])] = replica, unit
            else:
                # On a shared cluster, another of our replicas may be waiting for these very cores.
                ray.kill(replica)

        try:
            for replica in replicas:
                employ(replica)
            while busy:
                finished, _ = ray.wait(list(busy), timeout=QUIET_SECONDS)
                if not finished:
                    log.info("attention: %d units are in flight, or waiting for the cluster or the model.", len(busy))
                for result in finished:
                    replica, unit = busy.pop(result)
                    sums, node = ray.get(result)
                    employ(replica)
                    yield unit, sums, node
        finally:
            for replica in replicas:
                ray.kill(replica)

    def _reduce(self) -> None:
        domains = {
            name: reducer.reduce_domain(store.read_sums(self.folder, name, sample.items), self.settings.tokens)
            for name, sample in self.samples.items()
        }
        baselines = self.settings.baselines
        summary = reducer.summarize(domains, baselines)
        summary["sampling"] = {
            name: {
                "asked": self.settings.samples,
                "read": sample.read,
                "skipped": sample.skipped,
                "sources": dict(Counter(window.source for window in sample.items).most_common()),
            }
            for name, sample in self.samples.items()
        }
        store.write_results(
            self.folder, reducer.heads_table(domains), reducer.differences_table(domains, baselines), summary
        )
