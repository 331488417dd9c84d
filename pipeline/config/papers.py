"""Read the papers' folders: those in pipeline/papers/, and those in a workspace's own papers/.

Only paper.yaml is required. docs/architecture.md describes the other files.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, RootModel, ValidationError

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.catalogue.entries import Column
from pipeline.config.folders import workspace_root
from pipeline.config.modules import PACKAGE_ROOT
from pipeline.config.params import explain, parse
from pipeline.config.settings import Claim, Frozen, Name, Profile, Slice

PACKAGED = PACKAGE_ROOT / "pipeline" / "papers"
Content = TypeVar("Content", bound=BaseModel)


class TableLayout(Frozen):
    title: str
    columns: list[str]
    rows: dict[str, str] = {}  # the paper's name for each of the study's rows. A study's own table uses their labels
    beside: str = ""  # this table is made with the study that fills that one
    evaluator: str = ""  # the evaluator that runs for this table alone
    equal_memory: bool = False  # its rows have equal training memory, so it shows that and needs all of them
    note: str = ""


class PerplexityColumn(Frozen):
    at: Literal["trained", "best", "longer", "best-on-test"]  # how the attention length is chosen
    unit: Literal["token", "word", "byte", "length"] = "token"  # with "length", the column holds the chosen length
    corpus: str = ""  # the only corpus that may fill it
    as_loss: bool = False  # whether it is given in nats, and not as a perplexity

    @property
    def metric(self) -> str:
        if self.as_loss:
            return "token-loss"
        return {"token": "token-perplexity", "word": "perplexity", "byte": "bits", "length": "length"}[self.unit]


BITS_PER_BYTE = "bits per byte"
# Any study of causal models can ask for these under `columns`.
HELD_OUT_COLUMNS = {
    "held-out loss": PerplexityColumn(at="trained", unit="token", as_loss=True),
    BITS_PER_BYTE: PerplexityColumn(at="trained", unit="byte"),
    "held-out PPL": PerplexityColumn(at="trained", unit="word"),
}
SIZE_COLUMNS = ("Parameters", "FLOPs")  # these say how large a row is


class Paper(Frozen):
    """The content of paper.yaml."""

    name: Name  # what a study gives as its `paper`
    title: str
    short_title: str = ""  # for the scoreboard; by default, each study's name
    ablation: str  # the table that holds every row, every task and the claims
    tables: dict[str, TableLayout]
    averages: dict[str, list[str]] = {}  # columns that are the plain mean of others
    perplexities: dict[str, PerplexityColumn] = {}
    slices: dict[str, Slice] = {}  # those of the study
    columns: dict[str, dict[str, Column]] = {}  # by task, where this paper has other columns than the catalogue
    development: list[str] = []  # the tasks for which the paper too gives development scores
    median: bool = False  # the paper's figures are medians over seeds
    elsewhere: dict[str, list[str]] = {}  # the table and column in which the paper prints one of our columns
    rows_differ_in_size: bool = False
    size_words: list[str] = []  # a row's label that has one of these names the size of one of the paper's models
    curves: dict[Literal["layers", "zero-shot"], str] = {}  # the paper's names for these two figures

    def place(self, table: str, column: str) -> tuple[str, str]:
        """Return the table and the column in which the paper prints a column's figures."""
        table, column = self.elsewhere.get(column, [table, column])
        return table, column


class Claims(RootModel[dict[Name, dict[Name, Claim] | Name]]):
    """The content of claims.yaml: by study, its claims, or the name of an earlier study that has the same ones."""


class Profiles(RootModel[dict[Name, Profile]]):
    """The content of a profiles.yaml."""


@dataclass(frozen=True)
class PaperFolder:
    path: Path

    @property
    def layout(self) -> Paper:
        layout = read(self.path / "paper.yaml", Paper)
        one_of(layout.ablation, layout.tables, f"{self.path / 'paper.yaml'}: ablation", "one of its tables")
        return layout

    @property
    def claims(self) -> dict[str, dict[str, Claim]]:
        path, claims = self.path / "claims.yaml", dict[str, dict[str, Claim]]()
        for study, stated in read(path, Claims).root.items():
            if isinstance(stated, str):
                one_of(stated, claims, f"{path}: {study}", "a study above it")
            claims[study] = claims[stated] if isinstance(stated, str) else stated
        return claims

    @property
    def profiles(self) -> dict[str, Profile]:
        return read(self.path / "profiles.yaml", Profiles).root

    @property
    def optional(self) -> Profile:
        """The studies that `lm-ablate add` can copy into params.yaml, with their runs."""
        return read(self.path / "optional.yaml", Profile)

    @property
    def published(self) -> Path:
        return self.path / "published.csv"

    @property
    def report_module(self) -> str:
        """The module with the paper's special tables and figures, or "" if it has none."""
        if not (self.path / "report.py").exists():
            return ""
        package = "pipeline.papers" if self.path.parent == PACKAGED else "papers"
        return f"{package}.{self.path.name}.report"


def paper_folders() -> dict[str, PaperFolder]:
    """Return every paper's folder, by the paper's name."""
    folders = dict(_packaged_folders())
    for path in sorted(workspace_root().glob("papers/*/paper.yaml")):
        folder = PaperFolder(path.parent)
        name = folder.layout.name
        require(name not in folders, str(path), f"has the name '{name}', which another paper has. Rename it.")
        folders[name] = folder
    return folders


@cache
def _packaged_folders() -> dict[str, PaperFolder]:
    folders = [PaperFolder(path.parent) for path in sorted(PACKAGED.glob("*/paper.yaml"))]
    return {folder.layout.name: folder for folder in folders}


def paper(name: str) -> Paper:
    return paper_folders()[name].layout


def read(path: Path, kind: type[Content]) -> Content:
    """Return a YAML file's checked content. A missing file counts as an empty one."""
    content: Any = _read(path, kind, path.read_bytes() if path.exists() else b"")
    return content


@cache
def _read(path: Path, kind: type[BaseModel], content: bytes) -> BaseModel:
    try:
        return kind.model_validate((parse(path) or {}) if content else {})
    except ValidationError as error:
        raise UserError(f"{path}: {explain(error.errors(), kind)}") from None
