import gzip
import json
import random
import socket
from collections import Counter
from types import SimpleNamespace

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conv_attn.corpus.remote import hub_datasets
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus
from conv_attn.errors import LostWorkError, UserError
from tests.hub_server import DatasetHandler, hub_server

CARD = """---
configs:
- config_name: en
  data_files: [{split: train, path: "en/train.*.json.gz"}, {split: validation, path: "en/validation.*.json.gz"}]
- config_name: de
  data_files: [{split: train, path: "de/*.json.gz"}]
---
"""


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(records if isinstance(records, pa.Table) else pa.Table.from_pylist(records), path)
        return
    with fsspec.open(path, "wt", compression="infer") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)


def pages(name, count=5):
    return [{"text": f"{name} page {n}", "url": f"https://site{n % 2}.test/{n}"} for n in range(count)]


def meetings():
    """An utterance a row, with 16 MB of audio."""
    from datasets import Audio, Features, Value

    features = Features(dict.fromkeys(("meeting_id", "speaker_id", "text"), Value("string")) | {"audio": Audio()})
    rows = [
        {"meeting_id": f"m{n // 2}", "speaker_id": "AB"[n % 2], "text": f"turn {n}"}
        | {"audio": {"bytes": random.Random(n).randbytes(4 << 20), "path": "a.wav"}}
        for n in range(4)
    ]
    return pa.Table.from_pylist(rows, features.arrow_schema)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("hub")
    for shard in ("en/train.0", "en/train.1", "en/train.2", "en/validation.0", "de/train.0"):
        write(root / f"lab/web/{shard}.json.gz", pages(shard))
    (root / "lab/web/README.md").write_text(CARD)
    (root / "lab/web/.gitattributes").write_text("*.gz filter=lfs")
    (root / "lab/web/logo.png").write_bytes(b"\x89PNG")
    write(root / "lab/meetings/data/test-00000-of-00001.parquet", meetings())
    write(root / "gated/calls/calls.jsonl", pages("call"))
    write(root / "lab/scripted/data.jsonl", pages("script"))
    (root / "lab/scripted/scripted.py").write_text("")

    for shard in range(3):
        write(root / f"allenai/c4/en/c4-train.{shard:05}-of-01024.json.gz", pages(f"c4 {shard}", 20))
    write(root / "allenai/c4/en/c4-validation.00000-of-00008.json.gz", pages("held out"))
    write(root / "HuggingFaceFW/fineweb/sample/10BT/000_00000.parquet", pages("fineweb"))
    endings = ["java"] * 14 + ["py", "go", "rs", "c", "js", "md"]
    files = [
        {"content": f"code {n}", "path": f"src/{n}.{endings[n % 20]}", "repo_name": f"o/{n % 7}"} for n in range(500)
    ]
    write(root / "codeparrot/github-code/data/train-00000-of-01126.parquet", files)
    for shard in ("arxiv/train/arXiv_000", "open-web-math/train/shard-0000", "algebraic-stack/train/agda0000"):
        records = [{"text": f"{shard} {n}", "meta": meta} for n, meta in enumerate([{"a": 1}, "b", None])]
        write(root / f"EleutherAI/proof-pile-2/{shard}.jsonl.zst", records)
    with hub_server(root, "hf_token", DatasetHandler) as server:
        yield server


