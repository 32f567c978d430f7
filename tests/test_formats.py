"""Transcripts and documents in every format, as people really save them."""

import gzip
import inspect
import json
import re
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.exports import EXPORTS, delimited, exported, xlsx
from conv_attn import UserError
from conv_attn.corpus.documents import Document, Turn
from conv_attn.corpus.formats.decoding import zstd
from conv_attn.corpus.sampling import draw, reading_cautions
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus

TALK = [
    ("Zoë Lee", "Good morning, is this the café on the corner? We said 10:30, didn’t we?"),  # noqa: RUF001
    ("Dr. de Vries", 'It is; "R&D" has the big table, and I think that we owe them 20 € for it.'),
    ("Zoë Lee", "No."),
    ("SPEAKER_02", "Well, I paid that last week, so there should be nothing left to settle today, unless I am wrong."),
    ("Dr. de Vries", "42"),
    ("Zoë Lee", "Then we can begin."),
]
TEXT = "\n".join(f"{who}: {said}" for who, said in TALK)
TEXTUAL = [name for name in EXPORTS if not name.endswith("x")]
ROWS = [["Speaker", "Text"], *TALK]
CUE = "00:00:01.000 --> 00:00:02.000"


def corpus(source, **options):
    return Corpus(Domain(sources=(str(source),), **options))


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def texts(source, **options):
    return [document.text() for document in corpus(source, **options).documents()]


def test_preview_gives_one_text_for_every_format(tmp_path, cli):
    for name in EXPORTS:
        saved(tmp_path, name, exported(name, TALK))
    for name in (".DS_Store", "~$teams.docx", "._zoom.vtt"):
        saved(tmp_path, name, b"\0\1")
    shown = [json.loads(line) for line in cli("preview", tmp_path, "--json").out.splitlines()]
    assert {one["id"].partition(":")[0]: one["text"] for one in shown} == dict.fromkeys(EXPORTS, TEXT)
    assert len({document.key for document in corpus(tmp_path).documents()}) == 1


SAVINGS = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old-mac": lambda text: text.replace("\n", "\r").encode(),
    "padded": lambda text: f"\n\n{text}\n\n".encode(),
    "unended": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zstd-frames": lambda text: zstd.compress(text[:50].encode()) + zstd.compress(text[50:].encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_neither_encoding_nor_name_matters(tmp_path, saving):
    read = {name: texts(saved(tmp_path, "export", SAVINGS[saving](EXPORTS[name](TALK)))) for name in TEXTUAL}
    assert read == {name: [TEXT] for name in TEXTUAL}


TABLES = {
    "semicolons": delimited(ROWS, ";"),
    "hint": "sep=;\n" + delimited(ROWS, ";"),
    "tabs": delimited(ROWS, "\t"),
    "header": delimited([[" SPEAKER name ", "Utterance_Text "], *TALK]),
    "usual-names": delimited([["Name", "Message"], *TALK]),
    "title": delimited([["Transcript", ""], ["Exported on Monday; page 1"], [], *ROWS]),
    "empty-rows": delimited([ROWS[0], [], *TALK[:2], ["", ""], ["Zoë Lee", " "], ROWS[0], *TALK[2:], [" "]]),
    "empty-columns": delimited([["", *row, "", ""] for row in ROWS]),
    "broken-lines": delimited([[who, said.replace(", ", ",\n")] for who, said in ROWS]),
}


@pytest.mark.parametrize("form", TABLES)
def test_tables_as_spreadsheets_save_them(tmp_path, form):
    assert texts(saved(tmp_path, "a.csv", TABLES[form])) == [TEXT]


