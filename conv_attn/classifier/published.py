"""`hf:OWNER/NAME[@REVISION]`: a classifier folder that somebody has put on the Hugging Face Hub."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from conv_attn.classifier.folder import CARD, SCREEN, ClassifierFolder
from conv_attn.errors import UserError
from conv_attn.models.checkpoints import Checkpoint, hub_file

log = logging.getLogger(__name__)

PREFIX = "hf:"


def open_classifier(location: str) -> ClassifierFolder:
    """A folder, or a published one, which is pinned to a commit."""
    if not location.startswith(PREFIX):
        return ClassifierFolder.open(location)
    if not (named := re.fullmatch(rf"{PREFIX}([\w.-]+/[\w.-]+)(?:@(.+))?", location)):
        raise UserError(f"'{location}' names no classifier. Write it like hf:OWNER/NAME, or hf:OWNER/NAME@REVISION.")
    root = _download(named[1], named[2]).root
    log.info("The classifier is %s%s@%s.", PREFIX, named[1], Path(root).name)
    return Published(root, named[1], Path(root).name)


@dataclass(frozen=True)
class Published(ClassifierFolder):
    """Its `root` lies in the driver's cache. Each worker fetches the same commit into its own."""

    name: str
    commit: str

    @property
    def shared_files(self) -> list[str]:
        return []

    @property
    def location(self) -> str:
        return f"{PREFIX}{self.name}@{self.commit}"

    @contextmanager
    def checkpoint(self, revision: str) -> Iterator[Checkpoint]:
        with _download(self.name, self.commit).checkpoint(revision) as checkpoint:
            yield checkpoint


def _download(name: str, revision: str | None) -> ClassifierFolder:
    """The card and the files that it lists, and nothing else of the repository."""
    commit = hub_file(name, "config.json", revision).parent.name
    cure = f"Publish the whole folder that `conv-attn train` wrote, or start from it with `train --base-model {name}`."
    foreign = f"The model '{name}' is not a classifier of conv-attn: it has no {CARD} that lists its files. {cure}"
    folder = ClassifierFolder(str(hub_file(name, CARD, commit, foreign).parent))
    card = folder.read_json(CARD)
    files = card.get("files") if isinstance(card, dict) else None
    if not (isinstance(files, dict) and SCREEN in files and all(re.fullmatch(r"\w[\w.-]*", one) for one in files)):
        raise UserError(foreign)
    for file in folder.card()["files"]:
        hub_file(name, file, commit, f"The classifier '{name}' lacks {file}. Its owner must upload the whole folder.")
    if changed := folder.changed_files():
        raise UserError(
            f"In the classifier '{name}', {changed[0]} has changed since training. Give an earlier @REVISION."
        )
    return folder
