"""Keeps transformers from running code from the Hub, which `trust_remote_code=False` alone does not.

Where the `kernels` package is installed, it fetches and runs compiled code by default: for a model's layers, for an
implementation that a config.json names, and for quantised weights.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from conv_attn.errors import UserError

if TYPE_CHECKING:
    from transformers import PreTrainedConfig


class HubKernelError(UserError, FileNotFoundError):
    """transformers takes the second for a kernel that is not there, and uses its own code if it has any."""


def bar_hub_kernels() -> None:
    """For the rest of the process, since some are fetched only when a layer first runs."""
    from transformers.integrations import hub_kernels

    def refuse(name: str, *_: object, **__: object) -> NoReturn:
        raise HubKernelError(
            f"The model needs the kernel '{name}' from the Hugging Face Hub, and conv-attn runs no code from there. "
            "Give a checkpoint that is not quantised."
        )

    vars(hub_kernels)["get_kernel_hub"] = refuse


def without_hub_code(config: PreTrainedConfig) -> PreTrainedConfig:
    """Changes it to name no implementation, and to have quantised weights unpacked where transformers can."""
    for part in _parts(config):
        part._attn_implementation_internal = part._experts_implementation_internal = None
    for quantization in quantizations(config):
        if _can_unpack(quantization):
            quantization["dequantize"] = True
    return config


def quantizations(config: PreTrainedConfig) -> list[dict[str, Any]]:
    return [found for part in _parts(config) if isinstance(found := vars(part).get("quantization_config"), dict)]


def _parts(config: PreTrainedConfig) -> Iterator[PreTrainedConfig]:
    yield config
    for name in config.sub_configs:
        if (part := getattr(config, name, None)) is not None:
            yield from _parts(part)


def _can_unpack(quantization: dict[str, str]) -> bool:
    from transformers.quantizers.auto import AUTO_QUANTIZATION_CONFIG_MAPPING

    kind = AUTO_QUANTIZATION_CONFIG_MAPPING.get(quantization.get("quant_method", ""))
    return kind is not None and "dequantize" in inspect.signature(kind).parameters
