"""Removes transcribers' marks from a turn, so that a corpus's conventions are not measured as conversation."""

import re

# Round and square brackets also hold speech, "(555)", and redactions, "[NAME]", so they go only if they name an event.
_EVENT = (
    r"(?:laugh|chuckl|giggl|cough|sneez|sniff|sigh|yawn|belch|hiccup|breath|throat|crying|cries|scream|shout|whisper|"
    r"moan|groan|humming|whistl|singing|sings|music|piano|applau|clapping|noise|bark|chatter|silence|pause|mimic|"
    r"inaudible|unintelligible|indiscernible|indistinct|unclear|crosstalk|overlap|simultaneous|background|phonetic|"
    r"speaking |blowing |playing )"
)
_NOTE = rf"(?:[\s.]*|\d+\.\d|[^()\[\]]{{0,80}}?\b{_EVENT}[^()\[\]]{{0,80}})"
_MARK = re.compile(rf"\{{[a-z_]+\}}|</?[a-z_]+ ?/?>|(?<!\w)(?:\(\([^()]*\)\)|\({_NOTE}\)|\[{_NOTE}\])", re.IGNORECASE)
_ORPHANED = re.compile(r"^[\s,.?!;:]+(?=\s)|(?<=[,.?!])\s+[,.](?=\s|$)")
_SPELLED = re.compile(r"\b(?:[A-Z]_)+(?=s?\b)")
_DETACHED = re.compile(r" (?=[,.?!;:]+(?: |$)|(?:'(?:s|re|ve|ll|d|m)|n't)\b)")


def strip_markup(text: str) -> str:
    """`So {vocalsound} it 's an L_C_D_ (laughs) .` becomes `So it's an LCD.`; a turn of marks alone becomes empty."""
    text, marks = _MARK.subn(" ", text)
    if marks:
        text = _ORPHANED.sub("", " ".join(text.split()) + " ") if re.search(r"\w", text) else ""
    text = _SPELLED.sub(lambda letters: letters[0].replace("_", ""), text)
    return _DETACHED.sub("", " ".join(text.split()))
