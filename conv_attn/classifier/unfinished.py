"""What an unfinished training keeps in its classifier folder. It holds users' text, and goes when training ends."""

import os
import pickle
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from conv_attn.classifier.evaluation import Card
from conv_attn.errors import UserError
from conv_attn.runs.folder import Folder

SUBFOLDER = "unfinished"
PLAN, EXAMPLES, CHECKPOINT = (f"{SUBFOLDER}/{name}" for name in ("plan.json", "examples.arrow", "checkpoint.pt"))


@dataclass(frozen=True)
class Unfinished(Folder):
    def plan(self) -> Card | None:
        """The card so far, if there is a checkpoint to resume from. Without one, any settings may start afresh."""
        return self.read_json(PLAN) if self.exists(CHECKPOINT) else None

    def begin(self, plan: Card, schema: pa.Schema, examples: Iterable[pa.RecordBatch]) -> None:
        with self.writing(EXAMPLES) as stream, pa.ipc.new_file(stream, schema) as writer:
            for batch in examples:
                writer.write_batch(batch)
        self.write_json(PLAN, plan)

    def examples(self) -> pa.Table:
        """Mapped into memory: a text is read from the disk when it is used."""
        if not self.exists(PLAN):
            raise UserError(f"A worker cannot see {self.root}. Put --out on S3, or where all nodes see it.")
        try:
            with self.on_disk([EXAMPLES]) as folder:
                return pa.ipc.open_file(pa.memory_map(str(folder / EXAMPLES))).read_all()
        except (OSError, pa.ArrowException) as error:
            raise self._start_over(EXAMPLES) from error

    def checkpoint(self) -> dict[str, Any] | None:
        import torch

        if not self.exists(CHECKPOINT):
            return None
        try:
            with self.on_disk([CHECKPOINT]) as folder:
                return dict(torch.load(folder / CHECKPOINT, map_location="cpu", weights_only=True))
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
            raise self._start_over(CHECKPOINT) from error

    def save_checkpoint(self, state: Mapping[str, object]) -> None:
        import torch

        with self.writing(CHECKPOINT) as stream:
            torch.save(state, stream)

    def clear(self) -> None:
        for name in (CHECKPOINT, PLAN, EXAMPLES):
            self.delete(name)
        with suppress(OSError):
            os.rmdir(self.path(SUBFOLDER))  # noqa: PTH106 (only if empty)

    def _start_over(self, name: str) -> UserError:
        return UserError(f"{self.path(name)} is missing or damaged. Delete {self.path(SUBFOLDER)} to train afresh.")
