import gzip
import io
import json
import os
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import docx
import openpyxl
import pytest

from conv_attn.corpus.formats import decoding, office, office_limits
from conv_attn.corpus.reading import Doubt, FormatError
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus
from conv_attn.errors import UserError
from conv_attn.prevalence.audit.sheet import read_filled
from conv_attn.prevalence.scan.sources import list_sources
from conv_attn.prevalence.settings import ScanSettings
from conv_attn.runs.run import refuse_changes
from conv_attn.warc.pages import Tally, read_pages
from jobs import study_file
from jobs.sample.crawl import warc_record

CZECH = "Věra přijde zítra na oběd, určitě až ve dvě.\n"
SPEECH = {
    "cp1250": CZECH,
    "cp1251": "Ты придёшь завтра на обед? Конечно, но только после двух.\n",
    "cp1252": "Le café était déjà fermé, à côté du théâtre.\n",
    "cp1253": "Θα έρθεις αύριο για φαγητό; Βέβαια, αλλά μετά τις δύο.\n",  # noqa: RUF001
    "cp932": "明日の昼ごはんに来ますか。はい、二時に行きます。\n",
    "gb18030": "你明天来吃午饭吗。当然，我们两点以后在这里见面。\n",  # noqa: RUF001
}
PAGE = b"<html><body><p>Host: Who kept the lighthouse?</p></body></html>"


def decoded(content, **options):
    notes = []
    return "".join(decoding.text_lines(io.BufferedReader(io.BytesIO(content)), notes.append, **options)), notes


def texts(path, **options):
    return [document.text() for document in Corpus(Domain(sources=(str(path),), **options)).documents()]


@pytest.mark.parametrize("encoding", SPEECH)
@pytest.mark.parametrize("before", ["", "Plain words.\n" * 100_000, "plain words " * 100_000], ids=len)
def test_a_guess_is_a_caution_however_late_it_is_needed(encoding, before):
    text = before + SPEECH[encoding]
    read, [note] = decoded(text.encode(encoding))
    assert read == text
    assert isinstance(note, Doubt)
    assert decoded(text.encode(encoding), encoding=encoding) == decoded(text.encode()) == (text, [])


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        (f"a\n{CZECH}".encode() + CZECH.encode("cp1250"), None),
        (b"a\nb\n" + CZECH.encode("cp1250") + CZECH.encode(), None),
        (b"a\nb\n" + CZECH.encode("cp1250"), "utf-8"),
        (b"a\nb\n" + CZECH.encode(), "ascii"),
        (b"a\nb\n\xe9\0", None),
    ],
)
def test_what_cannot_be_decoded_is_refused_with_its_line(content, encoding):
    with pytest.raises(FormatError, match="--encoding") as error:
        decoded(content, encoding=encoding)
    assert error.value.place == "line 3"


def test_a_mark_prevails_over_the_setting():
    assert decoded(CZECH.encode("utf-8-sig"), encoding="cp1250") == (CZECH, [])
    assert decoded(CZECH.encode("utf-16-le"), encoding="utf-16-le") == (CZECH, [])


@pytest.mark.parametrize(("name", "flags"), [("a.txt", []), ("a.html", []), ("a.jsonl", ["--as-scan"])])
def test_the_flag_overrides(cli, tmp_path, name, flags):
    text = CZECH.strip()
    content = json.dumps({"text": text}, ensure_ascii=False) if flags else text
    (tmp_path / name).write_bytes(content.encode("cp852"))
    shown = cli("preview", tmp_path / name, "--json", "--language", "all", "--encoding", "cp852", *flags)
    assert json.loads(shown.out)["text"] == text
    assert cli("preview", tmp_path / name, "--encoding", "base64").code == 2


def test_only_a_given_encoding_is_part_of_a_run(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"text": "Hello."}\n')
    sources = (str(tmp_path / "a.jsonl"),)
    scans = [list_sources(ScanSettings(sources=sources, encoding=one)).inputs() for one in (None, "cp1250")]
    domains = [{"web": Corpus(Domain(sources=sources, encoding=one)).identity()} for one in (None, "cp1250")]
    for without, given in (scans, domains):
        assert "encoding" not in json.dumps(without)
        earlier, later = (json.loads(json.dumps({"settings": {}, "inputs": one})) for one in (without, given))
        with pytest.raises(UserError, match="encoding is new"):
            refuse_changes("run", "scan", earlier, later, ScanSettings)


def test_a_broken_letter_costs_no_label(tmp_path):
    (tmp_path / "a.csv").write_bytes("id,text,label\na,é,yes\n".encode() + b"b,\xe9,no\n")
    assert [label.yes for label in read_filled(tmp_path / "a.csv").rows.values()] == [True, False]


