"""Finds the turns of a transcript in the text of a whole page."""

from collections import Counter

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats.labels import colon_label, is_field


def page_turns(text: str) -> list[Turn] | None:
    """The page's turns in order, or None if it has no labelled turns."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    labels = [colon_label(line) for line in lines]
    counts = Counter(label.speaker for label in labels if label and label.named and not is_field(label.speaker))
    turns: list[tuple[str, list[str]]] = []
    for line, label in zip(lines, labels, strict=True):
        if label and counts[label.speaker] > 1:
            turns.append((label.speaker, [label.said]))
        elif turns:
            turns[-1][1].append(line)
    joined = join_turns(Turn(speaker, " ".join(said)) for speaker, said in turns)
    return joined if len(joined) > 3 else None
