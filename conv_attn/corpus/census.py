"""Looks over a source's documents as they are read, for signs that they were read wrongly."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice

from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.markup import is_stage_direction
from conv_attn.corpus.reading import MONOLOGUES, MOSTLY_ODD, Doubt
from conv_attn.corpus.symptoms import UNREAD_TURNS, symptoms
from conv_attn.io.endings import CODE, ending

FIRST_TEXTS = 20
LONGEST_ID = 80


@dataclass
class _File:
    texts: int = 0
    """Its documents that are not transcripts."""
    odd: int = 0
    """How many of the first of those show a symptom."""

    @property
    def is_suspect(self) -> bool:
        """Any large collection holds the odd page that looks like a transcript. A wrong reading affects many."""
        return 4 * self.odd >= min(self.texts, FIRST_TEXTS)


@dataclass
class Census:
    """Of one source: which files look misread, that most of it was unusable, or that its conversations are none."""

    as_documents: bool = False
    """Whether its texts are known to be documents."""
    documents: int = 0
    transcripts: int = 0
    monologues: int = 0
    _files: dict[str, _File] = field(default_factory=lambda: defaultdict(_File))
    _found: Counter[tuple[str, bool, Doubt]] = field(default_factory=Counter)
    """By file, whether in transcripts, and symptom."""
    _first: dict[tuple[str, bool, Doubt], str] = field(default_factory=dict)

    def add(self, document: Document, file: str = "") -> None:
        self.documents += 1
        if isinstance(document.content, str):
            found = self._of_text(document, file)
        else:
            self.transcripts += 1
            self.monologues += _is_monologue(document.content)
            found = symptoms(document)
        for symptom in found:
            self._found[key := (file, document.is_transcript, symptom)] += 1
            self._first.setdefault(key, document.id)

    def misread(self, doubted: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str, Doubt, int]]:
        """Each file and symptom, with the id of the first document that shows it, and the number that do.

        `doubted` holds what the readers have said of each file. Their advice is not given again.
        """
        for (file, in_transcripts, symptom), times in self._found.items():
            advised = symptom is UNREAD_TURNS and any("--read-as" in doubt for doubt in doubted.get(file, ()))
            if (in_transcripts or self._files[file].is_suspect) and not advised:
                yield file, self._first[file, in_transcripts, symptom], symptom, times

    def doubts(self, unusable: int) -> dict[Doubt, int]:
        """What no single document shows, each with the number of documents that it concerns."""
        found = {MONOLOGUES: self.monologues} if 2 * self.monologues > self.transcripts else {}
        return found | ({MOSTLY_ODD: unusable} if unusable > self.documents else {})

    def _of_text(self, document: Document, file: str) -> list[Doubt]:
        seen = self._files[file]
        seen.texts += 1
        if self.as_documents or (seen.texts > FIRST_TEXTS and not seen.is_suspect) or ending(file) in CODE:
            return []
        found = symptoms(document)
        seen.odd += bool(found) and seen.texts <= FIRST_TEXTS
        return found


def place(file: str, document: str) -> str:
    """A document by its file, and by its id where that says more."""
    return document[: len(file) + LONGEST_ID] if document.startswith(file) else f"{file} at {document[:LONGEST_ID]}"


def _is_monologue(turns: tuple[Turn, ...]) -> bool:
    """Turns of unknown speakers may each be another's."""
    spoken = (turn.speaker for turn in turns if turn.text.strip() and not is_stage_direction(turn.speaker))
    return len(list(islice(groupby(speaker or number for number, speaker in enumerate(spoken)), 2))) < 2
