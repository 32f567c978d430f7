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
# What `str.split` splits at, besides the space.
_ASCII_SPACES = bytes.maketrans(b"\t\n\v\f\r\x1c\x1d\x1e\x1f", b" " * 9)
_WIDE_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_PLAIN = _QUOTES | dict.fromkeys(_WIDE_SPACES, " ")
# Punctuation is ignored, apart from the two marks that show a speaker's label and a question.
_IGNORED = bytes(byte for byte in range(128) if not (chr(byte).isalnum() or chr(byte) in " :?"))


def _powers(count: int) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """MULTIPLIER ** (k + 1) and MULTIPLIER ** -k, modulo 2 ** 64."""
    inverse = np.uint64(pow(int(MULTIPLIER), -1, 1 << 64))
    return np.full(count, MULTIPLIER).cumprod(), np.full(count, inverse).cumprod() * MULTIPLIER


_USUAL_POWERS = _powers(1 << 18)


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


def fold(lowered: str) -> bytes:
    """The words that `split_words` finds in a text in lower case, each after one space. Most pages need no more."""
    if not lowered.isascii():
        for typographic, plain in _PLAIN.items():
            # Searching for one character is many times faster than a replacement that finds none.
            if typographic in lowered:
                lowered = lowered.replace(typographic, plain)
    data = np.frombuffer(b" %b " % lowered.encode().translate(_ASCII_SPACES), np.uint8)
    in_word = data != ord(" ")
    return data[:-1][in_word[:-1] | in_word[1:]].tobytes()


def hash_words(words: list[str]) -> NDArray[np.uint64]:
    return hash_folded(fold(" ".join(words).lower()) or b" ")


def hash_folded(folded: bytes) -> NDArray[np.uint64]:
    """For each word, the sum of byte[k] MULTIPLIER ** (k + 1) over its space and its letters, mixed."""
    data = np.frombuffer(folded.translate(None, _IGNORED), np.uint8)
    starts = (data == ord(" ")).nonzero()[0]
    powers, inverses = _USUAL_POWERS if len(data) <= len(_USUAL_POWERS[0]) else _powers(len(data))
    # Powers count from the page's start, and a multiplication moves each word's to its own.
    return mix(np.add.reduceat(data * powers[: len(data)], starts) * inverses.take(starts))


def mix(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (hashes ^ (hashes >> np.uint64(29))) * MULTIPLIER
