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


def _height(block: Grid | str) -> int:
    return len(block) // CHARACTERS + 1 if isinstance(block, str) else len(block) + 2


def _floats(table: Table) -> list[list[Grid | str]]:
    """Grids and then notes. A float cannot run over a page, so a tall table becomes several."""
    blocks: list[Grid | str] = [*(panel for grid in table.grids for panel in _legible(grid)), *table.notes]
    floats: list[list[Grid | str]] = [[]]
    used = _height(table.caption) + 1
    for block in blocks:
        if floats[-1] and used + _height(block) > LINES:
            floats, used = [*floats, []], 2
        floats[-1].append(block)
        used += _height(block)
    return floats


def latex(table: Table, owner: str = "") -> str:
    """`owner` keeps the labels of different reports apart."""
    lines, label = list[str](), f"tab:{f'{owner}-' * bool(owner)}{table.stem}"
    for blocks in _floats(table):
        caption = rf"\caption{{{_text(f'{table.title}. {table.caption}')}}}\label{{{label}}}"
        continued = rf"Table~\ref{{{label}}}, continued.\par\medskip"
        grids = [line for block in blocks if isinstance(block, list) for line in _tabular(block)]
        notes = [rf"{_text(block)}\par" for block in blocks if isinstance(block, str)]
        lines += [r"\begin{table*}", r"\centering", r"\small", *grids, continued if lines else caption]
        lines += [r"\raggedright\footnotesize", *notes, r"\end{table*}"]
    foreign = any(ord(sign) > 0x17F and not 0x2010 <= ord(sign) <= 0x2026 for line in lines for sign in line)
    advice = "% This has letters that pdflatex lacks: load a package for them, such as kotex, or use XeLaTeX."
    return "\n".join([*[advice] * foreign, *lines, ""])
