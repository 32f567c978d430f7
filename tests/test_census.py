"""The warning about a source whose conversations mostly have one turn or one speaker."""

import json

import pytest

from conv_attn import measure_attention
from conv_attn.corpus.reading import MONOLOGUES
from conv_attn.corpus.sampling import draw, reading_cautions
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus
from tests.crawl_server import crawl_server
from tests.helpers import byte_tokenizer, read_jsonl, tiny_decoder


def written(path, *casts):
    """A conversation for each cast, with a turn for each of its speakers."""
    records = (
        {
            "turns": [
                {"speaker": who, "text": " ".join(f"Point {talk}{turn}{point}." for point in range(20))}
                for turn, who in enumerate(cast)
            ]
        }
        for talk, cast in enumerate(casts)
    )
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize(
    ("casts", "counted"),
    [
        (["A", "AAA", "AB"], 2),
        ([[None], ["A", "[stage direction]", "A"], "AB"], 2),
        (["A", "AB"], 0),
        ([[None, None]], 0),
    ],
    ids=["one turn or speaker", "unknown or directed", "only half", "unknown speakers"],
)
def test_most_must_be_monologues(tmp_path, casts, counted):
    corpus = Corpus(Domain(sources=(str(written(tmp_path / "calls.jsonl", *casts)),)))
    cautions = list(reading_cautions("talk", draw(corpus, 9, 0, "", str)))
    assert cautions == [f"talk, in calls.jsonl: {MONOLOGUES} ({counted})."] * bool(counted)


def test_each_source_is_judged_alone_and_a_private_one_is_not_named(tmp_path, caplog):
    sources = [written(tmp_path / "good.jsonl", *["AB"] * 5), written(tmp_path / "secret.jsonl", "A")]
    list(Corpus(Domain(sources=tuple(map(str, sources)), private=True)).documents())
    assert caplog.messages == [f"source-2: {MONOLOGUES}."]


def test_preview_warns_even_if_it_reads_only_the_first_few(tmp_path, cli):
    with crawl_server(tmp_path / "served") as server:
        server.root.mkdir(exist_ok=True)
        path = written(server.root / "calls.jsonl", *"ABCDEF")
        assert f"{MONOLOGUES} (6 times)" in cli("preview", path).err
        assert f"{MONOLOGUES} (3 times)" in cli("preview", f"{server.url}/calls.jsonl").err


def test_attention_warns_and_keeps_the_caution(tmp_path, cli, no_ray, no_tsne, decoder):
    alone, together = written(tmp_path / "alone.jsonl", *"ABCDEF"), written(tmp_path / "two.jsonl", *["AB"] * 6)
    domains = ["--domain", f"talk={alone}", "--domain", f"other={together}"]
    result = cli("attention", "--model", decoder, *domains, "--tokens", 32, "--out", tmp_path / "run")
    assert (result.code, f"alone.jsonl: {MONOLOGUES}" in result.err) == (0, True), result.err
    cautions = json.loads((tmp_path / "run/attention/summary.json").read_text())["cautions"]
    assert [one for one in cautions if MONOLOGUES in one] == [f"talk, in alone.jsonl: {MONOLOGUES} (6)."]


def test_the_python_api_warns(tmp_path, caplog, no_tsne):
    casts = {"alone": "ABCDEF", "together": ["AB"] * 6}
    domains = {name: read_jsonl(written(tmp_path / f"{name}.jsonl", *cast)) for name, cast in casts.items()}
    measure_attention(tiny_decoder("llama"), byte_tokenizer(), domains, tokens=32)
    assert [one for one in caplog.messages if MONOLOGUES in one] == [f"alone: {MONOLOGUES}."]


def test_a_classifier_keeps_the_notice(tmp_path):
    from conv_attn.classifier.settings import TrainSettings
    from conv_attn.classifier.sources import TrainingSources
    from conv_attn.classifier.splits import draw_splits

    (tmp_path / "web.jsonl").write_text("".join(json.dumps({"text": f"Page {n}."}) + "\n" for n in range(6)))
    positive = written(tmp_path / "calls.jsonl", *"ABCDEF")
    settings = TrainSettings(positive=(str(positive),), negative=(str(tmp_path / "web.jsonl"),))
    notices = draw_splits(TrainingSources(settings).by_role, settings).notices
    assert notices == [f"The positive class, in calls.jsonl: {MONOLOGUES} (6)."]
