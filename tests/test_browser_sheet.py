"""The audit's labelling page in Chromium: keys, storage, the saved file, and that any text stays text."""

import csv
import io
import os
import shutil
from contextlib import contextmanager

import pytest

from conv_attn.definition import COUNTS_IF, KINDS, OTHER_DIALOGUE
from conv_attn.prevalence.audit import browser
from conv_attn.prevalence.audit.browser import Shown, is_page, page_bytes
from conv_attn.prevalence.audit.browser.layout import MOST_LINES, PASSAGE_CHARACTERS, lay_out

QUIET = "gpu quic background-networking component-update sync"
TALK = "Home\nNews\nShop\nAbout us\n\n" + "".join(f"Ann: 😀 Is it {n}?\nBob (0:{n:02}): Yes.\n" for n in range(60))
IDS = ["b7", "12e4", "a1", "c3", "007"]
PAGES = [Shown(one, f"https://example.org/{one}", TALK, [[325, 333], [5, 10]], f'Page, "{one}"') for one in IDS]


class Tab:
    """A sheet in a tab. `trouble` gathers errors, dialogs, and requests for anything but the sheet."""

    def __init__(self, context, path, trouble):
        self.context, self.path, self.trouble, self.page = context, path, trouble, context.new_page()
        self.page.set_default_timeout(20_000)
        for event in ("console", "pageerror"):
            self.page.on(event, lambda one: trouble.append(str(one)))
        self.page.on("dialog", lambda dialog: (trouble.append(dialog.type), dialog.accept()))
        self.page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
        self.page.goto(path.as_uri())

    def another(self, path=None):
        """A new tab of the same browser."""
        return Tab(self.context, path or self.path, self.trouble)

    def __getitem__(self, part):
        """The text of the element with this id, such as `id`, `label`, `progress` or `text`."""
        return self.page.text_content(f"#{part}")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def label(self, *kinds):
        self.press(*(str(KINDS.index(kind) + 1) for kind in kinds))

    def enter(self, field, words):
        self.page.fill(f"#{field}", words)
        self.press("Enter")

    def answer(self, words):
        self.page.locator("#answers button", has_text=words).press("Enter")

    def save(self, key="s"):
        """The path of the saved file, beside the sheet."""
        with self.page.expect_download() as download:
            self.press(key)
        download.value.save_as(path := self.path.with_name(download.value.suggested_filename))
        return path


@contextmanager
def launched():
    if not (executable := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    flags = [f"--disable-{name}" for name in QUIET.split()] + ["--no-first-run"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=flags, chromium_sandbox=os.geteuid() != 0)


@contextmanager
def labelling(path):
    """For other modules: a `Tab` on the sheet at `path`, in a browser of its own, which must meet no trouble."""
    with launched() as chromium:
        yield (tab := Tab(chromium.new_context(), path, []))
        assert tab.trouble == []


@pytest.fixture(scope="module")
def chromium():
    with launched() as one:
        yield one


@pytest.fixture
def opened(chromium, tmp_path):
    context, trouble = chromium.new_context(), []

    def open_sheet(pages=PAGES, script=""):
        (path := tmp_path / "sheet.html").write_bytes(page_bytes(pages))
        context.add_init_script(script)
        return Tab(context, path, trouble)

    yield open_sheet
    context.close()
    assert trouble == []


def rows(path):
    return list(csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline="")))


def kinds(path):
    return [row[3] for row in rows(path)[1:]]


def pieces(blocks):
    return [piece for block in blocks if block.style != "cut" for line in block.lines for piece in line]


def marked(blocks, rank):
    return " ".join(piece.text for piece in pieces(blocks) if rank in piece.passages).split()


