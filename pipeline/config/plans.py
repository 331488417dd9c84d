"""Plan files. A stage's plan holds exactly what its result depends on, so DVC reruns it when that changes."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ValidationError

from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT, read_json
from pipeline.config.catalogue.entries import Source, Task
from pipeline.config.folders import Folders, plan_folder
from pipeline.config.papers import Paper, PerplexityColumn
from pipeline.config.settings import (
    Claim,
    ComputeConfig,
    CorpusConfig,
    FinetuneConfig,
    Frozen,
    ModelConfig,
    Precision,
    PretrainConfig,
    ProbesConfig,
    PromptingConfig,
    Range,
    ReclConfig,
    ScoringConfig,
    Slice,
    SpeedConfig,
    Sweep,
    TokenizerConfig,
    UserTask,
    ZeroShotConfig,
)

HELD_OUT = "held-out-text"  # the folder of the text for perplexity, beside those of the tasks
OWN = "own corpus"  # the entry of a user's corpus in sources.json
FRESH_SEED_OFFSET = 3000  # how far the seeds of a run with `fresh_seeds` lie from the others
Changes = dict[str, Any]  # new values, by the names of their settings
Space = dict[str, Range | list[Any]]


class PlanFile(Frozen):
    format: int = FORMAT

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise UserError(f"{path} is missing. `dvc repro plan` writes it.")
        read_json(path)  # which refuses a later format
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise UserError(f"{path} is damaged, or from another release. `dvc repro` writes it again.") from None


class Plan(PlanFile):
    """What every stage's plan has. A bare Plan with `enabled: false` is that of a stage that is switched off."""

    enabled: bool = True
    profile: str
    study: str
    run: str = ""
    code: str = ""  # a hash of the code that the stage runs
    fingerprint: str = ""  # a checksum of the files that it reads from outside the pipeline

    @property
    def folders(self) -> Folders:
        return Folders(self.profile, self.study)

    def without_code(self) -> dict[str, Any]:
        """Return all of the plan but its code hashes."""
        hashes: dict[str, Any] = {"code": True, "job_code": True}
        of_one_scale = hashes | {"tuning": hashes | {"pretraining": hashes}}
        return self.model_dump(exclude=of_one_scale | {"smaller": {"__all__": of_one_scale}})


class DownloadPlan(Plan):
    corpus: CorpusConfig
    reader: str
    sources: dict[str, Source]
    optional: list[str]  # files that a task can do without
    corpus_fingerprint: str = ""  # of the user's own files


class TokenizerPlan(Plan):
    tokenizer: TokenizerConfig


class OwnData(Frozen):
    """What some runs have in place of the study's training text, its tokenizer, or both."""

    corpus: DownloadPlan | None = None
    tokenizer: TokenizerConfig | None = None

    @property
    def source(self) -> str:
        """The name of the corpus in the catalogue, or "" if it is none of those."""
        return next(iter(self.corpus.sources), "") if self.corpus else ""


class TokenizePlan(Plan):
    own_data: dict[str, OwnData] = {}  # by the name of its folder


class TasksPlan(Plan):
    tasks: dict[str, Task]
    sources: dict[str, Source]
    optional: list[str]
    own: dict[str, UserTask]
    own_fingerprints: dict[str, str] = {}  # of the files behind each of them
    plugins: dict[str, str]  # the function that makes a task, for those of `own` that have no file
    probes: ProbesConfig
    held_out: bool  # whether held-out text is scored
    characters: int | None
    line_ends: bool
    pilot: bool


class TuningPlan(Frozen):
    trials: int
    space: Space
    code: str


class RunPlan(Plan):
    """What the two stages of a run share. With scales, a stage's plan is that of the largest, and holds the others."""

    own_data: str = ""  # the folder of the run's own training text or tokenizer, if it has either
    scale: str = ""
    is_smaller: bool = False  # whether it is the plan of another scale than the largest
    smaller: list[Self] = []

    def at_every_scale(self) -> list[Self]:
        """Return a plan for each scale, smallest first. A run with no scales has one."""
        return [*self.smaller, self.model_copy(update={"smaller": []})]

    @property
    def at_scale(self) -> str:
        """Words to add to a label, such as " at 3x"."""
        return f" at {self.scale}" if self.scale else ""

    @property
    def place(self) -> str:
        """Its folder under the study's models/ and results/."""
        return place_of(self.run, self.scale if self.is_smaller else "")


def place_of(run: str, smaller_scale: str) -> str:
    return f"{run}/scales/{smaller_scale}" if smaller_scale else run


class PretrainPlan(RunPlan):
    job_code: str  # the code hash in the key of each seed's job
    model: ModelConfig
    pretrain: PretrainConfig
    seeds: list[int]
    threads: int
    released: str = ""
    precision: Precision = "auto"
    tuning: TuningPlan | None = None  # its winners replace values of `pretrain`

    def with_settings(self, changes: Changes) -> Self:
        return self.model_copy(update={"pretrain": self.pretrain.model_copy(update=changes)})


class FinetuneTuningPlan(TuningPlan):
    tasks: list[str]
    pretraining: PretrainPlan  # of the model that the trials fine-tune


class RowPlan(Frozen):
    finetune: FinetuneConfig
    tasks: list[str]
    layer_tasks: list[str] = []  # these are also fine-tuned with each number of layers transferred
    scoring: ScoringConfig = ScoringConfig()
    lengths: list[int] = []  # the attention lengths at which perplexity is measured
    contexts: list[int] = []  # the context lengths for RECL
    speed: SpeedConfig | None = None
    attention: bool = False  # whether its attention maps are drawn
    chosen: dict[str, Changes] = {}  # by task, what tuning has changed in `finetune`


