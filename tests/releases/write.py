"""Writes what `test_releases.py` opens, with the code of a release. Run it once for each release, and never again.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE python tests/releases/write.py tests/releases/format-N

The models are tiny and random, and the texts are the built-in sample's.
"""

import csv
import itertools
import os
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

from interface import interface

from jobs.cli import main
from jobs.sample.crawl import compress, http_response
from pipelines.placement import Node
from pipelines.scan_flow import Flow
from tests import crawls, helpers
from tests.judge_server import judge_server, page_of

STUDY = """\
scan: {sources: inputs/crawl, classifier: classifier, shards: 4, random_share: 0.5}
attention:
  model: inputs/decoder
  samples: 10
  tokens: 48
  domains: &domains {conversation: inputs/conversation.jsonl, web: inputs/web.jsonl}
  variants: {unlabelled: {speakers: drop}}
themes: {model: inputs/encoder, domains: *domains, words: 150, themes: 3}
"""
TRAIN = """train --positive inputs/conversation.jsonl --negative inputs/web.jsonl --look-alike inputs/scripted.jsonl
--base-model inputs/encoder --window-words 60 --samples 48 --epochs 20 --learning-rate 0.01 --out classifier"""
EXTEND = "--set scan.shards=6 --set attention.samples=18"


def command(line, code=0):
    try:
        main(line.split())
    except SystemExit as stop:
        assert stop.code == code, line


def write_inputs(folder):
    (folder / "crawl").mkdir(parents=True)
    pages = []
    for name in ("conversation", "web", "scripted"):
        shutil.copy(helpers.SAMPLE / f"{name}.jsonl", folder)
        for number, record in enumerate(helpers.read_jsonl(folder / f"{name}.jsonl")):
            lines = [f"{turn['speaker']}: {turn['text']}" for turn in record.get("turns", [])] or [record["text"]]
            body = "".join(f"<p>{line}</p>" for line in lines)
            pages.append(http_response(f"https://{name}.example/{number}", f"<main>{body}</main>".encode()))
    for shard in range(6):
        # The first two pages are in every shard, as duplicates.
        (folder / "crawl" / f"{shard}.warc.gz").write_bytes(compress(pages[:2] + pages[2 + shard :: 6]))
    helpers.tiny_decoder("llama").save_pretrained(folder / "decoder")
    helpers.byte_tokenizer().save_pretrained(folder / "decoder")
    crawls.write_encoder(folder / "encoder")
    Path("study.yaml").write_text(STUDY)


def audit(run):
    with judge_server(lambda prompt: 0.9 if page_of(prompt).count(":") > 5 else 0.2) as server:
        command(f"audit {run} --size 30 --judge {server.url} --sheet sheet.csv")
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": "yes" if "conversation." in row["url"] else "no"} for row in csv.DictReader(file)]
    with Path("sheet.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    command(f"audit {run} --labels sheet.csv --labeller script")


def stop_half_way(run):
    """Each stage is interrupted after its first units. That takes one process, where the order is known."""

    def two_shards(stage, scan):
        flow = Flow(
            scan.settings, scan.folder, scan.classifier, scan.classifier.revision(), stage.placements[scan], 1, {}
        )
        for index, shard in enumerate(scan.unread[:2]):
            yield index, flow.commit(shard, *flow.screen(shard, scan.classifier.screen()))
        raise KeyboardInterrupt

    def one_unit(units, task, kind, arguments, *_):
        unit = next(iter(units))
        yield unit, kind(*arguments).work(task(unit))
        raise KeyboardInterrupt

    with (
        mock.patch.multiple(
            "pipelines.study",
            connect=lambda **_: nullcontext(),
            cluster_nodes=lambda: [Node(1)],
            check_visible=lambda *_: None,
            capacity=Counter,
        ),
        mock.patch.multiple("pipelines.attention", work_through=one_unit, node_id=lambda: "here"),
        mock.patch("pipelines.themes.work_through", one_unit),
        mock.patch("pipelines.scan.ScanStage._stream", two_shards),
        mock.patch("pipelines.scan_flow.node_id", lambda: "here"),
    ):
        for one, other in itertools.combinations(("themes", "attention", "scan"), 2):
            command(f"run study.yaml --out {run} --set {one}=null --set {other}=null", code=130)


def anonymous(member):
    if "report" in Path(member.name).parts:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def write(target):
    target.mkdir()
    (target / "interface.txt").write_text("\n".join(interface()) + "\n")
    os.chdir(tempfile.mkdtemp())
    write_inputs(Path("inputs"))
    command(TRAIN)
    command("run study.yaml --out finished")
    audit("finished")
    command("export finished export.parquet")
    shutil.copytree("finished", "extended")
    command(f"run study.yaml --out extended {EXTEND}")
    stop_half_way("stopped")
    pack(target)


def pack(target):
    with tarfile.open(target / "folders.tar.xz", "w:xz") as archive:
        for name in ("inputs", "study.yaml", "classifier", "finished", "export.parquet", "extended", "stopped"):
            archive.add(name, filter=anonymous)


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
