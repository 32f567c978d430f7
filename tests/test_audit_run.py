"""`audit` and `export` on a scan of 600 pages, of which 24 are conversation and 42 score as such."""

import csv
import json
import os
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from conv_attn.classifier.settings import TrainSettings
from conv_attn.classifier.sources import TrainingSources
from conv_attn.prevalence.audit.auditing import labelled_pages
from tests import crawls
from tests.helpers import SAMPLE, byte_tokenizer, read_json, read_rows, tiny_decoder
from tests.judge_server import Raw, judge_server, page_of

TRUTH = 24 / 600


@pytest.fixture
def scan(cli, known_scores, tmp_path):
    crawl, classifier = crawls.write_crawl(tmp_path / "crawl"), crawls.write_classifier(tmp_path / "classifier")

    def run(*options, out=tmp_path / "run", classifier=classifier):
        common = ("--classifier", classifier, "--language", "all", "--random-share", 0.1)
        result = cli("scan", crawl, *common, "--out", out, *options)
        assert result.code == 0, result.err
        return out

    return run


def is_talk(text):
    return text.startswith(("talk", "missed"))


def rows_of(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save(sheet, rows):
    with sheet.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return sheet


def label_sheet(cli, run, name, *options, part=1):
    """Draws a sheet, fills in that part of it, and hands it in. Returns the ids that it offered."""
    sheet = run.parent / name
    assert cli("audit", run, "--sheet", sheet, *options).code == 0
    rows = rows_of(sheet)
    for row in rows[: round(part * len(rows))]:
        row["label"] = "yes" if is_talk(row["text"]) else "no"
    result = cli("audit", run, "--labels", save(sheet, rows), "--labeller", "the test")
    assert result.code == 0, result.err
    return [row["id"] for row in rows]


def prevalence(run):
    return read_json(run / "crawl" / "prevalence.json")


def test_a_sheet_corrects_the_count(cli, scan):
    run = scan()
    assert prevalence(run)["audited"] is None
    label_sheet(cli, run, "sheet.csv")
    assert list(rows_of(run.parent / "sheet.csv")[0]) == ["id", "url", "text", "label"]
    result = prevalence(run)
    counted, audited = result["counted"], result["audited"]
    assert (counted["value"], audited["value"], audited["words"]["value"]) == pytest.approx((42 / 600, TRUTH, TRUTH))
    assert audited["ci_low"] < TRUTH < audited["ci_high"] < audited["ci_high_no_assumption"]
    assert (audited["verified"], audited["labelled_by"]) == (True, ["the test"])
    assert audited["pretraining"]["words"]["value"] == pytest.approx(0.82 * TRUTH)
    assert result["deduplicated"]["audited"]["value"] == pytest.approx(TRUTH)
    assert [(row["counted"], row["audited"]) for row in result["strata"][:3]] == [(18, 18), (24, 0), (0, 6)]
    assert [(row["host"], row["counted"], row["yes"]) for row in result["hosts"]] == [
        ("play.test", 24, 0),
        ("talk.test", 18, 18),
    ]
    for text in (cli("report", run).out, (run / "report" / "index.html").read_text()):
        assert all(words in text for words in ("4.00%", "7.00%", "by the test", "within 6 shards"))


def test_a_larger_size_and_more_shards_keep_the_labels(cli, scan, tmp_path):
    run = scan("--shards", 3)
    offered = label_sheet(cli, run, "1.csv", "--size", 30)
    more = label_sheet(cli, run, "2.csv", "--size", 50)
    assert (len(offered), len(more), len(set(offered + more))) == (30, 20, 50)
    cli("audit", run, "--size", 30, "--sheet", tmp_path / "x.csv").refused("size of 50")

    scan()
    assert prevalence(run)["audited"] is None
    assert "grown since its audit" in cli("report", run).out
    last = label_sheet(cli, run, "3.csv")
    assert len(last) < 50
    assert not set(last) & set(offered + more)
    label_sheet(cli, scan(out=tmp_path / "direct"), "4.csv", "--size", 50)
    grown, direct = prevalence(run)["audited"], prevalence(tmp_path / "direct")["audited"]
    assert "kept but not used" in grown["warnings"][-1]
    assert grown | {"warnings": grown["warnings"][:-1]} == direct
    scan("--dedup", "exact")
    assert prevalence(run)["audited"] == grown


def test_gaps_are_found_in_a_sheet_that_was_sorted_and_thinned_out(cli, scan, tmp_path):
    run, sheet = scan(), tmp_path / "sheet.csv"
    cli("audit", run, "--size", 40, "--sheet", sheet)
    rows = [row | {"label": str(is_talk(row["text"]))} for row in rows_of(sheet)]
    cli("audit", run, "--size", 150, "--sheet", tmp_path / "larger.csv")
    kept = sorted(rows[:10] + rows[12:30], key=lambda row: row["url"])
    assert "2 pages were passed over" in cli("audit", run, "--labels", save(sheet, kept)).out
    assert (prevalence(run)["audited"]["labels"], prevalence(run)["audited"]["gaps"]) == (28, 2)

    rows[0]["label"] = str(not is_talk(rows[0]["text"]))
    assert "1 labels differ" in cli("audit", run, "--labels", save(sheet, rows)).err
    assert (prevalence(run)["audited"]["labels"], prevalence(run)["audited"]["gaps"]) == (40, 0)


def test_a_label_that_is_handed_in_again_keeps_its_labeller_and_its_kind(cli, scan, tmp_path):
    run, sheet = scan(), tmp_path / "sheet.csv"
    cli("audit", run, "--sheet", sheet, "--kinds")
    rows = [
        row | {"label": str(is_talk(row["text"])), "kind": "scripted" * row["text"].startswith("play")}
        for row in rows_of(sheet)
    ]
    assert "1 pages of the sample await" in cli("audit", run, "--labels", save(sheet, rows[:-1]), "--labeller", "A").out
    cli("audit", run, "--labels", save(sheet, rows), "--labeller", "B")
    audited = prevalence(run)["audited"]
    assert audited["labelled_by"] == ["A", "B"]
    assert audited["kinds"]["authentic_share_of_dialogue"]["value"] == pytest.approx(0.5)
    cli("audit", run, "--labels", save(sheet, [{"id": row["id"], "label": row["label"]} for row in rows]))
    assert prevalence(run)["audited"] == audited
    content = sheet.read_bytes()
    assert "has been handed in" in cli("audit", run, "--sheet", sheet).err
    assert sheet.read_bytes() == content


def test_a_judge_is_asked_again_where_it_gave_no_answer_and_never_takes_one_back(cli, scan):
    run = scan()
    with (
        judge_server(lambda _: Raw(413)) as refusing,
        judge_server(lambda text: 0.1 + 0.8 * is_talk(page_of(text))) as good,
    ):
        cli("audit", run, "--size", 30, "--judge", refusing.url)
        assert prevalence(run)["audited"]["gaps"] == 30
        cli("audit", run, "--judge", good.url)
        answered = prevalence(run)["audited"]
        assert (answered["gaps"], answered["labels"]) == (0, 30)
        assert "too long" in cli("audit", run, "--judge", refusing.url, "--kinds").err
        assert prevalence(run)["audited"] == answered


def test_mistakes_lose_nothing(cli, scan, tmp_path):
    sheet = tmp_path / "sheet.csv"
    cli("audit", tmp_path / "none", "--sheet", sheet).refused("no finished scan")
    run = scan()
    cli("audit", run).refused("--judge, --sheet or --labels")
    assert cli("audit", run, "--sheet", sheet).code == cli("audit", run, "--sheet", sheet).code == 0
    cli("audit", run, "--labels", sheet).refused("has no label")
    rows = [row | {"label": "no"} for row in rows_of(sheet)]
    cli("audit", run, "--labels", save(sheet, [*rows, rows[0] | {"id": "other"}])).refused("'other'")
    cli("audit", run, "--sheet", sheet).refused("no empty sheet")
    assert len(rows_of(sheet)) == len(rows) + 1
    assert prevalence(run)["audited"] is None


def test_a_judge_is_unverified_until_a_person_checks_it_and_resumes(cli, scan, tmp_path):
    run, asked = scan(), []

    def answer(prompt):
        asked.append(prompt)
        return Raw(401) if 32 < len(asked) <= failing else 0.9 if page_of(prompt).startswith(("talk", "play")) else 0.1

    with judge_server(
        answer, kind=lambda prompt: "written" if page_of(prompt).startswith("blog") else "none"
    ) as server:
        failing = 10**6
        assert cli("audit", run, "--judge", server.url).code == 2
        assert "audit stage is unfinished" in cli("report", run).out
        failing, before = 0, len(asked)
        result = cli("audit", run, "--judge", server.url)
        audited = prevalence(run)["audited"]
        assert len(asked) - before == audited["sample"] - 32
        assert (audited["value"], audited["verified"]) == (pytest.approx(42 / 600), False)
        assert "by the model mock-judge, not verified" in result.out
        assert server.url not in (run / "run.json").read_text()
        assert "Kinds of dialogue" in cli("audit", run, "--judge", server.url, "--kinds").out
        assert prevalence(run)["audited"]["kinds"]["shares"]["written"]["value"] == pytest.approx(72 / 600)

    assert len(label_sheet(cli, run, "sheet.csv", "--noes", 30)) == 42 + 30
    audited = prevalence(run)["audited"]
    assert (audited["value"], audited["verified"]) == (pytest.approx(TRUTH), True)
    assert (audited["agreement"]["yes_confirmed"], audited["agreement"]["yes_overturned"]) == (18, 24)
    with judge_server(lambda _: 0.5, models=["another"]) as server:
        cli("audit", run, "--judge", server.url).refused("mock-judge", "bias")


def test_a_local_judge_that_never_answers_gives_no_value(cli, scan, no_ray, tmp_path):
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["Yes", "No"])
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    for part in (tokenizer, tiny_decoder("llama", vocab_size=260)):
        part.save_pretrained(tmp_path / "judge")
    run = scan()
    cli("audit", run, "--judge", tmp_path / "judge", "--engine", "vllm").refused("needs a GPU")
    result = cli("audit", run, "--size", 20, "--judge", tmp_path / "judge")
    assert "no answer for some pages: 20 too long" in result.err
    assert [len(texts) for texts in no_ray] == [16, 4]
    audited = prevalence(run)["audited"]
    assert (audited["value"], audited["ci_low"], audited["ci_high_no_assumption"]) == (None, 0, 1)
    assert audited["gaps"] == 20


