"""Draws the documents that a classifier learns from, and holds some out to judge it."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

from conv_attn.classifier.words import split_windows, split_words
from conv_attn.corpus.documents import Document
from conv_attn.corpus.sampling import describe_counts, draw
from conv_attn.corpus.sources import Corpus
from conv_attn.errors import UserError
from conv_attn.hashing import rank, uniform
from conv_attn.settings import TrainSettings

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.2
MIN_DOCUMENTS = 4
MAX_WINDOWS = 8
"""Of one document, so that a long recording neither fills the memory nor outweighs the others."""
BERT_WINDOWS = 2_000
"""A class with fewer documents than this (or than `samples`) gives BERT further windows of each, up to that many."""


@dataclass(frozen=True)
class Example:
    """An excerpt of one document."""

    key: str
    source: str
    conversation: bool
    text: str
    """Words, joined by single spaces."""


@dataclass(frozen=True)
class Examples:
    training: list[Example]
    held_out: list[Example]
    counts: dict[str, Any]


def draw_examples(positive: Corpus, negative: Corpus, settings: TrainSettings) -> Examples:
    training: list[Example] = []
    held_out: list[Example] = []
    counts = {}
    for name, corpus in (("positive", positive), ("negative", negative)):
        excerpt = partial(_excerpt, conversation=name == "positive", settings=settings)
        sample = draw(corpus, settings.samples, settings.seed, "train", excerpt)
        read = f"{sample.read:,} read; skipped: {describe_counts(sample.skipped)}"
        if len(sample.items) < MIN_DOCUMENTS:
            raise UserError(
                f"The {name} sources hold {len(sample.items)} usable documents ({read}). "
                f"Training needs at least {MIN_DOCUMENTS} of each class."
            )
        cut = round(len(sample.items) * HELD_OUT_SHARE)
        log.info("%s: %d documents, %d of them held out (%s).", name, len(sample.items), cut, read)
        held_out += sample.items[:cut]
        training += sample.items[cut:]
        counts[name] = {"read": sample.read, "skipped": sample.skipped, "used": len(sample.items), "held_out": cut}

    drawn = training + held_out
    if both := len(drawn) - len({example.key for example in drawn}):
        raise UserError(f"{both} documents are both positive and negative. Remove them from one of the two.")
    return Examples(training, held_out, counts)


def screen_windows(examples: list[Example], settings: TrainSettings) -> tuple[list[list[str]], list[bool]]:
    """Every window of every example, and its label."""
    labelled = [(window, example.conversation) for example in examples for window in _windows(example, settings)]
    return [window for window, _ in labelled], [label for _, label in labelled]


def bert_windows(examples: list[Example], settings: TrainSettings) -> tuple[list[str], list[bool]]:
    """A window of every example, and its label. Then further ones, in turn, until a class has BERT_WINDOWS."""
    texts: list[str] = []
    labels: list[bool] = []
    for conversation in (True, False):
        members = [example for example in examples if example.conversation == conversation]
        by_turn = sorted(
            (turn, number, " ".join(window))
            for number, example in enumerate(members)
            for turn, window in enumerate(_shuffled(_windows(example, settings), settings.seed))
        )
        chosen = by_turn[: max(len(members), min(BERT_WINDOWS, settings.samples))]
        texts += [text for _, _, text in chosen]
        labels += [conversation] * len(chosen)
    return texts, labels


def _excerpt(document: Document, conversation: bool, settings: TrainSettings) -> Example | None:
    # Transcripts on the web come with and without labels, so labels must not be what marks a conversation.
    labelled = uniform(settings.seed, "train-labels", document.key) < 2 / 3
    words = split_words(document.text("keep" if labelled else "drop"))
    room = MAX_WINDOWS * settings.window_words
    start = rank(settings.seed, "train-excerpt", document.key) % max(1, len(words) - room + 1)
    return (
        Example(document.key, document.source, conversation, " ".join(words[start : start + room])) if words else None
    )


def _windows(example: Example, settings: TrainSettings) -> list[list[str]]:
    return split_windows(example.text.split(), settings.window_words)


def _shuffled(windows: list[list[str]], seed: int) -> list[list[str]]:
    return sorted(windows, key=lambda window: rank(seed, "train-windows", *window))
