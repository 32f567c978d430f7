"""Rev's `.nlp`: one token a line, with its speaker and punctuation."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.reading import FormatError


def read_nlp(lines: Sequence[str]) -> list[Turn]:
    rows = ((number, line.rstrip("\n").split("|")) for number, line in enumerate(lines, 1) if line.strip())
    first, header = next(rows)
    header = [name.strip().lower() for name in header]
    if not {"token", "speaker"} <= set(header):
        raise FormatError(first, "an .nlp file begins with a header such as token|speaker|ts|endTs|punctuation.")
    speaker = header.index("speaker")
    parts = [header.index(name) for name in ("prepunctuation", "token", "punctuation") if name in header]
    tokens = []
    for number, cells in rows:
        if len(cells) != len(header):
            raise FormatError(number, f"it has {len(cells)} fields and the header {len(header)}. Mend the line.")
        if token := "".join([cells[part].strip() for part in parts]):
            tokens.append((cells[speaker].strip(), token))
    turns = (
        Turn(f"Speaker {who}" if who.isdecimal() else who, " ".join(map(itemgetter(1), run)))
        for who, run in groupby(tokens, itemgetter(0))
    )
    return join_turns(turns, unknown_too=True)
