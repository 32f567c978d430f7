"""Real transcript pages with their true turns, which a rule for each site reads from the page's markup.

The rules, and the choice of pages whose turns cannot be known, are model-labelled. A turn runs from its label to the
next one, and its speaker is the label as printed. Headings, and paragraphs that are only a stage direction, are
nobody's words. A note such as [laughs] stays where it is within a paragraph or directly after a label.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from html import escape, unescape
from typing import NamedTuple

from markdown_it import MarkdownIt
from resiliparse.parse.html import DOMNode, HTMLTree

from benchmarks.real_corpora import read
from conv_attn.corpus.documents import Turn
from conv_attn.corpus.presets.manifest import PinnedFile, pinned_files
from conv_attn.warc.extract import html_text

TIME = r"\d{1,2}:\d\d(?::\d\d)?"
NAME = r"[A-Z][\w-]+(?: [\w-]+)?(?: [A-Z][\w-]+)?"
BOLD = r"<p><(?:strong|b)>(?P<speaker>[^<:]{1,50})(?::\s*</(?:strong|b)>|</(?:strong|b)>\s*:)"
BLOCKS = ("p", "div", "li", "pre", "hr", "h1", "h2", "h3", "h4", "h5", "h6")
DIRECTION = r"(?:\[[^\[\]]*\]|\([^()]*\))\.?"


@dataclass(frozen=True)
class Site:
    label: str = BOLD
    """Matches the start of a block's markup where a turn begins, and names the `speaker`."""
    container: str = "body"
    """The last element that this selects holds the transcript."""
    start: str = ""
    """Matches the markup of the block after which the transcript begins. Empty if its first label does."""
    end: str = r"(?!)"
    """Matches the markup of the first block after the transcript."""
    aside: str = r"(?!)"
    """Matches the markup of further blocks that are nobody's words."""
    unknown: tuple[str, ...] = ()
    """How the ids end of pages whose turns the markup does not give."""


SITES = {
    "whitehouse.gov": Site(
        r"<p>(?P<speaker>Q(?= )|[A-Z][A-Z .'\u2019-]+(?=:)):?", ".field-name-field-forall-body", end=r"<p>END\b"
    ),
    "haskell.foundation": Site(
        r"<p><em>(?P<speaker>[^<:]+?)(?: ?[\[(][\d: ]+[\])]:? ?</em>:?|: ?</em>|</em>:)",
        ".prose > .border-l-3",
        unknown=("/25/index.html",),
    ),
    "srccon.org": Site(r"<p>(?P<speaker>[A-ZÀ-Ý][A-ZÀ-Ý\d .'-]+|[A-Z][a-z](?=: [A-Z])):"),
    "archive.tw": Site(r"<h3>(?P<speaker>[^<]+):</h3>"),
    "pohi": Site(aside=r"<p><em>[^<]*</em></p>"),
    "bitcointranscripts": Site(
        rf"<p>(?:<strong>)?(?P<speaker>{NAME}) ?:(?:</strong>)? ?(?:{TIME}|(?=</p>))", unknown=("cee19a",)
    ),
    "wordpress-book": Site(r"<p>(?P<speaker>[A-Z]\w+):"),
    "audrownashpodcast.com": Site(BOLD.replace("<p>", rf"<p>\[{TIME}\] ")),
    "web3.lifeitself.org": Site(
        rf"<p>(?:<strong>)?(?P<speaker>{NAME})(?:: \(| ){TIME}\)?", "body, blockquote", unknown=("6df79e",)
    ),
    "opentelemetry.io": Site(start="<h2>Transcript", end="<h2>", unknown=("715287", "8dc353")),
    "opensourcestories.org": Site(),
    "linux.com": Site(
        rf"<p>(?:<strong>)?(?P<speaker>{NAME})(?:</strong>)?:",
        end=r"<hr|<p>The post <a>",
        unknown=("97f42e", "be097e", "5886de"),
    ),
}
"""The pages left out lack a whole label for some or all of their turns, or run two speakers into one paragraph."""
HALVES = {
    "first": (
        *("whitehouse.gov", "archive.tw", "bitcointranscripts"),
        *("wordpress-book", "opentelemetry.io", "audrownashpodcast.com"),
    ),
    "second": ("haskell.foundation", "srccon.org", "pohi", "web3.lifeitself.org", "opensourcestories.org", "linux.com"),
}


