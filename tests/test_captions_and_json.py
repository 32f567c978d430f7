"""Captions that repeat themselves, subtitles' other formats, and the JSON of speech services and chat exports."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from conv_attn import UserError
from conv_attn.corpus.formats import json_values, texts
from conv_attn.corpus.reading import Doubt
from conv_attn.corpus.settings import Domain
from conv_attn.corpus.sources import Corpus


@pytest.fixture
def read(tmp_path):
    """A file's texts. Its notes are left in `read.notes`."""

    def read(name, content, **options):
        if content is not None:
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        corpus = Corpus(Domain(sources=(str(tmp_path / name),), **options))
        found = [document.text() for document in corpus.documents()]
        read.notes = corpus.account[0]["notes"]
        return found

    return read


def counted(read, words):
    return sum(times for note, times in read.notes.items() if words in note)


def vtt(*cues):
    return "WEBVTT\n\n" + "".join(f"{2 * n}.000 --> {2 * n + 2}.000\n{cue}\n\n" for n, cue in enumerate(cues))


def highlighted(lines, before, after):
    for words in map(str.split, lines):
        for n, word in enumerate(words):
            yield " ".join([*words[:n], before + word + after, *words[n + 1 :]])
            yield from [" ".join(words)] * (n % 2)


SHOWN = {
    "plain": lambda lines: lines,
    "underlined": lambda lines: highlighted(lines, "<u>", "</u>"),
    "coloured": lambda lines: highlighted(lines, '<font color="#00ff00">', "</font>"),
    "two rows": lambda lines: ("\n".join(lines[max(n - 1, 0) : n + 1]) for n in range(len(lines))),
    "three rows": lambda lines: ("\n".join(lines[max(n - 2, 0) : n + 1]) for n in range(len(lines))),
    "held": lambda lines: (
        cue for n, line in enumerate(lines) for cue in ("\n".join(lines[max(n - 1, 0) : n + 1]), line)
    ),
}


@pytest.mark.parametrize("shown", SHOWN)
def test_each_word_comes_once_and_what_was_said_twice_stays(read, shown):
    lines = ["we go up the hill", "hill after hill", "come on now", "come on now", "no no", "and that is all"]
    assert read("a.vtt", vtt(*SHOWN[shown](lines))) == [" ".join(lines)]
    assert bool(counted(read, "show again")) == (shown != "plain")


@settings(max_examples=40, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.lists(st.integers(2, 6), min_size=4, max_size=9), st.sampled_from([*SHOWN, "growing", "sliding"]))
def test_any_way_of_showing_gives_the_words_back(tmp_path_factory, lengths, shown):
    lines = [" ".join(f"w{row}x{n}" for n in range(length)) for row, length in enumerate(lengths)]
    words = " ".join(lines).split()
    ways = SHOWN | {
        "growing": lambda _: (" ".join(words[: n + 1]) for n in range(len(words))),
        "sliding": lambda _: (" ".join(words[max(n - 4, 0) : n + 1]) for n in range(len(words))),
    }
    path = tmp_path_factory.getbasetemp() / "shown.vtt"
    path.write_text(vtt(*ways[shown](lines)))
    assert [one.text() for one in Corpus(Domain(sources=(str(path),))).documents()] == [" ".join(words)]


@pytest.mark.parametrize("label", ["<v {}>", "{}: "])
def test_rolling_captions_keep_their_speakers(read, label):
    ann, bo = label.format("Ann Lee"), label.format("Bo")
    cues = [ann + "is it", ann + "is it far", ann + "is it far away", bo + "far away", bo + "far away yes"]
    cues += [bo + "far away yes it", bo + "far away yes it is"]
    assert read("a.vtt", vtt(*cues)) == ["Ann Lee: is it far away\nBo: far away yes it is"]


def test_a_speaker_who_returns_while_still_on_the_screen_keeps_the_label(read):
    lines = ["Ann: THE LID IS", "STUCK FAST.", "Bo: WHAT NOW?", "TELL ME.", "Ann: USE WATER."]
    assert read("a.vtt", vtt(*SHOWN["three rows"](lines))) == [
        "Ann: THE LID IS STUCK FAST.\nBo: WHAT NOW? TELL ME.\nAnn: USE WATER."
    ]


