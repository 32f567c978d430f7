"""The ways to get attention statistics that `benchmarks.attention` times: SIDE MODEL TOKENS.json

No side computes logits or keeps a cache. The peers reduce to distance and entropy only, and conv-attn to all metrics.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from benchmarks.pairing import Result, serve

Forward = Callable[[Tensor], Result | None]


class Reduced:
    """Each head's mean distance and entropy, from one layer's full matrices after another."""

    def __init__(self, tokens: Tensor) -> None:
        position = torch.arange(tokens.shape[1], dtype=torch.float32)
        self.back = (position[:, None] - position).flatten()
        self.layers: list[Tensor] = []

    def add(self, weights: Tensor, hook: object = None) -> None:
        """A head at a time and with `log`, which is several times faster than whole layers with `special.entr`."""
        heads = weights[0].flatten(1)
        entropy = torch.stack([-head.clamp(min=1e-30).log_().dot(head) for head in heads])
        self.layers.append(torch.stack([heads @ self.back, entropy]) / weights.shape[-1])

    def result(self) -> Result:
        return dict(zip(("distance", "entropy"), torch.stack(self.layers).mean((0, 2)).tolist(), strict=True))


def _load(name: str, attention: str) -> Any:
    return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation=attention).eval()


def stock(name: str) -> Forward:
    model = _load(name, "sdpa")

    def forward(tokens: Tensor) -> None:
        model.base_model(tokens, use_cache=False)

    return forward


def ours(name: str) -> Forward:
    from conv_attn.attention.batches import Batches

    batches = Batches(_load(name, "sdpa"), loss=False, warn=print)

    def forward(tokens: Tensor) -> Result:
        distance, entropy, *_ = batches.measure(tokens.tolist())[0].by_head().value.mean((0, 1))
        return {"distance": distance, "entropy": entropy}

    return forward


def hooks(name: str) -> Forward:
    model = _load(name, "eager")
    layers = [module for module in model.modules() if type(module).__name__.endswith("Attention")]

    def forward(tokens: Tensor) -> Result:
        reduced = Reduced(tokens)

        def hook(_module: object, _inputs: object, output: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
            reduced.add(output[1])
            return output[0], None

        handles = [layer.register_forward_hook(hook) for layer in layers]
        model.base_model(tokens, use_cache=False)
        for handle in handles:
            handle.remove()
        return reduced.result()

    return forward


def outputs(name: str) -> Forward:
    model = _load(name, "eager")

    def forward(tokens: Tensor) -> Result:
        reduced = Reduced(tokens)
        for weights in model.base_model(tokens, use_cache=False, output_attentions=True).attentions:
            reduced.add(weights)
        return reduced.result()

    return forward


def lens(name: str) -> Forward:
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)

    def forward(tokens: Tensor) -> Result:
        reduced, layers = Reduced(tokens), model.cfg.n_layers
        reducing = [(f"blocks.{layer}.attn.hook_pattern", reduced.add) for layer in range(layers)]
        model.run_with_hooks(tokens, fwd_hooks=reducing, stop_at_layer=layers, use_cache=False)
        return reduced.result()

    return forward


if __name__ == "__main__":
    side, model_name, path = sys.argv[1:]
    run = {one.__name__: one for one in (stock, ours, hooks, outputs, lens)}[side](model_name)
    window = torch.tensor([json.loads(Path(path).read_text())])
    with torch.no_grad():
        run(window[:, :512])
        serve(partial(run, window))
