"""The two steps that a shard goes through: screening on a CPU, then scoring by BERT."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from conv_attn.classifier.scoring import best_windows, score_pages
from conv_attn.classifier.screen import Screen
from conv_attn.classifier.words import split_words
from conv_attn.crawl.pages import Page, Tally, read_pages
from conv_attn.crawl.shards import Shard
from conv_attn.hashing import digest, uniform
from conv_attn.settings import ScanSettings

if TYPE_CHECKING:
    from conv_attn.classifier.bert import Bert

SCREENED = pa.schema(
    {
        "id": pa.string(),
        "url": pa.string(),
        "shard": pa.string(),
        "offset": pa.int64(),
        "words": pa.int32(),
        "exact_key": pa.uint64(),
        "screen_score": pa.float64(),
        "inclusion": pa.float64(),
        "text": pa.large_string(),
        "windows": pa.list_(pa.large_string()),
    }
)


def screen_shard(shard: Shard, screen: Screen, settings: ScanSettings) -> tuple[pa.Table, dict[str, Any]]:
    """A row for each page, and the shard's counts. Only pages that BERT is to read keep their text."""
    tally = Tally()
    rows = [_screen_page(page, shard, screen, settings) for page in read_pages(shard.path, settings.language, tally)]
    counts = {
        "shard": shard.name,
        "fingerprint": shard.fingerprint(),
        "records": tally.records,
        "pages": len(rows),
        "dropped": dict(tally.dropped),
        "passed_screen": sum(row["screen_score"] >= screen.threshold for row in rows),
    }
    return pa.Table.from_pylist(rows, SCREENED), counts


def _screen_page(page: Page, shard: Shard, screen: Screen, settings: ScanSettings) -> dict[str, Any]:
    words = split_words(page.text)
    scores = screen.scores(words)
    # Record ids repeat in some archives, so a page is known by its place.
    page_id = digest(shard.name, page.record)
    inclusion = 1.0 if settings.score_all or scores.max() >= screen.threshold else settings.random_share
    included = uniform(settings.seed, "random-share", page_id) < inclusion
    return {
        "id": page_id,
        "url": page.url,
        "shard": shard.name,
        "offset": page.offset,
        "words": len(words),
        "exact_key": int(digest(" ".join(words).lower())[:16], 16),
        "screen_score": float(scores.max()),
        "inclusion": inclusion,
        "text": page.text if included else None,
        "windows": best_windows(words, scores, screen.window_words) if included else None,
    }


def score_shard(screened: pa.Table, bert: Bert, settings: ScanSettings) -> tuple[pa.Table, dict[str, Any]]:
    """The pages as they are stored, and the counts that the estimate needs."""
    is_included = pc.is_valid(screened["windows"])
    included = screened.filter(is_included)
    scores = score_pages(bert, included["windows"].to_pylist(), included["words"].to_pylist())
    remaining = iter(scores)
    column = pa.array([next(remaining) if flag else None for flag in is_included.to_pylist()], pa.float64())
    pages = screened.drop_columns("windows").add_column(SCREENED.get_field_index("text"), "score", column)

    certain = [inclusion == 1 for inclusion in included["inclusion"].to_pylist()]
    hits = Counter(sure for sure, score in zip(certain, scores, strict=True) if score >= settings.threshold)
    counts = {
        "certain": sum(certain),
        "certain_hits": hits[True],
        "drawn": certain.count(False),
        "drawn_hits": hits[False],
    }
    return pages, counts
