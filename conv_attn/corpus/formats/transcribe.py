"""Amazon Transcribe's output: words, with speakers or channels. Call Analytics is an ordinary list of turns."""

from collections.abc import Iterator
from typing import Any

from conv_attn.corpus.documents import Turn
from conv_attn.corpus.formats.timed import Stretch, by_time, phrases


def is_transcribe(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("results"), dict) and "transcripts" in record["results"]


def read_transcribe(record: dict[str, Any]) -> list[Turn]:
    """Raises ValueError if it is damaged."""
    results = record["results"]
    try:
        if results.get("channel_labels") and not results.get("speaker_labels"):
            channels = results["channel_labels"]["channels"]
            tracks = (_words(one["items"], {}, one["channel_label"]) for one in channels)
            return by_time(phrase for track in tracks for phrase in phrases(track))
        segments = (results.get("speaker_labels") or {}).get("segments", [])
        speakers = {
            (item["start_time"], item["end_time"]): one["speaker_label"] for one in segments for item in one["items"]
        }
        return by_time(word._replace(start=0) for word in _words(results["items"], speakers, ""))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        what = f"lacks {error}" if isinstance(error, KeyError) else "has a value of the wrong kind"
        raise ValueError(f"this output of Amazon Transcribe {what}. Download it again.") from error


def _words(items: list[dict[str, Any]], speakers: dict[tuple[str, str], str], channel: str) -> Iterator[Stretch]:
    """Punctuation has no time and no speaker, and belongs to the word before it."""
    word = None
    for item in items:
        content = item["alternatives"][0]["content"]
        if item["type"] == "punctuation":
            word = word._replace(text=word.text + content) if word else Stretch(0, 0, channel, content)
            continue
        if word:
            yield word
        times = item["start_time"], item["end_time"]
        word = Stretch(
            float(times[0]), float(times[1]), item.get("speaker_label") or speakers.get(times, channel), content
        )
    if word:
        yield word
