"""A report as data. Its README is printed from this, and so is its share of the summary, which needs no results."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, field_serializer

from pipeline.common.files import FORMAT, read_json, write_json, write_text
from pipeline.reporting.latex import latex
from pipeline.reporting.render import Entry, Table, markdown, markdown_text, write_csv

Section = Literal["Tables", "Claims", "Figures", "Learning curves", "Sweeps", "History"]


def write_table(table: Table, folder: Path, owner: str) -> None:
    write_text(folder / f"{table.stem}.md", markdown(table))
    write_text(folder / f"{table.stem}.tex", latex(table, owner))
    if table.cells:
        write_csv(folder / f"{table.stem}.csv", table.records())


class Exhibit(BaseModel):
    """A table, a figure, or a figure with its numbers."""

    section: Section
    table: Table | None = None
    figure: str = ""  # the stem of its files
    title: str = ""  # of the figure

    @classmethod
    def drawn(cls, section: Section, table: Table) -> Self:
        return cls(section=section, table=table, figure=table.stem, title=table.title)

    @property
    def folded(self) -> bool:
        """Whether the summary shows the table only on request."""
        return bool(self.figure) and self.section != "Sweeps"

    @field_serializer("table")
    def _printed(self, table: Table | None) -> dict[str, Any] | None:
        """The cells themselves are in the table's CSV file."""

        def brief(entry: Entry | str) -> Any:
            return entry if isinstance(entry, str) else {k: v for k, v in asdict(entry).items() if v or k == "text"}

        if not table:
            return None
        grids = [[list(map(brief, row)) for row in grid] for grid in table.grids]
        return asdict(replace(table, cells=[], grids=[])) | {"grids": grids}


class Page(BaseModel):
    format: int = FORMAT
    name: str  # of the study or the sweep
    title: str
    settings: str  # a digest of them
    scale: str
    made: list[dict[str, Any]]
    lacking: list[str] = []
    exhibits: list[Exhibit]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "page.json"))

    @property
    def origins(self) -> str:
        return " and ".join(sorted({f"on {m['date']} at commit {m['commit']} ({m['machine']})" for m in self.made}))

    def write(self, about: str, folder: Path) -> None:
        """With each table's own files."""
        blocks = [f"# {self.title}\n", f"{about} from runs made {self.origins}.\n"]
        for exhibit in self.exhibits:
            if exhibit.table:
                write_table(exhibit.table, folder, self.name)
                blocks.append(markdown(exhibit.table))
            blocks += [f"![{markdown_text(exhibit.title)}]({exhibit.figure}.png)\n"] * bool(exhibit.figure)
        blocks += ["## Not shown\n", *(f"- {line}" for line in self.lacking), ""] * bool(self.lacking)
        write_text(folder / "README.md", "\n".join(blocks))
        write_json(folder / "page.json", self.model_dump())
