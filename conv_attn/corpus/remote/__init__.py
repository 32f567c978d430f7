"""The sources that are not files on a disk or on S3: presets, URLs and datasets of the Hugging Face Hub."""

from conv_attn.corpus.reading import Source

PREFIXES = ("preset:", "hf:", "http://", "https://")


def is_remote_source(source: str) -> bool:
    return source.startswith(PREFIXES)


def open_remote(source: str, seed: int) -> Source:
    """May ask a server what the source holds, and reads no document yet."""
    from conv_attn.errors import UserError

    raise UserError(f"'{source}' cannot be read. Download it, and give its files.")
