"""The fine-tuned encoder: its training loop, and its probabilities for windows of text."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import (
    AutoModelForSequenceClassification,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    get_linear_schedule_with_warmup,
)

from conv_attn.errors import UserError
from conv_attn.models import Checkpoint, context_length
from conv_attn.settings import TrainSettings

LABELS = {0: "other", 1: "conversation"}
MAX_TOKENS = 512
CPU_BATCH, GPU_BATCH = 4, 64


def training_steps(examples: int, settings: TrainSettings) -> int:
    return settings.epochs * math.ceil(examples / settings.batch_size)


def check_base_model(checkpoint: Checkpoint) -> None:
    if checkpoint.tokenizer().pad_token is None:
        raise UserError(f"'{checkpoint.name}' has no padding token. Give a BERT-family encoder as the base model.")


@dataclass(frozen=True)
class Bert:
    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase

    @classmethod
    def load(cls, checkpoint: Checkpoint, device: str) -> Bert:
        """A base model gets a new, random head."""
        model, loading = checkpoint.load(
            AutoModelForSequenceClassification,
            dtype="float32",
            id2label=LABELS,
            label2id={name: index for index, name in LABELS.items()},
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        unloaded = [*loading["missing_keys"], *(mismatch[0] for mismatch in loading["mismatched_keys"])]
        encoder = f"{model.base_model_prefix}."
        checkpoint.refuse_missing([name for name in unloaded if name.startswith(encoder) and ".pooler." not in name])
        tokenizer = checkpoint.tokenizer()
        tokenizer.model_max_length = min(MAX_TOKENS, context_length(model.config) or MAX_TOKENS)
        return cls(model.to(device).eval(), tokenizer)

    @torch.inference_mode()
    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """Of conversation."""
        result = np.empty(len(texts))
        for part, logits in self._logits(texts, range(len(texts))):
            result[part] = logits.double().softmax(-1)[:, 1].cpu().numpy()
        if not np.isfinite(result).all():
            raise UserError("The classifier gives NaN. Train it again with a lower learning rate.")
        return result

    def fine_tune(self, texts: Sequence[str], labels: Sequence[bool], settings: TrainSettings) -> Iterator[None]:
        """Yields after each step. The loss weighs the two classes equally, whatever their sizes."""
        steps = training_steps(len(texts), settings)
        targets = torch.tensor(labels, device=self.model.device).long()
        class_weights = len(texts) / (2 * targets.bincount())
        optimizer = torch.optim.AdamW(self.model.parameters(), lr=settings.learning_rate, fused=True)
        schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
        self.model.train()
        for _ in range(settings.epochs):
            for batch in torch.randperm(len(texts)).split(settings.batch_size):
                for part, logits in self._logits(texts, batch.tolist()):
                    loss = torch.nn.functional.cross_entropy(logits, targets[part], class_weights, reduction="sum")
                    (loss / len(batch)).backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()
                yield
        self.model.eval()

    def _logits(self, texts: Sequence[str], chosen: Iterable[int]) -> Iterator[tuple[list[int], torch.Tensor]]:
        """The chosen texts' indices and logits, a few of like length at a time: padding costs as much as text."""
        order = sorted(chosen, key=lambda index: len(texts[index]))
        size = GPU_BATCH if self.model.device.type == "cuda" else CPU_BATCH
        for start in range(0, len(order), size):
            part = order[start : start + size]
            inputs = self.tokenizer(
                [texts[index] for index in part], padding=True, truncation=True, return_tensors="pt"
            )
            yield part, self.model(**inputs.to(self.model.device)).logits
