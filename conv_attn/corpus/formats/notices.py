"""What programs and editors put between the turns of a transcript, and nobody said."""

import re
from collections.abc import Collection

from conv_attn.corpus.formats.labels import Label, is_name
from conv_attn.corpus.reading import Doubt

NOTICE = "a line that the recording program added was left out"
CREDIT = "a credit was left out"
SECTION = "a heading or time stamp between turns was left out"
REACTION = "a reaction was left out"
QUOTATION = "the quotation above a reply was left out"
KEPT = Doubt("a line that may be a notice, a credit, a date or a reaction was kept as speech")
REACTIONS = "{Reactions}"
"""Some exports list a message's reactions below this line."""
QUOTED = 12
"""Characters by which a quotation is matched to the message that it is from."""

_FOOTER = re.compile(
    r"(?:Meeting|Transcription) ended after [\d:]+\W*|This (?:editable )?transcript was (?:computer |auto).*"
    r"|END OF (?:TRANSCRIPT|RECORDING|INTERVIEW|AUDIO)\W*|Exported [\d,]+ message.*"
)
_CREDIT = re.compile(r"(?:Transcri|Subtitle|Caption|Translat)\w* (?:\w+ )?(?:by|with):? ((?:https?://|[A-Z]).{0,80})")
_ADDRESS = re.compile(r"https?://\S+|\w+\.[a-z]{2,3}\.?")
_ROLE = re.compile(r"transcriber|translator|reviewer|proofreader|(?:transcri|translat|review|edit)\w+ by", re.I)
_EVENT = re.compile(
    r"(.{1,80}?) (?:((?:started|stopped) transcription)|(?:started|stopped) recording|"
    r"(?:has )?(?:joined|left) the (?:meeting|chat|call|conversation|group))"
)
_STATUS = re.compile(r"(?:==|-!-|\*|\*\*\*|-->|<--|---) \S")
_SECTION = re.compile(r"#{1,6} .{1,120}|([-=*_~])(?: ?\1){2,}+(?: .{1,80} \1{3,})?")
_QUOTING = re.compile(r'([^"\u201c\u201e]{1,40})["\u201c\u201e](.+)["\u201d\u201c]([^"\u201d]{0,30})')
_REACTING = re.compile(r"Reacted to |Removed an? .+ from |(?:Liked|Loved|Disliked|Laughed at|Emphasized|Questioned) ")
_REPLYING = re.compile(r'Replying to ["\u201c].*["\u201d]|\[In reply to .{1,80}\]')
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_OF_A_NAME = {"and", "at", "from", "in", "of", "the", "to"}
"""`Ann from work` is somebody."""


def between_turns(line: str, speakers: Collection[str], *, logged: bool, apart: bool) -> str | None:
    """The note for a line without a label, unless it is speech. With `KEPT`, it may be either.

    `logged`: it has a stamp, as every message does. `apart`: it does not run on from a turn's other lines.
    """
    bare = line.strip("#*_[] ")
    if _FOOTER.fullmatch(bare) or ((logged or line.startswith("--- ")) and _STATUS.match(line)):
        return NOTICE
    apart = apart or logged or bare != line
    if (event := _EVENT.fullmatch(bare)) and (event[1] in speakers or is_name(event[1])):
        return NOTICE if apart or event[2] else KEPT
    if credit := _CREDIT.fullmatch(bare):
        return CREDIT if apart and (is_name(credit[1]) or _ADDRESS.fullmatch(credit[1])) else KEPT
    return SECTION if _SECTION.fullmatch(line) else None


def under_a_label(label: Label, raw: str, members: Collection[str], *, once: bool) -> str | None:
    """The note for a line that only looks like a turn. `members` are a chat's. `once`: no other line has its label."""
    if once and _ROLE.fullmatch(label.speaker) and is_name(label.said) and not label.said.endswith("."):
        return CREDIT
    if members and _is_deed(label.speaker, members, once=once):
        return NOTICE
    # WhatsApp marks its own words with U+200E, and a line with an attachment at its start too.
    marked = raw.startswith("[") and raw.partition(": ")[2].startswith("\u200e")
    if not marked or label.said.endswith(" omitted") or label.said.startswith("<"):
        return None
    return KEPT if _RIGHT_TO_LEFT.search(label.said) or not any(map(str.isalpha, label.said)) else NOTICE


def _is_deed(label: str, members: Collection[str], *, once: bool) -> bool:
    """`Ann changed the subject to`: a member, and then words in lower case. Several of them, if it recurs."""
    words = label.split()
    return any(
        (words[:cut] == ["You"] or " ".join(words[:cut]) in members)
        and words[cut] not in _OF_A_NAME
        and all(word.islower() for word in words[cut:])
        for cut in range(1, len(words) - (1 if once else 2))
    )


def about_a_message(line: str, earlier: Collection[str], *, more: bool, dated: bool) -> str | None:
    """The note for a message's first line, if it only points to another. `earlier` holds their beginnings."""
    if _REPLYING.fullmatch(line):
        return QUOTATION if more or dated or line.endswith(("]", '..."')) else KEPT
    if more and line.startswith("> ") and line[2:][:QUOTED] in earlier:
        return QUOTATION
    if not (found := _QUOTING.fullmatch(line)):
        return None
    known, shortened = found[2][:QUOTED] in earlier, found[2].endswith(("...", "\u2026"))
    pictured = bool(_EMOJI.search(found[1] + found[3]))
    if _REACTING.fullmatch(found[1]):
        formal = found[1].startswith("Re")
        return REACTION if pictured or (known and (dated or formal)) else KEPT if known or formal else None
    # In another language, the words of an earlier message show it.
    if known and pictured and not more:
        return REACTION
    return QUOTATION if known and shortened and more else None
