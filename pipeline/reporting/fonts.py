"""A figure's words are drawn as they are, in any script that an installed font has."""

import sys
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT = "DejaVu Sans"  # it comes with Matplotlib


def _lacking(path: str, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):
        font = FT2Font(path)
        if font.scalable:
            return {character for character in characters if not font.get_char_index(ord(character))}
    return characters


def set_fonts(figure: Figure) -> None:
    texts = [text for text in figure.findobj(Text) if text.get_text() and "\\mathdefault" not in text.get_text()]
    used = {character for text in texts for character in text.get_text() if not character.isspace()}
    families, lacking = [DEFAULT], _lacking(font_manager.findfont(DEFAULT), used)
    # Matplotlib's own list does not know of a font that was installed after it. Short names are the plain styles.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: (len(path), path)) if lacking else []:
        if lacking and (left := _lacking(path, lacking)) != lacking:
            font_manager.fontManager.addfont(path)
            families, lacking = [*families, FT2Font(path).family_name], left
    if lacking:
        print(
            f"warning: no installed font has {''.join(sorted(lacking)[:10])}, so a figure shows ? in their place. "
            "Install one, such as Noto Sans CJK, and run `dvc repro --force --single-item` on this stage.",
            file=sys.stderr,
        )
    for text in texts:
        text.set(parse_math=False, text=text.get_text().translate(dict.fromkeys(map(ord, lacking), "?")))
        if len(families) > 1:
            text.set_fontfamily(families)
