"""Finds the lists of words, segments or messages in a JSON value, at any depth. A service only adds field names."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

from conv_attn.corpus.columns import CONVERSATION, END, SPEAKER, TEXT, plain
from conv_attn.corpus.formats.timed import seconds
from conv_attn.corpus.records import Fields, speaker_name, string
from conv_attn.corpus.settings import ReadSettings

FIELDS = {
    "text": f"punctuatedword display displaytext text {' '.join(TEXT)} word value token utf8 words",
    "speaker": " ".join(SPEAKER),
    "sender": "sendername displayname from sender author actor creator username user role name",
    "channel": "channellabel channeltag channel channelindex channelid",
    "start": "start starttime startoffset startms starttimems startsec starttimestamp beginoffsetmillis "
    "begin begintime offsetinticks offsetmilliseconds offset tstartms ts time from",
    "end": f"endoffset endms endtimems endtimestamp endoffsetmillis endts to {' '.join(END)} durationmilliseconds "
    "ddurationms",
    "sent": "timestampms dateunixtime timestamp date createdat createddate sentat originalarrivaltime",
    "guesses": "alternatives nbest",
    "kind": "messagetype type",
    "title": f"id name title {' '.join(CONVERSATION)}",
}
"""The spellings of each, best first."""
QUOTED = {
    "reactions",
    "quote",
    "replyto",
    "quotedmessage",
    "referencedmessage",
    "textentities",
    "embeds",
    "attachments",
}
"""What is under these was not said here."""
_PER_SECOND = (("ticks", 1e7), ("ms", 1e3), ("millis", 1e3), ("milliseconds", 1e3))
_EPOCH = 1e8
"""A time below this is of a day or of a recording, and no date."""
_NOTICE_KINDS = re.compile(r"recipient(?:add|remove)|(?:channelpinned|guildmember|threadactivity)\w+")
_MAYBE_NOTICE_KINDS = re.compile(r"service|system|call|(?:un)?subscribe|placeholder|event\w+")
"""Elsewhere than in an export, these may be a help desk's or a bot's turns."""
_EXPORT_MARKS = {"textentities", "dateunixtime", "ispinned", "originalarrivaltime"}
_NOTICE = re.compile(
    r"(?:.{0,60} )?[Rr]eacted \S{1,16} to your message ?|(?:L|(?!I ).{1,60} l)iked a message|"
    r"You (?:are now connected on Messenger|can now (?:message and call|call) each other.*)\.?"
)
_DID = re.compile(
    r" (?:(?:named|created|left|joined) the (?:group|call|video chat)|(?:added|removed) .+ (?:to|from) the group|"
    r"changed the (?:group photo|(?:chat )?theme)|set (?:the|your|his own|her own|their own) (?:nickname|emoji)|"
    r"missed (?:your|a) (?:call|video chat)|started a (?:call|video chat)|(?:pinned|unsent) a message)\b"
)
"""After the sender's own name."""


class Piece(NamedTuple):
    """An item of a list. It has the speaker, channel and times of what holds it, unless it has its own."""

    text: str = ""
    speaker: str = ""
    channel: str = ""
    start: float | None = None
    end: float | None = None
    kind: str = ""
    spoken: bool = False
    """Whether more than a text shows it to be speech. Many lists have a `text` or a `value`."""
    sent: bool = False
    """Whether it is a chat's message."""
    part: int = 0
    """Tells apart the items with a name or id that hold it, which may be whole conversations."""
    holder: tuple[int, str] = (0, "")
    """Its list, and the speaker of that."""
    voiced: bool = False
    """Whether a field for speakers or channels names it. A `name` or a `role` may be an annotation's."""
    date: float | None = None


