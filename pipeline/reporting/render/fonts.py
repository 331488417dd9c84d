"""Choose fonts for a figure, so that its text is drawn literally, in any script that an installed font covers."""

import sys
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

DEFAULT_FAMILY = "DejaVu Sans"  # It is shipped with Matplotlib.


def set_fonts(figure: Figure) -> None:
    """Give the figure's texts the fonts that they need, and replace each character that no font has with "?"."""
    # Matplotlib writes the tick labels of a log axis as math text, with \mathdefault. Those are left alone.
    texts = [text for text in figure.findobj(Text) if text.get_text() and "\\mathdefault" not in text.get_text()]
    characters = {character for text in texts for character in text.get_text() if not character.isspace()}
    families, missing = _choose_families(characters)
    if missing:
        print(
            f"warning: no installed font has {''.join(sorted(missing)[:10])}, so a figure shows ? in their place. "
            "Install one, such as Noto Sans CJK, and run `dvc repro --force --single-item` on this stage.",
            file=sys.stderr,
        )
    replacements = {ord(character): "?" for character in missing}
    for text in texts:
        text.set(parse_math=False, text=text.get_text().translate(replacements))
        if len(families) > 1:
            text.set_fontfamily(families)


def _choose_families(characters: set[str]) -> tuple[list[str], set[str]]:
    """Return the font families that draw these characters, and the characters that no installed font has."""
    families = [DEFAULT_FAMILY]
    missing = _missing_from_font(font_manager.findfont(DEFAULT_FAMILY), characters)
    if not missing:
        return families, missing
    # The system is searched, because Matplotlib's cached list lacks fonts that were installed after Matplotlib.
    # Short paths come first, because they are the regular styles and not the bold or italic ones.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: (len(path), path)):
        still_missing = _missing_from_font(path, missing)
        if still_missing != missing:
            font_manager.fontManager.addfont(path)
            families.append(FT2Font(path).family_name)
            missing = still_missing
        if not missing:
            break
    return families, missing


def _missing_from_font(path: str, characters: set[str]) -> set[str]:
    """Return the characters that a font cannot draw. An unreadable font or a bitmap font draws none."""
    with suppress(OSError, RuntimeError):
        font = FT2Font(path)
        if font.scalable:
            return {character for character in characters if not font.get_char_index(ord(character))}
    return characters
