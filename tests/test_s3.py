"""Sources, classifiers and run folders on S3, and the locks on folders."""

import gzip
import subprocess
import sys
import threading
from collections import Counter
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conv_attn import UserError
from conv_attn.errors import LostWorkError
from conv_attn.io import s3
from conv_attn.io.files import list_files
from conv_attn.runs import lock
from conv_attn.runs.folder import Folder
from conv_attn.runs.footers import Footers
from conv_attn.runs.watch import Watch
from tests import crawls
from tests.helpers import ROOT, read_json, upload, wait_until, write_texts


@pytest.fixture(params=["local", "s3"])
def folder(request, tmp_path):
    return Folder(str(tmp_path / "new" / "run") if request.param == "local" else request.getfixturevalue("bucket"))


@pytest.fixture
def quick_lease(monkeypatch):
    monkeypatch.setattr(lock, "RENEW_SECONDS", 0.05)


@pytest.mark.parametrize("source", ["", "a", "a/1.txt", "*.txt", "**/*.txt", "a*", "*/b/?.v", "a/**"])
def test_a_source_on_s3_has_the_files_of_the_same_local_one(bucket, tmp_path, source):
    names = ["0.txt", "a.txt", "a/1.txt", "a/b/2.txt", "a/b/3.v", "ab/4.txt", "a/.hidden/5.txt", "a/~$6.txt"]
    for name in [*names, "ab/run.json", "a/old/run.json", "a/old/crawl/7.txt"][: 9 if "**" in source else None]:
        Folder(str(tmp_path)).write(name, b'{"format_version": 1, "stages": {}}' if "old/run" in name else b"text")
    upload(tmp_path, bucket)
    local, remote = (
        [file.name for file in list_files(f"{root}/{source}", lambda path: path.suffix == ".txt", "texts")]
        for root in (tmp_path, bucket)
    )
    assert remote == local


def test_documents_read_alike_and_a_run_resumes_after_its_sources_moved(
    cli, no_ray, no_tsne, decoder, bucket, tmp_path
):
    texts = tmp_path / "texts"
    lines = write_texts(texts / "a.jsonl", 3).read_bytes()
    (texts / "b.jsonl.gz").write_bytes(gzip.compress(lines.replace(b"a", b"z")))
    pq.write_table(pa.table({"text": ["some words " * 20]}), texts / "c.parquet")
    (texts / "d é.txt").write_text("other words " * 20, encoding="utf-16")
    remote = upload(texts, f"{bucket}/texts")
    assert cli("preview", remote, "--json").out == cli("preview", texts, "--json").out
    assert len(cli("preview", remote, "--json").out.splitlines()) == 8

    def measure(source, out):
        result = cli("attention", "--model", decoder, "--tokens", 32, "--domain", f"web={source}", "--out", out)
        assert result.code == 0, result.err
        return result

    measure(texts, tmp_path / "run")
    assert f"Report: {bucket}/run/report/index.html" in measure(remote, f"{bucket}/run").out
    assert "8 of 8 windows are done" in measure(texts, f"{bucket}/run").err
    assert Folder(f"{bucket}/run").read_json("attention/summary.json") == read_json(
        tmp_path / "run/attention/summary.json"
    )


def test_a_scan_on_s3_is_audited_and_exported(cli, known_scores, bucket, tmp_path):
    crawl, classifier = crawls.write_crawl(tmp_path / "crawl", 2), crawls.write_classifier(tmp_path / "classifier")
    options = ("--classifier", upload(classifier, f"{bucket}/classifier"), "--language", "all")
    assert cli("scan", upload(crawl, f"{bucket}/crawl"), *options, "--out", f"{bucket}/run/").code == 0
    assert cli("audit", f"{bucket}/run", "--sheet", tmp_path / "sheet.csv").code == 0
    assert "Wrote 14 pages" in cli("export", f"{bucket}/run", f"{bucket}/found").out
    assert len(Folder(bucket).read_table("found/conversations.parquet")) == 14
    assert cli("preview", f"{bucket}/crawl", "--language", "all").out.count("--- http") == 3
    assert not Folder(bucket).exists("run/.lock")
    for namesakes in (upload(crawl, f"{bucket}/other"), crawl):
        cli("scan", namesakes, *options, "--out", f"{bucket}/run").refused("has changed")


