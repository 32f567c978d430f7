"""One window of tokens from each sampled document."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from conv_attn.corpus.documents import Document
from conv_attn.corpus.sampling import Sample, draw
from conv_attn.corpus.sources import Corpus, describe_counts
from conv_attn.errors import UserError
from conv_attn.hashing import rank
from conv_attn.settings import AttentionSettings

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Window:
    id: str
    source: str
    offset: int
    """Of the window's first text token among the document's tokens."""
    tokens: list[int]


def cut_window(document: Document, tokenizer: PreTrainedTokenizerBase, settings: AttentionSettings) -> Window | None:
    """The BOS token, if the tokenizer has one, then a run of the text's tokens. None if the document is too short."""
    bos = [] if tokenizer.bos_token_id is None else [tokenizer.bos_token_id]
    text = document.text(settings.speakers, settings.markup)
    tokens = tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
    # With a single token there is no row from which to remove the first token, and nothing to predict.
    if len(bos) + len(tokens) < (settings.tokens if settings.length == "matched" else 2):
        return None
    room = settings.tokens - len(bos)
    places = max(1, len(tokens) - room + 1) if settings.window == "random" else 1
    offset = rank(settings.seed, "window", document.key) % places
    return Window(document.id, document.source, offset, bos + tokens[offset : offset + room])


def sample_windows(
    name: str, corpus: Corpus, tokenizer: PreTrainedTokenizerBase, settings: AttentionSettings
) -> Sample[Window]:
    cut = partial(cut_window, tokenizer=tokenizer, settings=settings)
    sample = draw(corpus, settings.samples, settings.seed, "attention", cut)
    counts = f"{sample.read:,} documents read; skipped: {describe_counts(sample.skipped)}"
    if not sample.items:
        shorter = "too_short" in sample.skipped and settings.length == "matched"
        cure = f"Lower --tokens from {settings.tokens}, or use --length natural." if shorter else "Check its sources."
        raise UserError(f"The domain '{name}' has no usable document ({counts}). {cure}")
    if len(sample.items) < settings.samples:
        log.warning(
            "%s: only %d usable documents, fewer than the %d samples asked for; using them all (%s).",
            *(name, len(sample.items), settings.samples, counts),
        )
    else:
        log.info("%s: %d windows (%s).", name, len(sample.items), counts)
    return sample
