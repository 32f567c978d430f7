"""Runs a transformers decoder with our kernel in place of its attention, and collects each window's sums."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from conv_attn.attention.recorder import Kernel, Recorder
from conv_attn.attention.rows import Scoring
from conv_attn.attention.sums import WindowSums, embedded_layers
from conv_attn.attention.tiled import tiled_attention
from conv_attn.errors import UserError, first_line

IMPLEMENTATION = "conv_attn"
# Tensors that models hand to every attention function although they do not enter the scores.
HARMLESS_TENSORS = {"position_ids", "cache_position"}


class _UnsupportedError(Exception):
    """The model attends in a way that the kernel does not reproduce."""


@dataclass(frozen=True)
class _CausalMask:
    """Travels through the model in place of a T x T mask."""

    window: int | None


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
    conv_attn_recorder: Recorder | None = None,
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


def decoder_blocks(model: PreTrainedModel) -> torch.nn.ModuleList:
    layers = model.config.get_text_config().num_hidden_layers
    # A multimodal model's vision tower may be as deep as its decoder.
    for part in model.get_decoder().modules():
        if isinstance(part, torch.nn.ModuleList) and len(part) == layers:
            return part
    raise _UnsupportedError(f"it has no list of {layers} blocks")


@contextmanager
def _probed(model: PreTrainedModel, recorder: Recorder, layers: int) -> Iterator[None]:
    """Routes the model's attention to `_attention` and its blocks' outputs to the recorder, then undoes it all."""
    AttentionInterface.register(IMPLEMENTATION, _attention)
    AttentionMaskInterface.register(IMPLEMENTATION, _mask)
    parts = {"": model.config} | {name: getattr(model.config, name, None) for name in model.config.sub_configs}
    stock = {name: kind for name, config in parts.items() if (kind := getattr(config, "_attn_implementation", None))}
    training = {module: module.training for module in model.modules()}
    try:
        with ExitStack() as undo:
            undo.callback(model.set_attn_implementation, stock)
            model.eval().set_attn_implementation(IMPLEMENTATION)
            for layer in set(embedded_layers(layers).values()):
                block = decoder_blocks(model)[layer]
                undo.enter_context(block.register_forward_hook(partial(recorder.keep_states, layer)))
            yield
    except (_UnsupportedError, TypeError, AttributeError, KeyError) as error:
        # The last three come from models that compute with the mask themselves, or have their own list of kernels.
        name = model.name_or_path or type(model).__name__
        raise UserError(
            f"The attention of '{name}' ({model.config.model_type}) cannot be measured: {first_line(error)}. "
            "Choose a causal decoder such as Llama, GPT-2 or GPT-NeoX."
        ) from error
    finally:
        for module, mode in training.items():
            module.training = mode


# Not inference_mode: a buffer that the model rebuilds in a forward pass would be unfit for training afterwards.
@torch.no_grad()
def measure(
    model: PreTrainedModel,
    windows: Sequence[Sequence[int]],
    *,
    loss: bool,
    traced_tokens: int = 0,
    kernel: Kernel = tiled_attention,
) -> list[WindowSums]:
    """One forward pass over the windows as a batch. Each has at least two tokens."""
    tokens = torch.nn.utils.rnn.pad_sequence([torch.tensor(list(window)) for window in windows], batch_first=True)
    real = torch.arange(tokens.shape[1]) < torch.tensor([len(window) for window in windows])[:, None]
    if tokens.max() >= model.config.get_text_config().vocab_size:
        raise UserError(f"The tokenizer gives token {tokens.max()}, which the model lacks. Use the model's own.")
    tokens = tokens.to(model.device)
    layers = model.config.get_text_config().num_hidden_layers
    recorder = Recorder(kernel, real.to(model.device), layers // 2, traced_tokens)
    options = {"use_cache": False, "output_attentions": False, "return_dict": True}
    with _probed(model, recorder, layers), torch.autocast(model.device.type, enabled=False):
        output = (model if loss else model.base_model)(tokens, conv_attn_recorder=recorder, **options)
        if len(recorder.heads) != layers:
            raise _UnsupportedError(f"its {layers} layers reached the kernel {len(recorder.heads)} times")
        if len({layer.shape for layer in recorder.heads}) > 1:
            raise _UnsupportedError("its layers differ in their number of heads")

    kept = [recorder.states[layer] for layer in embedded_layers(layers).values()]
    heads, states, entropy = (torch.stack(by, 1).cpu().numpy() for by in (recorder.heads, kept, recorder.token_entropy))
    positions, weights = (recorder.positions / layers).cpu().numpy(), recorder.weights.cpu().numpy()
    losses = [_loss(output.logits[i], tokens[i, : len(window)]) if loss else None for i, window in enumerate(windows)]
    if not all(np.isfinite(part).all() for part in (heads, states, [value or 0.0 for value in losses])):
        raise UserError(f"The model gave NaN or infinity in {model.dtype}. Try --dtype float32 or bfloat16.")
    return [
        WindowSums(n, heads[i], positions[i, :n], weights[i, :n], losses[i], states[i], entropy[i, ..., :n])
        for i, n in enumerate(map(len, windows))
    ]


def _loss(logits: Tensor, tokens: Tensor) -> float:
    targets = tokens[1:].to(logits.device)
    losses = torch.nn.functional.cross_entropy(logits[: len(targets)].float(), targets, reduction="none")
    return losses.double().sum().item()