def test_what_a_table_leaves_out_is_counted(tmp_path):
    table = corpus(saved(tmp_path, "a.csv", ("My calls\n" + TABLES["empty-rows"]).encode("cp1252")))
    assert len(list(table.documents())) == 1
    notes = table.account[0]["notes"]
    for words in ("Windows-1252", "as a title", "repeat of the header", "without text", "no conversation column"):
        assert [times for note, times in notes.items() if words in note] == [1]


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "json"])
def test_rows_are_grouped_and_ordered_by_their_columns(tmp_path, form):
    rows = [[7, 2.5, "B", "two", "x"], [8, 1, "C", "alone", "y"], [7, 10, "A", "three", "x"], [7, 1, "A", "one", "x"]]
    header = ["Call ID", "Start", "Speaker", "Text", "Team"]
    records, path = [dict(zip(header, row, strict=True)) for row in rows], tmp_path / f"a.{form}"
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    else:
        forms = {
            "csv": delimited([header, *rows]),
            "xlsx": xlsx(A=[header, *rows]),
            "json": json.dumps({"data": records}),
        }
        saved(tmp_path, path.name, forms[form])
    assert [(one.id, one.group, one.text()) for one in corpus(path, group_by="team").documents()] == [
        (f"a.{form}:7", "x", "A: one\nB: two\nA: three"),
        (f"a.{form}:8", "y", "C: alone"),
    ]
    with pytest.raises(UserError, match="'speaker' changes within a conversation"):
        texts(path, group_by="speaker")


def test_columns_can_be_given(tmp_path, cli):
    path = saved(tmp_path, "a.csv", "Wer,Was,Wo\nA,eins,1\nB,zwei,2\nB,drei,1\n")
    flags = ("--text-column", "was", "--speaker-column", "Wer", "--conversation-column")
    shown = cli("preview", path, "--json", *flags, "Wo").out.splitlines()
    assert [json.loads(line)["text"] for line in shown] == ["A: eins\nB: drei", "B: zwei"]
    cli("preview", path, *flags, "Wann").refused("a.csv", "no column 'Wann'", "Wer, Was, Wo")
    cli("preview", path).refused("a.csv, line 1", "only Wer, Was, Wo", "--text-column")


