"""Runs a transformers decoder over a batch with our kernel in place of its attention, for each window's sums."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from transformers import PreTrainedModel

from conv_attn.attention.loss import window_losses
from conv_attn.attention.recorder import Recorder
from conv_attn.attention.routing import UnsupportedError, refusal, routed
from conv_attn.attention.rows import Kernel
from conv_attn.attention.sums import WindowSums
from conv_attn.attention.tiled import tiled_attention
from conv_attn.devices import Fetch, send
from conv_attn.errors import UserError


@dataclass(frozen=True)
class Pass:
    """A forward pass that a GPU may still be working on."""

    model: PreTrainedModel
    lengths: list[int]
    results: Fetch

    def sums(self) -> list[WindowSums]:
        found = self.results.arrays()
        if not found.pop("masks_right"):
            raise refusal(self.model, "its attention is neither causal nor a causal sliding window")
        if not all(np.isfinite(found.get(name, 0.0)).all() for name in ("heads", "states", "loss")):
            raise UserError(f"The model gave NaN or infinity in {self.model.dtype}. Try --dtype float32 or bfloat16.")
        return [
            WindowSums(
                tokens=length,
                heads=found["heads"][row],
                positions=found["positions"][row, :length],
                weights=found["weights"][row, :length],
                loss=float(found["loss"][row]) if "loss" in found else None,
                states=found["states"][row],
                token_entropy=found["token_entropy"][row, ..., :length],
            )
            for row, length in enumerate(self.lengths)
        ]


# Not inference_mode: a buffer that the model rebuilds in a forward pass would be unfit for training afterwards.
@torch.no_grad()
def start_pass(
    model: PreTrainedModel, windows: Sequence[Sequence[int]], loss: bool, traced_tokens: int, kernel: Kernel
) -> Pass:
    """Queues the windows as one batch, without waiting for the GPU. Each has at least two tokens."""
    config, lengths = model.config.get_text_config(), [len(window) for window in windows]
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(list(window)) for window in windows], batch_first=True)
    real = torch.arange(tokens.shape[1]) < torch.tensor(lengths)[:, None]
    if tokens.max() >= config.vocab_size:
        raise UserError(f"The tokenizer gives token {tokens.max()}, which the model lacks. Use the model's own.")
    tokens, real, layers = send(tokens, model.device), send(real, model.device), config.num_hidden_layers
    recorder = Recorder(kernel, real, layers // 2, traced_tokens)
    # Without a mask, transformers looks for packed sequences, which waits for the GPU.
    options = {"attention_mask": real, "use_cache": False, "output_attentions": False, "return_dict": True}
    with routed(model, recorder, layers), torch.autocast(model.device.type, enabled=False):
        model.base_model(tokens, conv_attn_recorder=recorder, **options)
        if len(recorder.heads) != layers:
            raise UnsupportedError(f"its {layers} layers reached the kernel {len(recorder.heads)} times")
        if len({layer.shape for layer in recorder.heads}) > 1:
            raise UnsupportedError("its layers differ in their number of heads")
        results = recorder.results()
        if loss:
            results["loss"] = window_losses(model, recorder.decoded, tokens, real)
    return Pass(model, lengths, Fetch(results))


def measure(
    model: PreTrainedModel,
    windows: Sequence[Sequence[int]],
    *,
    loss: bool,
    traced_tokens: int = 0,
    kernel: Kernel = tiled_attention,
) -> list[WindowSums]:
    return start_pass(model, windows, loss, traced_tokens, kernel).sums()
