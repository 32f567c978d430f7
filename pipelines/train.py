"""sources -> seeded examples -> one task that fits the screen and fine-tunes BERT -> a classifier folder"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from conv_attn.classifier.examples import Examples, draw_examples
from conv_attn.corpus.sources import Corpus
from conv_attn.models import Checkpoint, find_checkpoint
from conv_attn.settings import Domain, Resources, TrainSettings
from conv_attn.store.classifier import CARD, ClassifierFolder
from conv_attn.store.run import package_versions, refuse_changes
from pipelines.placement import Node, Placement, place
from pipelines.progress import progress

log = logging.getLogger(__name__)


def _train(examples: Examples, base: Checkpoint, settings: TrainSettings, placement: Placement) -> Iterator[Any]:
    from conv_attn.classifier.training import train_classifier

    placement.use_cores()
    yield from train_classifier(examples, base, settings, placement.device)


class TrainStage:
    def __init__(self, settings: TrainSettings, out: str, notices: list[str]) -> None:
        """Checks all that can be checked without Ray, and draws the examples. Writes nothing."""
        self.settings = settings
        self.folder = ClassifierFolder.for_writing(out)
        self.pending = not self.folder.exists(CARD)
        positive, negative = (
            Corpus(Domain(sources=sources, text_column=settings.text_column))
            for sources in (settings.positive, settings.negative)
        )
        # A finished classifier stays valid when its base model gets a new commit on the Hub.
        earlier = {} if self.pending else self.folder.card()["inputs"]["base_model"]
        same_name = earlier.get("name") == settings.base_model
        self.base = Checkpoint(**earlier) if same_name else find_checkpoint(settings.base_model)
        self.card: dict[str, Any] = {
            "settings": asdict(settings),
            "inputs": {
                "base_model": self.base.identity,
                "positive": positive.identity(),
                "negative": negative.identity(),
            },
            "notices": notices,
            "versions": [package_versions()],
        }
        if self.pending:
            from conv_attn.classifier.bert import check_base_model

            check_base_model(self.base)
            self.examples = draw_examples(positive, negative, settings)
        else:
            refuse_changes(self.folder.root, "train", self.folder.card(), self.card)

    def place(self, nodes: Sequence[Node]) -> None:
        self.placement = place("train", Resources(gpus=self.settings.gpus), nodes, units=1, replica_bytes=1)

    def run(self) -> None:
        if not self.pending:
            log.info("train: %s is already trained with these settings.", self.folder.root)
            return
        import ray

        log.info("train: fine-tuning %s on %s.", self.settings.base_model, self.placement)
        # A retry would repeat the steps already reported, so a lost worker ends the command instead.
        task = ray.remote(_train).options(max_retries=0, **self.placement.ray_options)
        stream: Any = task.remote(self.examples, self.base, self.settings, self.placement)
        for label in ("train, steps", "train, held-out documents"):
            left = ray.get(next(stream))
            with progress(label, left) as advance:
                while left:
                    advance(amount := ray.get(next(stream)))
                    left -= amount
        trained = ray.get(next(stream))
        results = {"documents": self.examples.counts, "held_out": trained.held_out}
        self.card["notices"] = self.card["notices"] + trained.notices
        self.folder.save(trained.screen, trained.model_files, self.card | results)
