"""Write a table in LaTeX, for a two-column paper. The output needs the packages booktabs and adjustbox."""

import re

from pipeline.reporting.render.table import Entry, Grid, Table, panels

GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", GREEK_NAMES.split(), strict=True))
ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "µ": r"$\mu$",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{letter: f"$\\{name}$" for letter, name in GREEK.items()},
    **{chr(0x2080 + digit): f"$_{digit}$" for digit in range(10)},
    **{"≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "→": r"$\to$", "\u2212": "$-$", "∞": r"$\infty$"},
}
# About this many characters fit across a page, and this many lines down it.
PAGE_WIDTH = 110
PAGE_HEIGHT = 46
COLUMNS_OF_SPLIT_GRID = 5
UNICODE_ADVICE = "% This has letters that pdflatex lacks: load a package for them, such as kotex, or use XeLaTeX."

Block = Grid | str  # A block is a grid or a note.


def latex(table: Table, owner: str = "") -> str:
    """Return a table as one or more floats. `owner` is put in its label, to keep different reports' labels apart."""
    label = f"tab:{owner}-{table.stem}" if owner else f"tab:{table.stem}"
    caption = _escape(f"{table.title}. {table.caption}")
    lines = []
    for index, blocks in enumerate(_split_into_floats(table)):
        lines += [r"\begin{table*}", r"\centering", r"\small"]
        for block in blocks:
            if isinstance(block, list):
                lines += _tabular(block)
        if index == 0:
            lines.append(rf"\caption{{{caption}}}\label{{{label}}}")
        else:
            lines.append(rf"Table~\ref{{{label}}}, continued.\par\medskip")
        lines.append(r"\raggedright\footnotesize")
        lines += [rf"{_escape(block)}\par" for block in blocks if isinstance(block, str)]
        lines.append(r"\end{table*}")
    return _with_advice(lines)


def single_column_latex(table: Table, label: str) -> str:
    """Return a table of one grid and no notes as one float, as wide as a column."""
    caption = _escape(f"{table.title.rstrip('.')}. {table.caption}")
    lines = [
        r"% This needs \usepackage{booktabs,adjustbox}.",
        r"\begin{table}",
        r"\centering",
        *_tabular(table.grids[0], figures="r"),
    ]
    return _with_advice([*lines, rf"\caption{{{caption}}}\label{{{label}}}", r"\end{table}"])


def latex_paragraph(text: str) -> str:
    return _with_advice([re.sub(r'"([^"]*)"', r"``\1''", _escape(text))])


def _with_advice(lines: list[str]) -> str:
    text = "\n".join(lines) + "\n"
    if all(_pdflatex_supports(character) for character in text):
        return text
    return f"{UNICODE_ADVICE}\n{text}"


def _pdflatex_supports(character: str) -> bool:
    is_latin = ord(character) <= 0x17F
    is_punctuation = 0x2010 <= ord(character) <= 0x2026
    return is_latin or is_punctuation


def _split_into_floats(table: Table) -> list[list[Block]]:
    """Share out a table's grids, and then its notes, among floats. A float cannot be taller than a page."""
    blocks: list[Block] = []
    for grid in table.grids:
        blocks += _split_if_wide(grid)
    blocks += table.notes

    floats: list[list[Block]] = [[]]
    used_height = _height(table.caption) + 1
    for block in blocks:
        if floats[-1] and used_height + _height(block) > PAGE_HEIGHT:
            floats.append([])
            used_height = 2  # The line "Table N, continued." takes the place of the caption.
        floats[-1].append(block)
        used_height += _height(block)
    return floats


def _split_if_wide(grid: Grid) -> list[Grid]:
    """Split a wide grid into panels. A grid is scaled down to the page's width, which could make it illegible."""
    column_widths = [max(_width(entry) for entry in column) for column in zip(*grid, strict=True)]
    if sum(column_widths) > 1.25 * PAGE_WIDTH:
        return panels(grid, COLUMNS_OF_SPLIT_GRID)
    return [grid]


def _width(entry: str | Entry) -> int:
    """Estimate an entry's width in characters, with the space between columns."""
    text = entry if isinstance(entry, str) else entry.text + entry.marks + entry.paper
    return len(text) + 2


def _height(block: Block) -> int:
    """Estimate the height of a note or a grid, in lines."""
    if isinstance(block, str):
        return len(block) // PAGE_WIDTH + 1
    return len(block) + 2


def _tabular(grid: Grid, figures: str = "l") -> list[str]:
    header, *rows = [" & ".join(_format_entry(entry) for entry in row) + r" \\" for row in grid]
    alignment = "l" + figures * (len(grid[0]) - 1)
    return [
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\par\medskip",
    ]


def _format_entry(entry: str | Entry) -> str:
    if isinstance(entry, str):
        return _escape(entry)
    text = _escape(entry.text)
    if entry.best:
        text = rf"\textbf{{{text}}}"
    if entry.marks:
        text += rf"\textsuperscript{{{entry.marks}}}"
    if entry.paper_best:
        text += rf" (\textbf{{{entry.paper}}})"
    elif entry.paper:
        text += f" ({entry.paper})"
    return text


def _escape(text: str) -> str:
    """Put a text on one line, and escape the characters that are special in LaTeX."""
    one_line = " ".join(text.split())
    return "".join(ESCAPES.get(character, character) for character in one_line)
