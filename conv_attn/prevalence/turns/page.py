"""From a page's labels to its transcript: where that begins and ends, and whether it is talk at all."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from conv_attn.corpus.documents import Turn, join_turns
from conv_attn.prevalence.turns import names, speech
from conv_attn.prevalence.turns.forms import split_run_ons
from conv_attn.prevalence.turns.speakers import Start, turn_starts

LEAST_TURNS = 4
MANY_TURNS = 20
MOST_CLUTTER = 8
"""More lines than this that are not speech, and fewer that are, part two stretches of labels."""
LEAST_WRAPPED = 50
"""A shorter line was not broken to fit a page."""
ENDS = 200
"""The longer a turn, the likelier an `I` by chance, so only so many characters at either end count."""
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))
_HEADING = re.compile(r"\W*(?:\w+ ){0,3}transcript(?:ion)?\W*", re.IGNORECASE)
_SELF = re.compile(r"\b(?:I|i(?=['\u2019 ][a-z])|[Mm]y|me|[Yy]eah)\b|^(?:Yes|No)\b[^.]{0,12}\.?$")
_ASKING = {"q", "question"}
_ANSWERING = {"a", "ans", "answer"}


class _Block(NamedTuple):
    """A label and all lines up to the next."""

    start: Start
    lines: list[str]
    spoken: list[str]


def page_turns(text: str) -> list[Turn] | None:
    """The turns in order, without time stamps and what is not speech. None if no labelled speakers take turns."""
    lines = split_run_ons([line for raw in text.translate(_INVISIBLE).splitlines() if (line := raw.strip())])
    blocks = _trimmed(_main_stretch(_blocks(lines, turn_starts(lines))))
    if not blocks:
        return None
    said = _without_unlabelled_questions(blocks)
    said[-1] = _last_words(blocks)
    turns = join_turns(Turn(block.start.label.speaker, " ".join(own)) for block, own in zip(blocks, said, strict=True))
    return turns if _alternate(turns, blocks) and _is_talk(turns, blocks) else None


def _blocks(lines: Sequence[str], starts: Sequence[Start]) -> list[_Block]:
    ends = [*(start.line for start in starts[1:]), len(lines)]
    bodies = [[start.label.said, *lines[start.line + 1 : end]] for start, end in zip(starts, ends, strict=False)]
    timed = sum(speech.has_time(line) for body in bodies for line in body) > max(2, len(starts) / 5)
    blocks = []
    for start, body in zip(starts, bodies, strict=False):
        cleaned = (speech.without_times(line, timed=timed) for line in body if not speech.is_time(line))
        own = [line for line in cleaned if line]
        blocks.append(_Block(start, own, speech.spoken(own)))
    return blocks


def _main_stretch(blocks: Sequence[_Block]) -> list[_Block]:
    """Labels also stand in show notes and comments. The longest stretch counts, with others that go on with it."""
    stretches: list[list[_Block]] = [[]]
    for block in blocks:
        stretches[-1].append(block)
        clutter = len(block.lines) - len(block.spoken)
        parted = any(speech.is_closing(line) or _HEADING.fullmatch(line[:60]) for line in block.lines[1:])
        if parted or clutter > max(MOST_CLUTTER, len(block.spoken)):
            stretches.append([])
    main = max(stretches, key=lambda stretch: sum(block.start.regular for block in stretch))
    cast = {block.start.label.speaker for block in main}
    kept = [
        index
        for index, stretch in enumerate(stretches)
        if stretch is main or sum(block.start.label.speaker in cast for block in stretch) >= LEAST_TURNS
    ]
    return [block for stretch in stretches[kept[0] : kept[-1] + 1] for block in stretch]


def _trimmed(blocks: list[_Block]) -> list[_Block]:
    """Without the labels at either end that only look like turns: a title, `Guest: Ann Lee`, a link to another page."""
    sure = [index for index, block in enumerate(blocks) if block.start.regular and _is_said(block)]
    if not sure:
        return []
    first, last = sure[0], sure[-1]
    while first and _leads_in(blocks[first - 1]):
        first -= 1
    while last + 1 < len(blocks) and _runs_through(blocks[last]) and _leads_out(blocks[last + 1]):
        last += 1
    return blocks[first : last + 1]


def _is_said(block: _Block) -> bool:
    """A headline such as `Ann Lee: Why I left` is short and has no stop, and the introduction follows it."""
    opening, following, *_ = *block.lines[:2], "", ""
    if speech.is_sentence(opening) or following[:1].islower():
        return True
    return len(opening) >= LEAST_WRAPPED if following else speech.is_personal(opening)


def _leads_in(block: _Block) -> bool:
    alone = len(block.lines) == 1
    return _is_said(block) and _runs_through(block, but_for=2) and (alone or speech.is_personal(" ".join(block.spoken)))


def _leads_out(block: _Block) -> bool:
    if not block.lines or block.start.regular:
        return bool(block.lines)
    return _is_said(block) and (speech.is_chatty(block.lines[0]) or names.is_formal(block.start.label.speaker))


def _runs_through(block: _Block, *, but_for: int = 0) -> bool:
    """Whether there is only speech, and remarks in brackets, between this label and the next."""
    return len(block.spoken) + sum(line[0] in "[(" for line in block.lines[1:]) + but_for >= len(block.lines)


def _without_unlabelled_questions(blocks: Sequence[_Block]) -> list[list[str]]:
    """Magazines set the questions in bold and label only the answers. A question is then not the last speaker's."""
    asks = [len(block.spoken) > 1 and block.spoken[-1].endswith("?") for block in blocks]
    again = [one.start.label.speaker == other.start.label.speaker for one, other in pairwise(blocks)]
    habit = sum(ask and same for ask, same in zip(asks, again, strict=False)) > max(1, len(blocks) / 10)
    return [block.spoken[:-1] if habit and ask else block.spoken for block, ask in zip(blocks, asks, strict=True)]