@pytest.mark.parametrize(
    "cues",
    [
        ["No.", "No.", "<i>No.</i>", "Stop."],
        ["Say it.", "Say it.", "Once more.", "Once more."],
        ["I went", "I went to the shop", "for bread", "and milk"],
        ["Translated by my mother, it sold well.", "Subtitles by default are off", "Yes"],
        ["No, no.", "No, no, no!", "I said stop.", "I said stop it now.", "Okay."],
        ["Pull, pull the rope", "Pull the rope up the hill", "Up the hill we go", "We go, we go, we go", "Home"],
        ["Good day.", "Good day.", "Good day, sir.", "Thank you.", "Thank you all.", "See you.", "See you soon."],
        ["I do swear", "I do swear", "to keep", "to keep the law", "and do", "and do my best"],
        ["<i>Come home</i>", "Come home", "<i>Stay here</i>", "Stay here", "That was the song."],
        ["It is a novel,", "translated by Ann Lee"],
        ["The paper was", "reviewed by Dr Lee", "Good to know."],
        ["Hello.", "To get subtitles go to www.example.org and sign up.", "Thanks."],
        ["So the DNA gets", "transcribed by RNA Polymerase", "in a cell.", "The subs by Lee changed the game."],
    ],
)
def test_speech_that_only_resembles_repeats_or_credits_stays(read, cues):
    assert read("a.vtt", vtt(*cues)) == [" ".join(cues).replace("<i>", "").replace("</i>", "")]


@pytest.mark.parametrize(
    "credit",
    [
        "Transcriber: Ann Lee",
        "翻訳: Ann Lee\n校正: Bo Chen",
        "Subtitles by the Amara.org community",
        "<font color=red>Sync & corrections by kestrel</font>\nwww.example.com",
        "Captioning provided by Northern Media",
    ],
)
def test_credits_are_left_out_and_counted(read, credit):
    assert read("a.vtt", vtt(credit, "One,", "two.")) == ["One, two."]
    assert counted(read, "credits") == len(credit.splitlines())


def test_credits_follow_a_finished_sentence_or_each_other(read):
    assert read("a.vtt", vtt("One,", "two.", "Translated by Ann Lee", "Subtitles by Bo Chen.")) == ["One, two."]
    assert read("a.vtt", vtt("One,", "two", "Subtitles by Bo")) == ["One, two Subtitles by Bo"]
    assert counted(read, "credits was kept") == 1


def test_a_host_and_a_guest_are_no_credit(read):
    cues = "Host: Ann Lee\nGuest: Thank You", "Hi.", "Hello."
    assert read("a.vtt", vtt(*cues)) == ["Host: Ann Lee\nGuest: Thank You Hi. Hello."]


def test_words_after_an_empty_screen_were_said_again(read):
    cues = [" ".join(f"w{n}" for n in range(length)) for length in range(2, 14)]
    apart = "".join(f"{20 * n}.000 --> {20 * n + 2}.000\n{cue}\n\n" for n, cue in enumerate(cues))
    assert read("a.vtt", f"WEBVTT\n\n{apart}") == [" ".join(cues)]
    assert counted(read, "both were kept") == 11


@pytest.mark.parametrize(
    "said",
    [
        ["Translator: Good Morning", "Ann: Hello.", "Translator: She says hello."],
        ["Ann: Your name?", "Translator: Bo Chen", "Ann: Thanks.", "Bo: Yes.", "Ann: Bye.", "Bo: Bye."],
    ],
)
def test_an_interpreter_is_no_credit(read, said):
    assert read("a.vtt", vtt(*said)) == ["\n".join(said)]


@pytest.mark.parametrize(
    "stamp", ["0O:00:03.000 --> 00:00:04.000", "-00:03.000 --> 00:04.000", "00:03.000 -> 00:04.000", "00:03.000 --> 4"]
)
@pytest.mark.parametrize("above", ["WEBVTT\n", "WEBVTT\n\n", vtt("One"), vtt("One").rstrip() + "\n", "1\n"])
def test_a_damaged_stamp_is_named_wherever_it_is(read, above, stamp):
    with pytest.raises(UserError, match=r"a\.vtt, line \d: .* times"):
        read("a.vtt", f"{above}{stamp}\nTwo\n\n00:05.000 --> 00:06.000\nThree\n")


def test_words_beside_the_times_are_kept(read):
    assert read("a.vtt", "WEBVTT\n\n0 --> 2.5 align:start One\n\n2.5 --> 4 line:0%\ntwo --> three") == [
        "One two --> three"
    ]
    assert read("a.txt", "1.0 --> 2.0\nIt is faster.\n") == ["1.0 --> 2.0\nIt is faster.\n"]


