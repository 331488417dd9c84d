"""Plan files: for each stage, all that its result depends on and nothing else."""

from pathlib import Path
from typing import Any, Literal, Self

from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT, read_json
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Paper, PerplexityColumn, Source, Task
from pipeline.config.folders import Folders
from pipeline.config.settings import (
    Claim,
    Corpus,
    Finetune,
    Frozen,
    Model,
    OwnTask,
    Pretrain,
    Probes,
    Prompting,
    Range,
    Recl,
    Scoring,
    Speed,
    Sweep,
    Tokenizer,
    ZeroShot,
)

HELD_OUT = "held-out-text"  # its folder beside those of the tasks
OWN = "own corpus"  # its entry in sources.json
FRESH = 3000  # how far the seeds of a run with `fresh_seeds` lie from the others
Changes = dict[str, Any]
Space = dict[str, Range | list[Any]]


class PlanFile(Frozen):
    format: int = FORMAT

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"{path} is missing. `dvc repro plan` writes it.")
        read_json(path)  # which refuses a later format
        return cls.model_validate_json(path.read_bytes())


class Plan(PlanFile):
    """By itself, the plan of a stage that the profile has switched off."""

    enabled: bool = True
    profile: str
    study: str
    run: str = ""
    code: str = ""

    @property
    def folders(self) -> Folders:
        return Folders(self.profile, self.study)


class DownloadPlan(Plan):
    corpus: Corpus
    reader: str
    sources: dict[str, Source]
    optional: list[str]  # files that a task can do without
    fingerprint: str  # of the files that are read in place


class TokenizerPlan(Plan):
    tokenizer: Tokenizer


class TasksPlan(Plan):
    tasks: dict[str, Task]
    sources: dict[str, Source]
    optional: list[str]
    own: dict[str, OwnTask]
    plugins: dict[str, str]  # for those of `own` that a function makes
    fingerprint: str  # of the files of the others
    probes: Probes
    held_out: bool  # whether perplexity is measured
    characters: int | None
    line_ends: bool
    pilot: bool


class PretrainPlan(Plan):
    model: Model
    pretrain: Pretrain
    seeds: list[int]
    threads: int
    released: str = ""
    fingerprint: str = ""  # of a released model's folder
    tuned: bool = False  # the `tune` stage has the last word on `pretrain`


class RowPlan(Frozen):
    finetune: Finetune
    tasks: list[str]
    layer_tasks: list[str] = []  # also fine-tuned with each number of layers transferred
    scoring: Scoring = Scoring()
    lengths: list[int] = []  # the attention lengths at which perplexity is measured
    contexts: list[int] = []  # for RECL
    speed: Speed | None = None
    attention: bool = False  # its maps are drawn
    chosen: dict[str, Changes] = {}  # by task: what tuning has changed in `finetune`


class Part(Frozen):
    """One piece of a seed's results."""

    kind: Literal["pretraining", "rows", "layers", "zero-shot", "perplexity", "context", "speed", "attention"]
    row: str = ""
    task: str = ""
    transfer: Literal["none"] | int | None = None  # the point on the curve of layers

    def path(self, seed: int) -> Path:
        """Below the run's results."""
        return Path(f"seed-{seed}", self.kind, self.row, self.task, "" if self.transfer is None else str(self.transfer))


PRETRAINING = Part(kind="pretraining")


class EvaluatePlan(Plan):
    paper: str
    rows: dict[str, RowPlan]
    tasks: dict[str, Task]
    zero_shot: ZeroShot
    prompting: Prompting
    released: str  # then `model` and the lengths are settled only once it has been read
    perplexities: dict[str, PerplexityColumn]
    trained_length: int  # the most keys that a token saw in pretraining
    model: Model
    seeds: list[int]
    threads: int
    tuned: list[str] = []  # pretrain, finetune: where a stage has tuned it

    def rows_with(self, part: Part) -> list[str]:
        """The rows that a part speaks of. Pretraining says nothing of a row that uses none of it."""
        if part.row:
            return [part.row]
        return [name for name, row in self.rows.items() if row.finetune.transfer != "none"]


class TunePlan(Plan):
    trials: int
    space: Space
    pretraining: PretrainPlan  # with the seed for tuning


class TuneTasksPlan(TunePlan):
    evaluation: EvaluatePlan


class SweepPlan(Plan):
    name: str
    sweep: Sweep
    settings: dict[str, Any]  # the profile as it is stated, cut down to what the points are made from
    points: list[Changes]  # of a grid; each with its `run`, and dotted keys
    space: Space  # of a search
    papers: dict[int, str]  # by point: the label of the study's row that it equals

    @property
    def digest(self) -> str:
        """Of its settings alone."""
        return digest(self.sweep.model_dump(exclude_defaults=True), self.settings)


class ReportRow(Frozen):
    run: str
    label: str
    shown: bool


class ReportPlan(Plan):
    paper: str
    layout: Paper
    published: str  # a digest of the papers' figures
    settings: str  # a digest of the study's and its runs'
    corpus: str
    tokenizer: str
    recl: Recl
    speed: Speed
    attention_maps: list[str]
    rows: dict[str, ReportRow]
    runs: list[str]
    fresh: list[str]  # those with `fresh_seeds`
    tasks: dict[str, Task]
    left_out: list[str]  # optional tasks with no files
    claims: dict[str, Claim]
    seeds: list[int]
    pilot: bool


class SummaryPlan(PlanFile):
    """The profile's studies and sweeps, each with whether it is enabled."""

    profile: str
    studies: dict[str, bool]
    sweeps: dict[str, bool]
