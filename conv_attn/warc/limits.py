"""What one page may cost. The limits count bytes and markup, never time, so that every machine drops the same pages.

An HTML parser cannot be stopped once it runs. What makes it quadratic on generated pages is forgotten end tags and
long menus, so those are counted first. Markup that is written to stall it gets through, and costs its shard.
"""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

MAX_PAGE_BYTES = 16 << 20
MAX_CODINGS = 4
"""Layers of HTTP content and transfer encoding. Each may decode to `MAX_PAGE_BYTES`."""
MAX_TEXT_BYTES = 8 << 20
"""Hashing a page's words takes up to 50 bytes for each byte of its text."""
MAX_TAGS = 400_000
MAX_DEPTH = 200_000_000
"""Summed over the tags, since for each the parser may search all open elements. A list, which indents, counts ten."""
MAX_COPIES = 500_000
"""The parser copies each unclosed formatting element into every later paragraph, but only three that are alike."""
MAX_OPTIONS = 32_000
"""In one `select`. For each, the parser visits those before it. One that is selected counts three."""

FEW_TAGS = 6_000
"""So few can be too deep in no way, nor hold too many options."""

_FORMATTING = ("b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u")
_BLOCKS = {"div", "table", "ul", "ol", "dl", "blockquote", "center", "section", "article"}
_SELF_ENDING = {"p", "li", "dd", "dt", "tr", "td", "th"}
"""The next one of its name ends it, unless a list or table has begun between them."""
_NESTING = {"span", *_BLOCKS, *_SELF_ENDING}
# Every page meets this. Looking at the first letter alone makes it three times as fast.
_FORMATTING_START = re.compile(rf"<(?=[bcefinstuBCEFINSTU])(?i:{'|'.join(_FORMATTING)})(?:\s[^<>]*)?>")
_HEAVY_START = re.compile(r"<[uoUO]")
"""Every list and option, among others."""
_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<script[\s>].*?(?:</script|\Z)|<(/?)([a-z0-9]+)([^<>]*)", re.DOTALL)


class Cost(NamedTuple):
    too_many_tags: int
    too_deep: int
    too_many_unclosed: int
    too_many_options: int


LIMITS = Cost(MAX_TAGS, MAX_DEPTH, MAX_COPIES, MAX_OPTIONS)


def exceeded_limit(html: str) -> str | None:
    """The ledger's reason for not parsing a page, if there is one."""
    tags = html.count("<")
    heavy = len(_HEAVY_START.findall(html)) if tags > FEW_TAGS else tags / 2
    # Bounds on the depth, which bounds the tags and options too, and on the copies.
    if (
        tags * (tags / 2 + 9 * heavy) <= MAX_DEPTH
        and 3 * len(set(_FORMATTING_START.findall(html))) * tags <= MAX_COPIES
    ):
        return None
    return next((why for why, cost, most in zip(Cost._fields, measure(html), LIMITS, strict=True) if cost > most), None)


def measure(html: str) -> Cost:
    """By a rough model of the parser."""
    opened: list[str] = []
    places: dict[str, list[int]] = {name: [-1] for name in _NESTING}
    unclosed: dict[str, list[str]] = {}
    alike: Counter[str] = Counter()
    tags, depth, copies, options = 0, 0, 0, [0]
    for tag in islice(_TAG.finditer(html.lower()), MAX_TAGS + 1):
        (closing, name, inside), formatting = tag.groups(), sum(map(len, unclosed.values()))
        tags += 1
        depth += len(opened) + formatting + 9 * (len(places["ul"]) + len(places["ol"]) - 2)
        if name in _NESTING:
            shields = _BLOCKS if name == "span" else () if closing else ("table", "ul", "ol", "dl")
            if (closing or name in _SELF_ENDING) and (place := places[name][-1]) > max(
                [-1, *(places[one][-1] for one in shields)]
            ):
                while len(opened) > place:
                    places[opened.pop()].pop()
            if not closing:
                places[name].append(len(opened))
                opened.append(name)
                copies += formatting if name in ("p", "li", "dd", "dt", "div") else 0
            if name in ("td", "th"):
                # Formatting does not leave a cell.
                unclosed, alike = {}, Counter()
        elif name in ("select", "datalist"):
            options.append(0)
        elif closing:
            alike.subtract([unclosed[name].pop()] if unclosed.get(name) else [])
        elif name == "option":
            options[-1] += 3 if "selected" in inside else 1
        elif name in _FORMATTING and alike[name + inside] < 3:
            unclosed.setdefault(name, []).append(name + inside)
            alike[name + inside] += 1
    return Cost(tags, depth, copies, max(options))
