"""Scans whose scores are known, made in this process by the product's own steps."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from conv_attn.classifier.screen import fit_screen
from conv_attn.crawl.scan import score_shard, screen_shard
from conv_attn.store import crawl
from conv_attn.store.classifier import ClassifierFolder
from jobs.sample.crawl import warc_record

SCORES = {"talk": 0.95, "play": 0.8, "missed": 0.2, "blog": 0.01, "prose": 0.001}
"""By a page's first word. `talk` and `missed` are conversation, and the screen passes all but `prose`."""
A_SHARD = {"talk": 3, "play": 4, "missed": 1, "blog": 12, "prose": 80}


def page_text(kind, seed, words=60):
    chance = random.Random(f"{kind} {seed}")
    return " ".join(f"{kind} w{chance.randrange(10**6)}" for _ in range(words // 2))


def write_shard(path, pages):
    """From URLs and texts."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(warc_record("conversion", url, text.encode()) for url, text in pages))


def write_crawl(folder, shards=6):
    for shard in range(shards):
        names = [(kind, f"{shard}-{number}") for kind, count in A_SHARD.items() for number in range(count)]
        write_shard(folder / f"{shard}.wet", [(f"http://{kind}.test/{n}", page_text(kind, n)) for kind, n in names])
    return folder


def write_classifier(folder, **changes):
    """A real screen. The scores are to come from `scan_here`."""
    windows = [page_text(kind, number).split() for kind in SCORES for number in range(5)]
    screen = fit_screen(windows, [window[0] != "prose" for window in windows], 250)
    card = {"settings": {}, "inputs": {}, "held_out": {}, "notices": []}
    ClassifierFolder(str(folder)).save(replace(screen, **changes), {}, card, "")
    return folder


def scan_here(stage):
    """In place of `ScanStage._stream`."""
    bert = SimpleNamespace(probabilities=lambda texts: np.array([SCORES.get(text.split()[0], 0) for text in texts]))
    for shard in stage.unread:
        screened, counts = screen_shard(shard, stage.classifier.screen(), stage.settings)
        pages, hits = score_shard(screened, bert, stage.settings)
        stage.folder.write_table(crawl.unit_name(shard.name), pages, counts | hits)
        yield shard, None


def shuffle_here(_label, parts, read, groups, commit):
    """In place of Ray Data's shuffle."""
    rows = pa.concat_tables(read(part, groups) for part in range(parts))
    for group in groups:
        commit(group, rows.filter(pc.field("group") == group))
