"""The paper's quantity: the share of pages that the classifier calls conversation, false alarms included."""

from collections.abc import Sequence
from typing import Any

from conv_attn.prevalence.intervals import gamma_interval, variance_between_shards

HIDDEN_SHARE = 0.1
ENOUGH_SHARDS = 30
ASSUMPTION = f"The upper limit assumes that pages that the screen left out hold at most {HIDDEN_SHARE:.0%} of the hits."


def counted_estimate(shards: Sequence[dict[str, Any]], random_share: float, failed: int = 0) -> dict[str, Any]:
    """From each shard's counts: `certain` pages all went to BERT, and `drawn` ones with probability `random_share`."""
    # A shard without pages says nothing about the share, and must not add a degree of freedom.
    shards = [shard for shard in shards if shard["pages"]]
    pages, certain, certain_hits, drawn_hits = (
        sum(shard[name] for shard in shards) for name in ("pages", "certain", "certain_hits", "drawn_hits")
    )
    counts = {"pages": pages, "shards": len(shards), "hits": certain_hits + drawn_hits, "screened_out_hits": drawn_hits}
    lost = [f"The estimate leaves out {failed} of the shards, which could not be read."] if failed else []
    if not pages:
        unknown = dict.fromkeys(("value", "ci_low", "ci_high", "ci_high_no_assumption", "assumption"))
        return (
            unknown | counts | {"warnings": [*lost, "No page was found, so there is no estimate. The ledger says why."]}
        )

    weight = 1 / random_share if certain < pages else 1.0
    value, low, high_no_assumption = _share(shards, weight)
    high_assuming = _share(shards, 0.0)[2] / (1 - HIDDEN_SHARE)
    assumes = not drawn_hits and high_assuming < high_no_assumption
    return {
        "value": value,
        "ci_low": low,
        "ci_high": high_assuming if assumes else high_no_assumption,
        "ci_high_no_assumption": high_no_assumption,
        "assumption": ASSUMPTION if assumes else None,
        **counts,
        "warnings": lost + _warnings(len(shards), drawn_hits, weight),
    }


def _share(shards: Sequence[dict[str, Any]], weight: float) -> tuple[float, ...]:
    """The value and its limits, where a hit among the drawn pages stands for `weight` pages."""
    pages = [shard["pages"] for shard in shards]
    hits = [shard["certain_hits"] + weight * shard["drawn_hits"] for shard in shards]
    variance = sum(shard["certain_hits"] + weight**2 * shard["drawn_hits"] for shard in shards)
    limits = gamma_interval(sum(hits), variance + variance_between_shards(hits, pages), max(1.0, weight))
    return tuple(min(1.0, total / sum(pages)) for total in (sum(hits), *limits))


def _warnings(shards: int, drawn_hits: int, weight: float) -> list[str]:
    warnings = []
    if shards == 1:
        warnings.append("One shard describes only itself: the interval leaves out how shards differ.")
    elif shards < ENOUGH_SHARDS:
        warnings.append(f"Only {shards} shards hold pages. Below {ENOUGH_SHARDS}, the interval is rough.")
    if drawn_hits:
        warnings.append(
            f"BERT found {drawn_hits} among the pages that the screen left out, each standing for {weight:g} pages. "
            "The upper limit therefore assumes nothing about the screen."
        )
    return warnings