def _last_words(blocks: Sequence[_Block]) -> list[str]:
    """Where every other turn is one paragraph, so is the last."""
    lines = speech.spoken(blocks[-1].lines, last=True)
    return lines if any(len(block.spoken) > 1 for block in blocks[:-1]) else lines[:1]


def _alternate(turns: Sequence[Turn], blocks: Sequence[_Block]) -> bool:
    """Speakers come back, with little between them. A forum has buttons there, and captions have unnamed speakers."""
    counts = Counter(names.key(turn.speaker) for turn in turns)
    recurring = sum(count for count in counts.values() if count > 1)
    cluttered = sum(len(block.lines) - len(block.spoken) > 2 for block in blocks[:-1])
    unnamed = sum(line.startswith(("- ", ">>")) for block in blocks[:-1] for line in block.lines)
    enough = len(turns) >= LEAST_TURNS and len(counts) > 1 and recurring >= max(3, len(turns) / 3)
    return enough and 3 * cluttered <= len(blocks) and unnamed <= 2 * len(blocks)


def _is_talk(turns: Sequence[Turn], blocks: Sequence[_Block]) -> bool:
    """People ask, and speak of themselves. A glossary and a list of products do not, nor do the answers of a FAQ."""
    keys = [names.key(turn.speaker) for turn in turns]
    if sum(key in _ASKING or key in _ANSWERING for key in keys) > 0.8 * len(turns):
        answers = [turn.text for turn, key in zip(turns, keys, strict=True) if key not in _ASKING]
        return 4 * sum(bool(_SELF.search(answer)) for answer in answers) >= len(answers) > 0
    chatty = [turn.speaker for turn in turns if speech.is_chatty(f"{turn.text[:ENDS]} {turn.text[-ENDS:]}")]
    formal = 2 * sum(names.is_formal(turn.speaker) for turn in turns) > len(turns)
    share = 0.2 if formal or len(turns) >= MANY_TURNS else 0.35
    if 2 * sum(block.start.label.form in ("colon", "letter") for block in blocks) > len(blocks):
        return len(chatty) >= share * len(turns) and (len(set(chatty)) > 1 or len(chatty) > 2)
    # Without a colon, a repeated heading looks just like a name.
    selves = sum(bool(_SELF.search(turn.text)) for turn in turns)
    lively = len(chatty) >= (share + 0.1) * len(turns) and len(set(chatty)) > 1
    return lively and len(turns) > LEAST_TURNS and selves >= max(2, len(turns) / 10)
