"""The library behind the `conv-attn` command. It never imports Ray.

The names in `__all__` are the public API; every submodule is internal.
"""

from typing import TYPE_CHECKING, Any

from conv_attn.errors import UserError

if TYPE_CHECKING:
    from conv_attn.api import AttentionResults, measure_attention

__all__ = ["AttentionResults", "UserError", "measure_attention"]


def __getattr__(name: str) -> Any:
    """Puts off importing torch, which the command line often does not need."""
    if name not in __all__:
        raise AttributeError(f"module 'conv_attn' has no attribute '{name}'")
    from conv_attn import api

    return getattr(api, name)