def test_mistakes_about_s3_are_named(cli, bucket):
    cli("report", "s3://no-such-bucket/run").refused("NoSuchBucket")
    cli("report", f"{bucket}/none").refused("not a run folder")
    cli("status", f"{bucket}/none").refused("No run has begun")
    cli("preview", f"{bucket}/none").refused("does not exist")
    cli("report", "s3://").refused("s3://bucket/folder")
    cli("report", "gs://bucket/run").refused("s3://")


def test_a_write_that_breaks_off_leaves_the_old_file(folder):
    folder.write("file", b"old")
    with pytest.raises(KeyboardInterrupt), folder.writing("file") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert (folder.read("file"), folder.names("")) == (b"old", ["file"])


def test_a_folder_has_one_writer_and_its_lock_leaves_nothing(folder, quick_lease):
    with lock.locked(folder.root), pytest.raises(UserError, match="Another command is writing"):
        lock.locked(folder.root).__enter__()
    with lock.locked(folder.root):
        assert folder.exists(".lock")
    assert not folder.exists("")


def test_a_killed_holders_lock_blocks_nobody(tmp_path):
    hold = "import sys; from conv_attn.runs.lock import locked\nwith locked(sys.argv[1]): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, tmp_path], cwd=ROOT, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(UserError, match=f"process {holder.pid}"):
            lock.locked(str(tmp_path)).__enter__()
        holder.kill()
    with lock.locked(str(tmp_path)):
        assert str(holder.pid) not in (tmp_path / ".lock").read_text().split()[-1]


def test_a_holder_that_slept_through_its_lease_writes_no_more(bucket, quick_lease, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    sleeper, rival = lock.Lease(bucket), lock.Lease(bucket)
    with sleeper.held():
        Folder(bucket).write("file", b"first")
        with sleeper.renewing:
            (taking := threading.Thread(target=rival._take)).start()
            taking.join()
        with pytest.raises(LostWorkError, match="taken over"):
            Folder(bucket).write("file", b"second")
    assert Folder(bucket).read("file") == b"first"
    assert s3.get(rival.url)[1] == rival.stamp


def test_the_watch_outlives_its_errors_and_stops_a_command_whose_folder_was_taken(folder, monkeypatch):
    monkeypatch.setattr("conv_attn.runs.status.BEAT_SECONDS", 0.01)
    capacity = mock.Mock(side_effect=[Counter(), TimeoutError(), Counter(), lock.TakenOverError("taken"), Counter()])
    with pytest.raises(LostWorkError, match="taken"), Watch(folder, None, dict, capacity).running():
        wait_until(lambda: False)


def test_the_index_spares_reading_units_and_never_outlives_them(folder, monkeypatch):
    monkeypatch.setattr("conv_attn.runs.footers.UNITS_A_FILE", 3)

    def write(number, footer):
        folder.write_table(f"units/{number}.parquet", pa.table({"x": [footer]}), {"is": footer})

    for number in range(4):
        write(number, "old")
    assert Footers(folder, "units").save() == [{"is": "old"}] * 4
    write(1, "redone")
    write(4, "new")
    folder.delete("units/0.parquet")
    opened, read_footer = [], Folder.read_footer
    monkeypatch.setattr(Folder, "read_footer", lambda self, name: opened.append(name) or read_footer(self, name))
    expected = [{"is": one} for one in ("redone", "old", "old", "new")]
    assert Footers(folder, "units").read() == expected
    assert sorted(opened) == ["units/1.parquet", "units/4.parquet"]
    folder.write(f"units-index/{folder.names('units-index')[0]}", b"damaged")
    assert Footers(folder, "units").save() == expected
    assert len(folder.names("units-index")) == 1
