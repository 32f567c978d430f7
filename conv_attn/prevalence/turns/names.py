"""What a label's words say of it: a name, a role, or a word that is seldom anybody's."""

import re
from functools import lru_cache

from conv_attn.corpus.formats.labels import is_field, is_name
from conv_attn.prevalence.turns.forms import TITLES

_ROLE = re.compile(
    rf"\b(?:{TITLES}|speaker|audience|member|host|guest|moderator|interviewer|interviewee|reporter|journalist|caller|"
    r"announcer|narrator|operator|unidentified|unknown|voice|voiceover|man|woman|male|female|student|participant|clerk|"
    r"witness|court|officer|crowd|recording)(?:\b|_)|^(?:question|answer|everyone|all|both|q|a)[ \d]*$",
    re.IGNORECASE,
)
_NOBODY = re.compile(
    r"(?:related|read|see|also|more|watch|listen|photos?|images?|credits?|tags?|categor(?:y|ies)|posted|submitted|filed|share|"
    r"reply|quote|like|edit|next|previous|price|size|colou?r|rating|pros|cons|advertisement|correction|sponsors?|"
    r"part|report|episode|day|item|option|tip|rule|number|website|twitter|facebook|first|second|third|finally|"
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:jan|febr)uary|march|july|(?:septem|octo|novem|decem)ber|"
    r"and|but|so|well|now|yes|yeah|yep|no|oh|ok|okay|right|sure|thanks?|exactly|absolutely|great|good|wow|hi|hello|"
    r"i|it|we|you|this|that|here|there|what|why|how|when|if|in|on|at|or|around|about|for|to|from|re|"
    r"editor.s note|subjects|whereas|disclaimer|disclosure|intro|outro|"
    r"laugh(?:s|ter|ing)|applause|music|inaudible|crosstalk)(?![\w\-])(?!\.? [A-Z][a-z]+ [A-Z])|"
    r"by |.*\b(?:says?|said|wrote|writes|asks|follows|is|are|was|this|ago|\d{4})$",
    re.IGNORECASE,
)
"""How captions, forms, readers' comments and sentences begin or end."""
_REMARK = re.compile(r" ?[(\[][^()\[\]]*[)\]]")
_HANDLE = re.compile(r"@?[\w'\u2019.\-|^]+(?: (?:[\w'\u2019.\-]+|&|#\d+)){0,3}")
WORD = re.compile(r"[^\W\d_]+")
_CLAUSE = re.compile(r"\b(?:i|we|you|he|she|it|they|is|are|was|which|that|said|says)\b", re.IGNORECASE)
_DATED = re.compile(r"\b(?:19|20)\d\d\b")


def bare(speaker: str) -> str:
    """`ANN LEE, HOST (on tape)` is `ANN LEE`."""
    return re.split(r",| [\u2013\-] ", _REMARK.sub("", speaker), maxsplit=1)[0].strip()


@lru_cache(maxsize=4096)
def key(speaker: str) -> str:
    return bare(speaker).lower()


@lru_cache(maxsize=4096)
def is_shaped_like_name(speaker: str) -> bool:
    """A name, a role or a nickname, and after a comma perhaps a post, but no clause."""
    name, plain = bare(speaker), _REMARK.sub("", speaker)
    post = plain[len(name) :].strip(", -\u2013")
    if not WORD.search(name) or _DATED.search(plain) or re.search(r"[?!\"\u201c]", plain) or _CLAUSE.search(post):
        return False
    if is_named(name):
        return not (post[:1].islower() and " " not in name)
    return not post and bool(_HANDLE.fullmatch(name)) and (" " not in name or name.islower() or has_role(name))


@lru_cache(maxsize=4096)
def is_doubtful(speaker: str) -> bool:
    """`Price` and `RE` are more often a form's than a person's."""
    return is_field(bare(speaker)) or bool(_NOBODY.match(bare(speaker)))


def is_named(name: str) -> bool:
    """Also two names, and the long titles of parliaments."""
    parts = re.split(r" (?:and|&|for|of|from) |/", name)
    return len(parts) < 4 and all(is_name(part.removeprefix("the ").replace(" #", " ")) for part in parts)


def has_role(name: str) -> bool:
    return bool(_ROLE.search(name))


def is_formal(speaker: str) -> bool:
    """`Senator Lee` and `HAMLET` are labels wherever they stand, as `Certainly` is not."""
    name = bare(speaker)
    return (name.isupper() and len(name) > 1) or (" " in name and has_role(name))
