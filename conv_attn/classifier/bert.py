"""The encoder, and its probabilities for windows of text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForSequenceClassification, PreTrainedModel, PreTrainedTokenizerBase

from conv_attn.errors import UserError
from conv_attn.models import Checkpoint, context_length

LABELS = {0: "other", 1: "conversation"}
MAX_TOKENS = 512
CPU_BATCH, GPU_BATCH = 4, 64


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
        # Dropout on attention weights costs a CPU a third of each step, and rules out the fused kernel.
        dropout = {name: 0.0 for name in ("attention_probs_dropout_prob",) if hasattr(checkpoint.config(), name)}
        model, loading = checkpoint.load(
            AutoModelForSequenceClassification,
            dtype="float32",
            id2label=LABELS,
            label2id={name: index for index, name in LABELS.items()},
            ignore_mismatched_sizes=True,
            output_loading_info=True,
            **dropout,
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
        for part, logits in self.logits(texts):
            result[part] = logits.double().softmax(-1)[:, 1].cpu().numpy()
        if not np.isfinite(result).all():
            raise UserError("The classifier gives NaN. Train it again with a lower learning rate.")
        return result

    @torch.no_grad()
    def calibrate(self, slope: float, intercept: float) -> None:
        """Maps the log-odds inside the last layer, so that whatever loads the model gets calibrated scores."""
        heads = (one for one in self.model.modules() if isinstance(one, torch.nn.Linear) and one.out_features == 2)
        *_, head = heads
        head.weight.mul_(slope)
        head.bias.mul_(slope)
        head.bias[1] += intercept

    def logits(self, texts: Sequence[str], half: torch.dtype | None = None) -> Iterator[tuple[list[int], torch.Tensor]]:
        """The texts' indices and logits, a few of like length at a time: padding costs as much as text."""
        order = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        size = GPU_BATCH if self.model.device.type == "cuda" else CPU_BATCH
        for start in range(0, len(order), size):
            part = order[start : start + size]
            inputs = self.tokenizer(
                [texts[index] for index in part], padding=True, truncation=True, return_tensors="pt"
            )
            with torch.autocast(self.model.device.type, half, enabled=half is not None):
                logits = self.model(**inputs.to(self.model.device)).logits
            yield part, logits
