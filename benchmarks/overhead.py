"""The time of a forward pass with all statistics (loss off), beside a stock SDPA pass without any.

    python -m benchmarks.overhead [--model M] [--tokens 512 2048] [--pairs 11] [--threads 1]

Neither side computes logits or keeps a cache. The two take turns going first, and the ratio is taken within each pair.
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from transformers import PreTrainedModel

from conv_attn.attention.probe import measure
from conv_attn.corpus.sources import Corpus
from conv_attn.models import find_checkpoint, load_decoder
from conv_attn.settings import Domain
from jobs.sample import expand_sources


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_pairs(model: PreTrainedModel, window: list[int], pairs: int) -> list[tuple[float, float]]:
    """(stock, ours) for each pair, after one that warms up."""

    @torch.inference_mode()
    def stock() -> object:
        return model.base_model(torch.tensor([window]), use_cache=False)

    def ours() -> object:
        return measure(model, [window], loss=False)

    times = [{side: seconds(side) for side in (stock, ours)[:: (-1) ** pair]} for pair in range(pairs + 1)]
    return [(pair[stock], pair[ours]) for pair in times[1:]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--tokens", type=int, nargs="+", default=[512, 2048])
    parser.add_argument("--pairs", type=int, default=11)
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()

    torch.set_num_threads(options.threads)
    checkpoint = find_checkpoint(options.model)
    model, tokenizer = load_decoder(checkpoint), checkpoint.tokenizer()
    model.set_attn_implementation("sdpa")
    # Real text, because the speed of exp depends on how the scores are spread.
    corpus = Corpus(Domain(sources=expand_sources(["sample:web", "sample:code"])))
    tokens = tokenizer("\n\n".join(document.text() for document in corpus.documents()), verbose=False)["input_ids"]

    print("| Tokens | Stock SDPA (s) | With statistics (s) | Ratio: median (range) |\n|---|---|---|---|")
    for length in options.tokens:
        pairs = time_pairs(model, tokens[:length], options.pairs)
        stock, ours = (statistics.median(side) for side in zip(*pairs, strict=True))
        ratios = [with_statistics / without for without, with_statistics in pairs]
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
        print(f"| {length:,} | {stock:.2f} | {ours:.2f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
