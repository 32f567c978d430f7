"""Fits the screen, fine-tunes BERT, and measures both on the held-out documents."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from conv_attn.classifier.bert import Bert, training_steps
from conv_attn.classifier.examples import Example, Examples, bert_windows, screen_windows
from conv_attn.classifier.scoring import best_windows, score_pages
from conv_attn.classifier.screen import Screen, fit_screen
from conv_attn.models import Checkpoint
from conv_attn.settings import TrainSettings

MIN_SEPARATION = 0.4
JUDGED_AT_ONCE = 32


class _Judged(NamedTuple):
    example: Example
    passes_screen: bool
    score: float


@dataclass(frozen=True)
class Trained:
    screen: Screen
    model_files: dict[str, bytes]
    """As transformers saves the model and its tokenizer."""
    held_out: dict[str, Any]
    notices: list[str]


def train_classifier(
    examples: Examples, base: Checkpoint, settings: TrainSettings, device: str
) -> Iterator[int | Trained]:
    """For the steps and then the held-out documents, yields their number and each amount done. The result is last."""
    screen = fit_screen(*screen_windows(examples.training, settings), settings.window_words)
    screen = replace(screen, threshold=_threshold(screen, examples.held_out, settings.screen_pass))

    torch.manual_seed(settings.seed % 2**64)
    bert = Bert.load(base, device)
    texts, labels = bert_windows(examples.training, settings)
    yield training_steps(len(texts), settings)
    yield from (1 for _ in bert.fine_tune(texts, labels, settings))

    yield len(examples.held_out)
    judged: list[_Judged] = []
    for start in range(0, len(examples.held_out), JUDGED_AT_ONCE):
        part = examples.held_out[start : start + JUDGED_AT_ONCE]
        judged += _judge(screen, bert, part)
        yield len(part)

    with tempfile.TemporaryDirectory() as folder:
        bert.model.save_pretrained(folder)
        bert.tokenizer.save_pretrained(folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    yield Trained(screen, files, _by_source(judged), _cautions(judged))


def _threshold(screen: Screen, held_out: list[Example], share: float) -> float:
    """Passes `share` of the negatives, and in any case whatever the screen takes for conversation."""
    best = [screen.scores(example.text.split()).max() for example in held_out if not example.conversation]
    return min(0.5, float(np.quantile(best, 1 - share)))


def _judge(screen: Screen, bert: Bert, examples: list[Example]) -> list[_Judged]:
    """As a scan with `score_all` would."""
    passed, windows, lengths = [], [], []
    for example in examples:
        words = example.text.split()
        screen_scores = screen.scores(words)
        passed.append(bool(screen_scores.max() >= screen.threshold))
        windows.append(best_windows(words, screen_scores, screen.window_words))
        lengths.append(len(words))
    return [_Judged(*one) for one in zip(examples, passed, score_pages(bert, windows, lengths), strict=True)]


def _by_source(judged: list[_Judged]) -> dict[str, Any]:
    result: dict[str, Any] = {"positive": {}, "negative": {}}
    for example, passes_screen, score in judged:
        sources = result["positive" if example.conversation else "negative"]
        counts = sources.setdefault(example.source, {"documents": 0, "pass_screen": 0, "called_conversation": 0})
        counts["documents"] += 1
        counts["pass_screen"] += passes_screen
        counts["called_conversation"] += score >= 0.5
    return result


def _cautions(judged: list[_Judged]) -> list[str]:
    """A few steps of training leave all scores near 0.5, where the held-out counts can be right by a hair."""
    talk, other = (np.mean([one.score for one in judged if one.example.conversation == kind]) for kind in (True, False))
    if talk - other >= MIN_SEPARATION:
        return []
    return [
        f"The classifier has learnt little: held-out conversations score {talk:.2f} on average and other documents "
        f"{other:.2f}. Do not rely on its counts. Train it with more documents or more --epochs."
    ]