def test_a_study_scans_and_audits(cli, scan, tmp_path):
    stage = {"sources": str(tmp_path / "crawl"), "classifier": str(tmp_path / "classifier"), "language": "all"}
    with judge_server(lambda prompt: 0.9 if is_talk(page_of(prompt)) else 0.1) as server:
        study = {"scan": stage, "audit": {"size": 40, "judge": server.url, "sheet": str(tmp_path / "sheet.csv")}}
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        assert cli("run", tmp_path / "study.yaml", "--out", tmp_path / "run").code == 0
    assert prevalence(tmp_path / "run")["audited"]["value"] == pytest.approx(TRUTH)
    assert len(rows_of(tmp_path / "sheet.csv")) == 40


def test_labels_are_training_data_and_their_pages_are_marked_in_a_later_scan(cli, scan, tmp_path):
    run = scan()
    train = ("train", "--positive", "sample:conversation", "--negative", "sample:web", "--out", tmp_path / "new")
    cli(*train, "--audit", run).refused("no label made by a person")
    offered = label_sheet(cli, run, "1.csv", "--size", 40)
    corpora = {"positive": (str(SAMPLE / "conversation.jsonl"),), "negative": (str(SAMPLE / "web.jsonl"),)}
    sources = TrainingSources(TrainSettings(**corpora), labelled_pages(str(run)))
    added = {role: [one for one in read.documents() if one.source == "audit"] for role, read in sources.by_role.items()}
    assert {one.group for one in added["positive"]} == {"talk.test", "missed.test"}
    assert not any(is_talk(one.content) for one in added["look_alike"])
    assert sorted(one.id for one in added["positive"] + added["look_alike"]) == sorted(offered)

    retrained = crawls.write_classifier(tmp_path / "new", training_pages=frozenset(sources.audited))
    again = scan(out=tmp_path / "again", classifier=retrained)
    assert {page["id"] for page in read_rows(again / "crawl" / "pages", in_training=True)} == set(offered)
    assert "trained on 40 of these pages" in prevalence(again)["counted"]["warnings"][-1]
    drawn = [{page["id"] for page in read_rows(one / "crawl" / "pages") if page["text"]} for one in (run, again)]
    assert drawn[0] != drawn[1]
    assert len(set(label_sheet(cli, again, "2.csv", "--size", 40)) & set(offered)) < 30


