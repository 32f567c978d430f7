"""Which of a corpus's columns hold its texts, ids, URLs and groups."""

from typing import NamedTuple

from conv_attn.corpus.columns import find, find_columns
from conv_attn.corpus.settings import ReadSettings
from conv_attn.errors import UserError
from conv_attn.rows.records import EMPTY, LIST, TEXT, Layout
from conv_attn.wording import some

HOST = "host"
"""Of `--by`: the host in a page's URL, unless a column has that name."""
IDS = ("id", "docid", "documentid", "uuid", "sourceid", "warcrecordid")
URLS = ("url", "uri", "sourceurl", "warctargeturi", "link")
MOST_NAMED = 40


class Columns(NamedTuple):
    text: str | None = None
    id: str | None = None
    url: str | None = None
    by: tuple[str, ...] = ()


def choose_columns(layout: Layout, given: Columns, where: str) -> Columns:
    """Those that were given, as the corpus spells them, and the others by their usual names."""
    text = _given(layout, given.text, "--text-column", where) if given.text else _usual_text(layout, where)
    if layout[text] not in (TEXT, EMPTY):
        texts = some([name for name, kind in layout.items() if kind == TEXT], MOST_NAMED) or "none"
        raise UserError(
            f"The column '{text}' of {where} holds {layout[text]}, and not text. "
            f"Give another as --text-column. Those with text: {texts}."
        )
    ids = _given(layout, given.id, "--id-column", where) if given.id else _usual(layout, IDS)
    url = _given(layout, given.url, "--url-column", where) if given.url else _usual(layout, URLS)
    named = [name for name in given.by if name != HOST or find([*layout], HOST)]
    if len(named) < len(given.by) and not url:
        raise UserError(f"--by host needs URLs. Give --url-column: {where} has {some([*layout], MOST_NAMED)}.")
    by = (_given(layout, name, "--by", where) for name in named)
    return Columns(text, ids, url, tuple(dict.fromkeys(by)))


def _given(layout: Layout, name: str, flag: str, where: str) -> str:
    if not (found := find([*layout], name)):
        raise UserError(f"{where} has no column '{name}' for {flag}. Choose from: {some([*layout], MOST_NAMED)}.")
    if layout[found] == LIST and flag != "--text-column":
        raise UserError(f"The column '{found}' of {where} holds lists. Give {flag} one with a single value a row.")
    return found


def _usual_text(layout: Layout, where: str) -> str:
    try:
        found = find_columns(tuple(layout), ReadSettings()).text or find([*layout], "rawcontent", "rawtext")
    except ValueError as error:
        raise UserError(f"In {where}, {error}") from error
    if not found:
        raise UserError(f"{where} has no column 'text'. Give --text-column, one of: {some([*layout], MOST_NAMED)}.")
    return found


def _usual(layout: Layout, spellings: tuple[str, ...]) -> str | None:
    """At the top, or else among the metadata. An author's `id` or an image's `url` is not the row's."""
    single = [name for name, kind in layout.items() if kind != LIST]
    return find(single, *(f"{parent}{one}" for parent in ("", "metadata.", "meta.") for one in spellings))
