import json
import shutil

import pytest
import torch
from huggingface_hub import constants

from conv_attn import load_run
from conv_attn.classifier.published import open_classifier
from conv_attn.errors import UserError
from jobs.study_file import validate_study
from pipelines.scan_flow import Flow
from tests import crawls
from tests.helpers import read_json
from tests.hub_server import Handler, hub_server

NAME = "hf:someone/talk"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with hub_server(crawls.write_classifier(tmp_path / "published", encoder=True), "hf_token") as server:
        monkeypatch.setenv("HF_TOKEN", "hf_token")
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        yield server


@pytest.fixture
def scan(cli, known_scores, tmp_path, monkeypatch):
    """With the real BERT."""
    monkeypatch.setattr(crawls, "KnownFlow", Flow)

    def run(classifier, out):
        # The tiny encoder has no head, and is given a random one.
        torch.manual_seed(0)
        return cli("scan", "sample:crawl", "--score-all", "--classifier", classifier, "--out", tmp_path / out)

    return run


def test_a_published_classifier_scores_as_its_folder_does_and_is_pinned(hub, scan, tmp_path):
    (hub.folder / "modeling.py").write_text("raise SystemExit")
    assert scan(NAME, "hub").code == scan(hub.folder, "folder").code == 0
    ours, theirs = (load_run(tmp_path / run).table("pages") for run in ("hub", "folder"))
    assert len(ours) == 17
    assert ours.equals(theirs)
    assert "modeling.py" not in hub.served
    pinned = read_json(tmp_path / "hub/run.json")["stages"]["scan"]["settings"]["classifier"]
    assert pinned == f"{NAME}@{hub.commit}"

    hub.commit, hub.folder = "b" * 40, crawls.write_classifier(tmp_path / "later", encoder=True, threshold=0.3)
    scan(NAME, "hub").refused("classifier was")
    assert scan(pinned, "hub").code == 0


def test_a_worker_needs_nothing_of_the_drivers_cache(hub, tmp_path, monkeypatch):
    classifier = open_classifier(NAME)
    revision = classifier.revision()
    shutil.rmtree(tmp_path / "cache")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "node"))
    with classifier.checkpoint(revision) as checkpoint:
        assert checkpoint.name.startswith(str(tmp_path / "node"))
        assert checkpoint.config().hidden_size == 16


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("classifier.json", None, "is not a classifier of conv-attn"),
        ("classifier.json", '{"labels": 2}', "is not a classifier of conv-attn"),
        ("classifier.json", json.dumps({"files": {"screen.npz": "", "../x": ""}}), "is not a classifier of conv-attn"),
        ("classifier.json", json.dumps({"files": {"screen.npz": ""}, "format_version": 99}), "Upgrade conv-attn"),
        ("screen.npz", None, "lacks screen.npz"),
        ("config.json", "{}", "config.json has changed since training"),
        ("config.json", None, "has no config.json"),
    ],
)
def test_a_model_that_is_not_ours_or_not_whole_gets_one_message(hub, scan, tmp_path, file, content, message):
    (hub.folder / file).write_text(content) if content else (hub.folder / file).unlink()
    scan(NAME, "run").refused(message)
    assert not (tmp_path / "run/run.json").exists()


def test_a_mirrors_plain_404_gets_that_message_too(hub, scan, monkeypatch):
    answer = Handler.answer
    monkeypatch.setattr(
        Handler,
        "answer",
        lambda self, status, headers, *rest: (
            self.send_error(404) if status == 404 else answer(self, status, headers, *rest)
        ),
    )
    (hub.folder / "classifier.json").unlink()
    scan(NAME, "run").refused("is not a classifier of conv-attn")


def test_a_name_needs_its_owner_and_is_never_what_the_study_trains():
    with pytest.raises(UserError, match="hf:OWNER/NAME"):
        open_classifier("hf:talk")
    stages = {"train": {"positive": "a", "negative": "b"}, "scan": {"sources": "c", "classifier": NAME}}
    assert validate_study({"out": "run"} | stages).find("scan", "classifier") == (NAME, None)