SSA = r"""[Script Info]
Title: A walk

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:03.00,0:00:04.00,Default,Bo,0,0,0,,{\i1}No,{\i0} not\Nfar.{check this}
Dialogue: 0,0:00:01.00,0:00:02.00,Default,Ann,0,0,0,,Is it far?
Dialogue: 1,0:00:01.00,0:00:02.00,Default,Ann,0,0,0,,{\blur2}Is it far?
Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,Retime this
Dialogue: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,{\p1}m 0 0 l 9 9
"""


def test_substation_subtitles(read):
    assert read("a.ass", SSA) == read("export", SSA) == ["Ann: Is it far?\nBo: No, not far."]
    assert counted(read, "left out") == 3
    with pytest.raises(UserError, match="line 6: this cue's times"):
        read("a.ssa", SSA.replace("0:00:03.00", "0:00:O3", 1))


def test_elan_reads_the_words_below_a_tier_of_numbers(read):
    def tiers(who, slot, said):
        aligned = f'ALIGNABLE_ANNOTATION ANNOTATION_ID="{who}" TIME_SLOT_REF1="t{slot}" TIME_SLOT_REF2="t{slot + 1}"'
        below = f'PARENT_REF="ref@{who}"', f'REF_ANNOTATION ANNOTATION_REF="{who}" ANNOTATION_ID='
        for name, parent, tag, value in (
            ("ref", "", aligned, "001"),
            ("ft", below[0], f'{below[1]}"f{who}"', "A translation"),
            ("tx", below[0], f'{below[1]}"x{who}"', said),
        ):
            inner = f"<{tag}><ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></{tag.split()[0]}>"
            yield f'<TIER TIER_ID="{name}@{who}" {parent}><ANNOTATION>{inner}</ANNOTATION></TIER>'

    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{n}000"/>' for n in range(3))
    body = "".join([*tiers("B", 1, "Ja &amp; nein."), *tiers("A", 0, "Ist es weit?")])
    eaf = f"<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>{body}</ANNOTATION_DOCUMENT>"
    assert read("a.xml", eaf) == ["A: Ist es weit?\nB: Ja & nein."]
    assert counted(read, "a tier") == 4
    for damaged in (eaf[:-9], eaf.replace('ID="t2"', 'ID="t9"'), f'<!DOCTYPE a [<!ENTITY b "c">]>{eaf}'):
        with pytest.raises(UserError, match="again from ELAN"):
            read("a.eaf", damaged)


WORDS = [(0, "1", "Is"), (1, "1", "it?"), (2, "2", "Yes."), (3, "1", "Good.")]
SAID = "1: Is it?\n2: Yes.\n1: Good."
SERVICES = {
    "words beside the text": {
        "text": "Is it? Yes. Good.",
        "words": [
            {"text": text, "start": n, "end": n + 1, "speaker_id": who}
            for n, who, word in WORDS
            for text in (word, " ")
        ],
    },
    "guesses": {
        "results": [
            {"start_time": n, "alternatives": [{"content": word, "speaker": who}, {"content": "no"}]}
            for n, who, word in WORDS
        ]
    },
    "speakers apart": {
        "results": [
            {"alternatives": [{"transcript": "Is it? Yes. Good.", "timestamps": [[w, n, n + 1] for n, _, w in WORDS]}]}
        ],
        "speaker_labels": [{"from": n, "to": n + 1, "speaker": who} for n, who, _ in WORDS],
    },
    "a list for each channel": {
        "a": {
            "tracks": [
                {"channel": own, "words": [{"word": w, "start": n, "end": n + 1} for n, who, w in WORDS if who == own]}
                for own in "12"
            ]
        }
    },
    "a bare list": [{"participant": {"name": who}, "words": [{"text": word}]} for _, who, word in WORDS],
    "speakers only in the words": {
        "segments": [{"text": "Is it? Yes. Good.", "words": [{"word": w, "speaker": who} for _, who, w in WORDS]}]
    },
    "parts of words": {
        "a": {
            "tokens": [
                {"text": t, "speaker": who}
                for t, who in zip(["Is", " it", "?", " Yes.", " Go", "od."], "111211", strict=True)
            ]
        }
    },
}


@pytest.mark.parametrize("shape", SERVICES)
def test_speech_is_found_wherever_it_is_nested(read, shape):
    assert read("a.json", SERVICES[shape]) == [SAID]
    assert not any(isinstance(note, Doubt) for note in read.notes)


