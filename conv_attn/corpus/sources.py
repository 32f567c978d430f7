"""The documents of a list of sources, with a count of what was skipped."""

import logging
from collections import Counter
from collections.abc import Iterator

from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import NotTextError, is_document_file, read_file
from conv_attn.errors import UserError
from conv_attn.files import list_files
from conv_attn.hashing import files_digest
from conv_attn.settings import Domain

log = logging.getLogger(__name__)


class Corpus:
    """Lists its files at once, so that a missing one is an early error, and streams them on demand."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        kind = "JSONL, Parquet, text or source files"
        self.files = [file for source in domain.sources for file in list_files(source, is_document_file, kind)]
        self.skipped: Counter[str] = Counter()
        """By reason, in the latest pass over `documents`."""
        self.has_transcripts = False
        """Known after a pass."""

    def documents(self) -> Iterator[Document]:
        self.skipped.clear()
        for file in self.files:
            try:
                for document in read_file(file, self.domain.text_column):
                    self.has_transcripts |= not isinstance(document.content, str)
                    if document.text(speakers="drop", markup="keep").strip():
                        yield document
                    else:
                        self.skipped["empty"] += 1
            except NotTextError:
                # Trees of source code hold the odd binary or Latin-1 file, which should not stop a run.
                if file.path == file.root:
                    raise
                self.skipped["not_utf8"] += 1
                if self.skipped["not_utf8"] <= 3:
                    log.warning("Skipping %s: it is not UTF-8 text.", file.path)

    def identity(self) -> dict[str, object]:
        """What a resumed run must find unchanged. The files may move."""
        try:
            content = files_digest((file.name, file.path) for file in self.files)
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}. Mend it, or leave it out.") from error
        return {"files": len(self.files), "content": content, "text_column": self.domain.text_column}


def describe_counts(counts: dict[str, int]) -> str:
    """`{"too_short": 3, "empty": 1}` as `3 too short, 1 empty`."""
    return ", ".join(f"{n:,} {reason.replace('_', ' ')}" for reason, n in Counter(counts).most_common()) or "none"
