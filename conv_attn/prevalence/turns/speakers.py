"""Decides which of a page's labels are speakers: those that take turns, and others that are written like them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, groupby
from typing import NamedTuple

from conv_attn.prevalence.turns import names
from conv_attn.prevalence.turns.forms import Form, Label, labels_of
from conv_attn.prevalence.turns.names import WORD, is_doubtful, is_formal, is_shaped_like_name, key
from conv_attn.prevalence.turns.speech import is_chatty, is_personal, is_sentence, is_time

_PLAIN: tuple[Form, ...] = ("colon", "stamp")
"""Forms that little else on a page has. A label of another form needs more to be believed."""


class Start(NamedTuple):
    """Where a turn begins."""

    line: int
    label: Label
    regular: bool
    """Whether its speaker has other turns."""


def turn_starts(lines: Sequence[str]) -> list[Start]:
    """In the page's order. Empty if no form of label has speakers who take turns."""
    by_form: dict[Form, list[Start]] = defaultdict(list)
    for index, line in enumerate(lines):
        for label in labels_of(line):
            if is_shaped_like_name(label.speaker) and (label.form == "colon" or not is_doubtful(label.speaker)):
                by_form[label.form].append(Start(index, label, False))
    regulars = {form: _regulars(form, starts, lines) for form, starts in by_form.items()}
    if not any(regulars.values()):
        return []
    # `Q` and `A` go with any form.
    letters = regulars.pop("letter", [])
    regulars.setdefault("colon", [])
    changes = {form: _changes(sorted(starts + letters)) if starts else 0 for form, starts in regulars.items()}
    main = max(changes, key=lambda form: (changes[form] * (1 + (form in _PLAIN)), form == "colon"))
    chosen = {start.line: start._replace(regular=True) for start in (*regulars[main], *letters)}
    known = {key(start.label.speaker) for start in chosen.values()}
    common = {word for word in WORD.findall(" ".join(lines)) if word.islower()} - set(WORD.findall(" ".join(known)))
    for form in dict.fromkeys((main, *_PLAIN)):
        for start in by_form[form]:
            if start.line not in chosen and _speaks_once(start.label, _opening(start, lines), common):
                chosen[start.line] = start._replace(regular=key(start.label.speaker) in known)
    known |= {key(start.label.speaker) for start in chosen.values() if is_formal(start.label.speaker)}
    for start in chain.from_iterable(by_form.values()):
        if start.line not in chosen and key(start.label.speaker) in known and _is_variant(start.label):
            chosen[start.line] = start._replace(regular=True)
    return sorted(chosen.values())


def _opening(start: Start, lines: Sequence[str]) -> str:
    """The first of what is said, on the label's line or below it."""
    rest = (start.label.said, *lines[start.line + 1 : start.line + 4])
    return next((text for text in rest if text and not is_time(text)), "")


def _regulars(form: Form, starts: list[Start], lines: Sequence[str]) -> list[Start]:
    """The labels of those who have several, mostly followed by speech."""
    if form == "stop":
        starts = [start for start in starts if is_formal(start.label.speaker)]
    elif form == "letter":
        # `A` is also an article and an item of a list, so it counts only where it answers most questions.
        questions = [start for start in starts if start.label.speaker == "Q"]
        starts = starts if questions and 2 * len(starts) > 3 * len(questions) else questions
    counts, speaking = Counter[str](), Counter[str]()
    for start in starts:
        counts[key(start.label.speaker)] += 1
        speaking[key(start.label.speaker)] += _opens_speech(start.label, _opening(start, lines))
    share = 0.4 if form in _PLAIN else 0.6
    regular = {
        name
        for name, count in counts.items()
        if speaking[name] >= share * count and (count > 3 and " " not in name if is_doubtful(name) else count > 1)
    }
    return [start for start in starts if key(start.label.speaker) in regular]


def _opens_speech(label: Label, opening: str) -> bool:
    if is_doubtful(label.speaker):
        return is_chatty(label.said) and is_sentence(label.said)
    words = len(opening.split())
    if label.form in _PLAIN:
        return is_sentence(opening) or is_personal(opening) or words > 3
    if label.speaker.islower() and label.form == "alone" and opening[:1].islower():
        return False
    return is_sentence(opening) or words > 6 or (label.form == "bracket" and is_personal(opening))


def _changes(starts: Sequence[Start]) -> int:
    return sum(1 for _ in groupby(key(start.label.speaker) for start in starts))


def _is_variant(label: Label) -> bool:
    """Whether a known speaker's name in another form is a label still. `Ann.` and `Ann - hello` address her."""
    if label.form in ("stop", "dash", "capitals"):
        return is_formal(label.speaker) and label.speaker.isupper() and bool(label.said)
    return label.form != "bracket" or bool(label.said)


def _speaks_once(label: Label, opening: str, common: set[str]) -> bool:
    """A name or a role, before speech. Headings look the same, but are made of the page's `common` words."""
    name = names.bare(label.speaker)
    if is_doubtful(name) or not opening:
        return False
    if label.form == "stamp" and not label.said:
        return is_sentence(opening) and (names.is_named(name) or " " not in name)
    words = WORD.findall(name.lower())
    rare = sum(word not in common or len(word) < 3 for word in words)
    role = names.has_role(name) and (names.is_named(name) or (len(words) < 3 and name[0].isupper()))
    if not (role or names.is_named(name) or (name.islower() and rare == len(words) and is_chatty(opening))):
        return False
    if label.form == "colon":
        somebody = name.isupper() or 2 * rare >= len(words) or (len(words) == 2 and is_chatty(opening))
        return role or (somebody and (is_sentence(opening) or is_personal(opening)))
    if label.form == "stop":
        return is_formal(name) and bool(label.said)
    somebody = (role and len(words) < 4) or rare == len(words) or (rare == 1 == len(words) - 1 and is_chatty(opening))
    return somebody and is_sentence(opening) and not opening[0].islower()
