"""Converters for the presets of written text: what resembles conversation, and mathematics.

Each makes every document that its file holds. The manifest's `pick` then says which belong to the preset.
"""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree

from conv_attn.corpus.reading import Reading
from conv_attn.corpus.remote.manifest import PinnedFile
from conv_attn.corpus.remote.pinned import Piece
from conv_attn.hashing import digest

PIECE_CHARACTERS, FAQ_CHARACTERS, MATH_CHARACTERS = 3500, 2800, 9000
_EPUB_TYPE = "{http://www.idpf.org/2007/ops}type"
_DRAWING = re.compile(r"\\begin\{(asy|tikzpicture|verbatim)\}.*?\\end\{\1\}", re.DOTALL)
_WORD_TOKEN = re.compile(r"!!(\^?)(a?)\{([^{}]+)\}")


def plays(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    """Standard Ebooks set an act as a table, with the speaker and the speech in each row."""
    [file] = files
    lines = []
    for row in ElementTree.fromstring(file.text()).iterfind(".//{*}tr"):
        *speakers, speech = (_tidy(re.sub("[\u2060\ufeff]", "", _spoken(cell))) for cell in row)
        speaker = " ".join(speakers).strip()
        lines += [f"{speaker}: {speech}" if speaker else speech] * bool(speech)
    yield from _numbered(file.name, _gathered(lines, "\n", PIECE_CHARACTERS), f"plays/{file.name.partition('/')[0]}")


def self_dialogue(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    """Mechanical Turk's results: a dialogue a row, with `{}` for a turn that was left empty."""
    [file] = files
    for number, row in enumerate(_rows(file)):
        columns = sum(name.startswith("Answer.sentence") for name in row if name)
        turns = [_tidy(row[f"Answer.sentence{turn + 1}"]) for turn in range(columns)]
        said = [turn for turn in turns if turn not in ("", "{}")]
        text = "\n".join(f"{'AB'[place % 2]}: {turn}" for place, turn in enumerate(said))
        yield Piece(f"{file.name}/{number}", text, f"self_dialogue/{digest(row['WorkerId'])[:8]}")


def mts_dialog(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    [file] = files
    for row in _rows(file):
        name = f"{file.name}/{row['ID']}"
        yield Piece(name, "\n".join(filter(None, map(_tidy, row["dialogue"].splitlines()))), f"mts_dialog/{name}")


def sotu(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    [file] = files
    sentences = re.split(r"(?<=[.!?]) ", json.loads(file.text())["text"].replace("\n", " "))
    yield from _numbered(file.name, _gathered(sentences, " ", PIECE_CHARACTERS), f"sotu/{file.name}")


def cdc_faq(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    [file] = files
    pages = defaultdict(list)
    for row in _rows(file):
        if "cdc.gov" in (link := row["link"].strip()):
            page = link.partition("2019-ncov/")[2].removesuffix(".html")
            pages[page].append(f"Q: {_tidy(row['question'])}\nA: {_tidy(row['answer'])}")
    for page, answers in pages.items():
        yield from _numbered(page, _gathered(answers, "\n", FAQ_CHARACTERS), f"cdc_faq/{page}")


def olympiadbench(files: Sequence[PinnedFile], _: Reading) -> Iterator[Piece]:
    [file] = files
    for record in map(json.loads, file.text().strip().split("\n")):
        text = f"Problem: {record['question'].strip()}\n\nSolution: {record['solution'][0].strip()}"
        yield Piece(str(record["id"]), _paragraphs(text), f"olympiadbench/{record['id']}")


def latex(files: Sequence[PinnedFile], reading: Reading, heading: str = "section") -> Iterator[Piece]:
    """A document for each `heading`, from 1, without comment lines and drawings. A chapter is a group."""
    [file] = files
    text = re.sub(r"(?m)^[ \t]*%.*\n", "", file.text())
    text = re.sub(r"\\begin\{center\}\s*\\end\{center\}\n?", "", _DRAWING.sub("", text))
    text = re.split(r"\\input\{chapters\}|\\end\{document\}", _WORD_TOKEN.sub(_word, text))[0]
    # Open Logic keeps each section in a file of its own, and each chapter in a folder.
    chapter = file.name.rpartition("/")[0] if heading == "olsection" else file.name
    for number, section in enumerate(re.split(rf"(?=\\{heading}\*?[\[{{])", text)[1:], 1):
        yield Piece(f"{file.name}/{number}", _paragraphs(section), f"{reading.corpus}/{chapter}")


def _spoken(element: ElementTree.Element) -> str:
    text = (element.text or "") + "".join(_spoken(child) + (child.tail or "") for child in element)
    if "stage-direction" in element.get(_EPUB_TYPE, ""):
        return f"[{text.strip()}]"
    return f" {text} " if element.tag.endswith(("}br", "}p")) else text


def _word(token: re.Match[str]) -> str:
    """Open Logic writes `!!^a{element}` for `An element`, so that a course can choose its own terms."""
    capital, article, word = token.groups()
    words = f"{'an' if word[0] in 'aeiou' else 'a'} {word}" if article else word
    return words[0].upper() + words[1:] if capital else words


def _paragraphs(text: str) -> str:
    """As many as fit, with one empty line between them."""
    text = re.sub(r"\n(?:[ \t]*\n){2,}", "\n\n", text).strip()
    if len(text) <= MATH_CHARACTERS:
        return text
    fitting = text[:MATH_CHARACTERS]
    return (fitting.rpartition("\n\n")[0] or fitting.rpartition("\n")[0] or fitting).rstrip()


def _gathered(units: Iterable[str], separator: str, characters: int) -> Iterator[str]:
    """Each piece ends with the unit that takes it to `characters`."""
    piece = ""
    for unit in units:
        piece += unit + separator
        if len(piece) >= characters:
            yield piece.removesuffix(separator)
            piece = ""
    if piece:
        yield piece.removesuffix(separator)


def _numbered(name: str, texts: Iterable[str], group: str) -> Iterator[Piece]:
    return (Piece(f"{name}/{number}", text, group) for number, text in enumerate(texts))


def _rows(file: PinnedFile) -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(file.text(), newline=""), restval="")


def _tidy(text: str) -> str:
    return " ".join(text.split())
