"""The paper's quantity: the share of pages that the classifier calls conversation, false alarms included."""

import math
from collections.abc import Sequence
from typing import Any

from conv_attn.prevalence.intervals import TRANSCRIPT_WORDS, Hits, estimate, shard_warnings
from conv_attn.prevalence.results import Estimate, PageSums, Share


def counted_estimate(shards: Sequence[PageSums], random_share: float) -> Estimate:
    """From each shard's `tally`."""
    # A shard without pages says nothing about the share, and must not add a degree of freedom.
    shards = [shard for shard in shards if shard["pages"]]
    pages, certain, certain_hits, drawn_hits = (
        _total(shards, name) for name in ("pages", "certain", "certain_hits", "drawn_hits")
    )
    hits = certain_hits + drawn_hits
    counts: Any = {"pages": pages, "shards": len(shards), "hits": hits, "screened_out_hits": drawn_hits}
    if not pages:
        unknown = dict.fromkeys((*Share.__annotations__, "words", "paper_style"))
        return unknown | counts | {"warnings": ["No page was found, so there is no estimate. The ledger says why."]}
    weight = 1 / random_share if certain < pages else 1.0
    hit_words = (_total(shards, "certain_words") + _total(shards, "drawn_words")) / max(1, hits)
    share = _share(shards, weight, "pages", "hits", "hits", 1)
    words = _share(shards, weight, "words", "words", "squares", max(hit_words, TRANSCRIPT_WORDS))
    value = share["value"] or 0.0
    paper_style = {"value": value, "error": 1.96 * math.sqrt(value * (1 - value) / pages)}
    warnings = shard_warnings(len(shards))
    if drawn_hits:
        warnings.append(
            f"BERT found {drawn_hits} among the pages that the screen left out, each standing for {weight:g} pages. "
            "The upper limit therefore assumes nothing about the screen."
        )
    return {**share, "words": words, "paper_style": paper_style} | counts | {"warnings": warnings}


def _total(shards: Sequence[PageSums], name: str) -> int:
    return sum(shard[name] for shard in shards)


def _share(shards: Sequence[PageSums], weight: float, size: str, amount: str, square: str, typical: float) -> Share:
    """`size`, `amount` and `square` name the tally's sums. A hit that was not seen is taken to be of `typical` size."""

    def limits(drawn_weight: float) -> tuple[float, float, float]:
        by_shard = [shard[f"certain_{amount}"] + drawn_weight * shard[f"drawn_{amount}"] for shard in shards]
        squares = _total(shards, f"certain_{square}") + drawn_weight**2 * _total(shards, f"drawn_{square}")
        return Hits(by_shard, squares, max(1.0, drawn_weight) * typical).share([shard[size] for shard in shards])

    return estimate(*limits(weight), None if _total(shards, "drawn_hits") else limits(0.0)[2])
