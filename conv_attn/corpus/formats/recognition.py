"""Tells a file's format from its first lines. Its name decides only where they cannot."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Literal

from conv_attn.corpus.formats.cues import TIMING
from conv_attn.corpus.formats.tables import has_transcript_header

Kind = Literal["code", "text", "html", "json", "jsonl", "table", "cues", "chat", "bnc", "textgrid", "nlp"]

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
    ".json": "json",
    ".cha": "chat",
    ".textgrid": "textgrid",
    ".nlp": "nlp",
}
HEAD_LINES = 8
BINARY = {".parquet", ".xlsx", ".docx"}
_FIRST_LINES: dict[Kind, str] = {
    "cues": r"WEBVTT\b",
    "chat": r"@(?:UTF8|Begin)$|@(?:Font|PID|Languages|Participants):",
    "bnc": r"\*+ BNC Text ",
    "textgrid": r'File type = "ooTextFile',
    "nlp": r"(?i)token *\| *speaker\b",
    "html": r"(?i)<!doctype html|<html\b",
}
_JSON_START = re.compile(r'\[?\s*\{\s*"[^"\n]*"\s*:')
_HOUSEKEEPING = re.compile(r"(README|LICEN[CS]E|COPYING|NOTICE|SOURCES)(\.(md|txt|rst))?")


def ending(name: str) -> str:
    return PurePath(re.sub(r"\.(gz|zst|zstd)$", "", name.lower())).suffix


def is_document_file(path: PurePath) -> bool:
    """Whether a file found in a folder is opened."""
    return not _HOUSEKEEPING.fullmatch(path.name) and ending(path.name) in {*CODE, *BY_ENDING, *BINARY}


def recognise(name: str, head: Sequence[str]) -> Kind:
    if ending(name) in CODE:
        return "code"
    filled = [line.strip()[:1000] for line in head if line.strip()]
    by_name = BY_ENDING.get(ending(name), "text")
    if not filled:
        return "jsonl" if by_name in ("json", "jsonl") else "text"
    for kind, pattern in _FIRST_LINES.items():
        if re.match(pattern, filled[0]):
            return kind
    if (
        any(map(TIMING.fullmatch, filled[: HEAD_LINES if by_name == "text" and ending(name) != ".md" else 3]))
        and by_name != "table"
    ):
        return "cues"
    if by_name != "jsonl" and _JSON_START.match("\n".join(filled[:3])):
        return "json"
    return "table" if by_name == "text" and has_transcript_header(head) else by_name