class EvalUnit(Frozen):
    """One measurement of a run, such as one row on one task. It is one job for each seed."""

    evaluator: str
    kind: str  # the first folder of its path
    row: str = ""
    task: str = ""
    transfer: Literal["none"] | int | None = None  # its point on the curve of layers transferred

    def path(self, seed: int) -> Path:
        """Return where its result lies, below the run's results."""
        transfer = "" if self.transfer is None else str(self.transfer)
        return Path(f"seed-{seed}", self.kind, self.row, self.task, transfer)


# A run's results hold the record of each seed's pretraining as one more unit.
PRETRAINING = EvalUnit(evaluator="", kind="pretraining")


class EvaluatePlan(RunPlan):
    job_code: dict[str, str] = {}  # by evaluator, the code hash in the keys of its jobs
    paper: str
    rows: dict[str, RowPlan]
    tasks: dict[str, Task]
    columns: list[str] = []  # those that the study asks of other evaluators
    slices: dict[str, Slice] = {}
    zero_shot: ZeroShotConfig
    prompting: PromptingConfig
    released: str  # if so, `model` and the lengths are known only once the model has been read
    perplexities: dict[str, PerplexityColumn]
    trained_length: int  # the most keys that a token saw in pretraining
    model: ModelConfig
    seeds: list[int]
    threads: int
    precision: Precision = "auto"
    corpus: CorpusConfig | None = None  # these two are what the run was pretrained with, unless it is released
    tokenizer: TokenizerConfig | None = None
    tuned: list[str] = []  # "pretrain" and "finetune", if they are tuned
    tuning: FinetuneTuningPlan | None = None

    def rows_with(self, unit: EvalUnit) -> list[str]:
        """Return the rows that a unit says something about. Pretraining says nothing of a row that transfers none."""
        if unit.row:
            return [unit.row]
        return [name for name, row in self.rows.items() if row.finetune.transfer != "none"]

    def finetune_of(self, unit: EvalUnit) -> FinetuneConfig:
        """Return a unit's fine-tuning settings. Transferring every layer is spelt "all", so equal work has one key."""
        row = self.rows[unit.row]
        settings = row.finetune.model_copy(update=row.chosen.get(unit.task, {}))
        transfer = settings.transfer if unit.transfer is None else unit.transfer
        return settings.model_copy(update={"transfer": "all" if transfer == self.model.layers else transfer})

    def with_tuned(self, chosen: dict[str, dict[str, Changes]]) -> Self:
        """Return the plan with the winners of tuning, which are given by row and then by task."""
        rows = {name: row.model_copy(update={"chosen": chosen.get(name, {})}) for name, row in self.rows.items()}
        return self.model_copy(update={"rows": rows})


class Basis(PlanFile):
    """The settings, data and code that a report was made from. The report keeps a copy in basis.json."""

    settings: dict[str, Any] = {}  # by dotted key, those that are not at their default
    data: dict[str, str] = {}  # by stage, a checksum of its files
    code: dict[str, str] = {}  # by stage, its code hash
    stages: dict[str, str] = {}  # by stage, a digest of its plan without the code hashes
    already_stale: list[str] = []  # the stages that were stale when the report was made
    accepted: list[str] = []  # the date and commit of each `lm-ablate accept` since then
    from_measurements: bool = False  # whether it was made from measurements, and not from the stages' outputs


class SweepPlan(Plan):
    name: str
    sweep: Sweep
    settings: dict[str, Any]  # the profile as it is stated, cut down to what the points are made from
    points: list[Changes]  # of a grid; each has its `run`, and dotted keys
    space: Space  # of a search
    study_rows: dict[int, str]  # by point, the label of the study's row that it equals
    basis: Basis = Basis()

    @property
    def first_run(self) -> str:
        """The run that a search changes. Each point of a grid names its own."""
        return self.sweep.run if isinstance(self.sweep.run, str) else self.sweep.run[0]


class ReportRow(Frozen):
    run: str
    label: str
    shown: bool


class RunData(Frozen):
    """A run's own training text or tokenizer, for a report. An empty field means the study's."""

    text: str = ""  # its title
    source: str = ""  # its entry in sources.json, if it has one
    tokenizer: TokenizerConfig | None = None
    folder: str  # two runs have the same one only if they share both


class ReportPlan(Plan):
    paper: str
    layout: Paper
    corpus: str
    tokenizer: str
    vocabulary: int | None  # as it was asked for
    recl: ReclConfig
    speed: SpeedConfig
    attention_maps: list[str]
    rows: dict[str, ReportRow]
    runs: list[str]
    fresh: list[str]  # the runs with `fresh_seeds`
    tasks: dict[str, Task]
    left_out: list[str]  # optional tasks whose files are missing
    claims: dict[str, Claim]
    seeds: list[int]
    pilot: bool
    scales: list[str] = []  # smallest first
    own_data: dict[str, RunData] = {}  # by run
    matched: dict[str, str] = {}  # by run, the run whose number of parameters it matches
    paste_columns: list[str] = []
    basis: Basis = Basis()


class SummaryPlan(PlanFile):
    """The profile's studies and sweeps, each with whether it is enabled."""

    profile: str
    studies: dict[str, bool]
    sweeps: dict[str, bool]
    code: str = ""


def read_compute(profile: str) -> ComputeConfig:
    """Return how a profile's work is to be done. It is in no stage's plan, so a change to it reruns nothing."""
    return ComputeConfig.model_validate_json((plan_folder(profile) / "compute.json").read_bytes())
