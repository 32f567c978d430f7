"""Reads all of a source, or under a limit the first few documents of each of some of its files."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from conv_attn.corpus.documents import Document
from conv_attn.corpus.reading import Part, Reading, Source
from conv_attn.corpus.sampling import Account
from conv_attn.io.hashing import rank

SPREAD = 32
"""Over how many files a limit is divided."""


@dataclass
class _Portion:
    """What has been read of one part."""

    part: Part
    taken: int = 0
    exhausted: bool = False
    counted: tuple[Counter[str], ...] = field(default_factory=lambda: (Counter(), Counter()))

    def extend(self, reading: Reading, more: int | None) -> Iterator[Document]:
        """Starts again from the top, since many open files would take much memory."""
        counters = (reading.notes, reading.skipped)
        for counter, earlier in zip(counters, self.counted, strict=True):
            counter -= earlier
        before = [counter.copy() for counter in counters]
        documents = self.part.read(reading)
        for document in islice(documents, self.taken, more and self.taken + more):
            self.taken += 1
            yield document
        self.exhausted = next(documents, None) is None
        self.counted = tuple(counter - earlier for counter, earlier in zip(counters, before, strict=True))


def read_source(source: Source, reading: Reading, seed: int, account: Account) -> Iterator[Document]:
    """Fills in `account` as it goes."""
    limit, parts = reading.domain.max_read or source.max_read, source.parts
    if limit:
        parts = sorted(parts, key=lambda part: rank(seed, "files", part.name))
    account |= {"files_read": 0, "documents": 0, "complete": False, "notes": reading.notes}
    waiting = list(map(_Portion, parts))
    # A further round gives the longer files what the shorter ones left over.
    while waiting and account["documents"] != limit:
        share = limit and math.ceil((limit - account["documents"]) / min(SPREAD, len(waiting)))
        for portion in waiting:
            if account["documents"] == limit:
                break
            account["files_read"] += not portion.taken
            for document in portion.extend(reading, limit and share and min(share, limit - account["documents"])):
                account["documents"] += 1
                yield document
        waiting = [portion for portion in waiting if not portion.exhausted]
    account["complete"] = not waiting
