"""Draws the documents that a classifier learns from, and splits them by recording and by corpus. Holds no text."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from conv_attn.classifier.settings import TrainSettings
from conv_attn.corpus.documents import Document
from conv_attn.corpus.sampling import Documents, Sample, check_groups, describe_counts, draw, reading_cautions
from conv_attn.errors import UserError
from conv_attn.io.hashing import rank

log = logging.getLogger(__name__)

Role = Literal["positive", "negative", "look_alike"]
Part = Literal["training", "calibration", "test"]

AUDIT = "audit"
"""The corpus of the pages that a person labelled."""
MIN_DOCUMENTS = 4
MOST_HELD_OUT = 1000
"""Documents of one corpus in calibration, and again in the test. Further ones are trained on."""
_DEALT: tuple[Part, ...] = ("training", "test", "calibration", "training", "training", "training", "training")


@dataclass(frozen=True, slots=True)
class Drawn:
    key: str
    role: Role
    source: str
    group: str | None
    words: int
    part: Part = "training"

    @property
    def recording(self) -> str:
        return self.group or self.key


@dataclass(frozen=True)
class Splits:
    documents: list[Drawn]
    """Each role's in hash order."""
    counts: dict[str, dict[str, object]]
    notices: list[str]


def draw_splits(corpora: Mapping[Role, Documents], settings: TrainSettings) -> Splits:
    samples = {role: _draw(corpus, role, settings) for role, corpus in corpora.items()}
    drawn = [one for sample in samples.values() for one in sample.items]
    if both := len(drawn) - len({one.key for one in drawn}):
        raise UserError(f"{both} documents are both positive and negative, or negative twice. Give each one role.")
    sources = sorted({one.source for one in drawn})
    if unknown := [name for name in settings.hold_out if name not in sources]:
        raise UserError(f"hold_out names '{unknown[0]}', which is no corpus here. Choose from: {', '.join(sources)}.")
    groups = {str(role): [one.group for one in sample.items] for role, sample in samples.items()}
    notices = check_groups(groups, {}, settings.group_by)

    parts = _deal(drawn, settings)
    documents = [replace(one, part=parts[one.recording]) for one in drawn]
    counts: dict[str, dict[str, object]] = {}
    for role, sample in samples.items():
        sizes = Counter(one.part for one in documents if one.role == role)
        read = f"{sample.read:,} read; skipped: {describe_counts(sample.skipped)}"
        if role != "look_alike" and (len(sample.items) < MIN_DOCUMENTS or len(sizes) < 3):
            raise UserError(
                f"The {role} sources hold {len(sample.items)} usable documents ({read}). Training needs at least "
                f"{MIN_DOCUMENTS} of each class, in 3 or more groups outside the held-out corpora."
            )
        log.info("%s: %s (%s).", role.replace("_", "-"), describe_counts(dict(sizes.items())), read)
        counts[role] = {"read": sample.read, "skipped": sample.skipped, "used": len(sample.items), "parts": dict(sizes)}
        counts[role]["reading"] = sample.reading
        notices += reading_cautions(f"The {role.replace('_', '-')} class", sample)
    return Splits(documents, counts, notices)


def _draw(corpus: Documents, role: Role, settings: TrainSettings) -> Sample[Drawn]:
    """`samples` documents, evenly from the corpora. An audit's pages and held-out corpora come on top of those."""
    sample = draw(corpus, settings.samples, settings.seed, "train", partial(_describe, role=role), of_each_source=True)
    on_top = {AUDIT, *settings.hold_out}
    sizes = Counter(one.source for one in sample.items if one.source not in on_top)
    room = dict(zip(sizes, even_shares(settings.samples, list(sizes.values())), strict=True))
    kept = []
    for one in sample.items:
        if one.source in on_top or room[one.source]:
            kept.append(one)
            room[one.source] = room.get(one.source, 1) - 1
    return replace(sample, items=kept)


def even_shares(total: int, limits: list[int]) -> list[int]:
    """As even as the limits, each at least 1, allow."""
    shares, open_ = [0] * len(limits), list(range(len(limits)))
    while total and open_:
        for index in open_[:total]:
            shares[index] += 1
            total -= 1
        open_ = [index for index in open_ if shares[index] < limits[index]]
    return shares


def _describe(document: Document, role: Role) -> Drawn | None:
    words = len(document.text("drop", "keep").split())
    return Drawn(document.key, role, document.source, document.group, words) if words else None


def _deal(drawn: list[Drawn], settings: TrainSettings) -> dict[str, Part]:
    """Each recording's part, which holds in both classes. Dealing corpus by corpus puts every corpus in every part."""
    parts: dict[str, Part] = {one.recording: "test" for one in drawn if one.source in settings.hold_out}
    sizes = Counter(one.recording for one in drawn)
    dealt: Counter[Role] = Counter()
    held: Counter[tuple[str, Part]] = Counter()
    for one in sorted(drawn, key=lambda one: (one.source, rank(settings.seed, "train-split", one.recording))):
        if one.recording not in parts:
            part = _DEALT[dealt[one.role] % len(_DEALT)]
            parts[one.recording] = part if held[one.source, part] < MOST_HELD_OUT else "training"
            held[one.source, part] += sizes[one.recording]
            dealt[one.role] += 1
    return parts
