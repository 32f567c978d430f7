"""The sheet as one offline page, on which a person labels the sample by keyboard and saves a file for `--labels`."""

import base64
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2

from conv_attn.definition import AUTHENTIC, COUNTS_IF, KINDS, NO_DIALOGUE, OTHER_DIALOGUE, words_needed
from conv_attn.prevalence.audit.browser.layout import lay_out, visible
from conv_attn.wording import never_a_number, without_formulas

PAGE_CHARACTERS, SHEET_CHARACTERS = 200_000, 60_000_000
"""Longer texts are cut, so that a page turns at once and the sheet opens in a few seconds."""
MEANINGS = {
    AUTHENTIC: f"the page counts: {COUNTS_IF}",
    **OTHER_DIALOGUE,
    NO_DIALOGUE: "anything else, also a talk by one speaker",
}
_START = b'<!doctype html>\n<html lang="en" data-conv-attn="audit-sheet">'


class Shown(NamedTuple):
    id: str
    url: str
    """May be empty."""
    text: str
    """The page's whole text."""
    spans: Sequence[Sequence[int]]
    """The most conversation-like passages, best first: the number of the first word and of the word after the last."""
    opening: str
    """A few plain ASCII words, which are only copied into the saved file."""


def page_bytes(pages: Sequence[Shown]) -> bytes:
    """Shows the pages in the order given. The same pages give the same bytes."""
    room = _room([len(page.text) for page in pages])
    sheet = {"digest": _digest(pages), "kinds": KINDS, "yes": AUTHENTIC, "rows": [_row(page) for page in pages]}
    style, script = _file("page.css"), _file("store.js") + _file("text.js") + _file("page.js")
    template = jinja2.Template(_file("page.html.jinja"), autoescape=True, trim_blocks=True, keep_trailing_newline=True)
    return template.render(
        kinds={kind: MEANINGS[kind] for kind in KINDS},
        sheet=_embedded(sheet),
        pages=(_embedded(_content(page, room)) for page in pages),
        style=style,
        script=script,
        hashed=lambda source: base64.b64encode(hashlib.sha256(source.encode()).digest()).decode(),
    ).encode(errors="backslashreplace")


def is_page(content: bytes) -> bool:
    """Such a page holds no labels, so it may be written over."""
    return content.startswith(_START)


def _room(lengths: list[int]) -> int:
    """The characters that one page may take."""
    room = PAGE_CHARACTERS
    while sum(min(length, room) for length in lengths) > SHEET_CHARACTERS:
        room = room * 9 // 10
    return room


def _digest(pages: Sequence[Shown]) -> str:
    """Leaves out the layout and the script, so that labels outlast a sheet's being written by another version."""
    digest = hashlib.sha256()
    for page in pages:
        digest.update(json.dumps([page.id, page.url, page.text]).encode())
    return digest.hexdigest()[:32]


def _row(page: Shown) -> list[str]:
    """The first two cells in the saved file. Excel would round an id that happens to look like a number."""
    return [never_a_number(page.id), without_formulas(page.opening)]


def _content(page: Shown, room: int) -> dict[str, object]:
    words, blocks = len(page.text.split()), lay_out(page.text, page.spans, room)
    return {"url": visible(page.url), "words": words, "needed": words_needed(words), "blocks": blocks}


def _embedded(value: object) -> str:
    """Without `<`, nothing can end a script element or open a comment in it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", r"\u003c")


def _file(name: str) -> str:
    return (files(__package__) / name).read_text("utf-8")
