"""Runs a study's stages in order. Every check that can be made comes before the first stage starts."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass

from conv_attn.files import local_path
from conv_attn.settings import AttentionSettings, Study, ThemesSettings
from conv_attn.store.classifier import ClassifierFolder
from conv_attn.store.run import RunFolder
from pipelines.attention import AttentionStage
from pipelines.audit import AuditStage
from pipelines.cluster import check_outlives_job, connect
from pipelines.placement import cluster_nodes
from pipelines.scan import ScanStage
from pipelines.themes import ThemesStage
from pipelines.train import TrainStage

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    run: RunFolder | None
    """None if the study only trains."""
    classifier: ClassifierFolder | None
    """The one that the study trains."""
    failed_shards: int


def run_study(study: Study, *, verbose: bool = False) -> Outcome:
    notices = [study.notice] if study.notice else []
    train_out = (study.train.out or f"{study.out}/classifier") if study.train else None
    for out in filter(None, (study.out, train_out, study.audit.sheet if study.audit else None)):
        check_outlives_job(out)
    run = RunFolder.for_writing(study.out) if study.out and study.has_results else None

    scan = ScanStage(study.scan, run, notices) if study.scan and run else None
    train = TrainStage(study.train, train_out, notices) if study.train and train_out else None
    classifier = (study.scan.classifier or train_out) if study.scan else None
    trains_classifier = train and train.pending and classifier and str(local_path(classifier)) == train.folder.root
    if scan and classifier and not trains_classifier:
        scan.use_classifier(classifier)
    audit = AuditStage(study.audit, run, after_scan=bool(scan)) if study.audit and run else None
    attention = AttentionStage(study.attention, run, notices) if study.attention and run else None
    themes = ThemesStage(study.themes, run, notices) if study.themes and run else None

    _announce_baseline(study.attention)
    _announce_baseline(study.themes)

    working = [stage for stage in (train, scan, audit, attention, themes) if stage and stage.pending]
    with connect(verbose=verbose) if working else nullcontext():
        for stage in working:
            stage.place(cluster_nodes())
        if train:
            train.run()
        if scan and classifier:
            if trains_classifier:
                scan.use_classifier(classifier)
            scan.run()
        if audit:
            audit.run()
        if attention:
            attention.run()
        if themes:
            themes.run()
    return Outcome(run, train.folder if train else None, len(scan.failed) if scan else 0)


def _announce_baseline(stage: AttentionSettings | ThemesSettings | None) -> None:
    if stage and not stage.baseline and len(stage.domains) > 1 and "web" not in stage.domains:
        log.warning("No domain is called web, so the baseline is '%s'. --baseline chooses another.", *stage.baselines)
