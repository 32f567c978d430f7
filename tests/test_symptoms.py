"""The cautions about documents that look misread. They are given as records, so that no reader's rules matter."""

import json
from pathlib import Path

import pytest

from benchmarks import misreadings
from conv_attn import measure_attention
from conv_attn.classifier.settings import TrainSettings
from conv_attn.classifier.sources import TrainingSources
from conv_attn.classifier.splits import draw_splits
from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.sampling import draw, reading_cautions
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus
from conv_attn.corpus.symptoms import INNER_LABELS, MARKUP, REPEATS, STAMPS, TIMED_LABELS, UNREAD_TURNS, symptoms
from tests.helpers import byte_tokenizer, read_json, tiny_decoder, write_jsonl

SAID = (
    "Did you find the spare key in the end?",
    "Yes, it was under the third flowerpot.",
    "I looked there twice on Monday.",
    "Well, somebody must have put it back.",
    "Could it have been the window cleaner?",
    "We should ask him when he comes again.",
)


def talk(label="{who}", said="{said}", speech=SAID):
    parts = ({"who": ("Ann", "Bo")[n % 2], "said": one, "n": n + 1} for n, one in enumerate(speech))
    return tuple(Turn(label.format(**one), said.format(**one)) for one in parts)


def lines(layout):
    return "\n".join(turn.text for turn in talk(said=layout))


def alone(*speech):
    return (Turn("", " ".join(speech)),)


def record(content, **fields):
    return fields | ({"text": content} if isinstance(content, str) else {"turns": [one._asdict() for one in content]})


def cautions(source, **settings):
    return list(reading_cautions("talk", draw(Corpus(Domain(sources=(str(source),), **settings)), 9, 0, "", str)))


@pytest.mark.parametrize(
    ("content", "symptom"),
    [
        (talk(said="{said} {said}"), REPEATS),
        (alone(*(f"{one} " * 3 for one in ("今天我们来修一支木桨", "首先需要一个大夹子"))), REPEATS),
        (alone(*[" ".join(SAID + tuple(one[::-1] for one in SAID))] * 2), REPEATS),
        (lines("{said}\n{said}"), REPEATS),
        ((*talk(), Turn("Ann", "Leeks. (00:41): Later, onions.")), STAMPS),
        ((*talk(), Turn("Ann", "Look. 14/03/2026, 09:14 it came.")), STAMPS),
        (talk(said="{said} {n}.5s"), STAMPS),
        (alone(*(f"0:1{n} {one}" for n, one in enumerate(SAID))), STAMPS),
        (talk(said='<font color="#fff">{said}</font>'), MARKUP),
        (talk(said=r"{{\an8}}{said}"), MARKUP),
        ('<?xml version="1.0"?>\n<tt><p>Hello.</p></tt>', MARKUP),
        (talk("p. m. - {who}"), TIMED_LABELS),
        (talk("{who} 0:0{n}"), TIMED_LABELS),
        (talk("{who}.{n}"), TIMED_LABELS),
        ((*talk(), Turn("Ann", "Can I see? Bo: Here it is.")), INNER_LABELS),
        (alone(lines("(speaker {n}) {said}")), INNER_LABELS),
        *(
            (lines(layout), UNREAD_TURNS)
            for layout in (
                "[{who}] {said}",
                "{who}.{n}: {said}",
                "{who}\n{said}",
                "0:0{n}\n{said}",
                "{n}000\t{who}\t{said}",
                "2026/3/14 下午9:0{n} <{who}> {said}",
                "{who} 0 minutes {n} seconds\n{said}",
            )
        ),
    ],
)
def test_a_wrong_reading_shows(content, symptom):
    assert symptoms(Document("", "", content)) == [symptom]


@pytest.mark.parametrize(
    "content",
    [
        (),
        "",
        talk(),
        lines("{said}"),
        talk("+7 912 345-67-8{n}", speech=SAID[:2]),
        talk("Speaker {n}"),
        talk(said="[00:00:0{n}] <i>{said}</i> {{vocalsound}}"),
        talk(speech=(*SAID, "No, no, no, no, no.", "Can you hear me? Can you hear me?")),
        talk(
            speech=("At 10:30?", "No, 9:15 or 11:00.", "He ran it in 2:03:59, see John 3:16.", "One thing: be early.")
        ),
        "\n".join(f"2026-03-14 09:00:0{n} {('INFO', 'WARN')[n % 2]}: opened /srv/{n}.db" for n in range(9)),
        "\n".join(f"{('Fixed', 'Added')[n % 2]}: You can now open file {n}." for n in range(9)),
        "\n".join(f"{('width', 'height')[n % 2]}: size_of(box, {n})" for n in range(9)),
    ],
)
def test_a_right_reading_does_not(content):
    assert symptoms(Document("", "", content)) == []


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("cases").glob("*.expected.txt")), ids=lambda p: p.name)
def test_the_right_reading_of_a_case_does_not(path):
    parted = (line.partition(": ") for line in path.read_text(encoding="utf-8").splitlines())
    turns = tuple(Turn(who, said) if said else Turn("", who) for who, _, said in parted)
    assert symptoms(Document("", "", turns)) == []


