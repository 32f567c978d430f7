"""The classifier's count, from the shards' tallies."""

import math
from collections.abc import Sequence
from typing import Any

from conv_attn.prevalence.intervals import (
    OF_A_CRAWL,
    TRANSCRIPT_WORDS,
    Hits,
    Read,
    estimate,
    shard_warnings,
    with_unread,
)
from conv_attn.prevalence.results import Estimate, PageSums, Share


def counted_estimate(shards: Sequence[PageSums], random_share: float, read: Read = OF_A_CRAWL) -> Estimate:
    """The paper's quantity: the share of pages that the classifier calls conversation, false alarms included."""
    # A shard without pages says nothing about the share, and must not add a degree of freedom.
    shards = [shard for shard in shards if shard["pages"]]
    pages, certain_hits, drawn_hits = (_total(shards, name) for name in ("pages", "certain_hits", "drawn_hits"))
    hits = certain_hits + drawn_hits
    counts: Any = {"pages": pages, "shards": len(shards), "hits": hits, "screened_out_hits": drawn_hits}
    if not pages:
        unknown = dict.fromkeys((*Share.__annotations__, "words", "paper_style"))
        return unknown | counts | {"warnings": ["No page was found, so there is no estimate. The ledger says why."]}
    weight = drawn_weight(shards, random_share)
    hit_words = (_total(shards, "certain_words") + _total(shards, "drawn_words")) / max(1, hits)
    share = page_share(shards, random_share, read)
    words = _share(shards, weight, read, "words", "words", "squares", max(hit_words, TRANSCRIPT_WORDS))
    value = share["value"] or 0.0
    paper_style = {"value": value, "error": 1.96 * math.sqrt(value * (1 - value) / pages)}
    warnings = shard_warnings(len(shards), read)
    if drawn_hits:
        warnings.append(
            f"BERT found {drawn_hits} among the pages that the screen left out, each standing for {weight:g} pages. "
            "The upper limit therefore assumes nothing about the screen."
        )
    return (
        {**share, "words": words, "paper_style": None if read.share else paper_style} | counts | {"warnings": warnings}
    )


def page_share(shards: Sequence[PageSums], random_share: float, read: Read) -> Share:
    """From just `pages`, `certain`, `certain_hits` and `drawn_hits`, of shards that have pages."""
    return _share(shards, drawn_weight(shards, random_share), read, "pages", "hits", "hits", 1)


def drawn_weight(shards: Sequence[PageSums], random_share: float) -> float:
    """The pages that one of the random share stands for; 1 if BERT read all."""
    return 1.0 if all(shard["certain"] == shard["pages"] for shard in shards) else 1 / random_share


def _total(shards: Sequence[PageSums], name: str) -> int:
    return sum(shard[name] for shard in shards)


def _share(
    shards: Sequence[PageSums], weight: float, read: Read, size: str, amount: str, square: str, typical: float
) -> Share:
    """`size`, `amount` and `square` name the tally's sums. A hit that was not seen is taken to be of `typical` size."""
    squares, drawn_squares = (_total(shards, f"{pages}_{square}") for pages in ("certain", "drawn"))
    seen = _total(shards, f"certain_{amount}") + _total(shards, f"drawn_{amount}")

    def limits(each: float) -> tuple[float, float, float]:
        by_shard = [shard[f"certain_{amount}"] + each * shard[f"drawn_{amount}"] for shard in shards]
        largest = max(1.0, each) * typical * (weight > read.share)
        hits = Hits(by_shard, squares + each**2 * drawn_squares, largest, seen, squares + each * drawn_squares)
        return hits.share([shard[size] for shard in shards], read.share)

    share = estimate(*limits(weight), None if _total(shards, "drawn_hits") else limits(0.0)[2])
    return with_unread(share, len(shards), read)
