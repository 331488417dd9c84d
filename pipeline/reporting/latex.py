"""A table in LaTeX, for a two-column paper. It needs the packages booktabs and adjustbox."""

from pipeline.reporting.render import Entry, Grid, Table, panels

SIGNS = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "µ": r"$\mu$"}
SIGNS |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
SIGNS |= {sign: f"\\{sign}" for sign in "&%$#_{}"}
CHARACTERS, LINES = 110, 46  # about what fits across and down a page
FEW_COLUMNS = 5


def _text(text: str) -> str:
    return "".join(SIGNS.get(sign, sign) for sign in " ".join(text.split()))


def _entry(entry: str | Entry) -> str:
    if isinstance(entry, str):
        return _text(entry)
    ours = rf"\textbf{{{_text(entry.text)}}}" if entry.best else _text(entry.text)
    paper = rf"\textbf{{{entry.paper}}}" if entry.paper_best else entry.paper
    return ours + rf"\textsuperscript{{{entry.marks}}}" * bool(entry.marks) + f" ({paper})" * bool(paper)


def _legible(grid: Grid) -> list[Grid]:
    """A grid is shrunk to the page, so a wide one of many columns is first cut into panels."""
    sizes = [[len(e if isinstance(e, str) else e.text + e.marks + e.paper) + 2 for e in row] for row in grid]
    wide = sum(map(max, zip(*sizes, strict=True))) > 1.25 * CHARACTERS
    return panels(grid, FEW_COLUMNS) if wide else [grid]


def _tabular(grid: Grid) -> list[str]:
    header, *rows = [" & ".join(map(_entry, row)) + r" \\" for row in grid]
    lines = [r"\begin{adjustbox}{max width=\linewidth}", rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}"]
    lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return [*lines, r"\end{tabular}", r"\end{adjustbox}", r"\par\medskip"]


def _floats(table: Table) -> list[list[Grid]]:
    """A float cannot run over a page, so a tall table becomes several. The last has the caption and the notes."""
    floats: list[list[Grid]] = [[]]
    used = sum(len(text) // CHARACTERS + 1 for text in (table.caption, *table.notes))
    for grid in reversed([panel for whole in table.grids for panel in _legible(whole)]):
        if floats[0] and used + len(grid) + 2 > LINES:
            floats, used = [[], *floats], 2
        floats[0].insert(0, grid)
        used += len(grid) + 2
    return floats


def latex(table: Table, owner: str = "") -> str:
    """`owner` keeps the labels of different reports apart."""
    lines, floats = [], _floats(table)
    for number, grids in enumerate(floats, 1):
        last, part = number == len(floats), f", part {number} of {len(floats)}" * (len(floats) > 1)
        caption = f"{table.title}{part}. {table.caption if last else 'The last part has the notes.'}"
        lines += [r"\begin{table*}", r"\centering", r"\small", *(line for grid in grids for line in _tabular(grid))]
        lines += [rf"\caption{{{_text(caption)}}}"]
        lines += [rf"\label{{tab:{f'{owner}-' * bool(owner)}{table.stem}}}"] * (number == 1)
        lines += [r"\raggedright\footnotesize", *(rf"{_text(note)}\par" for note in table.notes)] * last
        lines += [r"\end{table*}"]
    foreign = any(ord(sign) > 0x17F and not 0x2010 <= ord(sign) <= 0x2026 for line in lines for sign in line)
    advice = "% This has letters that pdflatex lacks: load a package for them, such as kotex, or use XeLaTeX."
    return "\n".join([*[advice] * foreign, *lines, ""])
