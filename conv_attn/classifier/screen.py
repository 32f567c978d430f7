"""The screen: a logistic model over hashed words and word pairs, cheap enough to see every window of every page.

The hashing is part of a classifier folder's format: weights mean nothing under another hash.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from conv_attn.classifier.words import window_bounds

BITS = 20
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POWERS = np.cumprod(np.full(32, _MULTIPLIER))
# Punctuation is ignored, apart from the two marks that show a speaker's label and a question.
_IS_LETTER = np.array([byte > 127 or chr(byte).isalnum() or chr(byte) in ":?" for byte in range(256)])


@dataclass(frozen=True)
class Screen:
    weights: NDArray[np.float32]
    """[2**BITS]."""
    bias: float
    threshold: float
    """A page passes if its best window scores at least this."""
    window_words: int

    def scores(self, words: list[str]) -> NDArray[np.float64]:
        """The probability of conversation for each window of `split_windows`. There must be a word."""
        bounds = window_bounds(len(words), self.window_words)
        by_word = self.weights[_features(words, bounds)].sum(0, dtype=np.float64)
        return np.asarray(expit(np.add.reduceat(by_word, bounds[:-1]) / np.sqrt(np.diff(bounds)) + self.bias))


def fit_screen(windows: Sequence[list[str]], labels: Sequence[bool], window_words: int) -> Screen:
    """A screen with an even-odds threshold, to be replaced by one chosen on held-out documents."""
    from sklearn.linear_model import LogisticRegression

    lengths = np.array([len(window) for window in windows])
    columns = np.concatenate([_features(window, [0]).ravel() for window in windows])
    rows = np.repeat(np.arange(len(windows)), 2 * lengths)
    # Fitting only the features that occur is many times faster, and the others' weights would stay 0 anyway.
    used, columns = np.unique(columns, return_inverse=True)
    features = sparse.csr_matrix((1 / np.sqrt(lengths)[rows], (rows, columns)))
    model = LogisticRegression(class_weight="balanced", max_iter=1000).fit(features, labels)
    weights = np.zeros(1 << BITS, np.float32)
    weights[used] = model.coef_[0]
    return Screen(weights, float(model.intercept_[0]), 0.5, window_words)


def _features(words: list[str], window_starts: list[int]) -> NDArray[np.intp]:
    """[2, words]: the index of each word, and of its pair with the word before it in its window."""
    single = _hash_words(words)
    before = np.roll(single, 1)
    before[[start for start in window_starts if start < len(words)]] = 0
    pair = _mix(before * _MULTIPLIER + single + np.uint64(1))
    return (np.stack([single, pair]) >> np.uint64(64 - BITS)).astype(np.intp)


def _hash_words(words: list[str]) -> NDArray[np.uint64]:
    """A polynomial hash of each word's letters, for all words at once."""
    data = np.frombuffer((" " + " ".join(words)).lower().encode(), np.uint8)
    data = data[_IS_LETTER[data] | (data == ord(" "))]
    starts = np.flatnonzero(data == ord(" "))
    place = np.arange(len(data)) - np.repeat(starts, np.diff(starts, append=len(data)))
    return _mix(np.add.reduceat(data * _POWERS[place % len(_POWERS)], starts))


def _mix(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (hashes ^ (hashes >> np.uint64(29))) * _MULTIPLIER
