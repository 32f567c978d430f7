"""Scans of a dump on the three-node cluster while things break. Each must give what a clean scan gives."""

import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from conv_attn.prevalence.scan.files import LEDGER, PREVALENCE
from conv_attn.runs.folder import Folder
from conv_attn.warc.shards import list_shards
from tests import crawls
from tests.crawl_server import DUMP, crawl_server, write_dump
from tests.helpers import ROOT, upload, wait_until


@dataclass
class Dump:
    root: Path
    keys: list
    classifier: Path

    def command(self, mirror, out, *options):
        fixed = ("--language", "all", "--random-share", 0.1, "--classifier", self.classifier, "--dedup", "off")
        return [str(part) for part in ("scan", DUMP, "--mirror", mirror, "--out", out, *fixed, *options)]


@pytest.fixture
def dump(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.scan.Flow", crawls.KnownFlow)
    return Dump(tmp_path / "cc", write_dump(tmp_path / "cc"), crawls.write_classifier(tmp_path / "classifier"))


@pytest.fixture
def clean(cli, dump, tmp_path):
    """The results of a scan of the files themselves, in this process."""

    def run(*options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("pipelines.scan.ScanStage._stream", crawls.scan_here)
            patch.setattr("pipelines.dedup._shuffle", crawls.shuffle_here)
            assert cli(*dump.command(dump.root, tmp_path / "clean", *options)).code == 0
        return results(tmp_path / "clean")

    return run


def results(run):
    return [Folder(str(run)).read_json(name) for name in (LEDGER, PREVALENCE)]


def units(run):
    return Folder(str(run)).stamps("crawl/pages")


def test_503s_cut_connections_and_a_killed_actor(cli, dump, clean, bucket):
    plans = zip(dump.keys, [(503, 503), (503, "cut"), ("cut", "cut")], strict=False)
    faults, killed = {(key, number): one for key, plan in plans for number, one in enumerate(plan, 1)}, []

    def fault(key, number):
        if sum(name in dump.keys for name in server.asked) == 8 and not killed:
            wait_until(lambda: units(bucket))
            killed.append(max(crawls.scorers(), key=lambda one: one.create_time()).kill())
        return faults.get((key, number))

    with crawl_server(dump.root, fault) as server:
        result = cli(*dump.command(server.url, bucket, "--replicas", 1))
    assert (result.code, len(killed)) == (0, 1), result.err
    assert results(bucket) == clean()
    assert results(bucket)[0]["pages"] == 12 * 101
    assert [server.asked[key] for key in dump.keys] == [3] * 3 + [1] * 9


def test_a_node_is_removed_and_one_core_is_left_to_two_actors(cli, cluster, dump, clean, bucket):
    """The shards, the classifier and the run are on S3, and Ray Data deduplicates."""
    expected, mirror = clean("--dedup", "near"), upload(dump.root, f"{bucket}/cc")
    dump.classifier, run = upload(dump.classifier, f"{bucket}/classifier"), f"{bucket}/run"
    done_at_removal = []

    def remove():
        wait_until(lambda: units(run))
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        done_at_removal.append(len(units(run)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipelines.scan.Flow", crawls.flow_with(seconds=0.5))
        (remover := threading.Thread(target=remove)).start()
        try:
            result = cli(*dump.command(mirror, run, "--replicas", 2, "--dedup", "near"))
        finally:
            remover.join()
            cluster.add_worker()
    assert result.code == 0, result.err
    assert done_at_removal[0] < 12
    assert results(run) == expected
    assert expected[0]["duplicates"] == 11


DRIVER = """
import pipelines.scan, tests.crawls, jobs.cli
from conv_attn.runs import lock, status
pipelines.scan.Flow, status.BEAT_SECONDS, lock.RENEW_SECONDS = tests.crawls.KnownFlow, 0.3, 0.3
jobs.cli.main()
"""


def test_a_driver_is_watched_keeps_others_out_is_killed_and_is_rerun(cli, cluster, dump, clean, bucket, monkeypatch):
    released = threading.Event()

    def stall(key, _):
        if sum(name in dump.keys for name in server.asked) > 5:
            released.wait()

    def status():
        shown = cli("status", bucket, "--json")
        return json.loads(shown.out) if shown.code == 0 else {"scans": {DUMP: {"done": 0}}}

    with crawl_server(dump.root, stall) as server:
        command = dump.command(server.url, bucket, "--connections", 1)
        # Ray Data would keep the dead driver's cores from the tests that follow for three minutes.
        environment = os.environ | {"RAY_ADDRESS": cluster.address, "RAY_DATA_AUTOSCALING_REQUEST_EXPIRE_TIME_S": "12"}
        driver = subprocess.Popen([sys.executable, "-c", DRIVER, *command, "--replicas=1"], cwd=ROOT, env=environment)
        try:
            wait_until(lambda: len(units(bucket)) == 5 and status()["scans"][DUMP]["done"] >= 3)
            seen, text = status(), cli("status", bucket).out
            cli(*command).refused("Another command is writing", f"process {driver.pid}")
        finally:
            driver.send_signal(signal.SIGKILL)
            driver.wait()
            released.set()
        assert (seen["state"], seen["step"]["total"]) == ("running", 12)
        assert seen["scans"][DUMP]["counted"]["value"] == pytest.approx(7 / 101)
        assert all(words in text for words in ("an hour", "ETA", "6.93%", "node-hours"))

        before, _ = units(bucket), monkeypatch.setattr("conv_attn.runs.lock.LEASE_SECONDS", 1)
        assert cli(*command, "--replicas", 2).code == 0
    assert results(bucket) == clean()
    assert before.items() < units(bucket).items()
    assert Counter(server.asked[key] for key in dump.keys) == {1: 11, 2: 1}
    killed, last = status()["commands"]
    assert (killed["state"], last["state"]) == ("running", "finished")
    assert last["node_hours"] == pytest.approx(3 * (last["updated"] - last["started"]) / 3600)
    assert status()["used"]["core_hours"] == pytest.approx(2 / 3 * (killed["node_hours"] + last["node_hours"]))


def test_shards_that_keep_failing_are_set_aside_and_a_rerun_retries_them(cli, dump, clean, tmp_path, monkeypatch):
    crashes_reader, crashes_actor, raises, missing, crashes_once, breaks_gpu = dump.keys[:6]
    faults = {crashes_reader: "reading", crashes_actor: "scoring", raises: "raising", crashes_once: "committed"}
    faults[breaks_gpu] = "breaking"
    monkeypatch.setattr("pipelines.scan.Flow", crawls.flow_with(faults=faults, log=tmp_path / "tries"))
    run = tmp_path / "run"
    with crawl_server(dump.root, lambda key, number: 404 if (key, number) == (missing, 1) else None) as server:
        result = cli(*dump.command(server.url, run, "--replicas", 1))
        assert result.code == 1
        assert "Report:" in result.out
        ledger, prevalence = results(run)
        assert {one["shard"]: one["error"] for one in ledger["shards"]["failed"]} == {
            crashes_reader: "reading it failed 3 times (its worker died)",
            crashes_actor: "scoring it failed 3 times (its worker died)",
            raises: "reading it failed 3 times (ValueError: a parser choked)",
            missing: "the server answers HTTP 404",
        }
        tries = Counter((tmp_path / "tries").read_text().split())
        assert tries == {crashes_reader: 3, crashes_actor: 3, raises: 3, crashes_once: 1, breaks_gpu: 1}
        assert (prevalence["counted"]["pages"], prevalence["counted"]["hits"]) == (8 * 101, 8 * 7)
        assert "HTTP 404" in cli("status", run).out

        monkeypatch.setattr("pipelines.scan.ScanStage._stream", crawls.scan_here)
        assert cli(*dump.command(server.url, run)).code == 0
    assert results(run) == clean()
    assert not (run / "crawl" / "failures.json").exists()


def test_a_server_that_answers_403_to_everyone_for_20_minutes_costs_no_shard(cli, dump, clean, tmp_path, monkeypatch):
    (clock := crawls.FastClock(200)).use(monkeypatch)
    monkeypatch.setattr("conv_attn.runs.status.BEAT_SECONDS", 0.2)
    monkeypatch.setattr("conv_attn.runs.watch.QUIET_SECONDS", 1)
    run, refused, statuses = tmp_path / "run", [], []

    def fault(key, _):
        if len(server.asked) > 4 and clock() < (refused or [math.inf])[0] + 20 * 60:
            refused.append(clock())
            statuses.append(Folder(str(run)).read_json("status.json")["scans"][DUMP])
            return 403
        return "cut" if len(server.asked) == 4 and server.asked[key] == 1 else None

    with crawl_server(dump.root, fault) as server:
        result = cli(*dump.command(server.url, run, "--replicas", 1))
    assert result.code == 0, result.err
    assert results(run) == clean()
    assert refused[-1] - refused[0] > 15 * 60
    assert len(refused) < 120
    assert "Warning: scan: the server answers HTTP 403, and has served no request for" in result.err
    assert "waits for up to 60 minutes" in statuses[-1]["waiting"]
    assert "served no request" not in cli("status", run).out


def test_a_limit_that_outlasts_an_hour_stops_the_scan_and_a_forbidden_shard_only_itself(
    cli, dump, tmp_path, monkeypatch
):
    crawls.FastClock(2000).use(monkeypatch)
    run = tmp_path / "run"
    with crawl_server(dump.root, lambda key, _: 403 if key.endswith("warc.gz") else None) as server:
        result = cli(*dump.command(server.url, run, "--replicas", 1))
        assert result.code == 1
        assert "The scan stopped, because the server answers HTTP 403, and has served no request for" in result.err
        assert not (run / "crawl" / "failures.json").exists()

        # With one connection, a forbidden shard is all that is asked for, from the first request on.
        first = list_shards([DUMP], 0, str(dump.root))[0].name
        server.fault = lambda key, _: 403 if key == first else None
        crawls.FastClock(500).use(monkeypatch)
        assert cli(*dump.command(server.url, run, "--replicas", 1, "--connections", 1)).code == 1
    shards = results(run)[0]["shards"]
    assert (shards["done"], [one["shard"] for one in shards["failed"]]) == (11, [first])
    assert "HTTP 403" in shards["failed"][0]["error"]


def test_a_server_that_has_no_shard_stops_the_scan_early(cli, dump, tmp_path):
    write_dump(dump.root, kinds={}, segments=10, each=20)
    with crawl_server(dump.root, lambda key, _: 404 if key.endswith("warc.gz") else None) as server:
        result = cli(*dump.command(server.url, tmp_path / "run", "--replicas", 1))
    assert result.code == 1
    assert "stopped early, because 10 shards in a row failed: the server answers HTTP 404" in result.err
    assert max(server.asked.values()) == 1
    assert len(server.asked) < 100


def test_readers_wait_for_a_slow_scorer_and_max_hours_stops_the_run(cli, dump, tmp_path, monkeypatch):
    monkeypatch.setattr("pipelines.scan.Flow", crawls.flow_with(until=tmp_path / "stopped"))
    late = []

    def clock():
        """Two hours pass once the readers have had time to run ahead."""
        if not late and len(server.asked) > 3:
            late.append(time.time() + 2)
        return time.time() + 7200 * bool(late and time.time() > late[0])

    monkeypatch.setattr("conv_attn.runs.watch.time", type("Clock", (), {"time": staticmethod(clock)}))
    monkeypatch.setattr("conv_attn.runs.status.BEAT_SECONDS", 0.2)
    with crawl_server(dump.root) as server:
        result = cli(*dump.command(server.url, tmp_path / "run", "--replicas", 1, "--connections", 1, "--max-hours", 1))
    (tmp_path / "stopped").touch()
    assert result.code == 1
    assert "limit of 1 hours" in result.err
    # The listing, one shard for the reader and two for the replica.
    assert len(server.asked) == 1 + 3
    assert "limit of 1 hours" in cli("status", tmp_path / "run").out


def test_a_path_that_another_node_cannot_see_is_refused_at_the_start(cli, dump, tmp_path, monkeypatch):
    """/proc/self/cwd is this folder for the driver, and another one for the workers."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs Linux's /proc")
    monkeypatch.chdir(tmp_path)
    cli(*dump.command("/proc/self/cwd/cc", tmp_path / "run")).refused("cannot see /proc/self/cwd/cc/crawl-data")
    cli(*dump.command(dump.root, "/proc/self/cwd/run")).refused("cannot see /proc/self/cwd/run", "s3://")
    dump.classifier = "/proc/self/cwd/classifier"
    cli(*dump.command(dump.root, tmp_path / "run")).refused("cannot see /proc/self/cwd/classifier")
    cli(*dump.command(dump.root, tmp_path / "run", "--gpus", 1)).refused("1 GPU, and the cluster can give 0")
    assert not (tmp_path / "run" / "run.json").exists()
