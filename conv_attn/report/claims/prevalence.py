"""Verdicts on the claims about the crawl. Only an audit that is verified decides one."""

from collections.abc import Iterator

from conv_attn.prevalence.intervals import ENOUGH_SHARDS, HIDDEN_SHARE
from conv_attn.prevalence.results import Estimate
from conv_attn.report.claims.paper import (
    AUTHENTIC,
    LIMITS,
    PRETRAINING,
    WEB_SHARE,
    Limit,
    Outcome,
    Verdict,
    as_measured,
)
from conv_attn.report.measurements import Crawl
from conv_attn.report.prevalence_tables import labellers, share_text
from conv_attn.report.tables import Row
from conv_attn.wording import plural

RULES = [
    "A claim holds if the whole 95% interval of a verified audit is at or below the paper's limit, and is reversed if "
    "it is all above, both over all pages and without duplicates. A classifier's count and a judge's labels hold false "
    "alarms and miss conversations, so they decide nothing; nor do one shard, or shards that were not drawn from a "
    "Common Crawl dump. Pretraining data is counted in words, where the paper takes the share of pages."
]


def prevalence_verdicts(crawl: Crawl | None) -> list[Verdict]:
    if crawl is None or not crawl.prevalence["counted"]["pages"]:
        why = "the scan found no page" if crawl else "the run has no finished scan"
        return [Verdict(claim, "not measured", caveats=(why,)) for claim in LIMITS]
    if crawl.settings.is_corpus:
        why = "the scan is of a corpus that stands only for itself"
        return [Verdict(claim, "not measured", caveats=(why,)) for claim in LIMITS]
    return [_judge(claim, crawl) for claim in LIMITS]


def _judge(claim: Limit, crawl: Crawl) -> Verdict:
    audited = crawl.prevalence.get("audited")
    if claim is AUTHENTIC and audited and not audited.get("kinds"):
        audited = None
    share = _share(claim, audited or crawl.prevalence["counted"])
    if share is None:
        return Verdict(claim, "not measured", caveats=("it needs an audit with --kinds",))
    whole = "of pages with dialogue are authentic" if claim is AUTHENTIC else "of pages"
    measured = f"{share_text(share)} {'of the words of such a mix' if claim is PRETRAINING else whole}"
    if not audited:
        return Verdict(claim, "undecided", f"Counted: {measured}", ("not audited: the count holds false alarms",))
    measured = f"Audited {labellers(audited)}: {measured}"
    if not audited["verified"]:
        return Verdict(claim, "undecided", measured, ("the audit is not verified",))
    if crawl.prevalence["counted"]["shards"] == 1:
        return Verdict(claim, "undecided", measured, ("one shard describes only itself",))

    shares = [share]
    deduplicated = crawl.prevalence.get("deduplicated")
    if deduplicated and deduplicated["audited"] and claim is not AUTHENTIC:
        shares += filter(None, [_share(claim, deduplicated["audited"])])
    first, *others = (_outcome(one, claim.limit) for one in shares)
    if first == "undecided":
        return Verdict(claim, first, measured, ("the limit lies within the interval",))
    if others and others != [first]:
        return Verdict(claim, "undecided", measured, (f"{first} over all pages, {others[0]} without duplicates",))
    if not crawl.is_dump:
        why = f"{as_measured(first)}, but the shards were not drawn from a dump, so they may not stand for the web"
        return Verdict(claim, "undecided", measured, (why,))
    assumed = first == "holds" and any(_needs_assumption(claim, one, audited) for one in shares)
    caveats = [f"if screened-out pages hold at most {HIDDEN_SHARE:.0%} of conversations"] if assumed else []
    if claim is PRETRAINING:
        caveats.append("by words, whose interval is approximate")
    if claim is AUTHENTIC:
        caveats.append("forums count as dialogue here, so it says nothing of textbook dialogue's share")
    return Verdict(claim, first, measured, (*caveats, *_scope(crawl)))


def _share(claim: Limit, estimate: Estimate) -> Row | None:
    if claim is AUTHENTIC:
        kinds = estimate.get("kinds") or estimate.get("by_kind")
        return kinds["authentic_share_of_dialogue"] if kinds else None
    if claim is PRETRAINING:
        words = estimate["words"]
        return {name: words[name] and WEB_SHARE * words[name] for name in words if name.startswith(("value", "ci_"))}
    return estimate


def _outcome(share: Row, limit: float) -> Outcome:
    if share["ci_high"] is not None and share["ci_high"] <= limit:
        return "holds"
    return "reversed" if share["ci_low"] is not None and share["ci_low"] > limit else "undecided"


def _needs_assumption(claim: Limit, share: Row, audited: Estimate) -> bool:
    return bool(audited["assumption"] if claim is AUTHENTIC else share["ci_high_no_assumption"] > claim.limit)


def _scope(crawl: Crawl) -> Iterator[str]:
    if (language := crawl.settings.language) != "all":
        yield f"for pages in the language '{language}'"
    if (shards := crawl.prevalence["counted"]["shards"]) < ENOUGH_SHARDS:
        yield f"rough, from {shards} shards"
    if failed := crawl.ledger["shards"]["failed"]:
        yield f"without {plural(len(failed), 'shard')} that could not be read"