def test_conversations_in_one_file_stay_apart(read):
    one = SERVICES["guesses"]
    assert read("a.jsonl", f"{json.dumps(one)}\n" * 2) == read("a.json", [one, one]) == [SAID] * 2
    assert read("a.json", {"calls": [one | {"id": 1}, one | {"id": 2}]}) == [SAID] * 2


def test_other_lists_are_not_taken_for_speech(read):
    assert read(
        "a.json", {"text": "An article.", "comments": [{"speaker": "A", "text": "I disagree with it all."}]}
    ) == ["An article."]
    with pytest.raises(UserError, match="neither 'text'"):
        read("a.json", {"data": [{"title": "A", "qas": [{"answers": [{"text": "Paris", "answer_start": 3}]}]}]})


def test_a_list_that_lacks_some_words_is_a_caution(read):
    words = [{"word": word, "speaker": who} for _, who, word in WORDS]
    assert read("a.json", {"a": [{"alternatives": [{"transcript": "Is it? Yes. Good. Bye.", "words": words}]}]}) == [
        SAID
    ]
    assert counted(read, "has more text") == 1
    read("a.json", {"a": {"words": [*words, {"speaker": "1"}]}})
    assert counted(read, "has no text") == 1


def test_telegrams_export(read):
    def message(who, text, **more):
        return {"type": "message", "date": "2026-01-01T10:00:00", "from": who, "text": text, "text_entities": []} | more

    messages = [
        {"type": "service", "date": "2026-01-01T09:00:00", "actor": "Ann", "action": "create_group", "text": ""},
        message("Ann", ["See ", {"type": "bold", "text": "this"}, "."], reactions=[{"recent": [{"from": "Bo"}]}]),
        message("Bo", "", photo="a.jpg"),
        message("Bo", "Nice."),
    ]
    chat = {"name": "Walks", "id": 1, "messages": messages}
    assert read("result.json", chat) == ["Ann: See this.\nBo: Nice."]
    assert (counted(read, "notice"), counted(read, "without text")) == (1, 1)
    assert read("result.json", {"chats": {"list": [chat, chat | {"id": 2}]}}) == ["Ann: See this.\nBo: Nice."] * 2


DAY = 1_700_000_000_000


def test_messengers_export(read):
    said = [
        ("Zoë", "Café?"),
        ("Bo", "Reacted 👍 to your message "),
        ("Bo", "Bo named the group Walks."),
        ("Bo", "Yes."),
    ]
    messages = [
        {
            "sender_name": who.encode().decode("latin-1"),
            "timestamp_ms": DAY + n,
            "content": text.encode().decode("latin-1"),
        }
        for n, (who, text) in enumerate(said)
    ]
    photo = {"sender_name": "Bo", "timestamp_ms": DAY + 9, "photos": [{"uri": "a.jpg"}]}
    for newest in ([], [photo]):
        export = {"participants": [{"name": "Bo"}], "messages": newest + messages[::-1], "title": "Bo"}
        assert read("message_1.json", export) == ["Zoë: Café?\nBo: Yes."]
        assert (counted(read, "notice"), counted(read, "without text")) == (2, len(newest))
        assert counted(read, "newest first")


def chat(*fields):
    return {"messages": [{"sender": "AB"[n % 2], "text": f"Line {n}."} | own for n, own in enumerate(fields)]}


@pytest.mark.parametrize(
    ("fields", "doubt"),
    [
        ([{"timestamp": n, "type": kind} for n, kind in enumerate(["customer", "service", "customer"])], "may mark"),
        ([{"timestamp": n, "type": kind} for n, kind in enumerate(["user", "system", "user"])], "may mark"),
        ([{"timestamp": time} for time in ("12:59", "12:59", "1:00")], None),
        ([{"time": time, "date": "2020-01-01"} for time in ("23:59", "23:59", "00:00")], None),
        ([{"timestamp": time} for time in (30, 20, 10)], "backwards"),
    ],
)
def test_messages_that_are_no_export_stay_whole_and_in_order(read, fields, doubt):
    assert read("a.jsonl", chat(*fields)) == ["A: Line 0.\nB: Line 1.\nA: Line 2."]
    assert counted(read, doubt) if doubt else not read.notes


def marked(*spans, key="role", slack=0):
    return [{"text": text, "start": start, "end": start + len(text) + slack, key: text[0]} for text, start in spans]


TOKENS = ("Ann", 0), ("visited", 4), ("Paris", 12)


