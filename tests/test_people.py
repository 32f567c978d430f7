"""Labels from a browser, from two people, and taken back."""

import pytest

from conv_attn.prevalence.audit.cells import Label
from conv_attn.prevalence.audit.files import AuditFolder
from conv_attn.prevalence.audit.people import Opinions
from tests import crawls
from tests.test_audit_run import TRUTH, is_talk, prevalence, rows_of, save
from tests.test_browser_sheet import labelling


@pytest.fixture
def run(scanned, tmp_path):
    return scanned(crawls.write_corpus(tmp_path / "corpus")).run


@pytest.fixture
def rows(cli, run):
    """Of a CSV sheet, rightly filled in."""
    assert cli("audit", run, "--sheet", run.parent / "sheet.csv").code == 0
    return [row | {"label": "yes" if is_talk(row["text"]) else "no"} for row in rows_of(run.parent / "sheet.csv")]


def hand_in(cli, run, rows, *options, name="filled.csv"):
    result = cli("audit", run, "--labels", save(run.parent / name, rows), *options)
    assert result.code == 0, result.err
    return result


def counting(run):
    return AuditFolder(str(run)).person_labels()


def test_labels_go_from_the_browser_to_the_estimate_and_can_be_taken_back(cli, run):
    sheet = run.parent / "sheet.html"
    assert cli("audit", run, "--sheet", sheet, "--size", 12).code == 0
    assert "score" not in sheet.read_text().lower()
    cli("audit", run, "--labels", sheet).refused("holds no label")
    with labelling(sheet) as tab:
        tab.enter("name", "Åsa")
        truth = {}
        for number in range(12):
            truth[tab["id"]] = is_talk(tab["text"])
            tab.label("authentic" if truth[tab["id"]] else "none")
            if number == 5:
                tab.page.reload()
        assert cli("audit", run, "--labels", tab.save()).code == 0
        assert {key: (one.yes, one.by) for key, one in counting(run).items()} == {
            k: (v, "Åsa") for k, v in truth.items()
        }
        assert prevalence(run)["audited"]["verified"]
        tab.press("u")
        assert "1 label is taken back" in cli("audit", run, "--labels", tab.save()).err
    assert [key for key, one in counting(run).items() if one.yes is None] == list(truth)[-1:]
    before = sheet.read_bytes()
    assert "stays as it is" in cli("audit", run, "--sheet", sheet).err
    assert sheet.read_bytes() == before


def test_a_label_is_corrected_or_withdrawn_and_a_blank_is_no_withdrawal(cli, run, rows):
    wrong = next(row for row in rows if row["label"] == "no")
    wrong["label"] = "yes"
    hand_in(cli, run, rows, "--labeller", "Ann")
    assert prevalence(run)["audited"]["value"] > TRUTH
    wrong["label"] = ""
    assert "write withdrawn" in hand_in(cli, run, rows, "--labeller", "Ann").err
    assert counting(run)[wrong["id"].lstrip("'")].yes
    wrong["label"] = "Withdrawn"
    hand_in(cli, run, rows)
    assert prevalence(run)["audited"]["gaps"] == 1
    wrong["label"] = "no"
    hand_in(cli, run, rows, "--labeller", "Ann")
    audited = prevalence(run)["audited"]
    assert (audited["value"], audited["gaps"], audited["between_people"]) == (pytest.approx(TRUTH), 0, [])


@pytest.mark.parametrize("at_once", [True, False])
def test_two_peoples_files_give_their_agreement(cli, run, rows, at_once):
    yeses, noes = ([row for row in rows if row["label"] == answer] for answer in ("yes", "no"))
    second = yeses[:8] + [row | {"label": "no"} for row in yeses[8:10]] + noes[:9] + [noes[9] | {"label": "yes"}]
    for _ in range(2):
        if at_once:
            result = hand_in(cli, run, rows, "--labels", save(run.parent / "b.csv", second), name="a.csv")
        else:
            hand_in(cli, run, rows, "--labeller", "Ann")
            result = hand_in(cli, run, second, "--labeller", "Bob")
        [pair] = prevalence(run)["audited"]["between_people"]
        assert (pair["pages"], pair["share"], pair["kappa"]) == (20, 0.85, pytest.approx(0.7))
        assert "People disagree on 3 pages" in " ".join(result.out.split())
    assert len(list((run / "audit" / "labels").iterdir())) == 2 - at_once
    settled = hand_in(cli, run, rows, *(() if at_once else ("--labeller", "Bob")), name="b.csv")
    assert "disagree" not in settled.out


def test_a_withdrawal_takes_back_only_ones_own_label_and_only_once(cli, run, rows):
    page, first = rows[0]["id"].lstrip("'"), [rows[0] | {"label": "withdrawn"}, *rows[1:]]
    hand_in(cli, run, rows, "--labeller", "Ann")
    assert "under another name" in hand_in(cli, run, first[:1], "--labeller", "Bob").err
    assert counting(run)[page].yes is not None
    hand_in(cli, run, first, "--labeller", "Ann")
    assert cli("audit", run, "--sheet", run.parent / "second.csv").code == 0
    hand_in(cli, run, rows[:1], "--labeller", "Ann")
    assert "later sheet" in hand_in(cli, run, first, "--labeller", "Ann").err
    assert counting(run)[page].yes is not None
    named = save(run.parent / "named.csv", [rows[0] | {"labeller": "ann"}])
    cli("audit", run, "--labels", named, "--labeller", "Ann").refused("Ann and ann")


def test_the_latest_answer_counts_and_a_withdrawal_leaves_the_other_persons():
    opinions = Opinions([("p", Label(False, "written", "Ann")), ("p", Label(False, None, "Bob"))])
    assert opinions.counting() == {"p": Label(False, "written", "Ann")}
    assert next(opinions.agreements())["kappa"] is None
    opinions.add("p", Label(True, None, "Bob"))
    assert opinions.counting()["p"].by == "Bob"
    opinions.add("p", Label(None, by="Bob"))
    assert opinions.counting()["p"].by == "Ann"


@pytest.mark.parametrize("ending", ["wet", "parquet"])
def test_labels_of_another_run_are_refused_though_its_files_have_the_same_names(cli, scanned, tmp_path, ending):
    runs = []
    for kind in ("talk", "play"):
        texts, path = [crawls.page_text(kind, n) for n in range(10)], tmp_path / kind / f"0.{ending}"
        if ending == "wet":
            crawls.write_shard(path, [("http://a.test/", text) for text in texts])
        else:
            crawls.write_rows(path, [{"text": text} for text in texts])
        runs.append(scanned(path, out=f"run-{kind}").run)
        assert cli("audit", runs[-1], "--sheet", tmp_path / f"{kind}.csv").code == 0
    filled = save(tmp_path / "talk.csv", [row | {"label": "yes"} for row in rows_of(tmp_path / "talk.csv")])
    cli("audit", runs[1], "--labels", filled).refused("run's")
    assert not counting(runs[1])
    assert cli("audit", runs[0], "--labels", filled).code == 0
