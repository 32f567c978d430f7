"""Trains MiniLM on the real corpora: once for use, or once for each pair of corpora that is left out.

    python -m benchmarks.classifier --out FOLDER [--leave-one-out]

Each fold leaves out one corpus of conversation and one of look-alikes, so six trainings test all twelve.
"""

import argparse
import json
from pathlib import Path

from benchmarks.commands import conv_attn
from benchmarks.real_corpora import write_training_sources

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
FOLDS = (
    ("earnings", "earnings_remarks"),
    ("primock57", "mts_dialog"),
    ("rev16", "self_dialogue"),
    ("cabnc", "plays"),
    ("ami", "sotu"),
    ("icsi", "cdc_faq"),
)


def train(out: Path, name: str, windows: int, hold_out: tuple[str, ...]) -> None:
    sources = write_training_sources(out / "sources")
    options = [f"--{role.replace('_', '-')}={path}" for role, paths in sources.items() for path in paths]
    options += [f"--hold-out={corpus}" for corpus in hold_out]
    options += ["--group-by=recording", "--window-words=125", "--learning-rate=1e-4", "--test-documents=12"]
    conv_attn("train", *options, "--base-model", MINILM, "--windows", windows, "--out", out / name)
    for role, corpora in json.loads((out / name / "classifier.json").read_text())["held_out"].items():
        for corpus in set(corpora) & set(hold_out):
            print(f"{name}: {role} {corpus}: {corpora[corpus]}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--leave-one-out", action="store_true")
    arguments = parser.parse_args()
    if arguments.leave_one_out:
        for fold in FOLDS:
            train(arguments.out, f"without-{fold[0]}", 700, fold)
    else:
        train(arguments.out, "classifier", 1500, ("plays",))


if __name__ == "__main__":
    main()
