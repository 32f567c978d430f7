"""Commands that need no Ray, and mistakes that are caught before it starts."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.start_up import COMMANDS
from conv_attn import UserError
from conv_attn.classifier.bert import Bert
from conv_attn.corpus.settings import Domain
from conv_attn.models.checkpoints import find_checkpoint
from conv_attn.models.decoders import load_decoder
from conv_attn.runs.run import RunFolder
from jobs.study_file import load_study
from tests import helpers
from tests.helpers import ROOT, write_jsonl, write_texts

VARIANTS = "out: run\nattention: {model: model, tokens: 50, domains: {web: web.jsonl}, variants: "


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, decoder):
    monkeypatch.chdir(tmp_path)
    write_texts(tmp_path / "web.jsonl", 5)
    (tmp_path / "model").symlink_to(decoder)
    (tmp_path / "nothing").mkdir()
    (tmp_path / "empty.jsonl").touch()
    (tmp_path / "a.warc").touch()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--domain talk=missing.jsonl", ["missing.jsonl", "does not exist"]),
        ("--domain talk=*.parquet", ["*.parquet", "holds no"]),
        ("--domain talk=nothing", ["nothing", "holds no"]),
        ("--domain talk=empty.jsonl", ["'talk' has no usable document"]),
        ("--domain talk=gs://bucket/key", ["not a local path or an s3:// URL"]),
        ("--domain talk", ["NAME=SOURCE"]),
        ("--tokens 200", ["5 too short", "--length natural"]),
        ("--tokens 257", ["257", "256 or fewer"]),
        ("--domain talk=~nobody-at-all/calls", ["does not exist"]),
        ("--speakers drop", ["would change nothing"]),
        ("--turns shuffled", ["would change nothing"]),
        ("--group-by team", ["no value of 'team' in any domain"]),
        ("--group-by folder", ["no two folders"]),
        ("--samples 0", ["samples must be at least 1"]),
        ("--baseline code", ["'code' is not a domain"]),
        ("--text-column body", ["neither 'body' nor 'turns'"]),
        ("--gpus-per-replica 0", ["at least 1"]),
        ("--model nothing", ["no model at 'nothing'"]),
        ("--model not/a/name", ["not/a/name"]),
        ("--out web.jsonl/run", ["not a writable folder"]),
    ],
)
def test_attention_mistakes(cli, tmp_path, options, words):
    base = ["attention", "--model", "model", "--domain", "web=web.jsonl", "--tokens", "50", "--out", "run"]
    cli(*base, *options.split()).refused(*words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("scan missing.warc --classifier model --out run", ["missing.warc"]),
        ("scan a.warc web.jsonl --classifier model --out run", ["Scan them apart"]),
        ("scan a.warc --classifier model --out run", ["not a classifier"]),
        ("scan a.warc --classifier model --language english --out run", ["'english' is unknown"]),
        ("train --positive web.jsonl --negative web.jsonl --base-model model --out run", ["no padding token"]),
        ("train --positive web.jsonl --negative web.jsonl --base-model model --out model", ["holds other files"]),
        (
            f"train --positive empty.jsonl --negative web.jsonl --base-model {helpers.MINILM} --out run",
            ["positive", "0 usable"],
        ),
        ("run missing.yaml", ["missing.yaml", "demo"]),
        ("run demo --set attention.sample=3", ["attention.sample", "Did you mean 'samples'"]),
        ("run demo --set samples", ["KEY=VALUE"]),
        ("init thesis", ["no built-in study"]),
        ("explain web.jsonl --model model --layer 2 --head 0 --out a.html", ["2 layers", "0 to 1"]),
        ("explain web.jsonl --model model --layer 0 --head 4 --out a.html", ["4 heads", "0 to 3"]),
        ("explain web.jsonl --model model --layer -1 --head 0 --out a.html", ["layer must be at least 0"]),
        ("explain web.jsonl --model model --layer 0 --head 0 --out web.jsonl", ["an HTML file"]),
        ("explain web.jsonl --model model --layer 0 --head 0 --id 77 --out a.html", ["no document '77'"]),
        ("explain empty.jsonl --model model --layer 0 --head 0 --out a.html", ["no usable text"]),
        ("themes --domain web=missing.jsonl --out run", ["missing.jsonl"]),
        ("report nothing", ["not a run folder"]),
        ("preview empty.jsonl", ["no usable text"]),
        ("preview a.warc", ["cannot be read", "no record"]),
    ],
)
def test_other_mistakes(cli, command, words):
    cli(*command.split()).refused(*words)


@pytest.mark.parametrize(
    ("study", "words"),
    [
        ("out: run\natention: {}", ["'atention'", "Did you mean 'attention'"]),
        ("out: run\nattention: {model: m, domains: {web: {sources: a, column: b}}}", ["attention.domains.web.column"]),
        ("out: run\nattention: {domains: {web: a}}", ["lacks attention.models"]),
        ("out: run\nattention: {model: m, domains: {web: a}, samples: true}", ["attention.samples", "integer"]),
        ("out: run\nattention: {model: m, domains: {web: a}, length: long}", ["attention.length", "'natural'"]),
        ("out: run\nattention: {model: m, domains: {web: []}}", ["web", "must not be empty"]),
        ("out: run\nattention: {model: a, models: [b], domains: {web: a}}", ["both `model` and `models`"]),
        ("out: run\nattention: {models: [], domains: {web: a}}", ["models must not be empty"]),
        ("out: run\nattention: {models: [a, b], revision: x, domains: {web: a}}", ["belongs to one model"]),
        ("out: run\nattention: {models: [model, ./model], domains: {web: web.jsonl}}", ["listed twice"]),
        (VARIANTS + "{x: {dtype: float16}}}", ["unknown key", "attention.variants.x.dtype"]),
        (VARIANTS + "{x: {length: matched}}}", ["'x' changes nothing"]),
        (VARIANTS + "{main: {seed: 1}}}", ["cannot be called 'main'"]),
        (VARIANTS + "{x: {baseline: code}}}", ["variant 'x'", "'code' is not a domain"]),
        (VARIANTS + "{x: {turns: shuffled}}}", ["variant 'x'", "would change nothing"]),
        (VARIANTS + "{x: {tokens: 300}}}", ["variant 'x'", "256 or fewer"]),
        ("out: run\nattention: {model: m, domains: {web: a}}\nthemes: {domains: [talk]}", ["lists 'talk'"]),
        ("out: run\nattention:\n  model: m\n  domains:\n    web: a\n    web: b", ["line 6", "duplicate key"]),
        ("out: run\ntrain: {recipe: usual}", ["train.recipe", "'standard'"]),
        ("attention: {model: m, domains: {web: a}}", ["no run folder"]),
        ("out: run", ["no stage"]),
        ("- a", ["not a study"]),
        ("out: [", ["not valid YAML"]),
    ],
)
def test_study_mistakes(cli, tmp_path, study, words):
    (tmp_path / "study.yaml").write_text(study)
    cli("run", "study.yaml").refused(*words)


def test_a_late_stages_mistake_stops_the_study_before_the_first_starts(cli, tmp_path):
    cli("run", "demo", "--set", "attention.model=model", "--set", "attention.tokens=999").refused("256 or fewer")
    assert not (tmp_path / "runs" / "demo" / "classifier").exists()


def test_a_relative_run_folder_is_refused_in_a_job(cli, monkeypatch):
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    cli("run", "demo").refused("'runs/demo'", "absolute path")


@pytest.mark.parametrize(
    ("status", "code", "words"), [(401, "GatedRepo", "is gated"), (404, "RepoNotFound", "spelling")]
)
def test_a_model_that_the_hub_refuses(tmp_path, status, code, words):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        hub_only = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_TOKEN": "",
            "HF_HUB_OFFLINE": "0",
        }
        arguments = ["attention", "--model", "some/model", "--domain", "web=web.jsonl", "--out", "run"]
        result = subprocess.run(
            [sys.executable, "-m", "jobs", *arguments], env=os.environ | hub_only, capture_output=True, text=True
        )
        hub.shutdown()
    [message] = result.stderr.splitlines()
    assert result.returncode == 2
    assert all(word in message for word in ("some/model", words, "HF_TOKEN"))


def test_a_checkpoint_with_parts_missing_is_refused(tmp_path, decoder):
    helpers.tiny_decoder("llama").model.save_pretrained(tmp_path / "headless")
    with pytest.raises(UserError, match=r"lacks weights, such as lm_head"):
        load_decoder(find_checkpoint("headless"))
    encoder = helpers.tiny_decoder("bert", intermediate_size=48)
    encoder.config.num_hidden_layers = 3
    encoder.save_pretrained(tmp_path / "shallow")
    with pytest.raises(UserError, match=r"lacks weights, such as bert\.encoder\.layer\.2"):
        Bert.load(find_checkpoint("shallow"), "cpu")
    helpers.tiny_decoder("gpt2").save_pretrained(tmp_path / "untokenized")
    with pytest.raises(UserError, match="untokenized"):
        find_checkpoint("untokenized").tokenizer()
    (shutil.copytree(decoder, tmp_path / "cut") / "model.safetensors").write_bytes(b"cut off")
    with pytest.raises(UserError, match="cannot load"):
        load_decoder(find_checkpoint("cut"))


def test_short_forms_and_overrides(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "scan: {sources: a, classifier: c, language: no, random_share: 1e-3}\n"
        "attention: {models: [m], baseline: a, domains: {a: x, b: [y, z], c: {sources: w, text_column: body}}}"
    )
    study = load_study(
        "study.yaml", "run", ["attention.samples=7", "attention.domains.a.text_column=t", "attention.domains.d=v"]
    )
    assert (study.out, study.scan.language, study.scan.random_share) == ("run", "no", 0.001)
    assert (study.attention.models, study.attention.samples, study.attention.baselines) == (("m",), 7, ("a",))
    assert list(study.attention.domains.values()) == [
        Domain(sources=("x",), text_column="t"),
        Domain(sources=("y", "z")),
        Domain(sources=("w",), text_column="body"),
        Domain(sources=("v",)),
    ]


def test_init_copies_a_study_and_never_overwrites(cli):
    assert cli("init", "demo").code == 0
    assert load_study("demo.yaml") == load_study("demo")
    cli("init", "demo").refused("demo.yaml", "exists")


def test_preview(cli, tmp_path):
    write_jsonl(
        tmp_path / "a.jsonl", [{"id": 7, "turns": [{"speaker": "A", "text": "Hi {gap} \x1b[2J"}]}, {"text": ""}]
    )
    result = cli("preview", "a.jsonl", "--json", "--speakers", "anonymous")
    assert [json.loads(line) for line in result.out.splitlines()] == [{"id": "7", "text": "Speaker 1: Hi \x1b[2J"}]
    assert "1 empty" in result.err
    assert "A: Hi \\x1b[2J" in cli("preview", "a.jsonl").out
    assert len(cli("preview", "sample:crawl", "--json").out.splitlines()) == 17


def test_a_run_folder_inside_a_source_is_no_input(cli, tmp_path):
    write_texts(tmp_path / "texts" / "a.jsonl", 2)
    write_texts(tmp_path / "texts" / "run" / "attention" / "b.jsonl", 3)
    RunFolder(str(tmp_path / "texts" / "run")).record("attention", {})
    result = cli("preview", "texts", "--json")
    assert len(result.out.splitlines()) == 2
    assert "is a run folder" in result.err
    for damaged in ("run.json", "status.json"):
        (tmp_path / "texts" / "run" / damaged).write_bytes(b"")
    assert cli("preview", "texts", "--json").out == result.out


def test_the_command_imports_neither_ray_nor_torch_until_it_needs_them():
    script = "import sys, jobs.cli, jobs.execute, jobs.preview; print(sorted({'ray', 'torch'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_a_refused_setting_wait_for_no_large_import(command):
    ended = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jobs", *command.split()], capture_output=True, text=True, cwd=ROOT
    )
    imported = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert (ended.returncode, "typer" in imported) == (COMMANDS[command], True)
    assert not imported & {"matplotlib", "pyarrow", "ray", "scipy", "torch", "transformers"}


def test_an_override_may_replace_a_table_that_has_an_unknown_key(tmp_path):
    (study := tmp_path / "study.yaml").write_text("out: run\naudit: {sheet: a.csv}\nthemes: {bad: 1}")
    assert list(load_study(str(study), None, ["themes=null"]).stages) == ["audit"]
