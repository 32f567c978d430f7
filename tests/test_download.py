import gzip
import io
import math
import random
from collections import Counter

import pytest
from botocore.exceptions import ClientError
from botocore.response import StreamingBody

from conv_attn import UserError
from conv_attn.errors import LostWorkError
from conv_attn.io import s3
from conv_attn.warc import download
from conv_attn.warc.download import DownloadError, open_stream
from conv_attn.warc.pace import Limit, Pace
from conv_attn.warc.pages import Tally, read_pages
from conv_attn.warc.shards import Failures, Shard, default_connections, list_shards
from conv_attn.warc.stream import DamagedShardError
from jobs.sample.crawl import compress, http_response
from tests.crawl_server import DUMP, crawl_server, shard_keys, write_listing

CONTENT = random.Random(0).randbytes(300_000)


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": staticmethod(slept.append)}))
    return slept


@pytest.fixture
def fetch(tmp_path, waits):
    (tmp_path / "file").write_bytes(CONTENT)

    def run(*faults, then=None):
        with crawl_server(tmp_path, lambda _, number: [*faults, *[then] * 99][number - 1]) as server:
            run.requests = server.requests
            with open_stream(f"{server.url}/file") as stream:
                return stream.read()

    return run


def test_overload_and_cuts_cost_no_byte_and_none_is_fetched_twice(fetch, waits):
    assert fetch(503, 429, "cut", 500, "cut") == CONTENT
    ranges = [headers["Range"] for _, headers in fetch.requests]
    assert ranges == [None, None, None, "bytes=150000-", "bytes=150000-", "bytes=225000-"]
    assert all(headers["User-Agent"].startswith("conv-attn") for _, headers in fetch.requests)
    assert len(set(waits)) == 5
    assert min(waits) >= 1


def test_cuts_without_end_are_survived_while_bytes_arrive(fetch):
    assert fetch(*(("cut", 10_000 * number) for number in range(1, 25))) == CONTENT


def test_a_server_that_ignores_range_gives_the_same_bytes(fetch):
    assert fetch("cut", "whole") == CONTENT


@pytest.mark.parametrize(
    ("faults", "then", "message", "requests"),
    [
        ((), 403, "HTTP 403", 1),
        ((), 404, "HTTP 404", 1),
        ((), 503, "HTTP 503, 10 times", 10),
        ((), ("cut", 1000), "after 1,000 of 300,000 bytes", 10),
        ((), "no length", "does not give its length", 1),
        (("cut",), "changed", "changed on the server", 2),
    ],
)
def test_what_cannot_be_had_is_an_error_after_few_requests(fetch, waits, faults, then, message, requests):
    with pytest.raises(DownloadError, match=message):
        fetch(*faults, then=then)
    assert len(fetch.requests) == requests
    assert max(waits, default=0) <= download.SHORTEST_WAIT + download.LONGEST_WAIT


@pytest.mark.parametrize("status", [403, 429, 503])
def test_common_crawls_rate_limit_is_waited_out_for_an_hour(tmp_path, waits, caplog, status):
    write_listing(tmp_path, DUMP, shard_keys())
    with crawl_server(tmp_path, lambda *_: status if sum(waits) < 20 * 60 else None) as server:
        assert len(list_shards([DUMP], 0, server.url)) == 12
        assert download.ATTEMPTS < len(server.requests) < 80
        assert caplog.text.count("That is a rate limit") == 1

        waits.clear()
        server.fault = lambda *_: status
        with pytest.raises(LostWorkError, match=f"HTTP {status}, and has for 60 minutes"):
            list_shards([DUMP], 0, server.url)
    assert 3600 <= sum(waits) <= 3661


def test_a_rate_limit_in_mid_file_uses_up_no_attempt(tmp_path, waits):
    write_listing(tmp_path, DUMP, [])
    (tmp_path / "crawl-data" / "file").write_bytes(CONTENT)
    faults = ["cut", *[403] * 30, *[500] * 8, None]
    with crawl_server(tmp_path, lambda _, number: faults[number - 1]) as server:
        assert open_stream(f"{server.url}/crawl-data/file").read() == CONTENT