@pytest.fixture
def hub(served, monkeypatch, tmp_path):
    """The libraries read HF_ENDPOINT when they are imported, so what they made of it is set too."""
    import datasets
    from huggingface_hub import HfFileSystem, constants

    looked_up, look_up = [], socket.getaddrinfo

    def loopback_only(host, *rest, **options):
        looked_up.append(host)
        if host != "127.0.0.1":
            raise socket.gaierror(f"{host} is not the loopback address")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.setenv("CONV_ATTN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_ENDPOINT", served.url)
    monkeypatch.delenv("HF_TOKEN", raising=False)
    for module, name, value in [
        (constants, "ENDPOINT", served.url),
        (constants, "HUGGINGFACE_CO_URL_TEMPLATE", served.url + "/{repo_id}/resolve/{revision}/{filename}"),
        (constants, "HF_HUB_CACHE", str(tmp_path / "hub")),
        (constants, "HF_HUB_OFFLINE", False),
        (constants, "HF_HUB_DISABLE_TELEMETRY", False),
        (datasets.config, "HF_ENDPOINT", served.url),
        (datasets.config, "HUB_DATASETS_URL", served.url + "/datasets/{repo_id}/resolve/{revision}/{path}"),
        (datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets"),
        (datasets.config, "HF_HUB_OFFLINE", False),
        (datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr("huggingface_hub.utils._http.time", SimpleNamespace(sleep=lambda _: None))
    HfFileSystem.clear_instance_cache()
    hub_datasets._stream.cache_clear()
    served.commit, served.status, served.requests, served.sent = "a" * 40, None, [], 0
    yield served
    assert set(looked_up) <= {"127.0.0.1"}
    assert all("/datasets/" in path for _, path, _ in served.requests)


def corpus(source, **settings):
    return Corpus(Domain(sources=(source,), **settings))


def texts(source, **settings):
    return sorted(document.text() for document in corpus(source, **settings).documents())


def test_a_dataset_is_streamed_shard_by_shard_at_one_commit(hub):
    web = corpus("hf:lab/web:en", max_read=6)
    assert [part.name for part in web.sources[0].parts] == [f"en/train.{n}.json.gz" for n in range(3)]
    documents = list(web.documents())
    assert sorted(one.text() for one in documents) == [f"en/train.{s} page {n}" for s in range(3) for n in range(2)]
    assert len({one.id for one in documents}) == 6
    assert (web.sources[0].identity(), web.sources[0].max_read) == (f"lab/web@{hub.commit}:en:train", 50_000)
    assert all(f"/{hub.commit}/" in path for _, path, _ in hub.requests if "/resolve/" in path)
    assert texts("hf:lab/web:en:validation") == [f"en/validation.0 page {n}" for n in range(5)]


def test_utterances_become_conversations_and_their_audio_stays_on_the_server(hub):
    assert texts("hf:lab/meetings") == ["A: turn 0\nB: turn 1", "A: turn 2\nB: turn 3"]
    assert hub.sent < 8 << 20


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf:web", "Write it like hf:OWNER/NAME"),
        ("hf:lab/none", "'lab/none' is not on the Hub"),
        ("hf:lab/web@v9:en", "no such revision"),
        ("hf:gated/calls", "is gated. Accept its terms at http://127.0.0.1"),
        ("hf:lab/scripted", "made by a script.*hf://datasets/lab/scripted/"),
        ("hf:lab/web", "several configurations.*hf:lab/web:en, from: en, de"),
        ("hf:lab/web:fr", "no configuration 'fr'.*from: en, de"),
        ("hf:lab/web:en:test", "no split 'test'.*from: train, validation"),
        ("hf://models/lab/web", "Write it like hf://datasets/OWNER/NAME"),
        ("hf://datasets/lab/web/fr/*.json.gz", "names no file"),
        ("hf://datasets/lab/web/logo*", "no documents, only files such as logo.png"),
        ("preset:c4:v9", "no such revision"),
    ],
)
def test_what_cannot_be_read_is_refused_before_any_document(hub, source, message):
    with pytest.raises(UserError, match=message):
        corpus(source)


def test_a_token_opens_a_gated_dataset(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert texts("hf://datasets/gated/calls/calls.jsonl") == [f"call page {n}" for n in range(5)]


@pytest.mark.parametrize("source", ["hf://datasets/lab/web/en", "preset:c4"])
def test_an_outage_is_lost_work_whether_listing_or_reading(hub, source):
    listed, hub.status = corpus(source), 503
    with pytest.raises(LostWorkError, match="HTTP 503"):
        list(listed.documents())
    with pytest.raises(LostWorkError, match="HTTP 503"):
        corpus(source)


def test_files_folders_and_globs(hub):
    def names(pattern):
        [source] = corpus(f"hf://datasets/lab/web{pattern}").sources
        return [part.name.removesuffix(".json.gz") for part in source.parts], source.passed_over

    assert names("") == (["de/train.0", "en/train.0", "en/train.1", "en/train.2", "en/validation.0"], 2)
    assert names("/de/") == names("@main/de/train.0.json.gz") == (["de/train.0"], 0)
    assert names("/*/train.0.json.gz") == names("/**/train.0.*") == (["de/train.0", "en/train.0"], 0)
    assert texts("hf://datasets/lab/web/de") == [f"de/train.0 page {n}" for n in range(5)]
    assert texts("hf://datasets/lab/meetings/data/*.parquet") == ["A: turn 0\nB: turn 1", "A: turn 2\nB: turn 3"]
    before = corpus("hf://datasets/lab/web/de").identity()
    hub.commit = "b" * 40
    assert corpus("hf://datasets/lab/web/de").identity() != before


def test_a_streamed_preset_fetches_only_what_the_cache_lacks(hub):
    def downloads(**settings):
        hub.requests.clear()
        found = texts("preset:c4", **settings)
        return found, sum("/resolve/" in path for _, path, _ in hub.requests)

    few = [f"c4 {shard} page {n}" for shard in range(3) for n in range(2)]
    everything = sorted(f"c4 {shard} page {n}" for shard in range(3) for n in range(20))
    assert [downloads(max_read=6), downloads(max_read=6)] == [(few, 3), (few, 0)]
    assert [downloads(), downloads(), downloads(max_read=6)] == [(everything, 3), (everything, 0), (few, 0)]


def test_web_presets_are_grouped_by_host_on_request(hub):
    first = next(corpus("preset:fineweb", group_by="group", text_column="body").documents())
    assert (first.id, first.source, first.group) == ("fineweb/000_00000/0", "fineweb", "site0.test")
    assert next(corpus("preset:fineweb", group_by="team").documents()).group is None


def test_no_language_takes_over_the_code(hub):
    code = corpus("preset:github-code", group_by="group")
    documents = list(code.documents())
    assert Counter(one.id.rpartition(".")[2] for one in documents) == dict.fromkeys(
        ("java", "py", "go", "rs", "c", "js"), 20
    )
    assert code.skipped == {"not_code": 25, "common_language": 355}
    assert (documents[0].id, documents[0].group) == ("github-code/o/0/src/0.java", "o/0")


def test_mathematics_comes_from_both_subsets_of_prose(hub):
    sources = Counter(document.source for document in corpus("preset:proof-pile-2", max_read=6).documents())
    assert sources == {f"proof-pile-2/{subset}": 3 for subset in ("arxiv", "open-web-math")}


def test_the_source_code_of_proof_pile_can_still_be_named(hub):
    assert len(texts("hf://datasets/EleutherAI/proof-pile-2/algebraic-stack/train")) == 3


def test_odd_records_are_counted_skips_from_the_hub_and_from_the_cache(hub, tmp_path, monkeypatch):
    root = tmp_path / "other/EleutherAI/proof-pile-2"
    write(root / "open-web-math/train/shard-0000.jsonl.zst", pages("web", 9))
    write(shard := root / "arxiv/train/arXiv_000.jsonl.zst", [])
    write(root / "arxiv/train/arXiv_001.jsonl.zst", [])
    with fsspec.open(shard, "wb", compression="infer") as file:
        file.write(b'{}\n{"text": "a"}\nnull\n{"text": 7}\n{"text": "cut\n\xff\n{"text": "b\\ud800"}\n')
    monkeypatch.setattr(hub, "folder", tmp_path / "other")
    for _ in range(2):
        math = corpus("preset:proof-pile-2")
        papers = {one.id.partition("arXiv_")[2]: one.text() for one in math.documents() if "arxiv" in one.source}
        assert (papers, math.skipped) == ({"000/1": "a", "000/6": "b\ufffd"}, {"odd_record": 5})
        assert not math.account[0]["notes"]


@pytest.mark.parametrize(
    ("preset", "shard"),
    [
        ("c4", "allenai/c4/en/c4-train.00000-of-01024.json.gz"),
        ("github-code", "codeparrot/github-code/data/train-00000-of-01126.parquet"),
    ],
)
def test_a_dataset_with_other_columns_is_refused_early(hub, tmp_path, monkeypatch, preset, shard):
    write(tmp_path / "other" / shard, [{"body": "a", "path": "a.py", "repo_name": "o/r"}] * 500)
    monkeypatch.setattr(hub, "folder", tmp_path / "other")
    with pytest.raises(UserError, match=r"most of its first 101 records are odd .*no string '(text|content)'"):
        texts(f"preset:{preset}")


def test_a_cut_shard_is_an_error_and_is_not_remembered(hub, tmp_path, monkeypatch):
    shard = tmp_path / "other/allenai/c4/en/c4-train.00000-of-01024.json.gz"
    write(shard, pages("cut", 500))
    shard.write_bytes(gzip.compress(gzip.decompress(shard.read_bytes()))[:-100])
    monkeypatch.setattr(hub, "folder", tmp_path / "other")
    for _ in range(2):
        with pytest.raises(UserError, match=r"c4-train\.00000-of-01024\.json\.gz is not what its preset expects"):
            texts("preset:c4")
    assert not list((tmp_path / "cache").rglob("*.partial"))


def test_a_scan_reads_a_datasets_own_files_and_only_their_text(hub, scanned):
    ledger = scanned("hf:lab/web:en").ledger
    assert (ledger["shards"]["done"], ledger["pages"]) == (3, 15)
    assert scanned("hf://datasets/lab/web/de/*", out="files").ledger["pages"] == 5
    hub.sent = 0
    assert scanned("hf:lab/meetings", out="audio").ledger["pages"] == 4
    assert hub.sent < 6 << 20
    scanned("hf://datasets/lab/web/logo.png", out="none").refused("Parquet and JSON Lines", "logo.png")
