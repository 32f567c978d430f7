"""A document or a transcript, and the text that a model sees of it."""

from dataclasses import dataclass
from typing import NamedTuple

from conv_attn.corpus.markup import strip_markup
from conv_attn.hashing import digest
from conv_attn.settings import Markup, Speakers


class Turn(NamedTuple):
    speaker: str
    """Empty if unknown."""
    text: str


@dataclass(frozen=True)
class Document:
    id: str
    source: str
    """The corpus that it belongs to."""
    content: str | tuple[Turn, ...]
    group: str | None = None
    """Documents of one group may resemble each other. None stands for a group of its own."""

    @property
    def key(self) -> str:
        """Identifies the content. Samples are ordered by it, so file names, order and rendering do not matter."""
        if isinstance(self.content, str):
            return digest(self.content)
        return digest(*(part for turn in self.content for part in turn))

    @property
    def is_transcript(self) -> bool:
        return not isinstance(self.content, str)

    @property
    def is_empty(self) -> bool:
        return not self.text(speakers="drop", markup="keep").strip()

    def text(self, speakers: Speakers = "keep", markup: Markup = "strip") -> str:
        """A document as it is; a transcript as one line of `Speaker: text` for each turn that has any text."""
        if isinstance(self.content, str):
            return self.content
        lines = []
        numbers: dict[str, int] = {}
        for speaker, said in self.content:
            said = strip_markup(said) if markup == "strip" else " ".join(said.splitlines()).strip()
            if not said:
                continue
            if speaker and speakers == "anonymous":
                speaker = f"Speaker {numbers.setdefault(speaker, len(numbers) + 1)}"
            lines.append(f"{speaker}: {said}" if speaker and speakers != "drop" else said)
        return "\n".join(lines)