@pytest.mark.parametrize(
    "items",
    [
        marked(*TOKENS, key="name", slack=1),
        marked(*TOKENS, slack=1),
        marked(*TOKENS, key="speaker"),
        [{"speaker": "a", "text": "Nice one."}, {"speaker": "b", "text": "Ann is OK."}],
    ],
)
def test_annotations_do_not_replace_their_text(read, items):
    assert read("a.jsonl", {"text": "Ann visited Paris.", "items": items}) == ["Ann visited Paris."]


@pytest.mark.parametrize(
    "record",
    [
        {"article": "Ann visited Paris.", "entities": marked(*TOKENS)},
        {"article": "Ann visited Paris last week to talk about the trade.", "entities": marked(TOKENS[0], slack=1)},
        {"data": [{"paragraphs": [{"context": "Ann went.", "qas": [{"answers": marked(TOKENS[0])}]}]}]},
    ],
)
def test_annotations_are_not_read_for_want_of_a_text(read, record):
    with pytest.raises(UserError, match="neither 'text'"):
        read("a.jsonl", record)


def test_many_words_beside_their_whole_text_are_one_recording(read):
    words = [{"word": f"w{n}", "start": n, "end": n + 1} for n in range(300)]
    whole = " ".join(one["word"] for one in words)
    assert read("a.json", {"all": whole, "items": words}) == [whole]


def test_words_of_a_script_without_spaces_are_joined_without(read):
    said = zip(["你", "好", "吗", "我", "用", "Linux", "안녕", "친구"], "11122233", strict=True)
    words = [
        {"start_time": n, "end_time": n + 1, "alternatives": [{"content": word, "speaker": who}]}
        for n, (word, who) in enumerate(said)
    ]
    assert read("a.json", {"results": words}) == ["1: 你好吗\n2: 我用 Linux\n3: 안녕 친구"]


TURNS = {"turns": [{"speaker": "A", "text": "Hi"}]}
WITH_COLUMNS = {
    "turns.jsonl": TURNS,
    "rows.json": TURNS["turns"],
    "wrapped.json": {"data": [TURNS]},
    "segments.json": {"text": "Hi", "segments": [{"text": "Hi"}]},
    "service.json": SERVICES["guesses"],
    "list.json": SERVICES["a bare list"],
    "chat.json": {"messages": [{"from": "A", "date": 1, "text": "Hi"}]},
    "rows.csv": "speaker,text\nA,Hi\n",
    "turns.parquet": None,
}


@pytest.mark.parametrize("name", WITH_COLUMNS)
def test_a_mistyped_text_column_is_refused(read, tmp_path, name):
    pq.write_table(pa.Table.from_pylist([TURNS]), tmp_path / "turns.parquet")
    assert read(name, WITH_COLUMNS[name])
    with pytest.raises(UserError, match=r"'txet'.*--text-column"):
        read(name, WITH_COLUMNS[name], text_column="txet")


def test_a_text_column_may_be_in_the_turns(read):
    assert read("a.json", {"turns": [{"speaker": "A", "was": "Hi"}]}, text_column="was") == ["A: Hi"]


def test_json_past_its_limits_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_values, "MOST_VALUES", 100)
    assert read("a.json", {"text": '[{,"' * 200}) == ['[{,"' * 200]
    for name, content in (("a.json", [[]] * 60), ("a.jsonl", {"a": [[]] * 60}), ("a.json", "[\n1" + "\n" * 200 + "]")):
        with pytest.raises(UserError, match="million items"):
            read(name, content)


@pytest.mark.parametrize("depth", [990, 1400, 200_000])
@pytest.mark.parametrize("form", ['{{"a": {}}}', '[{{"a": {}}}]', '{{"a": [{{"b": {}}}]}}', "{}"])
def test_deep_json_is_refused(read, depth, form):
    with pytest.raises(UserError, match=r"nested too deeply|must be an object|neither"):
        read("a.json", form.format("[" * depth + "]" * depth))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.csv", "a.vtt", "a.txt"])
def test_endless_blank_lines_are_refused(read, monkeypatch, name):
    monkeypatch.setattr(texts, "MOST_BLANK_LINES", 2000)
    with pytest.raises(UserError, match="line 1: over a million blank lines"):
        read(name, "\n" * 3000)


def test_a_table_below_many_blank_lines_is_read(read):
    assert read("a.csv", "\n" * 50 + "speaker,text\nA,Hi\n") == ["A: Hi"]
    with pytest.raises(UserError, match="line 53: it has 1 cells"):
        read("a.csv", "\n" * 50 + "speaker,text\nA,Hi\nB\n")
