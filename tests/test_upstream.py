"""The presets on the untouched files of their repositories, against counts that were made without conv-attn."""

import functools
import gzip
import json
import re
import tarfile

import pytest

from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.formats.textgrid import MERGED_BY_FIT
from conv_attn.corpus.presets.manifest import HOST
from conv_attn.corpus.reading import Doubt
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus

# So that one process unpacks the archive and reads each preset, once.
pytestmark = pytest.mark.xdist_group("upstream")

COUNTS = {
    "ami": {"documents": 137, "turns": 64_467, "speakers": 548, "words": 667_595},
    # 618,634 words before `it 's` and `a - b` are joined.
    "icsi": {"documents": 59, "turns": 48_144, "speakers": 369, "words": 590_000},
    "cabnc": {"documents": 637, "turns": 173_336, "speakers": 2_306, "words": 1_600_917},
    "earnings": {"documents": 143, "turns": 8_650, "speakers": 1_846, "words": 706_049},
    "rev16": {"documents": 13, "turns": 8_789, "speakers": 62, "words": 180_408},
    "primock57": {"documents": 57, "turns": 5_341, "speakers": 114, "words": 85_062},
    "earnings_remarks": {"documents": 134, "words": 158_127},
    "mts_dialog": {"documents": 211, "words": 72_756},
    "plays": {"documents": 282},
    "sotu": {"documents": 195},
    "cdc_faq": {"documents": 26},
    "hott": {"documents": 126},
    "olympiadbench": {"documents": 147},
}
TAGS = r"[<>{}\[•\x15]"
LEFTOVERS = {
    **dict.fromkeys(("ami", "earnings", "rev16", "primock57", "earnings_remarks", "mts_dialog"), TAGS),
    "icsi": rf"{TAGS}|\w - \w+ - \w",
    "cabnc": rf"{TAGS}|[_()]|[a-z][,?!][A-Za-z]",
    "plays": r"\[[^\]]*\[|\][^\[]*\]",
    "sotu": r"(?i:[\[(](?:applause|laugh|footnote|p\.))|[a-z][.!?:][A-Z]|Congressional Record",
    "cdc_faq": r"(?:external|pdf) icon",
    "hott": r"\\(?:index|label|symlabel)|(?<!\\)%|\x00",
    "olympiadbench": r"<br>|<img",
}
WORD = re.compile(r"[^\W_]\S*")


@pytest.fixture(scope="module")
def mirror(data, tmp_path_factory):
    """Unpacked as a cache's `files`, so that nothing is copied. Each file must still pass its checksum."""
    cache = tmp_path_factory.mktemp("upstream")
    with tarfile.open(data / "upstream/mirror.tar.xz") as archive:
        archive.extractall(cache / "files", filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONV_ATTN_CACHE", str(cache))
        patch.setenv("CONV_ATTN_MIRROR", str(cache / "nothing"))
        yield cache / "files"


@pytest.fixture(scope="module")
def read(mirror):
    """A source's corpus, and each document's group and text by its id."""

    @functools.cache
    def whole(source):
        corpus = Corpus(Domain(sources=(source,), group_by="group"))
        return corpus, [(one.id, one.group, one.text()) for one in corpus.documents()]

    return whole


def counts(texts, *, labelled):
    if not labelled:
        return {"documents": len(texts), "words": sum(len(WORD.findall(text)) for text in texts)}
    talks = [[line.partition(": ") for line in text.split("\n")] for text in texts]
    return {
        "documents": len(texts),
        "turns": sum(map(len, talks)),
        "speakers": sum(len({who for who, _, _ in talk}) for talk in talks),
        "words": sum(len(WORD.findall(said)) for talk in talks for _, _, said in talk),
    }


@pytest.mark.parametrize("preset", COUNTS)
def test_a_preset_gives_its_documents_turns_and_words_without_marks(read, preset):
    (corpus, documents), expected = read(f"preset:{preset}"), COUNTS[preset]
    found = counts([text for _, _, text in documents], labelled="turns" in expected)
    assert found["documents"] == len({name for name, _, _ in documents}) == expected["documents"]
    assert {what: found[what] for what in expected} == pytest.approx(expected, rel=0.01)
    assert not corpus.skipped
    assert not [note for note in corpus.account[0]["notes"] if isinstance(note, Doubt)]
    assert {name: mark[0] for name, _, text in documents if (mark := re.search(LEFTOVERS[preset], text))} == {}


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("ami/IS1004a", "ami/IS1004"),
        ("cabnc/KBR_2", "cabnc/KBR"),
        ("earnings/earnings22-4481221", "earnings/earnings22-4481221"),
        ("earnings_remarks/earnings21-4384683", "earnings/earnings21-4384683"),
        ("rev16/11", "rev16/9"),
        ("primock57/day1_consultation01", "primock57/day1_consultation01"),
    ],
)
def test_a_document_has_its_group(read, name, group):
    assert (name, group) in {document[:2] for document in read(f"preset:{name.partition('/')[0]}")[1]}


@pytest.mark.parametrize("preset", ["earnings", "rev16", "primock57"])
def test_the_text_is_that_of_another_conversion(data, read, preset):
    [path] = data.glob(f"*/{preset}/*.jsonl.gz")
    records = map(json.loads, gzip.decompress(path.read_bytes()).splitlines())
    known = {one["id"]: Document("", "", tuple(Turn(**turn) for turn in one["turns"])) for one in records}
    assert [name for name, _, text in read(f"preset:{preset}")[1][::5] if text != known[name].text()] == []


def test_a_folder_of_the_consultations_reads_like_their_preset(mirror, read):
    [folder] = mirror.glob(f"{HOST}/babylonhealth/primock57/*/transcripts")
    corpus = Corpus(Domain(sources=(str(folder),)))
    assert [one.text() for one in corpus.documents()] == [text for _, _, text in read("preset:primock57")[1]]
    assert corpus.account[0]["notes"][MERGED_BY_FIT] == 56
