"""What the settings of all stages share. Each stage has its own, as a frozen dataclass in its `settings.py`.

A setting says in its type what a change to it does to a resumed run, as in `tokens: Fixed[int]`. Flags and study files
use the fields' names. `jobs` checks types and unknown keys with pydantic, and the classes check ranges.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, ClassVar, TypeVar, get_type_hints

from conv_attn.errors import UserError


class Change(Enum):
    REFUSED = auto()
    EXTENDS = auto()
    COMPARED_BY_CONTENT = auto()
    REDOES_SUMMARIES = auto()
    HARMLESS = auto()


T = TypeVar("T")

Fixed = Annotated[T, Change.REFUSED]
"""It shapes the units, so a change is refused by name."""
Extends = Annotated[T, Change.EXTENDS]
"""A larger value adds units. A smaller one is refused, unless it still covers them all."""
Input = Annotated[T, Change.COMPARED_BY_CONTENT]
"""It names files or a model. They may move: the stage records their content among its inputs, and compares that."""
Summary = Annotated[T, Change.REDOES_SUMMARIES]
"""It shapes only what is derived from the units."""
Free = Annotated[T, Change.HARMLESS]
"""It says where or how the work is done, and moves no number."""


def settings_with(kind: type, *changes: Change) -> list[str]:
    """The names of those fields of a class of settings that declare one of the changes."""
    hints = get_type_hints(kind, include_extras=True)
    return [name for name, hint in hints.items() if set(getattr(hint, "__metadata__", ())) & set(changes)]


@dataclass(frozen=True, kw_only=True)
class StageSettings:
    """What a study must know of a stage to chain it with others."""

    gives: ClassVar[str | None] = None
    """What a later stage may take from its folder, such as a classifier."""
    subfolders: ClassVar[tuple[str, ...]] = ()
    """Those of the run folder that it writes. Empty for a stage with a folder of its own."""

    def needs(self, run: str | None) -> dict[str, str | None]:
        """Each thing and its folder, or None to take it from the stage of the study that gives it."""
        return {}

    def folder(self, run: str | None) -> str | None:
        """Where it writes, given the study's run folder."""
        return run

    def public_sources(self) -> dict[str, tuple[str, ...]]:
        """Sources outside its domains whose text it keeps, by a phrase that says how."""
        return {}


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Where a stage runs."""

    replicas: Free[int | None] = None
    """Copies of the model. Default: one a GPU (two for a scan), or as many as the cores and memory allow."""
    gpus: Free[int | None] = None
    """GPUs that the stage may use; 0 keeps it on CPUs. Default: all that the cluster has."""

    def __post_init__(self) -> None:
        at_least(self, replicas=1, gpus=0)


def at_least(settings: object, **minimums: int) -> None:
    for name, minimum in minimums.items():
        value = getattr(settings, name)
        if value is not None and not value >= minimum:
            raise UserError(f"{name} must be at least {minimum}, not {value}.")


def fraction(settings: object, *names: str) -> None:
    for name in names:
        if not 0 < getattr(settings, name) <= 1:
            raise UserError(f"{name} must be above 0 and at most 1, not {getattr(settings, name)}.")


def not_empty(settings: object, *names: str) -> None:
    for name in names:
        if not getattr(settings, name):
            raise UserError(f"{name} must not be empty.")
