"""The documents of a list of sources, with a count of what was skipped."""

import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import PurePath

from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import NotTextError, is_document_file, read_file
from conv_attn.errors import UserError
from conv_attn.files import SourceFile, absolute, list_files, short_names
from conv_attn.hashing import files_digest
from conv_attn.settings import Domain

log = logging.getLogger(__name__)


class Corpus:
    """Lists its files at once, so that a missing one is an early error, and streams them on demand."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        kind = "JSONL, Parquet, text or source files"
        listed = {source: list_files(source, is_document_file, kind) for source in domain.sources}
        self.files = [file for source in domain.sources for file in listed[source]]
        corpora = _corpus_names({source: PurePath(files[0].root) for source, files in listed.items()})
        self.sources = {file: corpora[source] for source, files in listed.items() for file in files}
        folders = {file.path: _folder(file) for file in self.files} if domain.group_by == "folder" else {}
        names = short_names(set(folders.values()))
        # Files that all lie in one folder are not sorted into groups.
        self.groups = {path: names[folder] for path, folder in folders.items()} if len(names) > 1 else {}
        self.skipped: Counter[str] = Counter()
        """By reason, in the latest pass over `documents`."""
        self.has_transcripts = False
        """Known after a pass."""

    def documents(self) -> Iterator[Document]:
        self.skipped.clear()
        group_column = None if self.domain.group_by == "folder" else self.domain.group_by
        for file in self.files:
            try:
                for document in read_file(file, self.sources[file], self.domain.text_column, group_column):
                    if self.groups:
                        document = replace(document, group=self.groups[file.path])
                    self.has_transcripts |= document.is_transcript
                    if document.is_empty:
                        self.skipped["empty"] += 1
                    else:
                        yield document
            except NotTextError:
                # Trees of source code hold the odd binary or Latin-1 file, which should not stop a run.
                if file.location == file.root:
                    raise
                self.skipped["not_utf8"] += 1
                if self.skipped["not_utf8"] <= 3:
                    log.warning("Skipping %s: it is not UTF-8 text.", file.location)

    def identity(self) -> dict[str, object]:
        """What a resumed run must find unchanged. The files may move."""
        return {"files": len(self.files), "content": self._content, "text_column": self.domain.text_column}

    @cached_property
    def _content(self) -> str:
        try:
            return files_digest((file.name, file.location) for file in self.files)
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}. Mend it, or leave it out.") from error


def _corpus_names(roots: dict[str, PurePath]) -> dict[str, str]:
    """By source. It is named after its root, and a glob that shares its root after its pattern too."""
    names, sharing = short_names(set(roots.values())), Counter(roots.values())
    return {
        source: str(names[root] / PurePath(absolute(source)).relative_to(root)) if sharing[root] > 1 else names[root]
        for source, root in roots.items()
    }


def _folder(file: SourceFile) -> PurePath:
    """The first folder below the source, so that a repository is one group at any depth; else the one that holds it."""
    below = file.path.relative_to(file.root).parts
    return PurePath(file.root, below[0]) if len(below) > 1 else file.path.parent
