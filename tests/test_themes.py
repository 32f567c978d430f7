import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from benchmarks import segmentation
from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.settings import Domain
from conv_attn.errors import UserError
from conv_attn.models.checkpoints import Checkpoint, find_checkpoint
from conv_attn.report.themes import theme_tables
from conv_attn.runs.run import RunFolder
from conv_attn.runs.units import committed_units
from conv_attn.themes import files as store
from conv_attn.themes.analysis import Analysis
from conv_attn.themes.clusters import name_themes
from conv_attn.themes.encoder import Encoder
from conv_attn.themes.files import THEMES
from conv_attn.themes.graph import Graph, interdependency
from conv_attn.themes.intervals import Estimate, share_interval
from conv_attn.themes.passages import Passage, cut_passage, plain_words
from conv_attn.themes.run import ThemesRun
from conv_attn.themes.segments import PENALTY, SHORTEST_BLOCKS, Segments, find_cuts, split
from conv_attn.themes.settings import ThemesSettings
from pipelines.placement import Node
from pipelines.themes import ThemesStage
from tests.helpers import MINILM, ROOT, SAMPLE, read_jsonl, stamps, write_jsonl

TOPICS = {
    "food": "bread butter onion garlic soup oven flour sugar",
    "space": "planet orbit rocket comet galaxy moon telescope star",
    "law": "judge court jury verdict lawyer trial appeal witness",
}


def graph(paths, themes, groups=None):
    """Documents of 1,000 words, each a list of themes."""
    document = np.repeat(range(len(paths)), [len(path) for path in paths])
    words = np.concatenate([np.diff(np.linspace(0, 1000, len(path) + 1).astype(int)) for path in paths])
    return Graph(themes, np.concatenate(paths), document, np.array(groups or range(len(paths)))[document], words)


def test_eq_5_in_closed_form():
    assert interdependency(np.ones((7, 7))) == 1
    assert interdependency(9 * np.eye(4)) == 0
    assert interdependency(np.roll(np.eye(5), 1, axis=1)) == 1 / 4
    # Neither a theme that follows itself, nor the step from one document to the next, is a change.
    one = graph([[0, 1, 1, 0, 1], [2], [0, 1]], themes=4)
    assert one.adjacency().tolist() == [[0, 3, 0, 0], [1, 1, 0, 0], [0] * 4, [0] * 4]
    expected = {"interdependency": 4 / 12, "interdependency_binary": 2 / 12, "changes": 4 / 3, "cuts": 5 / 3}
    assert {name: tally.value for name, tally in one.tallies().items()} == pytest.approx(expected | {"themes_used": 3})
    assert one.tallies()["interdependency_binary"].counts.tolist() == [1, 0, 0]
    assert one.shares() == pytest.approx([0.3, 1.1 / 3, 1 / 3, 0])
    assert sum(side.value for side in one.overlap(graph([[0, 3]], themes=4))) == pytest.approx(0.3)


def test_with_stable_themes_the_interval_is_students_over_groups():
    changes = np.array([0, 3, 1, 5, 2, 2, 7, 4])
    paths = [[step % 2 for step in range(count + 1)] for count in changes]
    for groups, values in ((None, changes), ([0, 0, 1, 1, 2, 2, 3, 3], changes.reshape(4, 2).mean(1))):
        found = Estimate.of([graph(paths, 2, groups).tallies()["changes"]] * 3).interval()
        low, high = stats.t.interval(0.95, len(values) - 1, values.mean(), stats.sem(values))
        assert found == pytest.approx({"value": 3, "ci_low": max(0, low), "ci_high": high})


def test_an_unsteady_clustering_widens_the_interval():
    steady, other = (graph([path] * 30, 2).tallies()["changes"] for path in ([0, 1], [0, 0]))
    assert Estimate.of([steady] * 5).interval()["ci_high"] < 1.1
    unsteady = Estimate.of([steady, steady, other, steady, other])
    assert unsteady.interval()["ci_high"] > 2
    assert (unsteady - unsteady).interval()["ci_high"] < 0.1


