"""Parses a study's YAML, unless it is too large, too deep or circular once its aliases are spelled out."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, ScalarNode, YAMLError

from conv_attn.errors import UserError, first_line

MOST_BYTES, MOST_LEVELS = 1_000_000, 30
TOO_LARGE = f"is over {MOST_BYTES:,} bytes long, counting what its aliases repeat. Name many files by a folder or glob"
TOO_DEEP = f"is nested over {MOST_LEVELS} levels deep, or has an alias inside its own anchor. Write it out plainly"


def parse_yaml(source: str | Path, name: str) -> Any:
    """YAML 1.2, in which 5e-5 is a number, `no` is a language, and a repeated key is an error."""
    try:
        if isinstance(source, Path) and source.stat().st_size > MOST_BYTES:
            raise UserError(f"{name} {TOO_LARGE}.")
        text = source.read_bytes() if isinstance(source, Path) else source
        if _size(YAML(typ="safe", pure=True).compose(text), MOST_BYTES, MOST_LEVELS) > MOST_BYTES:
            raise UserError(f"{name} {TOO_LARGE}.")
        return YAML(typ="safe", pure=True).load(text)
    except RecursionError as error:
        raise UserError(f"{name} {TOO_DEEP}.") from error
    except (YAMLError, OSError, ValueError, TypeError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or first_line(error)
        raise UserError(f"{name}{f', line {mark.line + 1}' if mark else ''} is not valid YAML: {problem}.") from error


def _size(node: Any, most: int, levels: int) -> int:
    """In characters, counted until they are over `most`."""
    if node is None or isinstance(node, ScalarNode):
        return 1 + len(node.value if node else "")
    if not levels:
        raise RecursionError
    size = 1
    for child in (one for pair in node.value for one in pair) if isinstance(node, MappingNode) else node.value:
        if (size := size + _size(child, most - size, levels - 1)) > most:
            break
    return size