def test_export_opens_in_datasets_and_follows_a_persons_labels(cli, scan, tmp_path):
    run, folder = scan(), tmp_path / "found"
    assert "Wrote 42 pages" in cli("export", run, folder).out
    label_sheet(cli, run, "sheet.csv")
    assert "Left out 24" in cli("export", run, folder).out
    load = "import datasets, json, sys; print(json.dumps(datasets.load_dataset(sys.argv[1])['train'].to_list()))"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub")}
    pages = json.loads(subprocess.check_output([sys.executable, "-c", load, folder], env=offline))
    assert len(pages) == 24
    for page in pages:
        assert (is_talk(page["text"]), page["labelled_by"], page["duplicate"]) == (True, "the test", False)
        record = (tmp_path / "crawl" / page["shard"]).read_bytes()[page["offset"] :].partition(b"\r\n\r\n")[0]
        assert record.startswith(b"WARC/")
        assert page["url"].encode() in record

    assert cli("export", scan("--threshold", 1, out=tmp_path / "strict"), tmp_path / "none.parquet").code == 0
    assert pq.read_table(tmp_path / "none.parquet").shape == (0, len(pages[0]))
    (tmp_path / "mine.parquet").write_text("mine")
    cli("export", run, tmp_path / "mine.parquet").refused("no earlier export")
    cli("export", run, run / "crawl" / "pages").refused("run's own files")
