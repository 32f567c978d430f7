import gzip
import json
import logging
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conv_attn import UserError
from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.markup import strip_markup
from conv_attn.corpus.settings import Domain, WindowSettings
from conv_attn.corpus.sources import Corpus
from conv_attn.corpus.windows import cut_window, sample_windows
from conv_attn.models.checkpoints import find_checkpoint
from tests.helpers import byte_tokenizer, read_jsonl, write_jsonl, write_texts

TURNS = [
    {"speaker": "Nurse", "text": "So {gap} hello ."},
    {"speaker": 0, "text": "(laughs)"},
    {"speaker": 0, "text": "Hi\nthere"},
]
RECORDS = [{"id": "a", "text": "Café\u2028one", "turns": None}, {"id": "b", "text": None, "turns": [TURNS[0]]}]
SETTINGS = WindowSettings(tokens=20, samples=5)


def corpus(*sources, **options):
    return Corpus(Domain(sources=tuple(map(str, sources)), **options))


def texts(*sources, **options):
    return {document.id: document.text() for document in corpus(*sources, **options).documents()}


@pytest.mark.parametrize("form", ["jsonl", "jsonl.gz", "json.gz", "parquet", "utf-8-sig", "utf-16", "crlf"])
def test_every_form_gives_the_same_documents(tmp_path, form):
    lines = "".join(
        json.dumps(record, ensure_ascii=False) + ("\r\n\r\n" if form == "crlf" else "\n") for record in RECORDS
    )
    path = tmp_path / (f"in.{form}" if form.startswith(("json", "parquet")) else "in.jsonl")
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(RECORDS), path)
    else:
        content = lines.encode(form if form.startswith("utf") else "utf-8")
        path.write_bytes(gzip.compress(content) if form.endswith(".gz") else content)
    assert texts(path) == {"a": "Café\u2028one", "b": "Nurse: So hello."}


def test_a_folder_says_what_it_passes_over(tmp_path, caplog):
    files = {"a.txt": b"one {gap} .", "sub/b.py": b"x = 1\r\n", "old.c": b"caf\0", "blank.md": b" \n"}
    files |= {"LICENSE.txt": b"terms", "meta.json": b"{}", "c.png": b"\0", ".git/d.txt": b"hidden"}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    with caplog.at_level(logging.INFO, "conv_attn"):
        folder = corpus(tmp_path)
        assert {one.id: one.text() for one in folder.documents()} == {"a.txt": "one {gap} .", "sub/b.py": "x = 1\n"}
    [account] = folder.account
    assert (folder.skipped, account["passed_over"], sum(account["notes"].values())) == ({"empty": 1}, 2, 2)
    assert "passed over 2" in caplog.text
    assert "old.c" in caplog.text


