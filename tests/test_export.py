"""`export`: turns, filters, the card, resuming, and the result as a source."""

import polars as pl
import pytest

from conv_attn.errors import LostWorkError
from conv_attn.prevalence.audit.files import AuditFolder
from conv_attn.runs import parts
from tests import crawls
from tests.helpers import read_json
from tests.test_audit_run import is_talk, rows_of, save

TURNS = [
    {
        "speaker": "Ann Lee" if number % 2 else "Bob Ray",
        "text": f"Well, I think that you said number {number}, didn't you?",
    }
    for number in range(12)
]
PAGE = "\n".join(
    [crawls.page_text("talk", 0, 400), "Home", *(f"{one['speaker']}: {one['text']}" for one in TURNS), "Privacy"]
)


@pytest.fixture
def run(scanned, tmp_path):
    corpus = crawls.write_corpus(tmp_path / "<b>corpus")
    crawls.write_rows(
        corpus / "turns.parquet",
        [
            {"id": f"turns-{n}", "text": f"{PAGE}\n{n}".replace("said", f"said {n}" * bool(n) or "said")}
            for n in range(2)
        ],
    )
    return scanned(corpus, "--score-all").run


def exported(cli, run, *options):
    result = cli("export", run, run.parent / "found", *options)
    assert result.code == 0, result.err
    return pl.read_parquet(run.parent / "found" / "conversations.parquet")


def kinds(pages):
    return dict(pages["source_id"].str.extract(r"(\w+)").value_counts().rows())


def label(cli, run):
    sheet = run.parent / "sheet.csv"
    assert cli("audit", run, "--sheet", sheet, "--kinds").code == 0
    named = {"play": "scripted"}
    rows = [
        row | {"kind": "authentic" if is_talk(row["text"]) else named.get(row["text"][:4], "none")}
        for row in rows_of(sheet)
    ]
    assert cli("audit", run, "--labels", save(sheet, rows), "--labeller", "the test").code == 0


def test_turns_are_there_or_null_and_the_export_is_a_source(cli, run, decoder, no_tsne):
    pages = exported(cli, run)
    assert pages["turns"].null_count() == 42
    assert pages.filter(source_id="turns-0")["turns"].to_list() == [TURNS]
    assert len(exported(cli, run, "--with-turns")) == 2
    assert [one.name for one in sorted((run.parent / "found").iterdir())] == ["README.md", "conversations.parquet"]
    assert "Home" not in (shown := cli("preview", run.parent / "found").out) and "Ann Lee: Well" in shown
    options = ("--model", decoder, "--domain", f"conversation={run.parent / 'found'}", "--tokens", 16, "--out", run)
    assert cli("attention", *options).code == 0
    assert read_json(run / "attention" / "summary.json")["domains"]["conversation"]["documents"] == 2


def test_filters(cli, run):
    assert kinds(exported(cli, run, "--min-score", 0.9)) == {"talk": 18, "turns": 2}
    for options, words in (
        ("--label yes", "no such labels"),
        ("--kind scripted", "knows none"),
        ("--min-score 50", "0 to 1"),
    ):
        cli("export", run, run.parent / "found", *options.split()).refused(words)
    cli("export", run, run.parent / "found", "--scores", "--with-turns").refused("every row")
    label(cli, run)
    talk = {"talk": 18, "turns": 2, "missed": 6}
    for options in ((), ("--label", "yes", "--verified"), ("--kind", "authentic"), ("--min-score", 0.1)):
        assert kinds(exported(cli, run, *options)) == talk
    assert kinds(exported(cli, run, "--kind", "scripted")) == {"play": 24}
    assert kinds(exported(cli, run, "--label", "no", "--min-score", 0.5)) == {"play": 24}
    cli("export", run, run.parent / "found", "--kind", "poem").refused("authentic, none or scripted")


def test_the_card_gives_source_precision_and_terms_and_replaces_nobodys_file(cli, run):
    import datasets

    card = run.parent / "found" / "README.md"
    exported(cli, run)
    assert all(words in card.read_text() for words in (r"\<b\>corpus", "Not measured", "grants no rights", "census"))
    assert str(run.parent) not in card.read_text()
    label(cli, run)
    exported(cli, run)
    assert "45.5% (30.4% to 61.2%) are conversation" in card.read_text() and "44 labels by the test" in card.read_text()
    assert len(datasets.load_dataset(str(card.parent), split="train", cache_dir=str(run.parent / "cache"))) == 26
    card.write_text("Mine.")
    exported(cli, run)
    assert card.read_text() == "Mine."
    assert (card.parent / "conversations.card.md").exists()


@pytest.mark.parametrize("command", ["export", "audit"])
def test_a_stopped_export_or_draw_resumes_to_the_same_result(cli, run, monkeypatch, command):
    arguments = (run.parent / "found",) if command == "export" else ("--sheet", run.parent / "sheet.csv", "--size", 50)
    result, done = run.parent / ("found/conversations.parquet" if command == "export" else "sheet.csv"), []

    def spread(label, work, items):
        for item in items:
            if len(done) == 3:
                done.append("stopped")
                raise LostWorkError("Stopped.")
            done.append((label, item[0]))
            work(item)

    assert cli(command, run, *arguments).code == 0
    expected = result.read_bytes()
    result.unlink()
    AuditFolder(str(run)).delete("audit/sample.parquet")
    monkeypatch.setattr(f"pipelines.{command}.spread", spread)
    assert (cli(command, run, *arguments).code, result.exists()) == (1, False)
    assert "resuming; 3 of 7" in cli(command, run, *arguments).err
    assert (result.read_bytes(), len(done)) == (expected, len(set(done)))


def test_parts_are_a_dataset_and_those_of_another_selection_go(cli, run, monkeypatch):
    monkeypatch.setattr(parts, "BATCHES", 2)
    for options, pages in (((), 44), (("--min-score", 0.9), 20)):
        assert cli("export", run, run.parent / "found", "--parts", *options).code == 0
        files = list((run.parent / "found" / "conversations-parts").iterdir())
        assert (len(files), len(pl.read_parquet(files))) == (3, pages)
    cli("export", run, run.parent / "found").refused("another form")


def test_ray_scans_groups_draws_and_exports_a_corpus(cli, cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.scan.Flow", crawls.KnownFlow)
    corpus, run = crawls.write_corpus(tmp_path / "corpus", shards=3), tmp_path / "run"
    options = ("--classifier", crawls.write_classifier(tmp_path / "classifier"), "--language", "all", "--dedup", "off")
    assert cli("scan", corpus, *options, "--by", "host", "--out", run).code == 0
    assert read_json(run / "crawl" / "prevalence.json")["groups"]["host"]["count"] == 5
    label(cli, run)
    assert kinds(exported(cli, run)) == {"talk": 9, "missed": 3}
    # Ray Data logs that it was stopped, to a stream that an earlier test may have closed.
    monkeypatch.setattr("logging.raiseExceptions", False)
    next((run / "crawl" / "pages").iterdir()).write_bytes(b"cut")
    cli("export", run, tmp_path / "found").refused("is damaged")