class KnownPage(NamedTuple):
    id: str
    text: str
    """As a scan stores it."""
    turns: list[Turn]


def known_pages(name: str) -> list[KnownPage]:
    site = SITES[name]
    pages = [(page, html) for page, html in _pages(name) if not page.endswith(site.unknown)]
    return [KnownPage(page, html_text(html), true_turns(html, site)) for page, html in pages]


def true_turns(html: str, site: Site) -> list[Turn]:
    turns: list[Turn] = []
    for block in _transcript(html, site):
        if label := re.match(site.label, block):
            turns.append(Turn(_plain(label["speaker"]), _plain(block[label.end() :])))
        elif turns and not re.match(rf"<h\d|{site.aside}", block):
            if turns[-1].text and re.fullmatch(DIRECTION, _plain(block)):
                continue
            turns[-1] = Turn(turns[-1].speaker, f"{turns[-1].text}\n{_plain(block)}".strip())
    return turns


def _transcript(html: str, site: Site) -> Iterator[str]:
    begun = not site.start
    for block in _blocks(html, site.container):
        if begun and re.match(site.end, block):
            return
        if begun:
            yield block
        begun = begun or bool(re.match(site.start, block))


def _blocks(html: str, container: str) -> Iterator[str]:
    """The markup of each innermost block, without attributes. A `div`, or what follows an empty line, is a `p`."""
    tree = HTMLTree.parse(html)
    assert tree.document is not None
    for node in _innermost(tree.document.query_selector_all(container)[-1]):
        markup = " ".join(re.sub(r"<(\w+) [^>]*>", r"<\1>", node.html).replace("&nbsp;", " ").split())
        first, *others = re.split(r"<br> ?<br>", markup.replace("div>", "p>"))
        for block in (first, *(f"<p>{other}" for other in others)):
            yield re.sub(r"<p>[ \ufeff]+", "<p>", block)


def _innermost(parent: DOMNode) -> list[DOMNode]:
    """Steps from sibling to sibling, since Resiliparse takes quadratic time to go through a collection."""
    blocks: list[DOMNode] = []
    node = parent.first_child
    while node is not None:
        blocks += _innermost(node) or ([node] if node.tag in BLOCKS else [])
        node = node.next
    return blocks


def _plain(markup: str) -> str:
    return " ".join(unescape(re.sub(r"<[^>]*>", "", markup.replace("<br>", " "))).split())


def _pages(site: str) -> list[tuple[str, str]]:
    """Ids and HTML, from the first collection that has the site."""
    if site in _stored():
        return _stored()[site]
    files = [*pinned_files("authentic_pages"), *pinned_files("authentic_news")]
    return [(file.name, _rendered(file)) for file in files if file.name.startswith(f"{site}/")]


@cache
def _stored() -> dict[str, list[tuple[str, str]]]:
    """The hearings of `pohi` are taken from here, since the preset has them only as reStructuredText."""
    hearings = [page for page in read("wild/pages.jsonl.gz") if page["source"] == "pohi"]
    sites: dict[str, list[tuple[str, str]]] = {}
    for page in (*read("web/transcript-pages.jsonl.gz"), *hearings):
        sites.setdefault(page["source"], []).append((page["id"], page["html"]))
    return sites


def _rendered(file: PinnedFile) -> str:
    if file.key.endswith(".txt"):
        return "".join(f"<p>{escape(line)}</p>" for line in file.text().splitlines())
    body = re.sub(r"(?s)\A---\s*\n.*?\n---\s*\n", "", file.text())
    # Without a blank line, a long rule would make a heading of the paragraph above it.
    return str(MarkdownIt().enable("table").render(re.sub(r"(?m)^-{40,}$", "\n---", body)))