def test_an_ascii_locale_shows_escapes(tmp_path):
    (tmp_path / "a.txt").write_text(CZECH, encoding="utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    command = [sys.executable, "-m", "jobs", "preview", tmp_path / "a.txt"]
    shown = subprocess.run(command, env=plain, cwd=Path(__file__).parents[1], capture_output=True, check=True)
    assert rb"V\u011bra" in shown.stdout


def test_ctrl_c_says_how_to_go_on(cli, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(study_file, "load_study", interrupted)
    result = cli("run", "demo")
    assert result.code == 130
    assert "interrupted. Run it again to resume" in result.err


@pytest.mark.parametrize(
    ("headers", "body", "dropped"),
    [
        (b"Content-Type: text/html\r\nContent-Encoding: deflate\r\n", zlib.compress(PAGE), None),
        (b"Content-Type: text/html\r\nContent-Encoding: deflate\r\n", zlib.compress(PAGE, wbits=-15), None),
        (b"Content-Type: text/html\r\nContent-Encoding: deflate\r\n", b"not deflate at all", "undecodable"),
        (b"Content-Type: text/plain\r\nContent-Type: TEXT/HTML ;charset=x\r\n", PAGE, None),
        (b"Content-Type: text/html\r\n", b"<meta charset=utf-16>" + PAGE, None),
        (b"Content-Type: text/plain\r\n", PAGE, "not_html"),
        (b"Content-Type: */*\r\n", b"\n" + PAGE, None),
        (b"Content-Encoding: gzip\r\n", gzip.compress(PAGE, mtime=0), None),
        (b"", PAGE, None),
        (b"", b"%PDF-1.4 " + PAGE, "not_html"),
    ],
    ids=range(10),
)
def test_a_response_reads_as_in_a_browser(tmp_path, headers, body, dropped):
    (tmp_path / "a").write_bytes(warc_record("response", "a", b"HTTP/1.1 200 OK\r\n" + headers + b"\r\n" + body))
    tally = Tally()
    pages = [page.text for page in read_pages(tmp_path / "a", "all", tally)]
    assert (pages, [*tally.dropped]) == (([], [dropped]) if dropped else (["Host: Who kept the lighthouse?"], []))


def test_a_long_line_is_called_long(monkeypatch):
    line = "é" * (2 << 20)
    assert decoded(f"{line}\n{line}".encode())[0] == f"{line}\n{line}"
    monkeypatch.setattr(decoding, "LONGEST_LINE", 3 << 20)
    with pytest.raises(FormatError, match="this line is over") as error:
        decoded(f"a\n{line}".encode())
    assert error.value.place == "line 2"


@pytest.mark.parametrize("name", ["a.html", "a.txt"])
def test_a_file_of_html_has_the_limits_of_a_page(tmp_path, name):
    (tmp_path / name).write_text("\n<html>" + "<div>" * 30_000)
    with pytest.raises(UserError, match=r"more markup .*too_deep"):
        texts(tmp_path / name)


def office_file(path, part="", before=b"", filling=b""):
    """A small one, with `filling` put into one part."""
    if path.suffix == ".docx":
        saved = docx.Document()
    else:
        saved = openpyxl.Workbook()
        for row in (["text"], ["Hello there."], ["Good day."]):
            saved.active.append(row)
    saved.save(content := io.BytesIO())
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(before, filling + before) if name == part else old.read(name))
    return path


@pytest.mark.parametrize(
    ("name", "part", "before", "filling", "times", "what"),
    [
        ("a.docx", "word/document.xml", b"</w:body>", b"<w:p/>", 2_100_000, "XML elements"),
        ("a.docx", "word/styles.xml", b"</w:styles>", b" ", 65_000_000, "bytes of XML"),
        ("a.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", b"<row/>", 2_500_000, "XML elements"),
        ("a.xlsx", "xl/worksheets/sheet1.xml", b"</sheetData>", b"<row></row>", 1_100_000, "rows"),
    ],
)
def test_a_small_archive_of_much_xml_is_refused(tmp_path, name, part, before, filling, times, what):
    with pytest.raises(UserError, match=rf"{name}: it unpacks to over [\d,]+ {what}"):
        texts(office_file(tmp_path / name, part, before, filling * times))


@pytest.mark.parametrize("limit", ["MOST_ROWS", "MOST_CELLS", "MOST_TEXT"])
def test_a_sheet_is_counted_as_it_streams(tmp_path, monkeypatch, limit):
    path = office_file(tmp_path / "a.xlsx")
    assert len(texts(path)) == 2
    monkeypatch.setattr(office, limit, 2)
    with pytest.raises(UserError, match="unpacks to over 2 "):
        texts(path)


def test_pictures_count_too(tmp_path, monkeypatch):
    monkeypatch.setitem(office_limits.MOST_UNPACKED, "docx", 1000)
    with pytest.raises(UserError, match=r"over 1,000 bytes\."):
        texts(office_file(tmp_path / "a.docx"))


@pytest.mark.parametrize(
    ("study", "cause"),
    [
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "aliases repeat"),
        ("#" * 1_000_001, "1,000,000 bytes"),
        ("attention: &a {domains: *a}", "inside its own anchor"),
        ("out: " + "[" * 40 + "]" * 40, "30 levels"),
        ("- " * 1000, "30 levels"),
    ],
    ids=range(5),
)
def test_a_study_cannot_grow_without_end(tmp_path, study, cause):
    (tmp_path / "a.yaml").write_text(study)
    with pytest.raises(UserError, match=cause):
        study_file.load_study(str(tmp_path / "a.yaml"))


def test_a_study_may_use_aliases(tmp_path):
    (tmp_path / "a.yaml").write_text("out: run\nthemes: {domains: {a: &a {sources: x, encoding: cp1250}, b: {<<: *a}}}")
    assert study_file.load_study(str(tmp_path / "a.yaml")).themes.domains["b"].encoding == "cp1250"