def test_label_reload_undo_and_save(opened):
    tab = opened()
    assert all(meaning[1:] in tab.page.inner_text("aside") for meaning in (COUNTS_IF, *OTHER_DIALOGUE.values()))
    tab.press("1", "2", "k", "3", "ArrowLeft", "4")
    tab.page.reload()
    assert (tab["id"], tab["progress"]) == ("007", "3 of 5 labelled, 1 passed over")
    tab.press("u")
    assert (tab["id"], tab["label"]) == ("c3", "written")
    tab.press("Control+z")
    tab.enter("number", "12e4")
    tab.press("x")
    assert (tab["label"], tab["unsaved"]) == ("label taken back", "1 not saved to a file")
    tab.press("u")
    assert rows(saved := tab.save()) == [
        ["id", "text", "label", "kind", "labeller"],
        ["b7", 'Page, "b7"', "yes", "authentic", ""],
        ["'12e4", 'Page, "12e4"', "no", "scripted", ""],
        ["a1", 'Page, "a1"', "", "", ""],
        ["c3", 'Page, "c3"', "withdrawn", "", ""],
        ["'007", 'Page, "007"', "", "", ""],
    ]
    assert (saved.name, tab["unsaved"]) == ("labels.csv", "All saved")

    tab.enter("number", "4")
    tab.label("none", "none")
    assert tab["id"] == "a1"
    tab.page.click("#kind-written")
    assert "Every page has a label" in tab["status"]
    assert kinds(tab.save("Control+s")) == ["authentic", "scripted", "written", "none", "none"]


def test_keys_move_through_the_text_and_do_not_misfire(opened):
    tab = opened()
    current = tab.page.locator("mark.current")
    tab.press("j")
    assert " ".join(current.all_text_contents()).split() == TALK.split()[325:333]
    assert 0 < current.first.bounding_box()["y"] < 300
    tab.press("j")
    assert current.all_text_contents() == ["Ann:", " 😀 Is it 0?"]
    tab.page.click("#top")
    tab.press(" ")
    tab.page.locator("#text").evaluate("text => new Promise((done) => text.scrollTop ? done() : text.onscroll = done)")

    tab.press("Control+1", "Alt+2", "Meta+3")
    tab.page.keyboard.down("4")
    tab.page.keyboard.down("4")
    tab.page.focus("#name")
    tab.press("1", "u", "x")
    assert (tab["progress"], tab.page.input_value("#name")) == ("1 of 5 labelled", "1ux")


def test_two_people_share_a_browser_and_a_name_can_be_corrected(opened):
    tab = opened()
    tab.label("authentic", "none")
    for name in ("Anm", "Ann"):
        tab.enter("name", name)
        tab.answer("They are mine")
    tab.enter("name", "=Bob/é,@x")
    tab.answer("somebody else")
    assert (tab["progress"], tab["id"], tab["label"]) == ("0 of 5 labelled", "b7", "no label")
    tab.label("written")
    saved = tab.save()
    assert (saved.name, rows(saved)[1][3:]) == ("labels-Bob-é-x.csv", ["written", "'=Bob/é,'@x"])

    later = tab.another()
    assert later.page.locator("#answers button").all_inner_texts() == ["=Bob/é,@x", "Ann", "Somebody else"]
    later.answer("Ann")
    assert (later["id"], kinds(later.save())) == ("a1", ["authentic", "none", "", "", ""])
    tab.page.reload()
    assert tab["progress"] == "1 of 5 labelled"
    tab.enter("name", "Ann")
    tab.press("u")
    assert tab["id"] == "12e4"


def test_tabs_add_to_each_other_and_sheets_do_not_mix(opened):
    first = opened()
    second = first.another()
    first.label("authentic")
    second.page.wait_for_selector("#label.given")
    second.press("k", "2")
    first.page.wait_for_selector("#label.given")
    assert kinds(first.save()) == ["authentic", "scripted", "", "", ""]
    first.path.write_bytes(page_bytes(PAGES[::-1]))
    first.page.reload()
    assert first["progress"] == "0 of 5 labelled"


@pytest.mark.parametrize(
    "fault",
    [
        "Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied') } })",
        "addEventListener('keydown', () => Storage.prototype.setItem = () => { throw new Error('full') })",
    ],
    ids=["denied", "full"],
)
def test_without_storage_it_says_so_and_warns_before_closing(opened, fault):
    tab = opened(script=fault)
    tab.label("authentic", "none")
    assert "storage is full or switched off" in tab["warning"]
    tab.enter("name", "Ann")
    tab.answer("They are mine")
    assert kinds(tab.save()) == ["authentic", "none", "", "", ""]
    tab.page.reload()
    assert tab.trouble == []
    tab.label("none")
    tab.page.reload()
    assert tab.trouble.pop() == "beforeunload"


