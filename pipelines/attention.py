"""sources -> seeded windows -> actors that hold the model -> partial sums, committed by unit -> reducer -> tables

Each model under each variant has a run folder. With more than one, their tables are also put side by side.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from conv_attn.corpus.sources import Corpus
from conv_attn.errors import UserError
from conv_attn.files import local_path, short_names
from conv_attn.models import Checkpoint, find_checkpoint
from conv_attn.settings import MAIN_VARIANT, AttentionSettings
from conv_attn.store import comparison
from conv_attn.store.run import RunFolder
from pipelines.attention_model import ModelStage
from pipelines.attention_run import AttentionRun
from pipelines.placement import Node

log = logging.getLogger(__name__)


class AttentionStage:
    def __init__(self, settings: AttentionSettings, folder: RunFolder, notices: list[str]) -> None:
        """Checks all that can be checked without Ray, and draws the samples. Writes nothing."""
        self.folder, self.notices = folder, notices
        variants = {name: settings.varied(name) for name in (MAIN_VARIANT, *settings.variants)}
        open_corpus = cache(Corpus)
        corpora = {
            variant: {name: open_corpus(domain.grouped(settings.group_by)) for name, domain in one.domains.items()}
            for variant, one in variants.items()
        }
        checkpoints = [find_checkpoint(name, settings.revision) for name in settings.models]
        if len({checkpoint.name for checkpoint in checkpoints}) < len(checkpoints):
            raise UserError(f"A model is listed twice among {', '.join(settings.models)}. List each once.")

        self.members: list[comparison.Member] = []
        runs: dict[str, dict[str, AttentionRun]] = {name: {} for name in settings.models}
        for name, checkpoint, home in zip(
            settings.models, checkpoints, _homes(folder, settings.models, checkpoints), strict=True
        ):
            for variant, one in variants.items():
                run = home if variant == MAIN_VARIANT else comparison.child(home, "variants", variant)
                runs[name][variant] = AttentionRun(replace(one, models=(name,)), checkpoint, corpora[variant], run)
                self.members.append(comparison.Member(name, variant, run))
        self.models = []
        for name, of_model in runs.items():
            if len(runs) > 1:
                log.info("For %s:", name)
            self.models.append(ModelStage(of_model))
        self.pending = [model for model in self.models if model.pending]

    def place(self, nodes: Sequence[Node]) -> None:
        for model in self.pending:
            model.place(nodes)

    def run(self) -> None:
        folders = [member.folder.root for member in self.members]
        compared = folders != [self.folder.root]
        if self.folder.root not in folders:
            self.folder.forget("attention")
        if compared:
            comparison.begin(self.folder, self.members, self.notices)
        elif self.folder.forget(comparison.STAGE):
            log.info("attention: the other models' and variants' folders are kept, but no longer reported.")
        for model in self.models:
            model.run(self.notices)
        if compared:
            comparison.finish(self.folder, self.members)


def _homes(run: RunFolder, names: Sequence[str], checkpoints: Sequence[Checkpoint]) -> list[RunFolder]:
    """A single model has the run folder itself, and several have a child each. None moves when the list changes."""
    paths = {name: local_path(name) for name, one in zip(names, checkpoints, strict=True) if one.is_folder}
    short = short_names(set(paths.values()))
    homes = [comparison.child(run, "models", short[paths[name]] if name in paths else name) for name in names]
    if run.has_units("attention"):
        earlier = run.stages().get("attention", {}).get("inputs", {}).get("model", {})
        same = (
            index for index, one in enumerate(checkpoints) if one.identity == earlier or one.name == earlier.get("name")
        )
        # If that model is not listed, the first takes its place, and is refused with the difference named.
        homes[next(same, 0)] = run
    elif len(homes) == 1 and not homes[0].has_units("attention"):
        homes[0] = run
    return homes
