"""A finished run with one file deleted, emptied or cut: no command gives another number. And a disk that is full."""

import errno
import os
import shutil
from pathlib import Path

import polars as pl
import pytest

from conv_attn import UserError, load_run
from conv_attn.io import disk
from conv_attn.runs.lock import locked
from tests import crawls
from tests.helpers import read_json, write_encoder, write_texts
from tests.test_audit_run import is_talk, rows_of, save

DAMAGES = {
    "deleted": Path.unlink,
    "emptied": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
}


def tables(run):
    loaded = load_run(run)
    return {name: loaded.table(name) for name in loaded.tables}


def same(first, second):
    return first.keys() == second.keys() and all(first[name].equals(second[name]) for name in first)


def one_of_each_kind(run):
    """The last file of each folder of like files, and every other file. A report is only written."""
    files = (path for path in sorted(run.rglob("*.*")) if path.is_file() and run / "report" not in path.parents)
    kinds = {path if len(path.relative_to(run).parts) < 3 else path.parent: path for path in files}
    return list(kinds.values())


def check_every_file(run, damage, readers, rerun):
    """A reader gives its clean result or names the file. Then the stages repair the run, or say how to."""
    clean, expected = shutil.copytree(run, run.parent / "clean"), [read() for read in readers]

    def check_repaired(path):
        rerun()
        assert all(same(read(), wanted) for read, wanted in zip(readers, expected, strict=True)), path

    for path in one_of_each_kind(run):
        DAMAGES[damage](path)
        for read, wanted in zip(readers, expected, strict=True):
            try:
                assert same(read(), wanted), path
            except UserError as error:
                assert path.name in str(error), path
                assert "labels" not in path.parts or "Delete" not in str(error)
        try:
            check_repaired(path)
        except UserError as error:
            assert path.name in str(error), path
            if path.name != "run.json":
                assert "Delete it" in str(error), path
                path.unlink()
                check_repaired(path)
        shutil.rmtree(run)
        shutil.copytree(clean, run)


def succeeding(result):
    if result.code == 2:
        raise UserError(result.err)
    assert result.code == 0, result.err
    return result


@pytest.fixture
def labelled(cli, scanned, tmp_path):
    """The scan's arguments and its run, with a person's labels."""
    corpus = crawls.write_corpus(tmp_path / "corpus", shards=2)
    crawls.write_rows(corpus / "2.parquet", [*crawls.shard_rows(0)[:9], {"id": "empty", "url": "", "text": None}])
    run = scanned(corpus, "--by", "host").run
    succeeding(cli("audit", run, "--sheet", tmp_path / "sheet.csv"))
    rows = [row | {"label": "yes" if is_talk(row["text"]) else "no"} for row in rows_of(tmp_path / "sheet.csv")]
    succeeding(cli("audit", run, "--labels", save(tmp_path / "labels.csv", rows)))
    return (corpus, "--by", "host"), run


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_scan_and_its_audit(cli, scanned, labelled, tmp_path, damage):
    arguments, run = labelled

    def exports():
        for options in ((), ("--scores",)):
            succeeding(cli("export", run, tmp_path / "found", *options))
        return {path.name: pl.read_parquet(path) for path in (tmp_path / "found").glob("*.parquet")}

    def audited():
        succeeding(cli("audit", run, "--sheet", tmp_path / "next.csv"))
        return tables(run)

    def rerun():
        succeeding(scanned(*arguments))
        audited()

    check_every_file(run, damage, [lambda: tables(run), exports, audited], rerun)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("stage", ["attention", "themes"])
@pytest.mark.usefixtures("no_ray", "no_tsne")
def test_attention_and_themes(cli, decoder, tmp_path, stage, damage):
    files = {name: write_texts(tmp_path / f"{name}.jsonl", 3, f"{name}. ", 2000) for name in ("web", "talk")}
    own = (
        (decoder, "--tokens", 8)
        if stage == "attention"
        else (write_encoder(tmp_path / "encoder"), "--themes", 2, "--words", 200)
    )
    domains, run = (f"--domain={name}={path}" for name, path in files.items()), tmp_path / "run"
    succeeding(cli(*(command := (stage, "--model", *own, *domains, "--out", run))))
    check_every_file(run, damage, [lambda: tables(run)], lambda: succeeding(cli(*command)))


