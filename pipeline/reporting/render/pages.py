"""A report as data, which is stored as page.json.

The report's README is rendered from it. So is the report's part of the summary, which therefore needs no results.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, field_serializer

from pipeline.common.files import FORMAT, read_json, write_json, write_text
from pipeline.reporting.render.latex import latex
from pipeline.reporting.render.table import Entry, Table, markdown, markdown_text, write_csv

Section = Literal["Tables", "Claims", "Figures", "Learning curves", "Sweeps", "History"]


def acceptance_in_words(times: list[str]) -> str:
    return f"Results of earlier code were kept with `lm-ablate accept`, {' and '.join(times)}."


def write_table(table: Table, folder: Path, owner: str) -> None:
    """Write a table as Markdown and LaTeX, and its cells as CSV. `owner` goes into the LaTeX label."""
    write_text(folder / f"{table.stem}.md", markdown(table))
    write_text(folder / f"{table.stem}.tex", latex(table, owner))
    if table.cells:
        write_csv(folder / f"{table.stem}.csv", table.records())


class Exhibit(BaseModel):
    """One item of a report: a table, a figure, or a figure with the table of its numbers."""

    section: Section
    table: Table | None = None
    figure: str = ""  # The name of the figure's files, without a suffix.
    title: str = ""  # The figure's title.

    @classmethod
    def with_figure(cls, section: Section, table: Table) -> Self:
        """Return the exhibit of a table that has also been drawn, as a figure of the same name."""
        return cls(section=section, table=table, figure=table.stem, title=table.title)

    @property
    def image(self) -> str:
        """The figure in Markdown."""
        return f"![{markdown_text(self.title)}]({self.figure}.png)\n"

    @property
    def folded(self) -> bool:
        """Whether the summary shows the table collapsed, under its figure."""
        return bool(self.figure) and self.section != "Sweeps"

    @field_serializer("table")
    def _serialize_table(self, table: Table | None) -> dict[str, Any] | None:
        """Store only what is printed. The cells are left out, because they are in the table's CSV file."""
        if not table:
            return None
        grids = [[[_serialize_entry(entry) for entry in row] for row in grid] for grid in table.grids]
        return asdict(replace(table, cells=[], grids=[])) | {"grids": grids}


def _serialize_entry(entry: Entry | str) -> dict[str, Any] | str:
    """Leave out an entry's empty optional fields, to keep page.json short."""
    if isinstance(entry, str):
        return entry
    return {name: value for name, value in asdict(entry).items() if value or name == "text"}


class Page(BaseModel):
    """The report of a study or a sweep. The field names are the keys of page.json."""

    format: int = FORMAT
    name: str  # The name of the study or the sweep.
    title: str
    scale: str  # The size of the experiment, in words.
    made: list[dict[str, Any]]  # The dates, commits and machines of its jobs.
    accepted: list[str] = []  # The times at which `lm-ablate accept` kept some of its jobs.
    lacking: list[str] = []  # One line for each thing that the report does not show.
    exhibits: list[Exhibit]
    findings: list[str] = []  # If there are any, the report opens with them, its first table and its leading figures.
    leading_figures: list[str] = []

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "page.json"))

    @property
    def origins(self) -> str:
        """When, at which commit and on which machine the jobs ran, as a phrase."""
        phrases = {f"on {origin['date']} at commit {origin['commit']} ({origin['machine']})" for origin in self.made}
        return " and ".join(sorted(phrases))

    def write(self, about: str, folder: Path) -> None:
        """Write README.md, page.json and each table's files. `about` is the start of the README's first sentence."""
        origin = [f"{about} from runs made {self.origins}.\n"]
        if self.accepted:
            origin.append(f"{acceptance_in_words(self.accepted)}\n")
        blocks = [f"# {markdown_text(self.title)}\n"]
        rest = self.exhibits
        if self.findings:
            blocks += self._opening()
            rest = self.exhibits[1:]
        blocks += origin
        for exhibit in self.exhibits:
            if exhibit.table:
                write_table(exhibit.table, folder, self.name)
        for exhibit in rest:
            if exhibit.table:
                blocks.append(markdown(exhibit.table))
            if exhibit.figure and exhibit.figure not in self.leading_figures:
                blocks.append(exhibit.image)
        if self.lacking:
            blocks.append("## Not shown\n")
            blocks.append("".join(f"- {line}\n" for line in self.lacking))
        write_text(folder / "README.md", "\n".join(blocks))
        write_json(folder / "page.json", self.model_dump())

    def _opening(self) -> list[str]:
        table = self.exhibits[0].table
        assert table
        blocks = ["".join(f"- {markdown_text(finding)}\n" for finding in self.findings)]
        blocks.append(markdown(replace(table, notes=[])))
        figures = {exhibit.figure: exhibit for exhibit in self.exhibits}
        blocks += [figures[name].image for name in self.leading_figures if name in figures]
        if table.cells:
            blocks.append(
                "Ready to paste: the table as [Markdown](paste.md) or [LaTeX](paste.tex), and the methods as "
                "[Markdown](methods.md) or [LaTeX](methods.tex).\n"
            )
        blocks.append("## Notes on the table\n")
        blocks.append("".join(f"- {markdown_text(note)}\n" for note in table.notes))
        return blocks