def test_a_glob_that_spells_an_ending_takes_those_files(tmp_path):
    for name in ("a/x.odd", "b/y.odd", "b/z.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    assert list(texts(tmp_path / "*" / "*.odd")) == ["a/x.odd", "b/y.odd"]
    assert list(texts(tmp_path / "*")) == ["b/z.txt"]


def test_another_text_column(tmp_path):
    assert texts(write_jsonl(tmp_path / "a.jsonl", [{"body": "x\ud83d", "text": "y"}]), text_column="body") == {
        "a.jsonl:1": "x\ufffd"
    }


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "x"}\n{"text": \n', "line 2: not valid JSON"),
        ("a.jsonl", b'{"text": "\xc3\xa9"}\n{"text": "caf\x81"}\n', "line 2: .* not UTF-8"),
        ("a.jsonl", b'{"prose": "x"}\n', "line 1: there is neither 'text' nor 'turns', only prose"),
        ("a.jsonl", b'{"text": ["x"]}\n', "must be a string"),
        ("a.jsonl", b'["x"]\n', "must be an object"),
        ("a.jsonl", b'{"turns": ["x"]}\n', "list of objects"),
        ("a.jsonl", b'{"turns": [{"by": "A", "text": "x"}]}\n', "turn 1 needs 'speaker'"),
        ("a.jsonl.gz", gzip.compress(b'{"text": "x"}\n', mtime=0)[:-5], "Cannot read"),
        ("a.parquet", b"PAR1", "Cannot read"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message) as error:
        texts(tmp_path / name)
    assert name in str(error.value)


def test_speakers_and_markup():
    document = Document("id", "source", tuple(Turn(str(turn["speaker"]), turn["text"]) for turn in TURNS))
    assert document.text() == "Nurse: So hello.\n0: Hi there"
    assert document.text("anonymous") == "Speaker 1: So hello.\nSpeaker 2: Hi there"
    assert document.text("drop", "keep") == "So {gap} hello .\n(laughs) Hi there"


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("It 's {disfmarker} an L_C_D_ , is n't it ?", "It's an LCD, isn't it?"),
        ("<UNSURE>Oh</UNSURE> <UNIN/> well <inaudible>.", "Oh well."),
        ("So (.) erm (clears throat) [singing] (   ) yes [inaudible 00:01:02]", "So erm yes"),
        ("{vocalsound} .", ""),
        ("We @ @ met @ noon .", "We met @ noon."),
        ("Yes. (Laughter.) So [Applause.]", "Yes. So"),
        ("Mm - hmm .", "Mm-hmm."),
        ("Well - no (out of sight), (my background is in music) (3.5) ((I think so)).", None),
        ("{gap} , well , ((dog barks)) , no . {gap} .", "well, no."),
        ("Call (555) 0100 (the front desk), [NAME], if a < b or f() > .5 ...", None),
    ],
)
def test_marks_go_and_speech_stays(marked, plain):
    assert strip_markup(marked) == (marked.replace(" ...", "...") if plain is None else plain)


def test_a_tokenised_transcript_is_joined_in_turns_that_break_off_too():
    def text(stop):
        said = ["the non - native", f'Say " hi , you ! " , then " go "{stop}', f'no " , and " yes " he said{stop}']
        return Document("", "", tuple(map(Turn, "ABC", said))).text("drop").split("\n")

    assert text(" .") == ["the non-native", 'Say "hi, you!", then "go".', 'no ", and " yes " he said.']
    assert text(".")[0] == "the non - native"


def test_no_mark_survives_in_the_real_corpora(data):
    documents = list(corpus(data / "conversation" / "*" / "conversations.jsonl.gz").documents())
    text = "\n".join(map(strip_markup, {turn.text for document in documents for turn in document.content}))
    assert len(documents) == 1046
    assert [mark for mark in ("{", "<", "(laugh)", "[singing]", " L_C_D_ ", "a , ", "  ") if mark in text] == []


def test_a_window_is_one_bos_and_then_text(decoder):
    tokenizer, text = find_checkpoint(str(decoder)).tokenizer(), "<s> is only text here, and so is all that follows it"
    window = cut_window(Document("id", "source", text), tokenizer, replace(SETTINGS, window="start"))
    assert (window.tokens[0], window.tokens.count(0), tokenizer.decode(window.tokens[1:])) == (0, 1, text[:19])
    windows = [
        cut_window(Document("id", "source", text), tokenizer, replace(SETTINGS, seed=seed)) for seed in range(300)
    ]
    assert {window.offset for window in windows} == set(range(len(text) - 18))
    assert all(tokenizer.decode(window.tokens[1:]) == text[window.offset :][:19] for window in windows)


@pytest.mark.parametrize(
    ("bos", "length", "characters", "tokens"),
    [
        ("<s>", "matched", 19, 20),
        ("<s>", "matched", 18, None),
        (None, "matched", 19, None),
        (None, "matched", 20, 20),
        ("<s>", "natural", 1, 2),
        (None, "natural", 1, None),
    ],
)
def test_which_documents_are_long_enough(bos, length, characters, tokens):
    window = cut_window(
        Document("id", "source", "x" * characters), byte_tokenizer(bos), replace(SETTINGS, length=length)
    )
    assert (window and len(window.tokens)) == tokens


