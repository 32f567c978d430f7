"""A file, folder or glob, local or on S3, as a source."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath

from conv_attn.corpus.documents import Document
from conv_attn.corpus.formats import read_file
from conv_attn.corpus.formats.files import NoDocumentsError, textgrid
from conv_attn.corpus.formats.textgrid import TRACK, merge_tracks
from conv_attn.corpus.reading import Doubt, Part, Reading, Source
from conv_attn.errors import UserError
from conv_attn.io.endings import is_document_file
from conv_attn.io.files import SourceFile, absolute, list_files, open_file, short_names, storage
from conv_attn.io.hashing import digest, files_digest

TWIN = Doubt("a text file is named like captions beside it, and counts apart from them unless both have the same turns")


class Listing:
    def __init__(self, source: str) -> None:
        self.source, self.passed_over = source, 0
        self.files = list_files(source, self._wanted, "transcripts, tables, text or source files")

    def _wanted(self, path: PurePath) -> bool:
        self.passed_over += not is_document_file(path)
        return is_document_file(path)


def file_sources(listings: Sequence[Listing], *, by_folder: bool, whole: bool) -> dict[str, Source]:
    """All of a domain's at once, so that their names differ. Unless they are read `whole`, sizes identify them."""
    names = _corpus_names({one.source: PurePath(one.files[0].root) for one in listings})
    folders = {file.path: _folder(file) for one in listings for file in one.files} if by_folder else {}
    short = short_names(set(folders.values()))
    # Files that all lie in one folder are not sorted into groups.
    groups = {path: short[folder] for path, folder in folders.items()} if len(short) > 1 else {}
    twins = _twins([file for one in listings for file in one.files])
    return {
        one.source: Source(
            names[one.source],
            [
                Part(files[0].name, partial(_read, files, groups.get(files[0].path), twins))
                for files in _together(one.files)
            ],
            cache(partial(_identity, one.files, whole=whole)),
            passed_over=one.passed_over,
        )
        for one in listings
    }


def _twins(files: Sequence[SourceFile]) -> set[SourceFile]:
    """Whisper writes a recording's plain text beside its captions. The words are the same, and the documents not."""
    captions = {file.path.with_suffix("") for file in files if file.path.suffix.lower() in (".srt", ".vtt")}
    return {file for file in files if file.path.suffix.lower() == ".txt" and file.path.with_suffix("") in captions}


def _together(files: Sequence[SourceFile]) -> list[list[SourceFile]]:
    """TextGrids such as call_doctor and call_patient may be the tracks of one recording."""
    sets = defaultdict(list)
    for file in files:
        track = TRACK.fullmatch(file.name)
        sets[(track["recording"],) if track and not track["speaker"].isdecimal() else file.name].append(file)
    return list(sets.values())


def _read(
    files: Sequence[SourceFile], group: str | None, twins: set[SourceFile], reading: Reading
) -> Iterator[Document]:
    reading.note(files[0].location, TWIN, files[0] in twins)
    merged = _merged(files, reading) if len(files) > 1 else None
    for document in [merged] if merged else (one for file in files for one in _read_one(file, reading)):
        yield replace(document, group=group) if group else document


def _merged(files: Sequence[SourceFile], reading: Reading) -> Document | None:
    trial = Reading(reading.corpus, reading.domain, quiet=True)
    grids = [textgrid(partial(open_file, file.location), file.location, trial) for file in files]
    note = partial(reading.note, files[0].location)
    if (turns := merge_tracks(grids, [file.name for file in files], note)) is None:
        return None
    for what, times in trial.notes.items():
        note(what, times)
    return Document(TRACK.sub(r"\g<recording>", files[0].name), reading.corpus, tuple(turns))


def _read_one(file: SourceFile, reading: Reading) -> Iterator[Document]:
    try:
        yield from read_file(partial(open_file, file.location), file.name, file.location, reading)
    except NoDocumentsError as error:
        if file.location == file.root:
            raise
        reading.note(file.location, Doubt(f"a file that {error.kind} was passed over"))


def _identity(files: Sequence[SourceFile], *, whole: bool) -> str:
    try:
        if whole:
            return files_digest((file.name, file.location) for file in files)
        return digest(*(part for file in files for part in (file.name, storage(file.location).size(file.location))))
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