@pytest.mark.parametrize("damage", ["deleted", "cut"])
def test_labels_without_a_sound_copy_are_never_to_be_deleted(cli, labelled, tmp_path, damage):
    _, run = labelled
    expected = read_json(run / "crawl" / "prevalence.json")
    for folder in ("labels", "spare/labels"):
        DAMAGES[damage](run / "audit" / folder / "000001.parquet")
    result = cli("export", run, tmp_path / "found")
    result.refused("labels/000001.parquet", "cannot be computed again", "000001.parquet.lost")
    assert "Delete" not in result.err
    (run / "audit" / "labels" / "000001.parquet.lost").touch()
    succeeding(cli("audit", run, "--labels", tmp_path / "labels.csv"))
    assert read_json(run / "crawl" / "prevalence.json") == expected


def test_a_run_without_its_whole_audit_folder_is_audited_afresh(cli, labelled, tmp_path):
    shutil.rmtree(labelled[1] / "audit")
    succeeding(cli("audit", labelled[1], "--sheet", tmp_path / "again.csv"))
    assert len(rows_of(tmp_path / "again.csv")) == len(rows_of(tmp_path / "sheet.csv"))


def test_a_run_without_a_list_of_its_files_still_notices_a_missing_unit(cli, labelled, tmp_path):
    _, run = labelled
    for path in (run / "crawl" / "committed.parquet", next((run / "crawl" / "pages").iterdir())):
        path.unlink()
    cli("export", run, tmp_path / "found").refused("holds 2 files, but the scan committed 3")


def test_a_full_disk_stops_the_scan_and_sets_no_shard_aside(cli, cluster, tmp_path, monkeypatch):
    def commit(flow, *given):
        from unittest import mock

        with mock.patch.object(os, "fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))):
            return crawls.KnownFlow.commit(flow, *given)

    monkeypatch.setattr("pipelines.scan.Flow", crawls.flow_with(commit=commit))
    options = ("--classifier", crawls.write_classifier(tmp_path / "classifier"), "--language", "all", "--replicas", 1)
    result = cli("scan", crawls.write_crawl(tmp_path / "crawl", 2), *options, "--out", tmp_path / "run")
    assert (result.code, "No space left on device" in result.err, "left out" in result.err) == (1, True, False)
    assert [path for path in (tmp_path / "run" / "crawl").rglob("*") if path.is_file()] == []


def test_an_export_clears_what_a_killed_one_left_and_nobody_elses(cli, labelled, tmp_path):
    found = tmp_path / "found"
    writers = [disk.writing(str(found / name)) for name in ("conversations.parquet", ".conversations-parts/a", "other")]
    for writer in writers:
        writer.__enter__()
    succeeding(cli("export", labelled[1], found))
    assert len(list(found.rglob("*.partial"))) == 1
    writers[-1].__exit__(None, None, None)
    assert sorted(path.name for path in found.iterdir()) == ["README.md", "conversations.parquet", "other"]


def test_status_sees_a_command_that_is_starting(cli, tmp_path):
    with locked(str(tmp_path / "run")):
        assert "a command is starting" in succeeding(cli("status", tmp_path / "run")).out
    cli("status", tmp_path / "run").refused("No run has begun")


@pytest.mark.usefixtures("report_files")
def test_no_control_character_reaches_the_methods(cli, labelled, tmp_path):
    _, run = labelled
    rows = [row | {"label": "no"} for row in rows_of(tmp_path / "labels.csv")]
    succeeding(cli("audit", run, "--labels", save(tmp_path / "other.csv", rows), "--labeller", "\x1b[2JAnn"))
    assert "\\x1b[2JAnn" in (run / "report" / "methods.txt").read_text()