def test_s3s_slow_down_is_waited_out_and_its_403_is_not(bucket, waits):
    with s3.writing(url := f"{bucket}/crawl-data/file") as file:
        file.write(CONTENT)
    statuses = [503] * 30 + [None, 403]

    def refuse(**_):
        if status := statuses.pop(0):
            raise ClientError({"Error": {"Code": "No"}, "ResponseMetadata": {"HTTPStatusCode": status}}, "GetObject")

    (events := s3.client(1).meta.events).register("before-call.s3.GetObject", refuse)
    try:
        assert open_stream(url).read() == CONTENT
        with pytest.raises(DownloadError, match="403"):
            open_stream(url).read()
    finally:
        events.unregister("before-call.s3.GetObject", refuse)
    assert len(waits) == 30


def test_a_job_slows_down_together_and_one_forbidden_file_does_not_slow_it():
    now = [0.0]
    pace = Pace(lambda: now[0])

    def ask(url, refusal=None, retry_after=0):
        """The seconds that it waited for its turn."""
        before = now[0]
        while wait := pace.turn():
            now[0] += wait
        pace.answered(url, refusal, retry_after)
        return now[0] - before

    assert [ask("forbidden", "403"), ask("a")] == [0, 1]
    assert [ask(url, "403" * (url == "forbidden")) for url in ["forbidden", "forbidden", "b"] * 2] == [0] * 6
    assert pace.limit() is None
    assert [ask(str(number), "503") for number in range(9)] == [0, 1, 2, 4, 8, 16, 32, 60, 60]
    assert pace.limit() == Limit("503", 183)
    assert [ask(str(number)) for number in range(8)] == [60, 30, 15, 7.5, 3.75, 1.875, 0.9375, 0]
    assert [ask("c", "429", retry_after=200), ask("d")] == [0, 200]
    ask("e", "403")
    now[0] += 3600
    assert pace.turn() == math.inf


def test_during_a_limit_other_files_are_asked_for_in_turn_every_five_minutes():
    now = [0.0]
    pace, asked = Pace(lambda: now[0], witnesses=["a", "b"]), {}
    pace.answered("forbidden", "403")
    for now[0] in range(0, 1000, 100):
        asked[now[0]] = pace.witness()
    assert {time: url for time, url in asked.items() if url} == {300: "b", 600: "a", 900: "b"}
    pace.answered("b")
    now[0] += 1000
    assert pace.witness() is None


def test_the_presets_mirror_serves_dumps_too_unless_another_is_named(tmp_path, monkeypatch):
    host = tmp_path / "mirror" / "data.commoncrawl.org"
    write_listing(host, DUMP, ["crawl-data/a.warc.gz"])
    write_listing(tmp_path / "other", DUMP, ["crawl-data/b.warc.gz"])
    (tmp_path / "my.paths.gz").write_bytes(gzip.compress(b"crawl-data/c.warc.gz"))
    monkeypatch.setenv("CONV_ATTN_MIRROR", str(tmp_path / "mirror"))
    drawn = list_shards([DUMP, str(tmp_path / "my.paths.gz")], 0) + list_shards([DUMP], 0, str(tmp_path / "other"))
    assert sorted(shard.location for shard in drawn) == [
        *(f"{host}/crawl-data/a.warc.gz", f"{host}/crawl-data/c.warc.gz", f"{tmp_path}/other/crawl-data/b.warc.gz")
    ]
    with pytest.raises(UserError, match="the mirror that CONV_ATTN_MIRROR names"):
        list_shards(["CC-MAIN-2023-51"], 0)


def test_a_cut_between_two_records_is_noticed_by_the_length(tmp_path, waits):
    records = [http_response(f"http://a.test/{number}", b"<p>text") for number in range(3)]
    (tmp_path / "a.warc.gz").write_bytes(compress(records))
    cut = "cut", len(compress(records[:2]))
    with crawl_server(tmp_path, lambda *_: cut) as server, pytest.raises(DamagedShardError, match="connection broke"):
        list(read_pages(Shard("a", f"{server.url}/a.warc.gz"), "all", Tally()))


