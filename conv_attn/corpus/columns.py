"""Finds a record's fields by their usual spellings, in any letter case and with any spaces or underscores."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from conv_attn.corpus.settings import Domain, ReadSettings


def _words(names: str) -> tuple[str, ...]:
    return tuple(names.split())


TEXT = _words("utterance utterancetext content body message sentence speech transcript transcription dialogue dialog")
TEXT_AT_LAST = _words("messagetext playerline quote caption said words line conversation")
"""These also name other things, such as a line's number."""
WHOLE_TRANSCRIPT = _words("transcript transcription dialogue dialog conversation")
SPEAKER = _words(
    "speaker speakername speakerdisplayname speakerlabel speakerid speakertag spk talker who participant "
    "participantname participantrole character participantid"
)
MAYBE_SPEAKER = _words("name role from sender sendername author user username person player actor channel")
"""Documents have these too."""
CONVERSATION = _words(
    "conversationid conversation convid dialogueid dialogid callid meetingid interviewid transcriptid recordingid "
    "sessionid episodeid chatid threadid call meeting interview recording session episode fileid filename file root"
)
START = _words("start starttime begintime begin startms startsec timestamp turnindex turnnumber turnid turn")
END = _words("end endtime stop duration")
TURNS = _words(
    "turns messages meetingtranscripts utterances segments chunks transcript transcription dialogue dialog "
    "conversation conversations"
)
OF_DOCUMENTS = _words("url title")
SEASON = _words("season series")
"""Episodes are numbered anew in each."""


class Columns(NamedTuple):
    """Each as the record spells it."""

    text: str | None
    speaker: str | None
    conversation: str | None
    start: str | None
    id: str | None
    source: str | None
    turns: tuple[str, ...]
    """Those that may hold a list of turns."""


def plain(name: object) -> str:
    return re.sub(r"[\W_]+", "", str(name).lower())


@lru_cache(256)
def find_columns(names: tuple[str, ...], given: ReadSettings) -> Columns:
    """A column that was given and is absent is None. Raises ValueError if the text could be in either of two."""
    if given.text_column != ReadSettings.text_column:
        text = find(names, given.text_column)
    elif not (text := find(names, "text")):
        if len(found := [name for name in names if plain(name) in TEXT]) > 1:
            raise ValueError(f"the text could be in '{found[0]}' or in '{found[1]}'. Name one with --text-column.")
        text = find(names, *TEXT, *TEXT_AT_LAST)
        # Beside a speaker, it says which conversation a row is of.
        text = None if plain(text) == "conversation" and find(names, *SPEAKER) else text
    others = [name for name in names if name != text]
    return Columns(
        text,
        find(others, given.speaker_column) if given.speaker_column else find(others, *SPEAKER, *MAYBE_SPEAKER),
        find(others, given.conversation_column) if given.conversation_column else find(others, *CONVERSATION),
        find(others, *START),
        find(others, "id"),
        find(others, "source"),
        tuple(name for spelling in TURNS for name in names if plain(name) == spelling),
    )


def find(names: Sequence[str], *spellings: str) -> str | None:
    """The name with the earliest of the spellings."""
    by_plain = {plain(name): name for name in reversed(names)}
    matches = (spelling if spelling in names else by_plain.get(plain(spelling) or spelling) for spelling in spellings)
    return next(filter(None, matches), None)


def wanted_columns(names: Sequence[str], domain: Domain) -> list[str]:
    """Those that reading may use. The others, such as audio, need not be fetched."""
    given = (domain.text_column, domain.speaker_column, domain.conversation_column, domain.group_by)
    known = {*TEXT, *TEXT_AT_LAST, *SPEAKER, *MAYBE_SPEAKER, *CONVERSATION, *START, *END, *SEASON, *TURNS}
    known |= {"id", "source", *OF_DOCUMENTS, *map(plain, filter(None, given))}
    wanted = [name for name in names if plain(name) in known]
    # Without any text, the message should list all that there is.
    has_text = {*TEXT, *TEXT_AT_LAST, *TURNS, plain(domain.text_column)} & set(map(plain, wanted))
    return wanted if has_text else list(names)


def lacks_text(given: ReadSettings, names: Sequence[str]) -> str:
    listed = ", ".join(str(name)[:40] for name in names[:20]) or "an empty record"
    return (
        f"there is neither '{given.text_column}' nor 'turns', only {listed}. "
        "Name the field that holds the text with --text-column (text_column in a study)."
    )