def test_hostile_text_stays_text(opened):
    markup = "</script><script>alert(1)</script><!--<script> <img src=x.png onerror=alert(1)> {{ 1 }} &amp; \\u003c"
    text = f"{markup}\u2028Ann: a\x00b \u202eevil \ud800"
    tab = opened(
        [Shown("a1", f"javascript:alert(1)\u202e{markup}", text, [[0, 2]], "=1+1"), Shown("b", "", "", [], "")]
    )
    assert tab["text"] == f"{markup}\nAnn: a[U+0000]b [U+202E]evil [U+D800]\n"
    assert tab["url"] == f"javascript:alert(1)[U+202E]{markup}"
    assert (tab.page.locator("a, img").count(), tab.page.locator("script").count()) == (0, 4)
    assert tab.page.get_attribute("meta[http-equiv]", "content").startswith("default-src 'none'; script-src 'sha256-")
    tab.press("4", "j")
    assert (tab["text"], rows(tab.save())[1][1]) == ("", "'=1+1")


def test_a_page_is_reproducible_and_recognised():
    assert page_bytes(PAGES) == page_bytes(list(PAGES))
    assert is_page(page_bytes(PAGES)) and is_page(page_bytes([]))
    assert not any(map(is_page, (b"", b"id,url,text,label\n", b"<!doctype html>\n<html>")))


def test_the_layout_keeps_every_word_and_sets_labels_off():
    spans = [[7, 20], [0, 9], [3, 3], [480, 900], [900, 950]]
    blocks = lay_out(TALK, spans, len(TALK))
    assert [block.style for block in blocks] == ["menu", "turn"]
    assert " ".join(piece.text for piece in pieces(blocks)).split() == TALK.split()
    assert [piece.text for piece in pieces(blocks) if piece.is_label][:2] == ["Ann:", "Bob (0:00):"]
    assert [marked(blocks, rank) for rank in range(4)] == [TALK.split()[a:b] for a, b in spans if a < b]


def test_questions_without_a_colon_are_turns_too():
    text = "Q Will you sign it?\nTHE MAYOR: Yes, I will.\nI said so before.\n" * 4
    assert [piece.text for piece in pieces(lay_out(text, [], 1_000)) if piece.is_label] == ["Q", "THE MAYOR:"] * 4


def test_a_page_of_countless_lines_is_cut():
    assert len(pieces(lay_out("a\n" * 50_000, [[0, 250]], 200_000))) <= MOST_LINES


def test_a_long_page_keeps_its_start_and_its_passages_and_counts_the_rest():
    words = [f"w{number}" for number in range(50_000)]
    blocks = lay_out(" ".join(words), [[40_000, 40_250], [20_000, 20_250], [20_250, 20_500]], 10_000)
    shown = " ".join(piece.text for piece in pieces(blocks))
    left_out = [block.lines[0][0].text.split(": ")[1].split()[0] for block in blocks if block.style == "cut"]
    assert shown.startswith("w0 w1 ") and len(shown) < 10_100
    assert (marked(blocks, 0), marked(blocks, 2)) == (words[40_000:40_250], words[20_250:20_500])
    assert len(left_out) == 3
    assert len(shown.split()) + sum(int(count.replace(",", "")) for count in left_out) == len(words)
    assert sum(len(piece.text) for piece in pieces(lay_out("x" * 10**6, [[0, 1]], 10_000))) < 2 * PASSAGE_CHARACTERS


def test_a_sheet_of_long_pages_shares_its_room(monkeypatch):
    monkeypatch.setattr(browser, "SHEET_CHARACTERS", 50_000)
    pages = [page._replace(text="word " * 20_000) for page in PAGES]
    assert len(page_bytes(pages)) < len(page_bytes([])) + 55_000
