"""For a model that no kernel can stand in for: the statistics from the scores that it hands to its own softmax.

The model builds each layer's T x T matrices itself, so memory is quadratic. They are read as they pass, and not kept.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from conv_attn.attention.rows import Rows
from conv_attn.attention.sums import INTERDEPENDENCY_TOKENS

SOFTMAXES = (torch.nn.functional.softmax, torch.softmax, Tensor.softmax)


class Softmaxes(TorchFunctionMode):
    """While it is entered, `see` gets the input of every softmax over a last axis."""

    def __init__(self, see: Callable[[Tensor], None], functions: Collection[object] = SOFTMAXES) -> None:
        self.see, self.functions = see, functions

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in self.functions and args and (args[1] if args[1:] else kwargs.get("dim")) in (-1, args[0].dim() - 1):
            self.see(args[0])
        return func(*args, **kwargs)


def read_scores(scores: Tensor) -> tuple[Rows, Tensor, Tensor]:
    """From one window's masked scores [H, T, T], with one more column if there is a sink, a head at a time.

    Also gives the weight that each of the first N tokens gets from later ones, [1, N], and whether it is causal.
    """
    tokens, first = scores.shape[1], slice(INTERDEPENDENCY_TOKENS)
    position = torch.arange(tokens, device=scores.device, dtype=torch.float32)
    back = position[:, None] - position
    rows, received, ahead = [], [], []
    for head in scores:
        hidden = (head[:, :tokens] <= torch.finfo(head.dtype).min / 2) | (back < 0)
        head = head.to(torch.promote_types(head.dtype, torch.float32))
        weights = head.softmax(-1)[:, :tokens]
        # From the scores, because the first token can hold so much that all other weights round to zero.
        rest = head[:, 1:tokens].masked_fill(hidden[:, 1:], -torch.inf).softmax(-1).masked_fill_(hidden[:, 1:], 0)
        rows.append(torch.stack(Rows.of(weights, rest, back)))
        received.append(weights[first, first].tril(-1).sum(0))
        ahead.append((weights.triu(1) > 0).any())
    stacked = torch.stack(rows, 1)[:, None].double()
    return Rows(*stacked), torch.stack(received).double().mean(0)[None], ~torch.stack(ahead).any()
