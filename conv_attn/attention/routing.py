"""Routes a transformers decoder's attention through a `Recorder`, and refuses what a kernel would get wrong."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel

from conv_attn.attention.recorder import Recorder
from conv_attn.attention.rows import Scoring
from conv_attn.attention.sums import embedded_layers
from conv_attn.errors import UserError, first_line

IMPLEMENTATION = "conv_attn"
# Tensors that models hand to every attention function although they do not enter the scores.
HARMLESS_TENSORS = {"position_ids", "cache_position"}


class UnsupportedError(Exception):
    """The model attends in a way that the kernel does not reproduce."""


@dataclass(frozen=True)
class _CausalMask:
    """Travels through the model in place of a T x T mask."""

    window: int | None
    is_right: Tensor
    """Whether it stands for what the model asked for. Read after the pass, since reading waits for the GPU."""


def _mask(
    *, q_length: int, mask_function: Callable[..., Tensor], local_size: int | None = None, **options: Any
) -> _CausalMask:
    # Three rows are enough to tell a causal or sliding mask from a bidirectional, chunked or prefix one.
    keys = torch.arange(q_length, device=options.get("device"))
    rows = torch.arange(3, device=keys.device)[:, None] * (q_length - 1) // 2
    expected = (keys <= rows) & (keys > rows - (local_size or q_length))
    return _CausalMask(local_size, (mask_function(keys[:1], keys[:1], rows, keys[None]) == expected).all())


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
        raise UnsupportedError("it does not pass options on to its attention layers")
    if not isinstance(attention_mask, _CausalMask):
        raise UnsupportedError("it builds its own attention mask")
    for name, other in others.items():
        if isinstance(other, Tensor) and name not in HARMLESS_TENSORS:
            raise UnsupportedError(f"its attention takes '{name}', which the kernel does not apply")
    conv_attn_recorder.masks_right.append(attention_mask.is_right)
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    output = conv_attn_recorder.attend(query, key, value, Scoring(scale, attention_mask.window, softcap, s_aux))
    return output.transpose(1, 2).contiguous(), None


def decoder_blocks(model: PreTrainedModel) -> torch.nn.ModuleList:
    layers = model.config.get_text_config().num_hidden_layers
    # A multimodal model's vision tower may be as deep as its decoder.
    for part in model.get_decoder().modules():
        if isinstance(part, torch.nn.ModuleList) and len(part) == layers:
            return part
    raise UnsupportedError(f"it has no list of {layers} blocks")


def refusal(model: PreTrainedModel, reason: str) -> UserError:
    name = model.name_or_path or type(model).__name__
    return UserError(
        f"The attention of '{name}' ({model.config.model_type}) cannot be measured: {reason}. "
        "Choose a causal decoder such as Llama, GPT-2 or GPT-NeoX."
    )


@contextmanager
def routed(model: PreTrainedModel, recorder: Recorder, layers: int) -> Iterator[None]:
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
            undo.enter_context(model.get_decoder().register_forward_hook(recorder.keep_decoded))
            yield
    except (UnsupportedError, TypeError, AttributeError, KeyError) as error:
        # The last three come from models that compute with the mask themselves, or have their own list of kernels.
        raise refusal(model, first_line(error)) from error
    finally:
        for module, mode in training.items():
            module.training = mode
