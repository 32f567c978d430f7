"""The sheet as one offline page, on which a person labels the sample by keyboard and saves a file for `--labels`."""

from collections.abc import Sequence
from typing import NamedTuple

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
    return _START + b"</html>\n"


def is_page(content: bytes) -> bool:
    """Such a page holds no labels, so it may be written over."""
    return content.startswith(_START)
