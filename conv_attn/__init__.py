"""The library behind the `conv-attn` command. It never imports Ray.

The names in `__all__` are the public API; every submodule is internal.
"""

from conv_attn.errors import UserError

__all__ = ["UserError"]