def test_each_sheet_is_read_and_one_without_text_is_counted(tmp_path):
    book = corpus(
        saved(tmp_path, "a.xlsx", xlsx(About=[["made", 2026]], One=[["Title"], [], *ROWS], Two=[ROWS[0], ["A", 7.0]]))
    )
    assert {one.id: one.text() for one in book.documents()} == {"a.xlsx:One": TEXT, "a.xlsx:Two": "A: 7"}
    assert any("a sheet that has no column" in note for note in book.account[0]["notes"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.tsv", 'speaker\ttext\nA\t"Hi\nB\t"No" he said\nA\t"x\nB\ty"\n', ['A: "Hi\nB: "No" he said\nA: "x\nB: y"']),
        ("a.csv", "id,author,content\n1,Ann,One\n2,Bo,Two\n", ["One", "Two"]),
        ("a.csv", "url,author,text\nx,Ann,One\ny,Bo,Two\nz,Ann,Three\n", ["One", "Two", "Three"]),
        ("a.csv", 'id,transcript\n1,"A: Hi {gap}.\nA: You?\nB: Yes."\n', ["A: Hi. You?\nB: Yes."]),
        ("a.jsonl", '{"text": "A: Hi {gap}.\\nB: Yes."}', ["A: Hi {gap}.\nB: Yes."]),
        (
            "a.json",
            '[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yo"}]',
            ["user: Hi\nassistant: Yo"],
        ),
        (
            "a.json",
            '{"messages": [{"role": "A", "content": [{"type": "text", "text": "See"}, {"type": "image"}]}]}',
            ["A: See"],
        ),
        ("a.json", '{"text": " One. Two.", "segments": [{"text": " One."}, {"text": " Two."}]}', ["One. Two."]),
        ("a.html", "<p>Caf&eacute; <b>one</b><script>x()</script>".encode("utf-16"), ["Café one"]),
        ("a.htm", '<meta charset="shift_jis"><p>こんにちは'.encode("shift_jis"), ["こんにちは"]),
        ("a.vtt", f"WEBVTT\n\n{CUE}\nann's phone: Hi\n\n{CUE}\nBo: Listen: no\n", ["ann's phone: Hi\nBo: Listen: no"]),
        ("a.vtt", f"WEBVTT\n\n{CUE}\n<v.loud A>Hi <v B>1 &lt; 2\n", ["A: Hi\nB: 1 < 2"]),
        (
            "a.vtt",
            f"WEBVTT\n\n{CUE}\nso<00:00:01.5><c> far</c>\n\n{CUE}\nso far\n\n{CUE}\nso far\ngood\n",
            ["so far good"],
        ),
        (
            "a.srt",
            f"1\n{CUE}\nI said\n\n2\n{CUE}\nCareful: it bites\n3\n{CUE}\n- Ow\n",
            ["I said Careful: it bites\nOw"],
        ),
        ("a.srt", f"1\n\n{CUE}\n\n[A]: One\n\n2\n\n{CUE}\n\n[B]: Two\n", ["A: One\nB: Two"]),
        (
            "a.cha",
            "@Begin\n*A:\t<I wa:nt> [/] &-um ice+cream (be)cause xxx &=laughs +...\n@End\n",
            ["A: I want um ice cream because."],
        ),
        (
            "a.txt",
            "Our call\nDate: 5 May\n\nagent: Hi.\nuser: Yes.\n(laughs)\nagent: Ok.\nuser: Bye.",
            ["agent: Hi.\nuser: Yes.\nagent: Ok.\nuser: Bye."],
        ),
        ("a.tsv", "start\tend\ttext\n0\t9\tOne\n9\t20\ttwo.\n", ["One two."]),
        ("a.csv", "line,speaker,words\n1,A,Hello\n", ["A: Hello"]),
        ("a.csv", "season,episode,who,text\n1,1,A,x\n1,1,B,y\n2,1,A,z\n", ["A: x\nB: y", "A: z"]),
        ("a.csv", "call,speaker,time,text\n1,A,12.59,x\n1,B,1.00,y\n", ["A: x\nB: y"]),
        (
            "a.csv",
            f"chat_id,title,sender,text\n1,T,A,{'x' * 900}\n1,T,B,{'y' * 900}\n",
            [f"A: {'x' * 900}\nB: {'y' * 900}"],
        ),
        ("a.csv", "user,text\nA,x\nB,y\nA,z\nB,w\n", ["x", "y", "z", "w"]),
        ("a.json", '{"conversations": [{"from": "human", "value": "Hi <PERSON>"}]}', ["human: Hi <PERSON>"]),
        ("a.json", '{"messages": [{"role": "A", "content": "Hi"}, {"role": "B", "tool_calls": []}]}', ["A: Hi"]),
        ("a.md", "| Speaker | Text |\n|---|---|\n| A | Hi |\n| B | Yo |\n", ["A: Hi\nB: Yo"]),
        (
            "a.txt",
            "0:0:0.0 --> 0:0:1.0\nbob\nHi.\n0:0:1.0 --> 0:0:2.0\n\nYo.\n0:0:2.0 --> 0:0:3.0\nA Jr.\nNo.",
            ["bob: Hi.\nYo.\nA Jr.: No."],
        ),
        ("a.txt", f"One\nTwo\nThree\n\n1\n{CUE}\nAt\n10:30\n\n2\n{CUE}\nthen.", ["At 10:30 then."]),
        ("a.sbv", "0:00:00.000,0:00:01.000\nOne\n\n0:00:01.000,0:00:02.000\ntwo", ["One two"]),
        (
            "a.srt",
            "".join(f"{CUE}\n{line}\n\n" for line in ("So", "Look: a", "b", "Look: c", "d")),
            ["So Look: a b Look: c d"],
        ),
        (
            "a.srt",
            f"{CUE}\nann lee: Hi\n\n{CUE}\nyou\n\n{CUE}\nSubject: Yo\n\n" * 2,
            ["\n".join(["ann lee: Hi you\nSubject: Yo"] * 2)],
        ),
        (
            "a.txt",
            "cy: Hey.\nA: (10:30) ok?\nB: Yes.\n\ufeffA: So.\nB: No.\n\nTranscribed by https://a.test",
            ["cy: Hey.\nA: (10:30) ok?\nB: Yes.\nA: So.\nB: No."],
        ),
        ("a.txt", "Ann: Hello.\nBo: Hi.\nCy: Hey.", ["Ann: Hello.\nBo: Hi.\nCy: Hey."]),
        (
            "a.txt",
            "A  0:01\nWell.\nso he left the meeting\nA  0:09\nOk.\nBo left the meeting",
            ["A: Well. so he left the meeting Ok."],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_the_habits_of_other_programs(tmp_path, name, content, expected):
    assert texts(saved(tmp_path, name, content)) == expected


def test_markup_keep_shows_a_formats_own_notation(tmp_path):
    [document] = corpus(saved(tmp_path, "a.cha", "@Begin\n*A:\tno::: [/] no \x151_2\x15\n@End\n")).documents()
    assert (document.text(), document.text(markup="keep")) == ("A: no no", "A: no::: [/] no")


@pytest.mark.parametrize(
    ("files", "doubt"),
    [
        ({"a.csv": "session,turn,speaker,text\n1,1,A,x\n1,2,B,y\n1,1,A,z\n"}, "number recurs"),
        ({"a.csv": "speaker,text,end\nA,Hi,1\nB,Hi the"}, "fewer cells"),
        ({"a.cha": "@Begin\n*A:\tHi"}, "cut off"),
        ({"a.vtt": f"WEBVTT\n\n{CUE}\nHi\n\n{CUE}\nyou", "a.txt": "Hi\nyou"}, "named like captions"),
        ({"a.txt": "00:01 so then we went there.\n" * 9}, "read as a document"),
    ],
)
def test_a_doubtful_reading_becomes_a_caution(tmp_path, files, doubt):
    for name, content in files.items():
        saved(tmp_path, name, content)
    [caution] = reading_cautions("calls", draw(corpus(tmp_path), 9, 0, "", lambda document: document))
    assert doubt in caution


def test_textgrids_are_merged_only_if_named_after_their_speakers(tmp_path):
    grid = EXPORTS["short.TextGrid"]
    saved(tmp_path, "call_ann.TextGrid", grid([("Ann", "one two three four five six")]))
    saved(tmp_path, "call_bo.TextGrid", grid([("Bo", "yes")]).replace("\n1\n1.9", "\n1.5\n1.9"))
    for name in ("day_one", "day_two"):
        saved(tmp_path, f"{name}.TextGrid", grid([("Ann", name), ("phones", "d ey")]))
    assert texts(tmp_path) == ["Ann: one two three four five\nBo: yes\nAnn: six", "Ann: day_one", "Ann: day_two"]


def track(tier, seconds, *intervals):
    head = f'File type = "ooTextFile"\n"TextGrid"\n0 {seconds} <exists> 1\n"IntervalTier" "{tier}" 0 {seconds}'
    return "\n".join([head, str(len(intervals)), *(f'{start} {end} "{text}"' for start, end, text in intervals)])


@pytest.mark.parametrize(
    ("patient", "expected", "warning"),
    [
        (track("Speaker", 9.1, (3, 5, "Fine.")), ["Doctor: Well?\nPatient: Fine.\nDoctor: Good."], "were merged"),
        (track("patient", 9, (3, 5, "Fine.")), ["Doctor: Well?\npatient: Fine.\nDoctor: Good."], "were merged"),
        (track("Speaker", 20, (3, 5, "Fine.")), ["Speaker: Well? Good.", "Speaker: Fine."], "differ in length"),
        (track("Speaker", 9, (0, 3, "Fine.")), ["Speaker: Well? Good.", "Speaker: Fine."], "mostly speak at once"),
        (track("Ann", 9, (3, 5, "Fine.")), ["Speaker: Well? Good.", "Ann: Fine."], "a single speaker"),
    ],
    ids=["unnamed", "one named", "longer", "at once", "another name"],
)
def test_textgrids_that_name_no_speaker_are_merged_only_if_they_fit(tmp_path, caplog, patient, expected, warning):
    saved(tmp_path, "visit_doctor.TextGrid", track("Speaker", 9, (0, 3, "Well?"), (5, 8, "Good.")))
    saved(tmp_path, "visit_patient.TextGrid", patient)
    assert texts(tmp_path) == expected
    assert any(warning in record.message for record in caplog.records if record.levelname == "WARNING")


def test_tiers_that_are_named_after_their_files_keep_their_names(tmp_path):
    saved(tmp_path, "call_spk1.TextGrid", track("SPK1", 9, (0, 3, "Well?")))
    saved(tmp_path, "call_spk2.TextGrid", track("SPK2", 20, (1, 3, "Fine.")))
    assert texts(tmp_path) == ["SPK1: Well?\nSPK2: Fine."]


def test_chat_with_nameless_tiers_lettered_bullets_and_glued_words(tmp_path):
    tiers = "*ANN:\tWell,I see.. •12_mute•\n*:\tMm. •Interva_•\n*BOB:\tNo?why =ic, 1,000... •3_mute_NA•"
    talk = corpus(saved(tmp_path, "talk.cha", f"@Begin\n{tiers}\n@End\n"))
    [document] = talk.documents()
    assert document.text() == "ANN: Well, I see.\nUNK: Mm.\nBOB: No? why ic, 1,000..."
    assert document.text(markup="keep") == "ANN: Well,I see..\nUNK: Mm.\nBOB: No?why =ic, 1,000..."
    assert talk.account[0]["notes"] == {"a tier without a speaker counts as UNK": 1}


NARRATION = "The rain had not stopped for three days, and nobody in the house could think of anything to do about it."
NO_TRANSCRIPTS = {
    "dialogue.py": TEXT,
    "source.txt": inspect.getsource(Document),
    "annotations.txt": "class A:\n    x: int\n    y: str\n\nclass B:\n    x: int\n    y: str\n",
    "novel.txt": f"Chapter 1: Rain\n\n{NARRATION}\n\nHe said: come in.\n\nShe said: no.\n\n{NARRATION}\n\n" * 5,
    "chat-in-a-novel.txt": f"Ann: Are you up?\n\nBo: Yes.\n\n{textwrap.fill(NARRATION * 2)}\n\n" * 5,
    "late-scene.txt": f"{NARRATION}\n" * 20 + TEXT,
    "glossary.md": "".join(f"{term}: What we call it.\n" for term in ("Apple", "Bus", "Cat", "Dog", "Egg")),
    "mail.txt": "From: Ann\nTo: Bo\nSubject: Are you in?\n\nYes, I am.\n\n" * 3,
    "log.txt": "INFO: We started.\nERROR: We failed.\n" * 3,
    "settings.txt": "Host: example\nPort: 80\n" * 3,
    "escapes.md": "# Escapes\n\n| Character | Code |\n|---|---|\n| tab | 9 |\n\nThat is all.\n",
    "changes.txt": "1.2\nAdded: a new flag.\nFixed: a crash.\n" * 3,
    "news.txt": "Speed:\n\t* It is faster.\nInterface:\n\t* We broke it.\n" * 3,
    "agenda.txt": "Coffee 9:00\nTalks 10:00\nCoffee 11:00\nTalks 12:00\n",
}


@pytest.mark.parametrize("name", NO_TRANSCRIPTS)
def test_other_text_is_never_taken_for_a_transcript(tmp_path, name):
    [document] = corpus(saved(tmp_path, name, NO_TRANSCRIPTS[name])).documents()
    assert document.content == NO_TRANSCRIPTS[name]


def test_read_as_settles_a_doubt(tmp_path, cli):
    doubtful = saved(tmp_path, "a.txt", "Host: example\nPort: 80\n" * 3)
    assert "see --read-as" in cli("preview", doubtful).err
    assert cli("preview", doubtful, "--read-as", "transcript", "--speakers", "drop").out.count("\nexample\n80") == 3
    assert not next(corpus(saved(tmp_path, "b.txt", TEXT), read_as="document").documents()).is_transcript
    cli("preview", saved(tmp_path, "c.txt", NARRATION), "--read-as", "transcript").refused("c.txt, line 1", "speaker")
    speeches = saved(tmp_path, "d.csv", delimited([["speaker", "text"], ["A", NARRATION * 30], ["B", NARRATION * 30]]))
    cli("preview", speeches).refused("d.csv, line 2", "--read-as")
    assert [len(texts(speeches, read_as=kind)) for kind in ("document", "transcript")] == [2, 1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.vtt", f"WEBVTT\n\n{CUE}\nHi\n\n00:00:03.000 -> 00:00:04.000\nYo\n", "line 6: this cue's times are damaged"),
        ("a.srt", f"1\n{CUE}\nHi\n\n2\n00:00:03,000 --> 00:", "line 6: the cue above has no times"),
        ("a.srt", f"1\n{CUE}\nHi\n\n2\nYo\n", "line 6: the cue above has no times"),
        ("a.vtt", f"WEBVTT\n\nab/1-0\n{CUE}\nHi\n\nab/2-0", "line 8: the cue above has no times"),
        ("a.csv", "speaker,sentence,said it\nA,1,Hi\n", "line 2: there is neither 'text'"),
        ("a.csv", "speaker,title,text\nA,One,Hi\nB,Two,Yo\n", "line 2: .* look like documents"),
        ("a.vtt", "Hello\n", "line 1: there is no cue"),
        ("a.vtt", f"WEBVTT\n\n{CUE}\n\0\0", "line 4: .* NUL"),
        ("a.cha", "@Begin\n*A:\tHi\n*B Yo\n", "line 3: a line of CHAT"),
        ("a.TextGrid", EXPORTS["long.TextGrid"](TALK)[:330], r"line \d\d: .* is due"),
        ("a.TextGrid", EXPORTS["long.TextGrid"](TALK).replace("size = 3", "size = 2", 1), r"line \d\d: there is more"),
        ("a.nlp", "token|speaker\nHi|1\nYo\n", "line 3: it has 1 fields"),
        ("a.json", '{\n"turns": [\n{"speaker": "A"\n"text": "x"}]}', "line 4: not valid JSON"),
        ("a.json", '{"results": {"transcripts": [], "items": [{"type": "x"}]}}', "line 1: there is neither 'text'"),
        ("a.csv", 'speaker,text\nA,Hi\nB,"Yo\nA,No\n', "line 3: a quotation mark"),
        ("a.csv", 'speaker,text\nA,"Hi\nthere"\nB,Yo, you\n', "line 4: it has 3 cells and the header 2"),
        ("a.csv", "speaker,text\nA,Hi\nB\n", "line 3: it has 1 cells"),
        ("a.csv", "speaker,text,Text\nA,Hi,Yo\n", "line 1: two columns are called 'text'"),
        ("a.csv", "speaker,body,message\nA,Hi,Yo\n", "line 1: the text could be in 'body' or in 'message'"),
        ("a.csv", "call,speaker,text\n1,A,Hi\n,B,Yo\n", "line 3: its 'call' is empty"),
        ("a.csv", "speaker,text\nA,é\n".encode() + b"B,\xe9\n", "line 3: .* mixes encodings"),
        ("a.txt", "one\ntwo".encode("utf-16")[:-1], "utf-16 is broken"),
        ("a.jsonl.zst", zstd.compress(b'{"text": "x"}\n')[:-3], "Cannot read"),
        ("a.xlsx", b"PK\x03\x04 and no more", "it is damaged"),
        ("a.docx", b"", "does not begin as a .docx"),
        ("a.pdf", b"%PDF-1.7", "It is a PDF"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_damage_is_named_with_its_line(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message) as error:
        texts(saved(tmp_path, name, content))
    assert name in str(error.value)


def test_a_folder_passes_over_metadata_but_not_damage(tmp_path):
    for name, content in {"a.txt": TEXT, "speakers.json": '{"A": {}}', "ages.csv": "who,age\nA,3\n"}.items():
        saved(tmp_path, name, content)
    folder = corpus(tmp_path)
    assert [one.id for one in folder.documents()] == ["a.txt"]
    assert sum(folder.account[0]["notes"].values()) == 2
    saved(tmp_path, "b.jsonl", '{"text": "x"}\n{"other": 1}\n')
    with pytest.raises(UserError, match=r"b\.jsonl, line 2"):
        texts(tmp_path)


NAMES = st.from_regex(r"[A-ZÉ][a-zß]{1,6}x( [A-Z][a-z]{1,5}x| [0-9])?", fullmatch=True).filter(
    lambda name: name != "Sex"
)
WORDS = st.from_regex(r"[A-Za-zéñ語]{1,7}('s|[,.?;])?|[0-9]{1,3}%?|\"[a-z]{1,4}\"|R&D", fullmatch=True)


@settings(max_examples=20, derandomize=True, deadline=None, phases=[Phase.generate])
@given(
    st.lists(NAMES, min_size=2, max_size=3, unique=True),
    st.lists(
        st.lists(WORDS.filter(lambda word: not re.search("xxx|yyy|www|^0", word)), max_size=12), min_size=6, max_size=9
    ),
)
def test_every_parser_returns_what_was_written(tmp_path_factory, names, said):
    turns = tuple(Turn(names[n % len(names)], " ".join([*words, "ok."])) for n, words in enumerate(said))
    folder = tmp_path_factory.mktemp("written")
    for name in EXPORTS:
        saved(folder, name, exported(name, turns))
    read = {one.id.partition(":")[0]: one.text() for one in corpus(folder).documents()}
    assert read == dict.fromkeys(EXPORTS, "\n".join(f"{who}: {text}" for who, text in turns))


@settings(max_examples=300, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.sampled_from(TEXTUAL), st.integers(0, 10**6), st.integers(0, 40), st.binary(max_size=3))
def test_a_mangled_file_is_read_or_refused(tmp_path_factory, name, place, length, junk):
    content = exported(name, TALK)
    place %= len(content)
    path = saved(tmp_path_factory.getbasetemp(), name, content[:place] + junk + content[place + length :])
    try:
        assert sum(len(text.split()) for text in texts(path)) > 40
    except UserError as error:
        assert name in str(error)


REAL = {
    "aws_transcribe/call_analytics.json": "AGENT CUSTOMER",
    "aws_transcribe/channel_labels.json": "ch_1 ch_0",
    "aws_transcribe/speaker_labels.json": "spk_0 spk_1 spk_2",
    "chat/jeffersonian_KBK_3.cha": "CHR NOR",
    "chat/odd_labels.cha": "MS._A BertramKIBBEL",
    "chat/talkbank_KBBRE002.cha": "KBBPSUN PS03S PS03T",
    "convokit/utterances.jsonl": "Project_Manager Marketing Industrial_Designer User_Interface",
    "csv/debate_2016.csv": "Holt Audience Clinton Trump CANDIDATES",
    "csv/macbeth.csv": "[stage_direction] First_Witch Second_Witch Third_Witch All "
    "Duncan Malcolm Sergeant Lennox Ross Macbeth Banquo",
    "srt/no_speakers.srt": "",
    "srt/podcast_speakers.srt": "Travis Sarah Gilon",
    "webvtt/podcast_voice_tags.vtt": "Sarah Gillian",
    "webvtt/teams_excerpt.vtt": "Speaker_A Speaker_B Speaker_C",
    "webvtt/zoom_excerpt.vtt": "Andrew_Knight Paul_McCartney George_Harrison Ringo_Starr John_Lennon",
    "whisper/apollo11.words.json": "",
    "whisper/whisperx_aligned.json": "",
    "whisper/whisperx_diarized.json": "SPEAKER_00 SPEAKER_01",
    "whisper/whisperx_segments.json": "",
}
STRAY = re.compile(r"-->|\[(?!PII\])|[<>{}|\x15•⌈⌊↑°∙â]|&\w+;|\d_\d|\d\d:\d\d|\w::|\(\W*\)|  ")


def test_the_public_samples(data):
    read = {one.id.partition(":")[0]: one for one in corpus(data / "formats").documents() if one.is_transcript}
    speakers = {
        name: dict.fromkeys(turn.speaker.replace(" ", "_") for turn in one.content) for name, one in read.items()
    }
    assert {name: " ".join(found) for name, found in speakers.items()} == REAL
    assert {name: found for name, one in read.items() if (found := STRAY.findall(one.text("drop")))} == {}
    for name in (
        "aws_transcribe/speaker_labels.json",
        "aws_transcribe/channel_labels.json",
        "whisper/apollo11.words.json",
    ):
        whole = json.loads((data / "formats" / name).read_text())
        said = whole.get("text") or whole["results"]["transcripts"][0]["transcript"]
        assert sorted(read[name].text("drop").split()) == sorted(said.split())


@pytest.mark.parametrize(
    ("name", "count"), [("ami", 2), ("icsi", 2), ("cabnc", 3), ("earnings", 2), ("rev16", 2), ("primock57", 1)]
)
def test_native_files_agree_with_the_converted_corpora(data, name, count):
    folder = data / "conversation" / name
    converted = {re.split("[/-]", one.id)[-1]: one for one in corpus(folder / "conversations.jsonl.gz").documents()}
    native = {one.id.partition(".")[0]: one for one in corpus(folder / "native").documents()}
    assert len(native) == count
    assert [STRAY.findall(one.text("drop")) for one in native.values()] == [[]] * count
    # The BNC's own layout has no converted twin, and a converted earnings call begins at its questions.
    for key in native.keys() - {"KB4"}:
        ours, theirs = (re.findall(r"\w+:?", one[key].text()) for one in (native, converted))
        if name == "cabnc":
            # The converted CABNC lacks the continuation lines, so the file itself is the reference.
            ours, written = (
                re.findall("[A-Za-z]+", native[key].text("drop")),
                (folder / "native" / f"{key}.cha").read_text(),
            )
            theirs = re.findall("[A-Za-z]+", re.sub(r"(?m)^@.*|^\*\w+:|\(\(.*?\)", "", written))
        assert (ours[-len(theirs) :] if name == "earnings" else ours) == theirs
