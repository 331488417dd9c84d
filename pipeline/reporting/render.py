"""A table in print: Markdown, and LaTeX with booktabs."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from tabulate import tabulate

from pipeline.common.files import write_text
from pipeline.reporting.cells import Cell

PANEL_COLUMNS = 7  # a wider table is printed in several panels
LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$", "µ": r"$\mu$"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"}

Grid = list[list[str]]  # the header first; the first column names the row


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)

    @property
    def stem(self) -> str:
        return file_stem(self.name)

    def records(self) -> pd.DataFrame:
        return pd.DataFrame([cell.record() for cell in self.cells])


def file_stem(name: str) -> str:
    """ "Figure 2 (left)" -> "figure2-left" """
    return "-".join(re.findall(r"\w+", re.sub(r" (?=\d)", "", name).lower()))


def panels(grid: Grid, most: int = PANEL_COLUMNS) -> list[Grid]:
    columns = len(grid[0]) - 1
    size = -(-columns // -(-columns // most))  # as even as they can be
    return [[[row[0], *row[n : n + size]] for row in grid] for n in range(1, columns + 1, size)]


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<&]|(?<!\w)_|_(?!\w)|(?<=\])\(", r"\\\g<0>", " ".join(text.split()))


def _latex_text(text: str) -> str:
    return "".join(LATEX.get(sign, sign) for sign in " ".join(text.split()))


def markdown(table: Table) -> str:
    blocks = [f"## {_markdown_text(f'{table.name}: {table.title}')}"]
    for grid in table.grids:
        header, *rows = [[_markdown_text(text) for text in row] for row in grid]
        blocks.append(tabulate(rows, header, tablefmt="github", disable_numparse=True))
    blocks += [_markdown_text(table.caption), "\n".join(f"- {_markdown_text(note)}" for note in table.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def latex(table: Table) -> str:
    """Needs the packages booktabs and adjustbox."""
    lines = [r"\begin{table*}", r"\centering", r"\small"]
    for grid in table.grids:
        header, *rows = [" & ".join(map(_latex_text, row)) + r" \\" for row in grid]
        lines += [r"\begin{adjustbox}{max width=\linewidth}", rf"\begin{{tabular}}{{{'l' * len(grid[0])}}}"]
        lines += [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{adjustbox}", r"\par\medskip"]
    lines.append(rf"\caption{{{_latex_text(f'{table.title}. {table.caption}')}}}")
    lines += [rf"\label{{tab:{table.stem}}}", r"\raggedright\footnotesize"]
    lines += [rf"{_latex_text(note)}\par" for note in table.notes]
    return "\n".join([*lines, r"\end{table*}", ""])


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, table.to_csv(index=False, float_format="%.6g", lineterminator="\n"))


def write_table(table: Table, folder: Path) -> None:
    write_text(folder / f"{table.stem}.md", markdown(table))
    write_text(folder / f"{table.stem}.tex", latex(table))
    if table.cells:
        write_csv(folder / f"{table.stem}.csv", table.records())
