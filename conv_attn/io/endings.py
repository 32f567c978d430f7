"""What a file's name says of its content."""

import re
from pathlib import PurePath
from typing import Literal

Kind = Literal[
    "code", "text", "html", "json", "jsonl", "table", "cues", "ssa", "elan", "chat", "bnc", "textgrid", "nlp"
]
CODE = set(
    ".asm .bat .c .cc .cjs .clj .cmake .cpp .cs .css .cu .cxx .dart .el .erl .ex .f .f90 .go .h .hh .hpp .hs .java .jl "  # noqa: SIM905
    ".js .jsx .kt .lean .lisp .lua .m .mjs .ml .php .pl .pm .ps1 .py .r .rb .rs .rst .s .scala .sh .sql .swift .tcc "
    ".tcl .tex .ts .tsx .vb .vue .zig".split()
)
"""Always read as they are."""
BY_ENDING: dict[str, Kind] = {
    **dict.fromkeys((".txt", ".text", ".md", ".markdown"), "text"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "table"),
    **dict.fromkeys((".vtt", ".srt", ".sbv"), "cues"),
    **dict.fromkeys((".ssa", ".ass"), "ssa"),
    ".eaf": "elan",
    ".json": "json",
    ".cha": "chat",
    ".textgrid": "textgrid",
    ".nlp": "nlp",
}
BINARY = {".parquet", ".xlsx", ".docx"}
_HOUSEKEEPING = re.compile(r"(README|LICEN[CS]E|COPYING|NOTICE|SOURCES)(\.(md|txt|rst))?")


def ending(name: str) -> str:
    return PurePath(re.sub(r"\.(gz|zst|zstd)$", "", name.lower())).suffix


def is_document_file(path: PurePath) -> bool:
    """Whether a file found in a folder is opened."""
    return not _HOUSEKEEPING.fullmatch(path.name) and ending(path.name) in {*CODE, *BY_ENDING, *BINARY}