def test_the_sample_is_a_prefix_of_an_order_that_ignores_the_files_order(tmp_path):
    records = read_jsonl(write_texts(tmp_path / "a.jsonl", 60)) + [{"text": f"short {i}"} for i in range(60)]
    forwards, backwards = (
        write_jsonl(tmp_path / "a.jsonl", records),
        write_jsonl(tmp_path / "b" / "a.jsonl", records[::-1]),
    )

    def sample(path, **changes):
        return sample_windows("web", corpus(path), byte_tokenizer(), replace(SETTINGS, **changes))

    assert sample(forwards) == sample(backwards)
    assert sample(forwards).items == sample(forwards, samples=30).items[:5]
    assert [window.id for window in sample(forwards).items] != [window.id for window in sample(forwards, seed=1).items]


def test_too_few_documents_are_all_used_and_counted(tmp_path, caplog):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in ("a" * 30, "b" * 30, "a" * 30, "c", "")])
    sample = sample_windows("web", corpus(path), byte_tokenizer(), SETTINGS)
    assert (len(sample.items), sample.read, sample.skipped) == (2, 5, {"duplicate": 1, "empty": 1, "too_short": 1})
    assert "only 2 usable documents, fewer than the 5" in caplog.text


def test_shuffling_moves_whole_turns_inside_the_same_window():
    tokenizer = find_checkpoint("openai-community/gpt2").tokenizer()
    document = Document("id", "source", tuple(Turn("AB"[n % 2], f"Turn number {n}.") for n in range(60)))
    plain, mixed = (
        cut_window(document, tokenizer, replace(SETTINGS, tokens=99, turns=t)) for t in ("keep", "shuffled")
    )
    before, after = (tokenizer.decode(list(window.tokens)).split("\n") for window in (plain, mixed))
    assert (sorted(after), after[0], after[-1]) == (sorted(before), before[0], before[-1])
    assert (sorted(mixed.tokens), mixed.offset) == (sorted(plain.tokens), plain.offset)
    assert (after != before, mixed.shuffled, plain.shuffled) == (True, True, False)
    prose = replace(document, content=document.text())
    assert not cut_window(prose, tokenizer, replace(SETTINGS, tokens=99, turns="shuffled")).shuffled


@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_groups_from_a_column(tmp_path, form):
    records = [{"text": "x", "team": team} for team in (0, 7, None)]
    path = write_jsonl(tmp_path / f"a.{form}", records)
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    assert [document.group for document in corpus(path, group_by="team").documents()] == ["0", "7", None]
    with pytest.raises(UserError, match="line 1: 'team' must name one group"):
        texts(write_jsonl(tmp_path / "b.jsonl", [{"text": "x", "team": [1, 2]}]), group_by="team")


def test_groups_from_folders_and_sources_that_share_a_name(tmp_path):
    for name in ("one/src/a.py", "one/src/deep/b.py", "one/c.py", "two/src/d.py"):
        (tmp_path / "repos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repos" / name).write_text(name[-4])

    def labels(*sources):
        documents = corpus(*(tmp_path / "repos" / source for source in sources), group_by="folder").documents()
        return {document.content: (document.source, document.group) for document in documents}

    assert labels("") == dict.fromkeys("abc", ("repos", "one")) | {"d": ("repos", "two")}
    assert labels("one/src", "two/src") == {"a": ("one/src",) * 2, "b": ("one/src", "deep"), "d": ("two/src",) * 2}
    assert labels("two/src") == {"d": ("src", None)}


def test_two_globs_in_one_folder_are_two_corpora(tmp_path):
    for name in ("ami_1", "ami_2", "bnc_1"):
        write_texts(tmp_path / "data" / f"{name}.jsonl", 1)
    documents = corpus(tmp_path / "data" / "ami_*", tmp_path / "data" / "bnc_*").documents()
    assert [document.source for document in documents] == ["data/ami_*", "data/ami_*", "data/bnc_*"]
