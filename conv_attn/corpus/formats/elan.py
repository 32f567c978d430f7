"""ELAN's `.eaf`: a tier of speech for each participant, merged by time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from conv_attn.corpus.documents import Turn
from conv_attn.corpus.formats.timed import Stretch, by_time, phrases
from conv_attn.corpus.reading import Doubt, FormatError, Note

OTHER_TIER = "a tier of translations, glosses, gestures or comments was left out"
SECOND_TIER = Doubt("a participant has several tiers that may be speech, and only the longest was read")
_NOT_SPEECH = re.compile(
    r"(?<![a-z])(?:(?:ref|id|ft|pos|notes?|gaze|phones?|segnum)(?![a-z])|comment|gestur|gloss|transla|morph|phone[mt])",
    re.IGNORECASE,
)
_SUFFIX = re.compile(r"[ _.-][a-z]{3,}$")


def read_eaf(text: str, note: Note) -> list[Turn]:
    root = _parse(text)
    times = _times(root)
    tracks: dict[str, list[list[Stretch]]] = defaultdict(list)
    tiers = list(_speech_tiers(root))
    names = {name for name, _ in tiers}
    for name, tier in tiers:
        # `Ann_emotion` is not somebody beside `Ann`.
        speaker = owner if (owner := _SUFFIX.sub("", name)) in names else name
        track = []
        for one in tier.iterfind("ANNOTATION/*"):
            if (span := times.get(one.get("ANNOTATION_ID"))) is None:
                raise FormatError(None, "an annotation refers to a time that is not there. Save it again from ELAN.")
            if said := " ".join(one.findtext("ANNOTATION_VALUE", "").split()):
                track.append(Stretch(*span, speaker, said))
        tracks[speaker].append(sorted(track, key=lambda one: one.start))
    found = sum(map(len, tracks.values()))
    note(OTHER_TIER, sum(map(_is_filled, root.iterfind("TIER"))) - found)
    note(SECOND_TIER, found - len(tracks))
    stretches: list[Stretch] = []
    for own in tracks.values():
        track = max(own, key=lambda track: sum(len(one.text) + 1 for one in track))
        stretches += track if any(" " in one.text for one in track) else phrases(track)
    return by_time(stretches)


def _parse(text: str) -> Element:
    if "<!ENTITY" in text:
        raise FormatError(None, "it defines XML entities, which ELAN never does. Save it again from ELAN.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise FormatError(error.position[0], "this is not valid XML. Save the file again from ELAN.") from error
    if root.tag != "ANNOTATION_DOCUMENT":
        raise FormatError(None, "this is XML, but not ELAN's.")
    return root


def _times(root: Element) -> dict[str | None, tuple[float, float]]:
    """Each annotation's start and end in seconds. A slot without a time has that of the one before."""
    slots, last = {}, 0.0
    for slot in root.iterfind("TIME_ORDER/TIME_SLOT"):
        value = slot.get("TIME_VALUE", "")
        slots[slot.get("TIME_SLOT_ID")] = last = float(value) / 1000 if value.isdecimal() else last
    times, children = {}, defaultdict(list)
    for one in root.iterfind("TIER/ANNOTATION/*"):
        start, end = one.get("TIME_SLOT_REF1"), one.get("TIME_SLOT_REF2")
        if start in slots and end in slots:
            times[one.get("ANNOTATION_ID")] = slots[start], slots[end]
        else:
            children[one.get("ANNOTATION_REF")].append(one.get("ANNOTATION_ID"))
    waiting = list(times)
    for parent in waiting:
        for child in children.pop(parent, ()):
            times[child] = times[parent]
            waiting.append(child)
    return times


def _speech_tiers(root: Element) -> Iterator[tuple[str, Element]]:
    """With their speakers: the top tiers, or where one only numbers the utterances, the first below it with words."""
    coded = {one.get("LINGUISTIC_TYPE_ID") for one in root.iterfind("LINGUISTIC_TYPE[@CONTROLLED_VOCABULARY_REF]")}
    below = defaultdict(list)
    for tier in root.iterfind("TIER"):
        below[tier.get("PARENT_REF")].append(tier)
    for top in below[None]:
        for tier in (top, *below.pop(top.get("TIER_ID", ""), ())):
            name, kind = tier.get("TIER_ID", ""), tier.get("LINGUISTIC_TYPE_REF")
            if _is_filled(tier) and kind not in coded and not _NOT_SPEECH.search(f"{name} {kind}"):
                yield (tier.get("PARTICIPANT") or top.get("PARTICIPANT") or name.rpartition("@")[2]).strip(), tier
                break


def _is_filled(tier: Element) -> bool:
    return any((value.text or "").strip() for value in tier.iter("ANNOTATION_VALUE"))
