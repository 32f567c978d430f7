import gzip

import pytest

from conv_attn.crawl import pages as pages_module
from conv_attn.crawl.extract import decode_html, html_text
from conv_attn.crawl.pages import Tally, read_pages
from conv_attn.crawl.shards import list_shards
from conv_attn.crawl.stream import DamagedShardError
from jobs.sample.crawl import compress, http_response, warc_record
from tests.helpers import SAMPLE, read_json, read_jsonl

ENGLISH = read_jsonl(SAMPLE / "web.jsonl")[0]["text"][:600]
FOREIGN = next(page["text"] for page in read_jsonl(SAMPLE / "pages.jsonl") if page["kind"] == "other-language")
RECORDS = [http_response(f"https://a.example/{number}", f"<p>{number} {ENGLISH}</p>".encode()) for number in range(5)]


@pytest.fixture
def read(tmp_path):
    def run(content, language="all"):
        (tmp_path / "shard").write_bytes(content)
        tally = Tally()
        pages = list(read_pages(tmp_path / "shard", language, tally))
        assert tally.records == len(pages) + tally.dropped.total()
        return pages, tally.dropped

    return run


def encoded(url, header, body):
    return warc_record("response", url, b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n" + header + b"\r\n\r\n" + body)


def test_every_record_is_a_page_or_a_named_drop(read, monkeypatch):
    monkeypatch.setattr(pages_module, "MAX_PAGE_BYTES", 5000)
    html = f"<p>{ENGLISH}</p>".encode()
    pages, dropped = read(
        compress(
            [
                warc_record("warcinfo", "", b"software: none"),
                warc_record("request", "a", b"GET / HTTP/1.1\r\n\r\n"),
                http_response("html", html),
                warc_record("conversion", "wet", ENGLISH.encode()),
                encoded("gzip", b"Content-Encoding: gzip", gzip.compress(html)),
                encoded("stale header", b"Content-Encoding: gzip\r\nTransfer-Encoding: chunked", html),
                encoded("b", b"Content-Encoding: gzip", b"not gzip at all"),
                http_response("c", html, status="404 Not Found"),
                http_response("d", html, "application/pdf"),
                http_response("e", b"<script>x = 1</script>"),
                http_response("f", FOREIGN.encode()),
                http_response("g", html * 20),
                encoded("h", b"Content-Encoding: gzip", gzip.compress(html * 20)),
            ]
        ),
        "en",
    )
    assert [page.url for page in pages] == ["html", "wet", "gzip", "stale header"]
    assert all(page.text.split() == ENGLISH.split() for page in pages)
    once = (
        "warcinfo_record",
        "request_record",
        "undecodable",
        "status_not_200",
        "not_html",
        "no_text",
        "other_language",
    )
    assert dropped == dict.fromkeys(once, 1) | {"too_large": 2}


def test_english_in_capitals_is_english(read):
    assert len(read(http_response("captions", ENGLISH.upper().encode()), "en")[0]) == 1


def test_a_record_that_swallows_later_ones_is_damage(read):
    greedy = RECORDS[1].replace(b"Content-Length: ", b"Content-Length: 99")
    with pytest.raises(DamagedShardError, match="record 2"):
        read(compress([RECORDS[0], greedy, *RECORDS[2:]]))


def test_an_offset_leads_to_its_record_or_is_missing(read):
    content = compress(RECORDS)
    assert [gzip.decompress(content[page.offset :]) for page in read(content)[0]] == [
        b"".join(RECORDS[i:]) for i in range(5)
    ]
    assert [page.offset for page in read(b"".join(RECORDS))[0]] == [i * len(RECORDS[0]) for i in range(5)]
    assert [page.offset for page in read(gzip.compress(b"".join(RECORDS)))[0]] == [0, None, None, None, None]


@pytest.mark.parametrize("pack", [compress, b"".join], ids=["gzip", "plain"])
def test_a_cut_anywhere_inside_a_record_is_damage(read, pack):
    content, boundaries = pack(RECORDS[:2]), {len(pack(RECORDS[:1]))}
    for size in set(range(len(content))) - boundaries:
        with pytest.raises(DamagedShardError):
            read(content[:size])


def test_corruption_in_the_middle_is_damage(read):
    content = bytearray(compress(RECORDS))
    content[len(content) // 2] ^= 0xFF
    with pytest.raises(DamagedShardError, match=f"member at byte {len(compress(RECORDS[:2]))}"):
        read(bytes(content))


def test_a_short_last_record_in_a_whole_gzip_stream_is_a_counted_drop(read):
    pages, dropped = read(compress([*RECORDS[:4], RECORDS[4][:-100]]))
    assert (len(pages), dropped) == (4, {"incomplete_record": 1})


@pytest.mark.parametrize(
    ("text", "encoding", "declared", "head"),
    [
        ("Le café était déjà fermé, à côté du théâtre. " * 5, "cp1252", "utf-8", ""),
        ("これは日本語のページです。" * 5, "shift_jis", None, "<meta charset='Shift_JIS'>"),
        ("これは日本語のページです。" * 5, "iso2022_jp", "iso-2022-jp", ""),
        ("Это страница на русском языке.", "koi8-r", "koi8-r", ""),
        ("Это страница на русском языке.", "utf-8", "iso-8859-1", "<meta charset='windows-1251'>"),
    ],
)
def test_charsets(text, encoding, declared, head):
    assert (
        html_text(decode_html(f"<html><head>{head}</head><body><p>{text}".encode(encoding), declared)) == text.strip()
    )


@pytest.mark.parametrize(
    ("around", "turn"),
    [
        ("<ul>{}</ul>", "<li><span>{}</span> <span>{}</span></li>"),
        ("<table>{}</table>", "<tr><td>{}</td><td>{}</td></tr>"),
        ("<aside hidden>{}</aside>", "{} {}<br>"),
        ("<details><div style='display:none'>{}</div></details>", "<p><b>{}</b> {}</p>"),
    ],
)
def test_a_transcript_survives_its_layout(around, turn):
    turns = [(f"Speaker{number % 2}:", f"line{number}") for number in range(20)]
    text = html_text("<main><p>Notes</p></main>" + around.format("".join(turn.format(*one) for one in turns)))
    assert text.split() == ["Notes", *(word for one in turns for word in one)]


def test_shards_are_listed_once_in_a_seeded_order(tmp_path):
    for name in [f"{folder}/{number}.warc.gz" for folder in "ab" for number in range(5)] + ["a/warc.paths.gz"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    def names(*sources, seed=0):
        return [shard.name for shard in list_shards([str(tmp_path / source) for source in sources], seed)]

    assert len(names("")) == 10
    assert names("") == names("b", "a", "a/0.warc.gz") != names("", seed=1)


def test_real_warc_forms(data):
    damaged = set()
    for name, expected in read_json(data / "warc-forms" / "expected.json")["files"].items():
        tally = Tally()
        try:
            pages = list(read_pages(data / "warc-forms" / name, "all", tally))
        except DamagedShardError:
            damaged.add(name)
        else:
            assert tally.records == sum(expected["records"].values()), name
            assert len(pages) >= expected["html_200"], name
            assert not any("\ufffd" in page.text for page in pages), name
    assert damaged == {"derived-truncated.warc.gz", "sparkwarc-lf-endings.warc.gz", "warcio-wrong-length.warc"}
