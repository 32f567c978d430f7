"""Text as the screen and BERT see it: normalised alike in training and scanning, cut into windows, and hashed.

The hash is part of the folders' formats: a screen's weights and a page's duplicate keys mean nothing under another.
"""

import math
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# Web pages mostly have typographic quotes and corpora mostly do not, which must not tell the classes apart.
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(32, MULTIPLIER))
# Punctuation is ignored, apart from the two marks that show a speaker's label and a question.
_IS_LETTER = np.array([byte > 127 or chr(byte).isalnum() or chr(byte) in ":?" for byte in range(256)])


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


def hash_words(words: list[str]) -> NDArray[np.uint64]:
    """A polynomial hash of each word's letters, for all words at once."""
    data = np.frombuffer((" " + " ".join(words)).lower().encode(), np.uint8)
    data = data[_IS_LETTER[data] | (data == ord(" "))]
    starts = np.flatnonzero(data == ord(" "))
    place = np.arange(len(data)) - np.repeat(starts, np.diff(starts, append=len(data)))
    return mix(np.add.reduceat(data * _POWERS[place % len(_POWERS)], starts))


def mix(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (hashes ^ (hashes >> np.uint64(29))) * MULTIPLIER
