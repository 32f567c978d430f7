"""Fits the screen, fine-tunes BERT, and measures both on the held-out documents."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from conv_attn.classifier.bert import Bert, training_steps
from conv_attn.classifier.examples import Example, Examples, bert_windows, screen_windows
from conv_attn.classifier.scoring import best_windows, score_pages
from conv_attn.classifier.screen import Screen, fit_screen
from conv_attn.models import Checkpoint
from conv_attn.settings import TrainSettings

MIN_SEPARATION = 0.4


@dataclass(frozen=True)
class Trained:
    screen: Screen
    model_files: dict[str, bytes]
    """As transformers saves the model and its tokenizer."""
    held_out: dict[str, Any]
    notices: list[str]


def train_classifier(
    examples: Examples, base: Checkpoint, settings: TrainSettings, device: str
) -> Iterator[int | Trained | None]:
    """Yields the number of steps, then None after each step, then the result."""
    screen = fit_screen(*screen_windows(examples.training, settings), settings.window_words)
    screen = replace(screen, threshold=_threshold(screen, examples.held_out, settings.screen_pass))

    torch.manual_seed(settings.seed % 2**64)
    bert = Bert.load(base, device)
    texts, labels = bert_windows(examples.training, settings)
    yield training_steps(len(texts), settings)
    yield from bert.fine_tune(texts, labels, settings)

    with tempfile.TemporaryDirectory() as folder:
        bert.model.save_pretrained(folder)
        bert.tokenizer.save_pretrained(folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    yield Trained(screen, files, *_evaluate(screen, bert, examples.held_out))


def _threshold(screen: Screen, held_out: list[Example], share: float) -> float:
    """Passes `share` of the negatives, and in any case whatever the screen takes for conversation."""
    best = [screen.scores(example.text.split()).max() for example in held_out if not example.conversation]
    return min(0.5, float(np.quantile(best, 1 - share)))


def _evaluate(screen: Screen, bert: Bert, held_out: list[Example]) -> tuple[dict[str, Any], list[str]]:
    """By class and source, the documents that pass the screen and that BERT scores at 0.5 or more; and any caution."""
    passed, windows, words = [], [], []
    for example in held_out:
        example_words = example.text.split()
        screen_scores = screen.scores(example_words)
        passed.append(screen_scores.max() >= screen.threshold)
        windows.append(best_windows(example_words, screen_scores, screen.window_words))
        words.append(len(example_words))

    scores = score_pages(bert, windows, words)
    result: dict[str, Any] = {"positive": {}, "negative": {}}
    for example, passes, score in zip(held_out, passed, scores, strict=True):
        sources = result["positive" if example.conversation else "negative"]
        counts = sources.setdefault(example.source, {"documents": 0, "pass_screen": 0, "called_conversation": 0})
        counts["documents"] += 1
        counts["pass_screen"] += int(passes)
        counts["called_conversation"] += int(score >= 0.5)
    return result, _cautions(np.array(scores), np.array([example.conversation for example in held_out]))


def _cautions(scores: NDArray[np.float64], conversation: NDArray[np.bool_]) -> list[str]:
    """A few steps of training leave all scores near 0.5, where the held-out counts can be right by a hair."""
    talk, other = scores[conversation].mean(), scores[~conversation].mean()
    if talk - other >= MIN_SEPARATION:
        return []
    return [
        f"The classifier has learnt little: held-out conversations score {talk:.2f} on average and other documents "
        f"{other:.2f}. Do not rely on its counts. Train it with more documents or more --epochs."
    ]