def test_what_was_never_seen_is_not_certain():
    assert Estimate.of([graph([[0]] * 30, 3).tallies()["interdependency_binary"]] * 3).interval()["ci_high"] > 0
    assert share_interval(0, np.full(30, 1 / 30))["ci_high"] == pytest.approx(1 - 0.025 ** (1 / 30))


def simulated_domain(chance, documents, group_size, skew, cuts):
    """Thirty overlapping topics. A group has its own rate of cuts and its own favourite topic."""
    centres = np.random.default_rng(0).normal(size=(30, 12))
    popularity = np.arange(1, 31) ** skew / (np.arange(1, 31) ** skew).sum()
    domain = []
    for group in range(documents // group_size):
        rate, favourite = cuts * chance.gamma(4) / 4, chance.choice(30, p=popularity)
        for _ in range(group_size):
            count = 1 + chance.poisson(rate)
            topics = np.where(chance.random(count) < 0.5, favourite, chance.choice(30, count, p=popularity))
            points = centres[topics] + 0.4 * chance.normal(size=(count, 12)) + 0.4 * chance.normal(size=12)
            bounds = np.linspace(0, 1000, count + 1).astype(int).tolist()
            domain.append((Passage("", "", str(group), 0, ""), Segments(bounds, points)))
    return domain


def coverage(runs, documents, themes, group_size=1, repeats=20):
    """How often each figure's interval holds that figure's mean over all the runs. docs/themes.md quotes it."""
    chance, intervals = np.random.default_rng(1), defaultdict(list)
    for seed in range(runs):
        domains = {"a": simulated_domain(chance, documents, group_size, -1.5, 2.5)}
        domains["b"] = simulated_domain(chance, documents, 1, 0.0, 2.0)
        figures = Analysis.of(domains, themes, seed, repeats).figures(["b"])
        intervals["overlap"].append(figures["overlap"]["b"]["a"])
        for metric, difference in figures["differences"]["b"]["a"].items():
            intervals[f"{metric}, a - b"].append(difference)
            for name in domains:
                intervals[f"{metric}, {name}"].append(figures["domains"][name][metric])
    truths = {name: np.mean([one["value"] for one in found]) for name, found in intervals.items()}
    return {
        name: sum(bool(one["ci_low"] <= truths[name] <= one["ci_high"]) for one in found) / runs
        for name, found in intervals.items()
    }


def test_intervals_cover_over_fresh_documents_and_clusterings(monkeypatch):
    monkeypatch.setattr("conv_attn.themes.clusters.STARTS", 1)
    covered = coverage(runs=50, documents=48, themes=8, group_size=3, repeats=4)
    assert min(covered.values()) >= 0.86, covered
    assert 0.93 <= np.mean(list(covered.values())) < 0.995, covered


def test_cuts_are_the_exact_optimum_at_any_scale():
    def cost(blocks, cuts):
        scatter = sum(((part - part.mean(0)) ** 2).sum() for part in np.split(blocks, cuts))
        return scatter + len(cuts) * PENALTY * blocks.var(0, ddof=1).sum()

    every = (list(cuts) for count in range(5) for cuts in combinations(range(1, 10), count))
    allowed = [cuts for cuts in every if np.diff([0, *cuts, 10]).min() >= SHORTEST_BLOCKS]
    for seed in range(10):
        blocks = np.random.default_rng(seed).normal(size=(10, 2)).cumsum(0)
        assert find_cuts(blocks) == find_cuts(blocks / 20 + 1) == min(allowed, key=lambda cuts: cost(blocks, cuts))
    assert find_cuts(np.full((40, 8), 0.1)) == []


def test_pk_in_closed_form():
    assert segmentation.pk([500], [500]) == 0
    assert segmentation.pk([500], []) == pytest.approx(250 / 750)
    assert segmentation.pk([500], [510]) == pytest.approx(20 / 750)


@pytest.fixture(scope="module")
def minilm():
    return Encoder.load(find_checkpoint(MINILM))


def test_known_joins_beat_even_cuts(minilm):
    texts = [plain_words(record["text"]) for record in read_jsonl(SAMPLE / "web.jsonl")]
    ours, even = [], []
    for start, lengths in zip((0, 3, 6), ((60, 140, 90), (145, 55, 80), (70, 65, 150)), strict=True):
        pieces = [text[:length] for text, length in zip(texts[start:], lengths, strict=False)]
        *joins, words = np.cumsum([len(piece) for piece in pieces]).tolist()
        cuts = split(minilm, " ".join(word for piece in pieces for word in piece)).bounds[1:-1]
        ours.append(segmentation.pk(joins, cuts, words))
        even.append(segmentation.pk(joins, segmentation.even_cuts(len(joins), words), words))
    assert np.mean(ours) < 0.6 * np.mean(even), (ours, even)


def test_the_encoder_truncates_nothing_and_ignores_padding(minilm, monkeypatch):
    monkeypatch.setattr("conv_attn.themes.encoder.MAX_TOKENS", 32)
    start = "the " * 40
    food, space, short = minilm.embed([start + TOPICS["food"], start + TOPICS["space"], TOPICS["law"]])
    assert np.abs(food - space).max() > 1e-3
    tokens = minilm.tokenizer(TOPICS["law"], return_tensors="pt")
    mean = minilm.model(**tokens).last_hidden_state[0].mean(0).detach().numpy()
    assert short == pytest.approx(mean / np.linalg.norm(mean), abs=1e-5)


def test_turns_labels_and_punctuation_change_no_word():
    turns = (Turn("Ann", "Well , {vocalsound} it\u2019s"), Turn("Bo", "Yes."), Turn("Ann", '- "LATE"!'))
    assert cut_passage(Document("", "", turns), 4, "strip", 0).text == "well it's yes late"
    assert cut_passage(Document("", "", turns), 5, "strip", 0) is None
    assert plain_words("«Привет», हिन्दी। x\ud800") == ["привет", "हिन्दी", "x"]


def test_no_single_document_names_a_theme():
    segments = [(0, "a", ["the", "oven", "thing", *["secret"] * 50]), (0, "a", ["secret"])]
    segments += [(0, "b", ["the", "oven", "thing"]), *((1, name, ["moon", "thing"]) for name in "cde")]
    assert [words[:1] for words in name_themes(segments, 3)] == [["oven"], ["moon"], []]


class Counting:
    """An encoder that counts each topic's words, so that the right answer is known."""

    def embed(self, texts):
        counts = np.array([[sum(map(text.split().count, own.split())) for own in TOPICS.values()] for text in texts])
        return (counts + 1e-3) / np.linalg.norm(counts + 1e-3, axis=1, keepdims=True)


@pytest.fixture
def worked(monkeypatch):
    """Works through the units in this process, last first, and lists them."""
    done = []

    def work_through(units, task, kind, arguments, placement):
        worker = kind(*arguments)
        for unit in reversed(units):
            done.append(unit)
            yield unit, worker.work(task(unit))

    monkeypatch.setattr("pipelines.themes.work_through", work_through)
    monkeypatch.setattr("pipelines.themes.Encoder", SimpleNamespace(load=lambda *_: Counting()))
    monkeypatch.setattr("pipelines.themes.encoder_bytes", lambda _: 1)
    monkeypatch.setattr("conv_attn.themes.run.find_checkpoint", pinned)
    monkeypatch.setattr("conv_attn.models.checkpoints.Checkpoint.tokenizer", tokenizer_of)
    monkeypatch.setattr("conv_attn.themes.clusters.STARTS", 1)
    monkeypatch.setattr("conv_attn.runs.run.package_versions", dict)
    return done


pinned = cache(find_checkpoint)
tokenizer_of = cache(Checkpoint.tokenizer)


def domain(path, count, topics, words=100):
    """Each document has `words` words on each topic in turn."""
    chance = random.Random(path.name)
    texts = (" ".join(w for t in topics for w in chance.choices(TOPICS[t].split(), k=words)) for _ in range(count))
    records = [{"id": f"{path.stem}{i}", "team": f"t{i % 4}", "text": text} for i, text in enumerate(texts)]
    return Domain(sources=(str(write_jsonl(path, records)),))


@pytest.fixture
def settings(tmp_path):
    talk = domain(tmp_path / "talk.jsonl", 20, ["food", "space"])
    web = domain(tmp_path / "web.jsonl", 30, ["law"], words=260)
    return ThemesSettings(domains={"talk": talk, "web": web}, words=200, themes=3, samples=25)


def run_stage(settings, out):
    run = RunFolder.for_writing(str(out))
    stage = ThemesStage(settings, run.root)
    stage.check()
    if stage.pending:
        stage.place([Node(cpus=1)])
    stage.run()
    return run


def results(run):
    return [run.read(name) for name in (store.SUMMARY, store.SHARES, store.TRANSITIONS, store.SEGMENTS)]


def test_a_run_with_a_known_answer_on_equal_text(worked, settings, tmp_path):
    run = run_stage(settings, tmp_path / "run")
    summary = run.read_json(store.SUMMARY)
    assert run.stages()["themes"]["finished"]
    assert run.stages()["themes"]["inputs"]["encoder"]["name"] == MINILM
    difference = {metric: one["value"] for metric, one in summary["differences"]["web"]["talk"].items()}
    assert difference == pytest.approx(
        {"interdependency": 20 / 6, "interdependency_binary": 1 / 6, "changes": 5, "cuts": 5, "themes_used": 1}
    )
    assert summary["overlap"]["web"]["talk"]["value"] == 0

    number = {}
    for row in run.read_table(store.SHARES).to_pylist():
        (topic,) = (name for name, own in TOPICS.items() if set(row["words"]) == set(own.split()))
        assert row["share"] == (float(topic == "law") if row["domain"] == "web" else 0.5 * (topic != "law"))
        number[topic] = row["theme"]
    edge = {"domain": "talk", "from_theme": number["food"], "to_theme": number["space"], "count": 20}
    assert run.read_table(store.TRANSITIONS).to_pylist() == [edge]

    segments, words = run.read_table(store.SEGMENTS).to_pylist(), Counter()
    for row in segments:
        words[row["domain"], row["id"]] += row["stop"] - row["start"]
    assert set(words.values()) == {200}
    assert Counter(name for name, _ in words) == {"talk": 20, "web": 20}
    assert len({row["start"] for row in segments if row["domain"] == "web"}) > 5
    assert all("garlic" not in str(run.read_table(unit.name).to_pylist()) for unit in worked)

    headline = theme_tables(summary)[0]
    assert [row[0] for row in headline.rows] == ["talk", "web", "talk minus web"]
    assert headline.rows[2][1].startswith("+3.3")
    assert any("20 of the 25" in note and "in talk" in note for note in headline.notes)
    assert any("mostly use different themes" in note for note in headline.notes)


def test_a_run_resumes_and_extends_to_the_same_bytes(worked, settings, tmp_path):
    settings = replace(settings, words=150)
    whole = run_stage(settings, tmp_path / "whole")
    run = run_stage(replace(settings, samples=7), tmp_path / "run")
    lost = worked[-1]
    (tmp_path / "run" / lost.name).unlink()
    worked.clear()
    run_stage(settings, tmp_path / "run")
    assert sum(unit.stop - unit.start for unit in worked) == 40 - 7
    assert results(run) == results(whole)


def test_what_may_change_and_what_is_refused(worked, settings, tmp_path):
    out = tmp_path / "run"
    run = run_stage(settings, out)
    before = stamps(out / "themes" / "units")
    summary = run_stage(replace(settings, themes=2, baseline=("talk",), group_by="team"), out).read_json(store.SUMMARY)
    assert (len(summary["themes"]), list(summary["differences"]), summary["domains"]["web"]["groups"]) == (
        2,
        ["talk"],
        4,
    )
    assert stamps(out / "themes" / "units") == before

    for change in ({"words": 150}, {"seed": 1}, {"samples": 10}, {"markup": "keep"}):
        with pytest.raises(UserError, match=f"{next(iter(change))} was"):
            ThemesRun(replace(settings, **change), run, [])
    with pytest.raises(UserError, match=r"domains\.talk is gone"):
        ThemesRun(replace(settings, domains={"web": settings.domains["web"]}), run, [])
    first, second = (out / committed_units(run, THEMES, name)[0].name for name in ("talk", "web"))
    first.write_bytes(second.read_bytes())
    with pytest.raises(UserError, match="do not match its sample"):
        run_stage(settings, out)
    domain(tmp_path / "web.jsonl", 31, ["law"], words=260)
    with pytest.raises(UserError, match=r"domains\.web\.content was"):
        ThemesRun(settings, run, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "1 empty.*Check its sources"),
        ("too short", "no document of 200 words.*1 too short.*Lower --words"),
        ("今日は天気がいいですね。" * 500, "counted between spaces"),
        ("ሰላም ዓለም " * 200, "cannot read the domain 'odd'"),
    ],
    ids=["empty", "short", "unspaced", "unknown script"],
)
def test_an_unusable_domain_is_refused_before_any_write(worked, settings, tmp_path, text, message):
    odd = Domain(sources=(str(write_jsonl(tmp_path / "odd.jsonl", [{"text": text}])),))
    with pytest.raises(UserError, match=message):
        run_stage(replace(settings, domains=settings.domains | {"odd": odd}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_one_foreign_document_has_cautions_and_no_intervals(worked, settings, tmp_path):
    russian = Domain(sources=(str(write_jsonl(tmp_path / "ru.jsonl", [{"text": "хорошая погода " * 100}])),))
    run = run_stage(replace(settings, domains=settings.domains | {"ru": russian}), tmp_path / "run")
    summary = run.read_json(store.SUMMARY)
    assert {one["ci_low"] for one in summary["differences"]["web"]["ru"].values()} == {None}
    assert run.read_table(store.SHARES)["ci_high"].null_count == 9
    assert "(no interval)" in theme_tables(summary)[0].rows[0][1]
    assert sum("language of ru" in caution for caution in summary["cautions"]) == 1


def test_too_few_segments_for_the_themes(worked, settings, tmp_path):
    with pytest.raises(UserError, match="160 segments at most, too few for 161 themes"):
        run_stage(replace(settings, themes=161), tmp_path / "run")
    assert not worked
    with pytest.raises(UserError, match="3 distinct segments, too few for 4 themes"):
        run_stage(replace(settings, themes=4), tmp_path / "run")
    worked.clear()
    assert run_stage(settings, tmp_path / "run").stages()["themes"]["finished"]
    assert not worked


def test_the_model_must_be_an_encoder(settings, decoder, tmp_path):
    for model, message in ((decoder, "llama.* is not a BERT-family encoder"), (tmp_path / "none", "no model at")):
        with pytest.raises(UserError, match=message):
            run_stage(replace(settings, model=str(model)), tmp_path / "run")


def test_heavy_imports_are_lazy():
    code = "import json, sys, pipelines.themes, conv_attn.report.themes; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, check=True).stdout)
    assert not {"torch", "transformers", "sklearn", "ray"} & set(loaded)
