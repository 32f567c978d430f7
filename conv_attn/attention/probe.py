"""Runs a transformers decoder with our kernel in place of its attention, and collects each window's sums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from conv_attn.attention.rows import Rows, Scoring
from conv_attn.attention.sums import HEAD_METRICS, INTERDEPENDENCY_TOKENS, WindowSums
from conv_attn.attention.tiled import tiled_attention
from conv_attn.errors import UserError, first_line

Kernel = Callable[[Tensor, Tensor, Tensor, Scoring], tuple[Tensor, Rows]]

IMPLEMENTATION = "conv_attn"
# Tensors that models hand to every attention function although they do not enter the scores.
HARMLESS_TENSORS = {"position_ids", "cache_position"}


class _UnsupportedError(Exception):
    """The model attends in a way that the kernel does not reproduce."""


@dataclass(frozen=True)
class _CausalMask:
    """Travels through the model in place of a T x T mask."""

    window: int | None


class _Recorder:
    """Runs the kernel for each layer of one batch, and sums its rows while leaving out the padding."""

    def __init__(self, kernel: Kernel, real: Tensor, middle_layer: int) -> None:
        self.kernel = kernel
        self.real = real[:, None, :]
        self.middle_layer = middle_layer
        self.layers: list[Tensor] = []
        self.off_diagonal = torch.empty(0)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        output, rows = self.kernel(query, key, value, scoring)
        if len(self.layers) == self.middle_layer:
            others = rows.mass - rows.self_attention
            others_no_first = others - rows.first_token
            others_no_first[..., 0] = 0
            self.off_diagonal = self._sum([others, others_no_first], INTERDEPENDENCY_TOKENS).mean(1)
        self.layers.append(self._sum([getattr(rows, name) for name in (*HEAD_METRICS, "mass")]))
        return output

    def _sum(self, statistics: list[Tensor], rows: int | None = None) -> Tensor:
        """Several [B, H, T] to one [B, H, several]."""
        return torch.stack(statistics).where(self.real, 0)[..., :rows].sum(-1).movedim(0, -1)


def _mask(
    *, q_length: int, mask_function: Callable[..., Tensor], local_size: int | None = None, **options: Any
) -> _CausalMask:
    # Three rows are enough to tell a causal or sliding mask from a bidirectional, chunked or prefix one.
    keys = torch.arange(q_length, device=options.get("device"))
    rows = keys[[0, q_length // 2, -1], None]
    expected = (keys <= rows) & (keys > rows - (local_size or q_length))
    if not (mask_function(keys[0], keys[0], rows, keys[None]) == expected).all():
        raise _UnsupportedError("its attention is neither causal nor a causal sliding window")
    return _CausalMask(local_size)


def _attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    *,
    conv_attn_recorder: _Recorder | None = None,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **others: object,
) -> tuple[Tensor, None]:
    if conv_attn_recorder is None:
        raise _UnsupportedError("it does not pass options on to its attention layers")
    if not isinstance(attention_mask, _CausalMask):
        raise _UnsupportedError("it builds its own attention mask")
    for name, other in others.items():
        if isinstance(other, Tensor) and name not in HARMLESS_TENSORS:
            raise _UnsupportedError(f"its attention takes '{name}', which the kernel does not apply")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    output = conv_attn_recorder.attend(query, key, value, Scoring(scale, attention_mask.window, softcap, s_aux))
    return output.transpose(1, 2).contiguous(), None


@contextmanager
def _probed(model: PreTrainedModel) -> Iterator[None]:
    """Routes the model's attention to `_attention`, and leaves the model as it was."""
    AttentionInterface.register(IMPLEMENTATION, _attention)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)
    stock, training = model.config._attn_implementation, model.training
    try:
        model.eval().set_attn_implementation(IMPLEMENTATION)
        yield
    except (_UnsupportedError, TypeError, AttributeError) as error:
        # The last two come from models that compute with the mask themselves.
        name = model.name_or_path or type(model).__name__
        raise UserError(
            f"The attention of '{name}' ({model.config.model_type}) cannot be measured: {first_line(error)}. "
            "Choose a causal decoder such as Llama, GPT-2 or GPT-NeoX."
        ) from error
    finally:
        model.train(training).set_attn_implementation(stock)


@torch.inference_mode()
def measure(
    model: PreTrainedModel, windows: Sequence[Sequence[int]], *, loss: bool, kernel: Kernel = tiled_attention
) -> list[WindowSums]:
    """One forward pass over the windows as a batch. Each has at least two tokens."""
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(window) for window in windows], batch_first=True)
    real = torch.arange(tokens.shape[1]) < torch.tensor([len(window) for window in windows])[:, None]
    tokens = tokens.to(model.device)
    layers = model.config.get_text_config().num_hidden_layers
    recorder = _Recorder(kernel, real.to(model.device), layers // 2)
    with _probed(model):
        output = (model if loss else model.base_model)(tokens, use_cache=False, conv_attn_recorder=recorder)
        if len(recorder.layers) != layers:
            raise _UnsupportedError(f"its {layers} layers reached the kernel {len(recorder.layers)} times")
        if len({layer.shape for layer in recorder.layers}) > 1:
            raise _UnsupportedError("its layers differ in their number of heads")

    heads = torch.stack(recorder.layers, dim=1).cpu()
    losses = [_loss(output.logits[i], tokens[i, : len(window)]) if loss else None for i, window in enumerate(windows)]
    if not (heads.isfinite().all() and torch.tensor([value or 0.0 for value in losses]).isfinite().all()):
        raise UserError(f"The model gave NaN or infinity in {model.dtype}. Try --dtype float32 or bfloat16.")
    return [
        WindowSums(len(window), heads[i].numpy(), *recorder.off_diagonal[i].tolist(), loss=losses[i])  # type: ignore[misc]
        for i, window in enumerate(windows)
    ]


def _loss(logits: Tensor, tokens: Tensor) -> float:
    losses = torch.nn.functional.cross_entropy(logits[: len(tokens) - 1].float(), tokens[1:], reduction="none")
    return losses.double().sum().item()
