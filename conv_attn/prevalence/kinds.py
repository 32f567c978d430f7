"""The share of pages of each kind, by the classifier's count."""

from collections.abc import Collection, Sequence

from conv_attn.definition import AUTHENTIC, NO_DIALOGUE, OTHER_DIALOGUE
from conv_attn.prevalence.counted import drawn_weight
from conv_attn.prevalence.intervals import OF_A_CRAWL, Hits, Read, estimate, part_of_both, with_unread
from conv_attn.prevalence.results import CountedKinds, Estimate, KindShare, PageSums


def counted_kinds(
    shards: Sequence[PageSums], counted: Estimate, known: Collection[str], random_share: float, read: Read = OF_A_CRAWL
) -> CountedKinds | None:
    """`known` are the kinds that the classifier learnt. Authentic pages are the hits, as in `counted`."""
    others = sorted(set(known) - {AUTHENTIC, NO_DIALOGUE})
    if not (others and counted["pages"]):
        return None
    shards = [shard for shard in shards if shard["pages"]]
    weight = drawn_weight(shards, random_share)

    def share(*kinds: str) -> KindShare:
        """The screen is not made to keep these kinds, so the upper limit assumes nothing about it."""
        certain, drawn = (
            [sum(shard["kinds"].get(kind, {}).get(group, 0) for kind in kinds) for shard in shards]
            for group in ("certain", "drawn")
        )
        by_shard = [one + weight * other for one, other in zip(certain, drawn, strict=True)]
        squares, seen = sum(certain) + weight**2 * sum(drawn), sum(certain) + sum(drawn)
        hits = Hits(by_shard, squares, weight * (weight > read.share), seen, sum(by_shard))
        limits = with_unread(
            estimate(*hits.share([shard["pages"] for shard in shards], read.share), None), len(shards), read
        )
        return {**limits, "certain": sum(certain), "drawn": sum(drawn)}

    talk: KindShare = {
        "value": counted["value"],
        "ci_low": counted["ci_low"],
        "ci_high": counted["ci_high"],
        "ci_high_no_assumption": counted["ci_high_no_assumption"],
        "assumption": counted["assumption"],
        "certain": counted["hits"] - counted["screened_out_hits"],
        "drawn": counted["screened_out_hits"],
    }
    comparable = OTHER_DIALOGUE.keys() <= set(others)
    return {
        "shares": {AUTHENTIC: talk} | {kind: share(kind) for kind in others},
        "authentic_share_of_dialogue": part_of_both(talk, share(*OTHER_DIALOGUE)) if comparable else None,
    }