@pytest.fixture
def calls(tmp_path):
    write_jsonl(tmp_path / "calls/good.jsonl", [record(talk(speech=SAID[n:] + SAID[:n])) for n in range(6)])
    write_jsonl(tmp_path / "calls/may/bad.jsonl", [record(talk()), record(talk(said="{said} {said}"), id="call-7")])
    return tmp_path / "calls"


def test_preview_and_attention_name_the_file(calls, tmp_path, cli, no_ray, no_tsne, decoder):
    warning = f"Warning: calls, may/bad.jsonl at call-7: {REPEATS}."
    assert warning in cli("preview", calls).err
    result = cli(
        "attention", "--model", decoder, "--domain", f"talk={calls}", "--tokens", 32, "--out", tmp_path / "run"
    )
    assert (result.code, warning in result.err) == (0, True), result.err
    stored = read_json(tmp_path / "run/attention/summary.json")["cautions"]
    assert f"talk, in calls: {REPEATS} (1, in may/bad.jsonl at call-7)." in stored


def test_a_private_document_is_named_by_its_number(calls, caplog):
    (calls / "bad.json").write_text("{}")
    corpus = Corpus(Domain(sources=(str(calls),), private=True))
    [caution] = reading_cautions("talk", draw(corpus, 9, 0, "", str))
    assert f"{REPEATS} (1, in source-1/8)" in caution
    assert caplog.messages == [f"source-1/8: {REPEATS}."]
    assert not any(name in caution + json.dumps(corpus.account) for name in ("bad", "calls", "call-7", "may"))


def test_a_readers_doubt_names_its_first_files(tmp_path):
    for name in "abcde":
        (tmp_path / f"{name}.json").write_text('{"size": 1}')
    assert cautions(tmp_path)[0].endswith("was passed over (5, first in a.json, b.json and c.json).")


def test_a_limit_counts_no_document_twice(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [record(talk(said="{said} {said}"))] * 20)
    write_jsonl(tmp_path / "b.jsonl", [record(talk())])
    assert f"{REPEATS} (9, first in a.jsonl:1)" in cautions(tmp_path, max_read=10)[-1]


def test_texts_are_judged_by_their_file(tmp_path):
    labelled, prose = record(lines("{who}: {said}")), record(lines("{said}"))
    write_jsonl(few := tmp_path / "few.jsonl", [labelled] + [prose] * 40)
    write_jsonl(many := tmp_path / "many.jsonl", [prose, labelled] * 40)
    (code := tmp_path / "play.py").write_text(labelled["text"])
    assert cautions(many) == [f"talk, in many.jsonl: {UNREAD_TURNS} (40, first in many.jsonl:2)."]
    assert cautions(few) == cautions(code) == cautions(many, read_as="document") == []


def test_a_classifiers_look_alikes_may_have_labels(calls, tmp_path):
    write_jsonl(plays := tmp_path / "plays.jsonl", [record(lines(f"{{who}}: {{said}} {n}")) for n in range(6)])
    settings = TrainSettings(positive=(str(calls),), negative=(str(plays),))
    notices = draw_splits(TrainingSources(settings).by_role, settings).notices
    assert notices == [f"The positive class, in calls: {REPEATS} (1, in may/bad.jsonl at call-7)."]


def test_the_python_api_names_the_text(caplog, no_tsne):
    domains = {"talk": [record(talk()), record(talk(said="{said} {said}"))], "web": [lines("{who}: {said}")]}
    results = measure_attention(tiny_decoder("llama"), byte_tokenizer(), domains, tokens=32)
    assert f"talk, text 1: {REPEATS}." in caplog.messages
    assert f"talk, in its texts: {REPEATS} (1, in text 1)." in results.summary["cautions"]
    assert any("give it as `turns`" in one for one in results.summary["cautions"])


def test_the_benchmark_counts_and_lists(calls, capsys):
    found = misreadings.count(str(calls), "auto", show=True)
    assert (found.census.transcripts, found.cautioned) == (8, {REPEATS: 1})
    assert f"may/bad.jsonl at call-7: transcript; {REPEATS}" in capsys.readouterr().out
