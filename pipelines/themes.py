"""sources -> equal passages -> actors that embed and split -> segments, committed by unit -> themes -> Eq. 5"""

import logging
from collections.abc import Callable, Iterator, Sequence

from conv_attn.models.checkpoints import Checkpoint
from conv_attn.runs.units import Unit
from conv_attn.themes.encoder import Encoder, encoder_bytes
from conv_attn.themes.run import ThemesRun
from conv_attn.themes.segments import Segments, split
from conv_attn.themes.settings import ThemesSettings
from pipelines.placement import Node, place
from pipelines.replicas import work_through
from pipelines.stage import Stage

log = logging.getLogger(__name__)


class Splitter:
    """A replica needs no access to the sources or the run folder: texts come in and segments go out."""

    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.encoder = Encoder.load(checkpoint, device)

    def work(self, texts: list[str]) -> list[Segments]:
        return [split(self.encoder, text) for text in texts]


class ThemesStage(Stage[ThemesSettings]):
    def check(self) -> None:
        self.themes = ThemesRun(self.settings, self.run_folder, self.notices)
        self.pending = bool(self.themes.pending)

    def place(self, nodes: Sequence[Node]) -> None:
        size = encoder_bytes(self.themes.checkpoint)
        self.placement = place("themes", self.settings, nodes, len(self.themes.pending), size)

    def shared_paths(self) -> tuple[list[str], list[str]]:
        return [], self.themes.checkpoint.local_files

    def run(self) -> None:
        self.themes.run(self._split)

    def _split(self, units: list[Unit], task: Callable[[Unit], list[str]]) -> Iterator[tuple[Unit, list[Segments]]]:
        log.info("themes: loading %s on %s.", self.settings.model, self.placement)
        return work_through(units, task, Splitter, (self.themes.checkpoint, self.placement.device), self.placement)
