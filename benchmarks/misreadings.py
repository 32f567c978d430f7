"""How many of some sources' documents are taken for transcripts, and how many look misread.

python -m benchmarks.misreadings SOURCE... [--show] [--read-as transcript]

A file that is refused is counted, and does not stop the count. A run cautions less than is flagged here: it passes over
source code, a preset's documents, and the odd text among a file's many.
"""

import argparse
import logging
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import get_args

from benchmarks.pairing import print_table
from conv_attn.corpus.census import Census, place
from conv_attn.corpus.documents import Document
from conv_attn.corpus.reading import Doubt, Part, Reading
from conv_attn.corpus.settings import Domain, ReadAs
from conv_attn.corpus.sources import Corpus
from conv_attn.corpus.symptoms import symptoms
from conv_attn.errors import UserError
from conv_attn.wording import printable
from jobs.sample import expand_sources

EXCERPT = 200


@dataclass
class Count:
    show: bool
    census: Census = field(default_factory=Census)
    files: int = 0
    refused: int = 0
    flagged: Counter[str] = field(default_factory=Counter)
    """Documents by symptom, if every one is looked at."""
    cautioned: Counter[str] = field(default_factory=Counter)
    """What a run says, the readers' own doubts included."""
    doubted: dict[str, list[Doubt]] = field(default_factory=dict)
    reading_seconds: float = 0
    census_seconds: float = 0

    def add(self, part: Part, reading: Reading) -> None:
        self.files += 1
        for document in self._read(part, reading):
            start = time.process_time()
            self.census.add(document, part.name)
            self.census_seconds += time.process_time() - start
            self.flagged.update(found := symptoms(document))
            if self.show and (found or document.is_transcript):
                what = "; ".join(["transcript"] * document.is_transcript + [*found])
                self._say(place(part.name, document.id), f"{what}\n    {document.text()[:EXCERPT]!r}")
        for what, times in reading.notes.items():
            if isinstance(what, Doubt):
                self.cautioned[what] += times
                self.doubted.setdefault(part.name, []).append(what)
                self._say(part.name, what)

    def _read(self, part: Part, reading: Reading) -> Iterator[Document]:
        start = time.process_time()
        try:
            for document in part.read(reading):
                self.reading_seconds += time.process_time() - start
                yield document
                start = time.process_time()
        except UserError as error:
            self.refused += 1
            self._say(part.name, f"refused: {error}")

    def _say(self, where: str, what: str) -> None:
        if self.show:
            print(printable(f"{where}: {what}"))


def count(source: str, read_as: ReadAs, *, show: bool) -> Count:
    domain, found = Domain(sources=expand_sources([source]), read_as=read_as), Count(show)
    for one in Corpus(domain).sources:
        found.census.as_documents = read_as == "document" or bool(one.credit)
        for part in one.parts:
            found.add(part, Reading(one.name, domain, quiet=True))
    for _, _, symptom, times in found.census.misread(found.doubted):
        found.cautioned[symptom] += times
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    parser.add_argument("--show", action="store_true", help="list the transcripts, the cautions and the refused files")
    parser.add_argument("--read-as", choices=get_args(ReadAs), default="auto")
    options = parser.parse_args()
    logging.disable()
    counts = {source: count(source, options.read_as, show=options.show) for source in options.sources}
    print_table(
        ("Source", "Files", "Refused", "Documents", "Transcripts", "Cautions", "Time added to reading"),
        [
            (
                source,
                *(f"{n:,}" for n in (one.files, one.refused, one.census.documents, one.census.transcripts)),
                f"{one.cautioned.total():,}",
                f"{one.census_seconds / (one.reading_seconds or 1):.0%}",
            )
            for source, one in counts.items()
        ],
    )
    print_table(
        ("Source", "Caution", "Cautioned", "Flagged"),
        [
            (source, what, f"{one.cautioned[what]:,}", f"{one.flagged[what]:,}")
            for source, one in counts.items()
            for what in one.cautioned | one.flagged
        ],
    )


if __name__ == "__main__":
    main()