class Pieces:
    """All of one value."""

    def __init__(self, value: Any, given: ReadSettings) -> None:
        self.lists: dict[tuple[str, ...], list[Piece]] = defaultdict(list)
        """By the keys that lead to them."""
        self.wordless: Counter[tuple[str, ...]] = Counter()
        self.spans: list[tuple[float, str]] = []
        """Who speaks from when, which some services list apart from the words."""
        self.prose = ""
        """The longest string of several words."""
        self._given = given
        self._walk(value, (), Piece())

    def _walk(self, value: Any, path: tuple[str, ...], around: Piece) -> None:
        if isinstance(value, dict):
            for key, inner in value.items():
                if isinstance(inner, str):
                    if len(inner) > len(self.prose) and (inner.count(" ") > 3 or not inner.isascii()):
                        self.prose = inner
                elif inner and isinstance(inner, dict | list) and (name := _plain(key)) not in QUOTED:
                    self._walk(inner, (*path, name), around)
            return
        around = around._replace(holder=(id(value), around.speaker))
        for number, item in enumerate(value):
            if not item:
                continue
            if isinstance(item, dict):
                self._item(item, path, around._replace(channel=str(number)) if path[-1:] == ("channels",) else around)
            elif isinstance(item, list) and len(item) == 3 and isinstance(item[0], str):
                self._item(dict(zip(("word", "start", "end"), item, strict=True)), path, around)
            elif isinstance(item, list):
                self._walk(item, path, around)

    def _item(self, item: Fields, path: tuple[str, ...], around: Piece) -> None:
        keys = fields_of(tuple(item), self._given)
        guesses = next((key for key in keys["guesses"] if isinstance(item[key], list) and item[key]), None)
        if guesses and isinstance(item[guesses][0], dict):
            item = item | {guesses: None} | item[guesses][0]
            keys = fields_of(tuple(item), self._given)
        speaker, channel, sender = (_name(item, keys[role]) for role in ("speaker", "channel", "sender"))
        start, end, sent = (_time(item, keys[role]) for role in ("start", "end", "sent"))
        text, kind = _text(item, keys["text"]), _plain(_name(item, keys["kind"]))
        message = not speaker and bool(keys["sender"] and keys["sent"]) and "message" in "".join(path[-1:])
        timed = start is not None and end is not None
        if start is not None and (speaker or around.speaker):
            self.spans.append((start, speaker or around.speaker))
        voiced = bool(speaker or channel or around.channel or around.voiced)
        if message or (text is not None and not speaker and timed and start != item.get("from")):
            speaker = sender
        if message:
            text, speaker, kind = _message(item, text, speaker, kind, keys["sender"][0])
        titled = keys["title"] and text is None and not (speaker or channel or around.channel) and start is None
        piece = Piece(
            text or "",
            speaker or around.speaker,
            channel or around.channel,
            next((time for time in (start, sent, around.start) if time is not None), None),
            end,
            kind,
            bool(speaker or guesses or timed or around.spoken),
            message,
            id(item) if titled else around.part,
            around.holder,
            voiced,
            sent if sent and sent > _EPOCH else None,
        )
        if text is None:
            self.wordless[path] += 1
        else:
            self.lists[path].append(piece)
        if not (message and text is not None):
            self._walk(item, path, piece)


@lru_cache(1024)
def fields_of(keys: tuple[str, ...], given: ReadSettings) -> dict[str, list[str]]:
    """For each of FIELDS, the keys that may hold it."""
    spelt = FIELDS | ({"speaker": plain(given.speaker_column)} if given.speaker_column else {})
    spelt |= {"text": plain(given.text_column)} if given.text_column != ReadSettings.text_column else {}
    by_plain = {_plain(key): key for key in keys}
    return {role: [by_plain[name] for name in names.split() if name in by_plain] for role, names in spelt.items()}


_plain = lru_cache(1024)(plain)


def _name(item: Fields, keys: list[str]) -> str:
    names = (speaker_name(item[key]) for key in keys if not isinstance(item[key], list))
    return next(filter(None, names), "")


def _text(item: Fields, keys: list[str]) -> str | None:
    for value in map(item.get, keys):
        if isinstance(value, str):
            return string(value)
        # Telegram cuts a message at each link and each change of style.
        if isinstance(value, list) and "text_entities" in item:
            return "".join(string(part.get("text") if isinstance(part, dict) else part) for part in value)
    return None


def _time(item: Fields, keys: list[str]) -> float | None:
    for key in keys:
        value = item[key]
        if isinstance(value, dict):
            value = value.get("relative", value.get("seconds"))
        if isinstance(value, str) and (value := seconds(value)) is None:
            with suppress(ValueError):
                moment = datetime.fromisoformat(item[key])
                return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        if isinstance(value, int | float) and abs(value) < 1e20:
            return value / next((count for unit, count in _PER_SECOND if _plain(key).endswith(unit)), 1)
    return None


def _message(item: Fields, text: str | None, sender: str, kind: str, key: str) -> tuple[str | None, str, str]:
    """Its text, sender and kind, which is `notice`, `maybe notice` or as given."""
    names = set(map(_plain, item))
    notice, maybe = bool(_NOTICE_KINDS.fullmatch(kind)), bool(_MAYBE_NOTICE_KINDS.fullmatch(kind))
    if _plain(key) == "sendername":
        # Messenger writes its notices as if they were messages.
        text, sender = text and _mended(text), _mended(string(item[key]))
        notice = notice or "call_duration" in item or _is_notice(text or "", sender)
    exported = {"sendername", "timestampms"} <= names or {"actor", "action"} <= names or names & _EXPORT_MARKS
    if notice or (maybe and (exported or not text)):
        return "", sender, "notice"
    return text, sender, "maybe notice" if maybe else kind


def _mended(text: str) -> str:
    """Facebook writes each byte of UTF-8 as a character."""
    with suppress(UnicodeError):
        return text.encode("latin-1").decode()
    return text


def _is_notice(text: str, sender: str) -> bool:
    actor = next((name for name in (sender, sender.partition(" ")[0], "You") if text.startswith(f"{name} ")), "")
    return len(text) < 200 and bool(
        _NOTICE.fullmatch(text) or (actor and text.endswith(".") and _DID.match(text, len(actor)))
    )
