import textwrap
import time

import pytest

from conv_attn.corpus.documents import Turn
from conv_attn.prevalence.turns import page_turns

TALK = [
    Turn("Ann Okafor", "Welcome back. How did you come to keep bees?"),
    Turn("Bo Lindqvist", "I found a swarm in my shed, and I had no wish to move it."),
    Turn("Ann Okafor", "Were you stung?"),
    Turn("Bo Lindqvist", "Yeah, twice on the first day."),
    Turn("Cy Marchetti", "May I ask what the neighbours said?"),
    Turn("Bo Lindqvist", "They asked me for honey."),
    Turn("Ann Okafor", "Thank you for coming."),
]
ABOVE = "Home\nEpisodes\nAnn Okafor: Why I love bees\nGuest: Bo Lindqvist\nThis week is about hives.\nTranscript\n"
BELOW = "\nShare\n2 Comments\nDee: I loved this one!\nEli: Me too, thanks.\n© 2020 Hive Radio"


def written(form, turns=TALK, between="\n"):
    return between.join(form.format(who=who, said=said) for who, said in turns)


@pytest.mark.parametrize(
    "form",
    [
        "{who}: {said}",
        "{who}:\n\n{said}",
        "{who} (00:01:02):\n{said}",
        "{who}: [00:01:02] {said}",
        "[00:01] {who}: {said}",
        "{who} [00:01] {said}",
        "{who}  0:03\n{said}",
        "{who}\n00:03\n{said}",
        "00:00:03 {who}\n{said}",
        "{who}\n{said}",
        "{who} \u2013 {said}",
        "{who}\t{said}",
        ">> {who}: {said}",
        "[{who}] {said}",
        "12:01 <{who}> {said}",
        "**{who}:** {said}",
    ],
)
def test_each_form_of_label_gives_the_same_turns_without_the_page_around_them(form):
    assert page_turns(ABOVE + written(form) + BELOW) == TALK


@pytest.mark.parametrize("form", ["{who}. {said}", "{who}:  {said}"])
def test_titles_belong_to_the_label(form):
    turns = [Turn(f"Mr. {who.split()[1].upper()}", said) for who, said in TALK]
    assert page_turns(written(form, turns)) == turns


@pytest.mark.parametrize("gap", [" ", "    ", ". "])
def test_a_briefing_labels_its_questions_with_a_letter(gap):
    turns = [Turn("MS. REED" if who == "Bo Lindqvist" else "Q", said) for who, said in TALK]
    assert page_turns("\n".join(who + (gap if who == "Q" else ":  ") + said for who, said in turns)) == turns


def test_labels_may_run_on_in_one_paragraph():
    turns = [*TALK[:3], Turn("Bo Lindqvist", "Well, I"), *TALK]
    assert page_turns(written("{who}: {said}", turns, " ")) == turns


def test_wrapped_lines_are_joined():
    lines = written("{who}: {said}").splitlines()
    assert page_turns("\n".join(textwrap.fill(line, 45) for line in lines)) == TALK


def test_full_names_may_give_way_to_initials():
    turns = [*TALK[:2], *(Turn("AO" if who[0] == "A" else "RE", said) for who, said in TALK[:4] * 2)]
    assert page_turns(written("{who}: {said}", turns)) == turns


def test_paragraphs_are_joined_and_what_stands_between_them_is_left_out():
    more = "\nAdvertisement\nThe First Summer\n[Music]\nThe reason: it was raining.\nBo Lindqvist: We met at 10:30.\n"
    turns = page_turns(written("{who}: {said}", TALK[:2]) + more + written("{who}: {said}", TALK[2:]))
    assert turns == [TALK[0], Turn(TALK[1][0], f"{TALK[1][1]} The reason: it was raining. We met at 10:30."), *TALK[2:]]


def test_a_question_without_a_label_is_nobodys():
    answers = [Turn(who, "I think so.") for who in ("Ann", "Ann", "Ann", "Bo", "Ann", "Bo")]
    turns = page_turns(written("Is it hard work?\n{who}: {said}", answers))
    assert [turn.speaker for turn in turns] == ["Ann", "Bo", "Ann", "Bo"]
    assert not any("?" in turn.text for turn in turns)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Bees swarm in spring.\nNote: they seldom sting then.\nKeepers catch them in boxes.\n" * 4,
        "Size: Large enough for you.\nColour: Red, as you like it.\n" * 4,
        "Drone: A male bee.\nQueen: The bee that lays eggs.\nSuper: A box for honey.\nComb: Cells of wax.",
        "Q: How do I pay?\nA: You can pay by card.\nQ: Where is my order?\nA: See your account.\n" * 2,
        "12:00:01 INFO: started the server.\n12:00:02 ERROR: lost the connection.\n" * 5,
        "try:\n    hive.open()\nelse:\n    hive.close()\n" * 5,
        "Ann: I will talk about bees.\nAnn: I keep six hives.\n" * 4,
        "00:01 How did you start?\n00:04 I found a swarm.\n" * 5,
        "Dee says:\nMay 3, 2020 at 4:00 pm\nI loved it!\nReply\nEli says:\nMay 4, 2020 at 5:00 pm\nDid you?\nReply\n"
        * 3,
    ],
    ids=["empty", "article", "product", "glossary", "faq", "log", "code", "talk", "captions", "comments"],
)
def test_a_page_without_speakers_who_take_turns_has_none(text):
    assert page_turns(text) is None


@pytest.mark.parametrize("piece", ["A", " ", "(", ":", "1:11 ", "A. ", "Ann: I? Bo: I. ", "Ann: I?\nBo: I.\n", "a\n"])
def test_repetition_does_not_stall_it(piece):
    started = time.process_time()
    page_turns(written("{who}: {said}") + piece * (50_000 // len(piece)) + ": x")
    assert time.process_time() - started < 3


def test_initials_that_spell_a_title_are_a_speaker():
    lines = [f"{who} (0:0{n}:10): Well, I think you know what I mean by {n}." for n, who in enumerate(["MS", "DR"] * 3)]
    assert [turn.speaker for turn in page_turns("\n".join(lines))] == ["MS", "DR"] * 3
