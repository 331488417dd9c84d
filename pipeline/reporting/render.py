"""A table, and its forms as Markdown and CSV."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from pydantic import InstanceOf
from tabulate import tabulate

from pipeline.common.files import write_text
from pipeline.reporting.cells import Cell

PANEL_COLUMNS = 7  # a wider table is printed in several panels
# What a spreadsheet would work out. Rows such as XLNet's "- memory" keep the paper's spelling: they can call nothing.
FORMULA = re.compile(r"(?![+-] [\w -]+$|[+-]?[\d.]+(e[+-]?\d+)?$)\s*[=@+-]")


@dataclass(frozen=True)
class Entry:
    """A cell in print."""

    text: str
    marks: str = ""
    paper: str = ""
    best: bool = False
    paper_best: bool = False
    row: str = ""  # with `column`, its line in the table's CSV file
    column: str = ""

    @classmethod
    def of(cls, cell: Cell, median: bool = False) -> "Entry":
        m = cell.measurement
        text = f"{m.median:.{m.digits}f}" if median else m.text()
        return cls(text, ", ".join(cell.marks), cell.paper, row=cell.row, column=cell.column)


Line = list[str | Entry]
Grid = list[Line]  # the header first; the first column names the row


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    caption: str
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)
    cells: list[InstanceOf[Cell]] = field(default_factory=list)

    @property
    def stem(self) -> str:
        return table_stem(self.name)

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.title}"

    def records(self) -> pd.DataFrame:
        return pd.DataFrame([cell.record() for cell in self.cells])


def file_stem(name: str) -> str:
    """ "Figure 2 (left)" -> "figure2-left" """
    return "-".join(re.findall(r"\w+", re.sub(r" (?=\d)", "", name).lower()))


def table_stem(name: str) -> str:
    """results.csv is a report's tidy file, and no table's."""
    return "table" if name == "Results" else file_stem(name)


def panels(grid: Grid, most: int = PANEL_COLUMNS) -> list[Grid]:
    columns = len(grid[0]) - 1
    size = -(-columns // -(-columns // most))  # as even as they can be
    return [[[row[0], *row[n : n + size]] for row in grid] for n in range(1, columns + 1, size)]


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<&~$]|(?<!\w)_|_(?!\w)|(?<=\])[(:]|^[#>]", r"\\\g<0>", " ".join(text.split()))


def _markdown_entry(entry: str | Entry, link: Callable[[Entry], str] | None) -> str:
    if isinstance(entry, str):
        return markdown_text(entry)
    ours = f"**{markdown_text(entry.text)}**" if entry.best else markdown_text(entry.text)
    ours = f"[{ours}]({link(entry)})" if link and entry.row else ours
    paper = f"**{entry.paper}**" if entry.paper_best else entry.paper
    return ours + f" [{entry.marks}]" * bool(entry.marks) + f" ({paper})" * bool(paper)


def markdown(table: Table, level: int = 2, link: Callable[[Entry], str] | None = None) -> str:
    """A level of 0 leaves the heading out."""
    blocks = [f"{'#' * level} {markdown_text(table.heading)}"] * bool(level)
    for grid in table.grids:
        header, *rows = [[_markdown_entry(entry, link) for entry in row] for row in grid]
        blocks.append(tabulate(rows, header, tablefmt="github", disable_numparse=True))
    blocks += [markdown_text(table.caption), "\n".join(f"- {markdown_text(note)}" for note in table.notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _guarded(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell.lstrip("'")) else cell


def as_written(cell: object) -> object:
    return cell.removeprefix("'") if isinstance(cell, str) and FORMULA.match(cell.lstrip("'")) else cell


def read_csv(path: Path) -> pd.DataFrame:
    """Of a report's cells, claims or jobs. A row may be called NA, or 1, and a key may look like a number."""
    numbers = ("low", "high", "published", "p_value", "p_adjusted", "published_difference", "paper_gap", "seeds_needed")
    texts = dict.fromkeys(("row", "column", "claim", "better", "worse", "says", "run", "runs", "job", "jobs"), str)
    return pd.read_csv(path, keep_default_na=False, na_values={n: [""] for n in numbers}, dtype=texts).map(as_written)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """An apostrophe keeps a text from being taken for a formula. `as_written` takes it off."""
    guarded = {name: table[name].map(_guarded) for name in table.select_dtypes(["object", "string"])}
    write_text(path, table.assign(**guarded).to_csv(index=False, float_format="%.6g", lineterminator="\n"))
