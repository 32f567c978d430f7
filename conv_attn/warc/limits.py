"""What one page may cost. The limits count bytes and markup, never time, so that every machine drops the same pages.

An HTML parser cannot be stopped once it runs. What makes it quadratic on generated pages is forgotten end tags and
long menus, so those are counted first. Markup that is written to stall it gets through, and costs its shard.
"""

import re
from collections import Counter

MAX_PAGE_BYTES = 16 << 20
MAX_CODINGS = 4
"""Layers of HTTP content and transfer encoding. Each may decode to `MAX_PAGE_BYTES`."""
MAX_TEXT_BYTES = 8 << 20
"""Hashing a page's words takes up to 50 bytes for each byte of its text."""
MAX_TAGS = 400_000
MAX_DEPTH = 200_000_000
"""Summed over the tags, since for each the parser may search all open elements."""
MAX_COPIES = 500_000
"""The parser copies each unclosed formatting element into every later paragraph, but only three that are alike."""
MAX_OPTIONS = 32_000
"""In one `select`. For each, the parser visits those before it."""

_FORMATTING = ("b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u")
# The others are void, or end by themselves.
_NESTING = {"div", "span", "table", "ul", "ol", "dl", "blockquote", "center", "section", "article"}
_PARAGRAPHS = {"p", "li", "dd", "dt", "div"}
_FORMATTING_START = re.compile(rf"<(?:{'|'.join(_FORMATTING)})(?:\s[^<>]*)?>", re.IGNORECASE)
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<script[\s>].*?(?:</script|\Z)|<(/?)([a-z0-9]+)([^<>]*)", re.DOTALL)


def exceeded_limit(html: str) -> str | None:
    """The ledger's reason for not parsing a page, if there is one."""
    if (tags := html.count("<")) > MAX_TAGS:
        return "too_many_tags"
    if tags * tags / 2 <= MAX_DEPTH and 3 * len(set(_FORMATTING_START.findall(html))) * tags <= MAX_COPIES:
        return None
    depth, copies, options = measure(html)
    if options > MAX_OPTIONS:
        return "too_many_options"
    return "too_deep" if depth > MAX_DEPTH else "too_many_unclosed" if copies > MAX_COPIES else None


def measure(html: str) -> tuple[int, int, int]:
    """The depth, the copies and the most options, by a rough model of the parser."""
    nested: Counter[str] = Counter()
    unclosed: dict[str, list[str]] = {}
    alike: Counter[str] = Counter()
    depth, copies, options = 0, 0, [0]
    for closing, name, inside in _TAG.findall(html.lower()):
        formatting = sum(map(len, unclosed.values()))
        depth += nested.total() + formatting
        if name in _PARAGRAPHS and not closing:
            copies += formatting
        if name in _NESTING:
            nested[name] = max(0, nested[name] + (-1 if closing else 1))
        elif name in ("select", "datalist"):
            options.append(0)
        elif name in ("td", "th"):
            # Formatting does not leave a cell.
            unclosed, alike = {}, Counter()
        elif closing:
            alike.subtract([unclosed[name].pop()] if unclosed.get(name) else [])
        elif name == "option":
            options[-1] += 1
        elif name in _FORMATTING and alike[name + inside] < 3:
            unclosed.setdefault(name, []).append(name + inside)
            alike[name + inside] += 1
    return depth, copies, max(options)
