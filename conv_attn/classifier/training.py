"""From stored examples to a classifier: fits the screen, fine-tunes BERT, calibrates it, and tests both."""

import tempfile
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from numpy.typing import NDArray

from conv_attn.classifier import evaluation
from conv_attn.classifier.bert import Bert
from conv_attn.classifier.evaluation import Card, Judged
from conv_attn.classifier.fine_tuning import FineTuning
from conv_attn.classifier.folder import Unfinished
from conv_attn.classifier.scoring import best_windows, score_pages
from conv_attn.classifier.screen import Screen, fit_screen
from conv_attn.classifier.settings import TrainSettings
from conv_attn.models.checkpoints import Checkpoint

CHECKPOINT_SECONDS = 120
JUDGED_AT_ONCE = 32
SURE = 0.9


class Progress(NamedTuple):
    label: str
    done: int
    total: int


@dataclass(frozen=True)
class Trained:
    screen: Screen
    model_files: dict[str, bytes]
    """As transformers saves the model and its tokenizer."""
    results: Card
    notices: list[str]


def train_classifier(
    work: Unfinished, base: Checkpoint, settings: TrainSettings, device: str
) -> Iterator[Progress | Trained]:
    """Resumes from the checkpoint in `work`, if there is one. The result comes last."""
    examples = work.examples()
    screen = _screen(examples, settings)
    torch.manual_seed(settings.seed % 2**64)
    bert = Bert.load(base, device)
    windows = yield from _fine_tune(bert, examples, work, settings)

    calibration = yield from _judge("calibration", screen, bert, examples)
    test = yield from _judge("test", screen, bert, examples)
    slope, intercept = evaluation.fit_calibration(calibration)
    bert.calibrate(slope, intercept)
    final = evaluation.calibrated(test, slope, intercept)
    # Corpora that were left out on purpose are listed by source, and kept out of the overall figures.
    familiar = [one for one in final if one.source not in settings.hold_out]
    results: Card = {
        "windows": windows,
        "calibration": {"slope": slope, "intercept": intercept, "pages": len(calibration)},
        "held_out": evaluation.by_source(final),
        "overall": evaluation.overall(familiar),
    }
    with tempfile.TemporaryDirectory() as folder:
        bert.model.save_pretrained(folder)
        bert.tokenizer.save_pretrained(folder)
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
    yield Trained(screen, files, results, evaluation.cautions(calibration + test))


def _rows(examples: pa.Table, **wanted: object) -> NDArray[np.intp]:
    return np.flatnonzero(np.all([pc.equal(examples[name], value) for name, value in wanted.items()], axis=0))


def _words(examples: pa.Table, row: int) -> list[str]:
    return str(examples["text"][row]).split()


def _screen(examples: pa.Table, settings: TrainSettings) -> Screen:
    """Its threshold passes `screen_pass` of the web pages, and in any case whatever it is sure of."""
    rows = _rows(examples, part="training", for_bert=False)
    labels = np.isin(rows, _rows(examples, role="positive")).tolist()
    screen = fit_screen((_words(examples, row) for row in rows), labels, settings.window_words)
    best = [screen.scores(_words(examples, row)).max() for row in _rows(examples, part="calibration", role="negative")]
    return replace(screen, threshold=min(SURE, float(np.quantile(best, 1 - settings.screen_pass))))


def _fine_tune(
    bert: Bert, examples: pa.Table, work: Unfinished, settings: TrainSettings
) -> Generator[Progress, None, int]:
    """Returns the number of windows in each class."""
    rows = _rows(examples, part="training", for_bert=True)
    positive = np.isin(rows, _rows(examples, role="positive"))
    tuning = FineTuning(bert, lambda row: str(examples["text"][row]), [rows[~positive], rows[positive]], settings)
    if (state := work.checkpoint()) is not None:
        tuning.restore(state)
    saved = time.monotonic()
    yield Progress("steps", tuning.step, tuning.steps)
    for _ in tuning.run():
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            work.save_checkpoint(tuning.state())
            saved = time.monotonic()
        yield Progress("steps", tuning.step, tuning.steps)
    return int(positive.sum())


def _judge(part: str, screen: Screen, bert: Bert, examples: pa.Table) -> Generator[Progress, None, list[Judged]]:
    """As a scan with `score_all` would."""
    rows = _rows(examples, part=part, for_bert=True)
    judged: list[Judged] = []
    yield Progress(f"{part} pages", 0, len(rows))
    for start in range(0, len(rows), JUDGED_AT_ONCE):
        batch = rows[start : start + JUDGED_AT_ONCE]
        pages = [_words(examples, row) for row in batch]
        screened = [screen.scores(words) for words in pages]
        windows = [best_windows(*one, screen.window_words) for one in zip(pages, screened, strict=True)]
        scores = score_pages(bert, windows, [len(words) for words in pages])
        for row, screen_scores, score in zip(batch, screened, scores, strict=True):
            passes = bool(screen_scores.max() >= screen.threshold)
            judged.append(Judged(str(examples["role"][row]), str(examples["source"][row]), passes, score))
        yield Progress(f"{part} pages", len(judged), len(rows))
    return judged
