"""matplotlib's own fonts, without their tables for ligatures and the like.

Each PDF embeds the glyphs that it uses, and cutting those tables down to them would take longer than drawing it.
"""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

SANS, MONO = "Report Sans", "Report Mono"
FILES = {SANS: "DejaVuSans.ttf", MONO: "DejaVuSansMono.ttf"}
LAYOUT_TABLES = ("GDEF", "GPOS", "GSUB", "MATH")


@cache
def register_fonts() -> TemporaryDirectory[str]:
    """Gives the folder of the copies, which the cache keeps until the process ends."""
    from fontTools.ttLib import TTFont  # type: ignore[import-untyped]
    from matplotlib import font_manager, get_data_path

    folder = TemporaryDirectory(prefix="conv-attn-fonts-")
    for family, name in FILES.items():
        with TTFont(Path(get_data_path(), "fonts", "ttf", name), recalcBBoxes=False, recalcTimestamp=False) as font:
            for table in filter(font.has_key, LAYOUT_TABLES):
                del font[table]
            font.save(copy := str(Path(folder.name, name)))
        entry = font_manager.FontEntry(fname=copy, name=family, weight=400, size="scalable")
        font_manager.fontManager.ttflist.append(entry)
    return folder
