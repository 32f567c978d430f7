"""Feeds a sample's windows to the model in batches, which shrink if memory runs out."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from transformers import PreTrainedModel

from conv_attn.attention.probe import measure
from conv_attn.attention.sums import EMBEDDED_WINDOWS, EXAMPLE_TOKENS, WindowSums
from conv_attn.errors import UserError

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 512, 4096


class Batches:
    def __init__(self, model: PreTrainedModel, *, loss: bool, warn: Callable[[str], None]) -> None:
        self.model, self.loss, self.warn = model, loss, warn
        self.tokens = CPU_BATCH_TOKENS if model.device.type == "cpu" else GPU_BATCH_TOKENS
        """In a batch, padding included. A longer window goes alone."""

    def measure(self, windows: Sequence[Sequence[int]], start: int = 0) -> list[WindowSums]:
        """`start` is the first window's place in its domain's sample, which decides what is kept of each."""
        done: list[WindowSums] = []
        longest = max(map(len, windows))
        while batch := windows[len(done) : len(done) + max(1, self.tokens // longest)]:
            first = start + len(done)
            try:
                sums = measure(self.model, batch, loss=self.loss, traced_tokens=0 if first else EXAMPLE_TOKENS)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                self._halve(batch, longest)
            else:
                done += [_trimmed(one, index) for index, one in enumerate(sums, first)]
        return done

    def _halve(self, batch: Sequence[Sequence[int]], longest: int) -> None:
        if len(batch) == 1:
            raise UserError(
                f"Memory ran out on a single window of {len(batch[0]):,} tokens. Lower --tokens, or use --no-loss, "
                "a 16-bit --dtype or more --gpus-per-replica."
            )
        self.tokens = len(batch) // 2 * longest
        self.warn(f"Memory ran out on a batch of {len(batch)} windows; going on with {len(batch) // 2} at a time.")


def is_out_of_memory(error: BaseException) -> bool:
    """On a CPU, torch has no class for it."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)


def _trimmed(sums: WindowSums, index: int) -> WindowSums:
    states = sums.states if index < EMBEDDED_WINDOWS else None
    return replace(sums, states=states, token_entropy=None if index else sums.token_entropy)
