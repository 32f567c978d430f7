"""What programs and editors put between the turns of a transcript, and nobody said."""

import re
from collections.abc import Collection

from conv_attn.corpus.formats.labels import Label, is_name

NOTICE = "a line that the recording program added was left out"
CREDIT = "a credit was left out"
SECTION = "a heading or time stamp between turns was left out"
REACTION = "a reaction was left out"
QUOTATION = "the quotation above a reply was left out"
REACTIONS = "{Reactions}"
"""Some exports list a message's reactions below this line."""
QUOTED = 12
"""Characters by which a quotation is matched to the message that it is from."""

_FOOTER = re.compile(
    r"(?:Meeting|Transcription) ended after [\d:]+\W*|This (?:editable )?transcript was (?:computer |auto).*"
    r"|END OF (?:TRANSCRIPT|RECORDING|INTERVIEW|AUDIO)\W*|Exported [\d,]+ message.*"
)
_CREDIT = re.compile(r"(?:Transcri|Subtitle|Caption|Translat)\w* (?:\w+ )?(?:by|with):? (?:https?://|[A-Z]).{0,80}")
_ROLE = re.compile(r"transcriber|translator|reviewer|proofreader|(?:transcri|translat|review|edit)\w+ by", re.I)
_EVENT = re.compile(
    r"(.{1,80}?) (?:(?:started|stopped) (?:transcription|recording)|"
    r"(?:has )?(?:joined|left) the (?:meeting|chat|call|conversation|group))"
)
_STATUS = re.compile(r"(?:==|-!-|\*|\*\*\*|-->|<--|---) \S")
_SECTION = re.compile(r"#{1,6} .{1,120}|([-=*_~])(?: ?\1){2,}+(?: .{1,80} \1{3,})?")
_QUOTING = re.compile(r'([^"\u201c\u201e]{1,40})["\u201c\u201e](.+)["\u201d\u201c]([^"\u201d]{0,30})')
_REACTING = re.compile(r"Reacted to |Removed an? .+ from |(?:Liked|Loved|Disliked|Laughed at|Emphasized|Questioned) ")
_REPLYING = re.compile(r'Replying to ["\u201c].*|\[In reply to .{1,80}\]')
_EMOJI = re.compile("[\u2600-\u27bf\U0001f300-\U0001faff]")


def between_turns(line: str, speakers: Collection[str], *, logged: bool) -> str | None:
    """The note for a line without a label, unless it is speech. `logged`: it has a stamp, as every message does."""
    bare = line.strip("#*_[] ")
    if (logged or line.startswith("--- ")) and _STATUS.match(line):
        return NOTICE
    event = _EVENT.fullmatch(bare)
    if _FOOTER.fullmatch(bare) or (event and (event[1] in speakers or is_name(event[1]))):
        return NOTICE
    return CREDIT if _CREDIT.fullmatch(bare) else SECTION if _SECTION.fullmatch(line) else None


def under_a_label(label: Label, raw: str, *, once: bool) -> str | None:
    """The note for a line that only looks like a turn. `once`: no other line has its label."""
    if once and _ROLE.fullmatch(label.speaker) and is_name(label.said) and not label.said.endswith("."):
        return CREDIT
    # WhatsApp marks its own words with U+200E, and a line with an attachment at its start too.
    marked = raw.startswith("[") and raw.partition(": ")[2].startswith("\u200e")
    return NOTICE if marked and not (label.said.endswith(" omitted") or label.said.startswith("<")) else None


def about_a_message(line: str, earlier: Collection[str], *, more: bool) -> str | None:
    """The note for a message's first line, if it only points to another. `earlier` holds their beginnings."""
    if _REPLYING.fullmatch(line) or (more and line.startswith("> ") and line[2:][:QUOTED] in earlier):
        return QUOTATION
    if not (found := _QUOTING.fullmatch(line)):
        return None
    known, shortened = found[2][:QUOTED] in earlier, found[2].endswith(("...", "\u2026"))
    if _REACTING.fullmatch(found[1]):
        return REACTION if known or found[1].startswith("Re") else None
    # In another language, the words of an earlier message show it.
    if known and _EMOJI.search(found[1] + found[3]) and not more:
        return REACTION
    return QUOTATION if known and shortened and more else None
