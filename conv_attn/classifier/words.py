"""Text as the screen and BERT see it: normalised alike in training and scanning, and cut into windows of words."""

import math
from itertools import pairwise

# Web pages mostly have typographic quotes and corpora mostly do not, which must not tell the classes apart.
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}


def split_words(text: str) -> list[str]:
    for typographic, plain in _QUOTES.items():
        text = text.replace(typographic, plain)
    return text.split()


def window_bounds(words: int, window_words: int) -> list[int]:
    """Cuts into the fewest windows that fit, all of nearly one length, so that none is a stub."""
    windows = max(1, math.ceil(words / window_words))
    return [words * index // windows for index in range(windows + 1)]


def split_windows(words: list[str], window_words: int) -> list[list[str]]:
    return [words[start:stop] for start, stop in pairwise(window_bounds(len(words), window_words))]
