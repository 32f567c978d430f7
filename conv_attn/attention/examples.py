"""Texts with each token's entropy in one head (Figures 11-14)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from conv_attn.attention.layout import Columns
from conv_attn.attention.reducer import Measured
from conv_attn.attention.tables import rows

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# Decoding needs a little context: SentencePiece drops a leading space, and a character may span several tokens.
CONTEXT_TOKENS = 4


class ExampleText(TypedDict, total=False):
    domain: str
    id: str
    tokens: list[str]
    entropy: list[float]
    more: bool


class Example(TypedDict, total=False):
    """A head, the comparison in which it stands out, and its entropy on some texts."""

    layer: int
    head: int
    domain: str
    baseline: str
    value: float
    effect_size: float
    texts: list[ExampleText]


def token_texts(tokenizer: PreTrainedTokenizerBase, tokens: Sequence[int]) -> list[str]:
    """What each token adds to the text. A character that spans several tokens goes to the last of them."""

    def decode(start: int, stop: int) -> str:
        return str(tokenizer.decode(list(tokens[start:stop]), clean_up_tokenization_spaces=False))

    texts, starts = [], [0]
    for stop in range(1, len(tokens) + 1):
        start = starts[-CONTEXT_TOKENS:][0]
        text = decode(start, stop)
        if text.endswith("\ufffd") and stop < len(tokens):
            texts.append("")
        else:
            texts.append(text[len(decode(start, starts[-1])) :])
            starts.append(stop)
    return texts


def choose_examples(
    domains: dict[str, Measured], ranked_heads: Columns, tokenizer: PreTrainedTokenizerBase, count: int
) -> list[Example]:
    """Each domain's first window, for the `count` heads whose entropy differs most.

    Every comparison's best head comes first. The window is a random one, and is not chosen to look convincing.
    """
    ranked = (row for row in rows(ranked_heads) if row["metric"] == "entropy")
    heads: dict[tuple[int, int], Any] = {}
    for row in sorted(ranked, key=lambda row: (row["rank"], -abs(row["effect_size"]))):
        heads.setdefault((row["layer"], row["head"]), row)

    examples: list[Any] = []
    for (layer, head), row in list(heads.items())[:count]:
        texts = []
        for name, (windows, sums) in domains.items():
            place = method.layers.index(layer) if (method := sums[0].method) else layer
            entropy = np.asarray(sums[0].token_entropy)[place, head].tolist()
            tokens = token_texts(tokenizer, windows[0].tokens[: len(entropy)])
            texts.append({"domain": name, "id": windows[0].id, "tokens": tokens, "entropy": entropy})
        keys = ("layer", "head", "domain", "baseline", "value", "effect_size")
        examples.append({key: row[key] for key in keys} | {"texts": texts})
    return examples
