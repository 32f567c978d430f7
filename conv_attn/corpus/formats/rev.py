"""Rev's `.nlp`: one token a line, with its speaker and punctuation."""

from collections.abc import Sequence

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.corpus.formats.faults import FormatError


def read_nlp(lines: Sequence[str]) -> list[Turn]:
    rows = ((number, line.rstrip("\n").split("|")) for number, line in enumerate(lines, 1) if line.strip())
    first, header = next(rows)
    header = [name.strip().lower() for name in header]
    if not {"token", "speaker"} <= set(header):
        raise FormatError(first, "an .nlp file begins with a header such as token|speaker|ts|endTs|punctuation.")
    tokens = []
    for number, cells in rows:
        if len(cells) != len(header):
            raise FormatError(number, f"it has {len(cells)} fields and the header {len(header)}. Mend the line.")
        row = dict(zip(header, map(str.strip, cells), strict=True))
        speaker = f"Speaker {row['speaker']}" if row["speaker"].isdecimal() else row["speaker"]
        tokens.append(Turn(speaker, row.get("prepunctuation", "") + row["token"] + row.get("punctuation", "")))
    return join_turns(tokens, unknown_too=True)
