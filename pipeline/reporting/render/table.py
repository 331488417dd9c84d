"""The `Table` of a report, and how it is written as Markdown and CSV."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from pydantic import InstanceOf
from tabulate import tabulate

from pipeline.common.files import file_stem, write_text
from pipeline.evaluation.cells import Cell
from pipeline.reporting.published import in_print

PANEL_COLUMNS = 7  # A table with more columns is printed as several panels.
PAPER_DIGITS = {"score": 1, "perplexity": 2, "bits": 2, "count": 2}  # The decimals of a published figure, by its form.
# It matches a text that a spreadsheet would take for a formula, such as the label "- memory", but not a number.
FORMULA = re.compile(r"(?![+-]?[\d.]+(e[+-]?\d+)?$)\s*[=@+-]")
# It matches a character that Markdown would take for markup where it stands.
MARKDOWN_MARKUP = re.compile(r"[\\`*|<&~$]|(?<!\w)_|_(?!\w)|(?<=\])[(:]|^[#>]")
# In these columns of a report's CSV files, an empty cell is a missing number.
NUMBER_COLUMNS = (
    *("difference", "low", "high", "p_value", "p_adjusted", "seeds_needed"),
    *("published", "published_difference", "paper_gap", "loss", "held_out_loss", "baseline", "margin"),
)
# These columns are always text, although a row may be called "1" and a job's key may look like a number.
TEXT_COLUMNS = (
    *("row", "column", "claim", "better", "worse", "better_name", "worse_name", "says"),
    *("run", "runs", "job", "jobs", "figures", "scale"),
)


@dataclass(frozen=True)
class Entry:
    """A cell as it is printed. The field names are keys of page.json."""

    text: str
    marks: str = ""  # The footnote marks, joined by commas.
    paper: str = ""  # The paper's figure, which is printed in parentheses.
    best: bool = False  # Whether `text` is printed in bold.
    paper_best: bool = False  # Whether `paper` is printed in bold.
    row: str = ""  # `row` and `column` identify the cell's line in the table's CSV file.
    column: str = ""
    css_class: str = ""  # The class of its cell in the HTML summary.

    @classmethod
    def of(cls, cell: Cell, median: bool = False) -> "Entry":
        """Format a cell. With `median`, show the median over the seeds in place of the mean and its interval."""
        measurement = cell.measurement
        text = f"{measurement.median:.{measurement.min_digits}f}" if median else measurement.text()
        paper = in_print(cell.published, PAPER_DIGITS.get(measurement.metric.form, 0))
        return cls(text, marks=", ".join(cell.marks), paper=paper, row=cell.row, column=cell.column)


Line = list[str | Entry]
Grid = list[Line]  # The first line is the header, and the first column names the rows.


@dataclass(frozen=True)
class Table:
    """One or more grids that share a caption and notes. `cells` holds the measurements that go into its CSV file."""

    name: str
    title: str
    caption: str
    grids: list[Grid]
    notes: list[str] = field(default_factory=list)
    cells: list[InstanceOf[Cell]] = field(default_factory=list)

    @property
    def stem(self) -> str:
        """The name of the table's files, without a suffix."""
        if self.name == "Results":  # results.csv is taken by the file that holds all of a report's cells.
            return "table"
        return file_stem(self.name)

    @property
    def heading(self) -> str:
        return f"{self.name}: {self.title}"

    def records(self) -> pd.DataFrame:
        """Return the lines of the table's CSV file."""
        return pd.DataFrame([cell.record() for cell in self.cells])


def panels(grid: Grid, most: int = PANEL_COLUMNS) -> list[Grid]:
    """Split a grid into panels of similar width, with at most `most` columns. Each repeats the rows' names."""
    num_columns = len(grid[0]) - 1
    num_panels = math.ceil(num_columns / most)
    panel_width = math.ceil(num_columns / num_panels)
    starts = range(1, num_columns + 1, panel_width)
    return [[[row[0], *row[start : start + panel_width]] for row in grid] for start in starts]


def markdown_text(text: str) -> str:
    """Put a text on one line, and escape whatever Markdown would take for markup."""
    return MARKDOWN_MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_entry(entry: str | Entry, link: Callable[[Entry], str] | None) -> str:
    if isinstance(entry, str):
        return markdown_text(entry)
    text = markdown_text(entry.text)
    if entry.best:
        text = f"**{text}**"
    if link and entry.row:
        text = f"[{text}]({link(entry)})"
    if entry.marks:
        text += f" [{entry.marks}]"
    if entry.paper_best:
        text += f" (**{entry.paper}**)"
    elif entry.paper:
        text += f" ({entry.paper})"
    return text


def markdown(table: Table, level: int = 2, link: Callable[[Entry], str] | None = None) -> str:
    """Return a table as Markdown, under a heading of this level, or under none if the level is 0.

    `link` gives the address that a figure links to.
    """
    blocks = []
    if level:
        blocks.append(f"{'#' * level} {markdown_text(table.heading)}")
    for grid in table.grids:
        header, *rows = [[_markdown_entry(entry, link) for entry in row] for row in grid]
        blocks.append(tabulate(rows, header, tablefmt="github", disable_numparse=True))
    blocks.append(markdown_text(table.caption))
    blocks.append("\n".join(f"- {markdown_text(note)}" for note in table.notes))
    return "\n\n".join(block for block in blocks if block) + "\n"


def _escape_formula(value: object) -> object:
    if isinstance(value, str) and FORMULA.match(value.lstrip("'")):
        return f"'{value}"
    return value


def _unescape_formula(value: object) -> object:
    if isinstance(value, str) and FORMULA.match(value.lstrip("'")):
        return value.removeprefix("'")
    return value


def read_csv(path: Path) -> pd.DataFrame:
    """Read a report's cells, claims or jobs as `write_csv` wrote them. A row that is called "NA" keeps its name."""
    table = pd.read_csv(
        path,
        keep_default_na=False,
        na_values={column: [""] for column in NUMBER_COLUMNS},
        dtype=dict.fromkeys(TEXT_COLUMNS, str),
    )
    return table.map(_unescape_formula)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file. A text that a spreadsheet would take for a formula gets an apostrophe in front."""
    escaped = {column: table[column].map(_escape_formula) for column in table.select_dtypes(["object", "string"])}
    write_text(path, table.assign(**escaped).to_csv(index=False, float_format="%.6g", lineterminator="\n"))