def test_s3_is_signed_and_resumes_too(bucket, waits):
    with s3.writing(f"{bucket}/file") as file:
        file.write(CONTENT)
    sent = []

    def note(request, **_):
        sent.append((request.headers.get("Range"), request.headers["Authorization"][:16]))

    def cut(parsed, **_):
        if len(sent) == 1:
            parsed["Body"] = StreamingBody(io.BytesIO(parsed["Body"].read()[:1000]), len(CONTENT))

    events, hooks = s3.client(1).meta.events, {"before-send.s3.GetObject": note, "after-call.s3.GetObject": cut}
    for event, hook in hooks.items():
        events.register(event, hook)
    try:
        assert open_stream(f"{bucket}/file").read() == CONTENT
        assert sent == [(None, b"AWS4-HMAC-SHA256"), (b"bytes=1000-", b"AWS4-HMAC-SHA256")]
        with pytest.raises(DownloadError, match="404"):
            open_stream(f"{bucket}/none").read()
    finally:
        for event, hook in hooks.items():
            events.unregister(event, hook)


def test_a_dumps_shards_are_drawn_evenly_across_its_segments_whatever_the_mirror(tmp_path):
    write_listing(tmp_path, DUMP, shard_keys(segments=10, each=30))
    with crawl_server(tmp_path) as server:
        shards = list_shards([DUMP], 0, server.url)
        assert list_shards([f"{server.url}/crawl-data/{DUMP}/warc.paths.gz"], 0) == shards
        with pytest.raises(UserError, match=r"CC-MAIN-2023-51/warc\.paths\.gz: the server answers HTTP 404"):
            list_shards(["CC-MAIN-2023-51"], 0, server.url)
    assert shards[0].location == f"{server.url}/{shards[0].name}"
    local = list_shards([DUMP], 0, str(tmp_path))
    assert [shard.name for shard in local] == [shard.name for shard in shards]
    assert (default_connections(shards), default_connections(local)) == (10, None)
    assert set(Counter(shard.name.split("/")[3] for shard in shards[:30]).values()) == {3}


def test_every_shard_has_the_same_chance_though_segments_differ_in_size(tmp_path):
    write_listing(tmp_path, DUMP, [*shard_keys(segments=1, each=36), *shard_keys(segments=3, each=2)[2:]])
    drawn = [shard.name for seed in range(500) for shard in list_shards([DUMP], seed, str(tmp_path))[:10]]
    assert sum("/segments/0/" not in name for name in drawn) / len(drawn) == pytest.approx(4 / 40, abs=0.015)
    assert len(set(drawn)) == 40


def test_where_a_listings_lines_point(tmp_path):
    def locations(*lines, **options):
        (tmp_path / "my.paths.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
        return sorted(shard.location for shard in list_shards([str(tmp_path / "my.paths.gz")], 0, **options))

    assert locations("a.warc", "", "a.warc", "/b.wet", "s3://c/d.warc", "crawl-data/e.warc.gz") == [
        *("/b.wet", f"{tmp_path}/a.warc", "https://data.commoncrawl.org/crawl-data/e.warc.gz", "s3://c/d.warc")
    ]
    assert locations("crawl-data/e.warc.gz", mirror="s3://mirror/") == ["s3://mirror/crawl-data/e.warc.gz"]
    for lines, message in [((), "is empty"), (("a.wat.gz",), "not a WARC"), (("http://u:p@h/a.warc",), "password")]:
        with pytest.raises(UserError, match=message):
            locations(*lines)


def test_only_a_row_of_untried_shards_stops_a_scan():
    shards = [Shard(str(number), "") for number in range(60)]
    failures = Failures(shards, [str(number) for number in range(20)])
    assert failures.queue == shards[20:] + shards[:20]
    assert not any(failures.add(index, "damage") for index in [*range(1, 20, 2), *range(31, 60)])
    assert [failures.add(index, "403") for index in (2, 4, 6, 8, 10)] == [None] * 4 + [
        "10 shards in a row failed: damage"
    ]

    failures = Failures([Shard(str(number), "") for number in range(2000)], [])
    assert not any(failures.add(index, "404") for index in range(0, 1000, 10))
    reasons = [failures.add(index, "CUDA") for index in range(1200, 1320, 4)]
    assert reasons == [None] * 29 + ["30 shards of the last 200 failed: CUDA"]
