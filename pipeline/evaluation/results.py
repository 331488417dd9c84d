"""A study's results, as the `evaluate` stages left them. The evaluators turn them into measurements."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import Task
from pipeline.config.columns import with_parts_of_averages
from pipeline.config.plans import (
    FRESH_SEED_OFFSET,
    PRETRAINING,
    EvaluatePlan,
    EvalUnit,
    ReportPlan,
    ReportRow,
    place_of,
)
from pipeline.config.pretrained import Pretrained
from pipeline.evaluation.base import evaluator, units_of
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement, average, shared_seeds
from pipeline.jobs.outcomes import divergence, training_precision

STUDYS_TOKENIZER = "the study's"
LEARNT = 0.98  # a seed has learnt if its held-out loss is below this share of the unigram model's


class Overlap(BaseModel):
    """How many 8-grams of a scored text are in a training text."""

    ngrams: int = 0
    found: int = 0
    differs: bool = False  # whether that training text differs from the published one


class TaskSummary(BaseModel):
    """What reports use of a task's about.json."""

    model_config = ConfigDict(extra="allow")

    split: str  # what is scored, in words
    development: bool = False  # whether that is a development set in place of a test set
    train: int = 0
    test: int = 0
    differs: list[str] = []  # its files that differ from the published ones
    unverified: list[str] = []  # its files that have the published row counts, but no known checksum
    notes: dict[str, int] = {}  # what reading a user's file found, and how often
    overlap: Overlap = Overlap()  # with the pretraining text
    own_overlap: Overlap = Overlap()  # with a benchmark's own training text


class CorpusSummary(BaseModel):
    """What reports use of the corpus's entry in sources.json."""

    differs: bool
    documents: int = 0  # of a user's corpus
    sections: int = 0  # if it has too few documents, and is held out by sections


class NotMeasured(UserError):
    """The results lack something that a table or a claim needs."""


class _MeasuredRows(dict[str, ReportRow]):
    def __missing__(self, name: str) -> ReportRow:
        raise NotMeasured(f"The row {name} has no results.")


class Results:
    """`declared` is the study's plan, and `plan` is the same without the runs and rows that have no results at all.

    By default they are read from the outputs of the stages, where every run must have some. Results that were
    unpacked from measurements come with their own `folder` and `sources`, and may lack whole runs. If the study has
    scales, these are the results at the largest, unless `smaller_scale` names another.
    """

    def __init__(
        self,
        plan: ReportPlan,
        folder: Path | None = None,
        sources: dict[str, Any] | None = None,
        smaller_scale: str = "",
    ) -> None:
        self.declared, self.smaller_scale, self._may_lack_runs = plan, smaller_scale, sources is not None
        self.folder = folder or plan.folders.work / "results"
        self.runs: dict[str, EvaluatePlan] = {}
        self.tasks: dict[str, TaskSummary] = {}
        for run in plan.runs:
            of_run = self.run_folder(run)
            if (of_run / "plan.json").exists():
                self.runs[run] = EvaluatePlan.read(of_run / "plan.json")
                for name, summary in read_json(of_run / "tasks.json").items():
                    self.tasks[name] = TaskSummary.model_validate(summary)
            elif sources is None:
                raise UserError(f"{of_run} holds no results. `dvc repro evaluate@{run}` makes them.")
        rows = _MeasuredRows({name: row for name, row in plan.rows.items() if row.run in self.runs})
        self.plan = plan.model_copy(update={"runs": list(self.runs), "rows": rows})
        # Only the units that have a result for some seed
        self.units = {
            run: [unit for unit in units_of(run_plan) if self.finished(run, unit)]
            for run, run_plan in self.runs.items()
        }
        self.trained = [run for run, run_plan in self.runs.items() if not run_plan.released]
        self.sources = read_json(plan.folders.work / "sources.json") if sources is None else sources
        self.corpus = CorpusSummary.model_validate(next(iter(self.sources.values())))
        self._pretrained: dict[str, dict[int, Pretrained]] = {}
        self._measured: dict[tuple[Any, ...], Measurement] = {}

    # Scales

    @property
    def scale(self) -> str:
        """The name of the scale that these results are of, or "" if the study has none."""
        return self.smaller_scale or (self.plan.scales[-1] if self.plan.scales else "")

    @cached_property
    def by_scale(self) -> dict[str, "Results"]:
        """The results at each scale, smallest first. A study with no scales has one, named ""."""
        sources = self.sources if self._may_lack_runs else None
        smaller = {name: Results(self.declared, self.folder, sources, name) for name in self.plan.scales[:-1]}
        return smaller | {self.scale: self}

    # Seeds and their folders

    def run_folder(self, run: str) -> Path:
        return self.folder / place_of(run, self.smaller_scale)

    def seed_offset(self, run: str) -> int:
        return FRESH_SEED_OFFSET if run in self.plan.fresh else 0

    def _folder(self, run: str, unit: EvalUnit, seed: int) -> Path:
        return self.run_folder(run) / unit.path(seed + self.seed_offset(run))

    def finished(self, run: str, unit: EvalUnit) -> dict[int, Path]:
        """Return the folder of each seed that has a result. A fresh seed goes by the seed that it is paired with."""
        planned = {seed: self._folder(run, unit, seed) for seed in self.plan.seeds}
        return {seed: f for seed, f in planned.items() if (f / "job.json").exists() and not divergence(f)}

    def folders(self, run: str, unit: EvalUnit) -> dict[int, Path]:
        """Return what `finished` does, for a caller that needs at least one seed."""
        finished = self.finished(run, unit)
        if not finished:
            raise NotMeasured(f"{unit.row or run} has no result for {unit.task or unit.kind}.")
        return finished

    def diverged(self, run: str, unit: EvalUnit = PRETRAINING) -> list[int]:
        """Return the seeds whose loss was not finite, in pretraining or in this unit."""
        return [
            seed
            for seed in self.plan.seeds
            if divergence(self._folder(run, PRETRAINING, seed)) or divergence(self._folder(run, unit, seed))
        ]

    def precisions(
        self, run: str, unit: EvalUnit, seeds: Iterable[int], pretrained: bool = True
    ) -> dict[int, frozenset[str]]:
        """Return, for each seed, the precisions of the training that this unit's figure rests on."""
        units = [PRETRAINING, unit] if pretrained else [unit]
        return {
            seed: frozenset(training_precision(self._folder(run, part, seed)) for part in units) - {""}
            for seed in seeds
        }

    # Pretraining

    def pretraining(self, run: str) -> list[Pretrained]:
        return list(self.pretraining_by_seed(run).values())

    def pretraining_by_seed(self, run: str) -> dict[int, Pretrained]:
        if run not in self._pretrained:
            folders = self.folders(run, PRETRAINING)
            self._pretrained[run] = {seed: Pretrained.read(folder) for seed, folder in folders.items()}
        return self._pretrained[run]

    def tokenizer_of(self, run: str) -> str:
        """Return a name that two runs share only if they have the same tokenizer."""
        if run not in self.trained:
            return self.pretraining(run)[0].tokenizer or self.runs[run].released
        own = self.plan.own_data.get(run)
        return own.folder if own and own.tokenizer else STUDYS_TOKENIZER

    def rests_on_stand_in(self, run: str) -> bool:
        """Return whether the held-out text, or the run's training text, differs from the published files."""
        own = self.plan.own_data.get(run)
        return self.corpus.differs or bool(own and self.sources.get(own.source, {}).get("differs"))

    def unlearnt(self, run: str) -> list[int]:
        """Return the seeds whose pretraining did not clearly beat the unigram model."""
        if run not in self.trained:
            return []
        records = zip(self.folders(run, PRETRAINING), self.pretraining(run), strict=True)
        return [seed for seed, record in records if record.held_out_loss >= LEARNT * record.unigram_loss]

    def learnt(self, run: str) -> bool:
        return not self.unlearnt(run)

    def seed_flags(self, run: str, unit: EvalUnit) -> frozenset[str]:
        """Return the flags that say that some planned seeds have no result for a unit."""
        diverged = self.diverged(run, unit)
        missing = len(self.folders(run, unit)) + len(diverged) < len(self.plan.seeds)
        return frozenset(flag for flag, raised in (("diverged", diverged), ("missing-seed", missing)) if raised)

    def run_flags(self, run: str, unit: EvalUnit = PRETRAINING) -> frozenset[str]:
        """Return the flags of a figure that rests on the corpus and the pretraining alone."""
        flags = {"stand-in": self.rests_on_stand_in(run), "not-learnt": not self.learnt(run)}
        return self.seed_flags(run, unit) | {flag for flag, raised in flags.items() if raised}

    # Measurements

    def _units_of_row(self, row: str) -> list[EvalUnit]:
        return [unit for unit in self.units[self.plan.rows[row].run] if unit.row == row and unit.transfer is None]

    def _unit_that_fills(self, run: str, units: list[EvalUnit], column: str) -> EvalUnit | None:
        return next((unit for unit in units if evaluator(unit.evaluator).fills(self.runs[run], unit, column)), None)

    def fills(self, row: str, column: str) -> bool:
        """Return whether a row has a figure in a column."""
        if parts := self.plan.layout.averages.get(column):
            if not all(self.fills(row, part) for part in parts):
                return False
            return bool(set.intersection(*(set(self.row(row, part).seeds) for part in parts)))
        return self._unit_that_fills(self.plan.rows[row].run, self._units_of_row(row), column) is not None

    def row(self, row: str, column: str, seeds: tuple[int, ...] | None = None, point: int | None = None) -> Measurement:
        return self.measure(self.plan.rows[row].run, self._units_of_row(row), column, seeds, point)

    def measure(
        self,
        run: str,
        units: list[EvalUnit],
        column: str,
        seeds: tuple[int, ...] | None = None,
        point: int | None = None,
    ) -> Measurement:
        """Measure a column from whichever of these units fills it, over `seeds` or else over all that finished."""
        if names := self.plan.layout.averages.get(column):
            parts = [self.measure(run, units, name, seeds, point) for name in names]
            shared = shared_seeds(parts)
            return average([self.measure(run, units, name, shared, point) for name in names], names)
        unit = self._unit_that_fills(run, units, column)
        if not unit:
            raise NotMeasured(f"{run} has no result for {column}.")
        seeds = tuple(seed for seed in self.folders(run, unit) if seeds is None or seed in seeds)
        if not seeds:
            raise NotMeasured(f"The results of {run} on {column} share no seed with the others.")
        key = (run, unit, column, seeds, point)
        if key not in self._measured:
            measurement = evaluator(unit.evaluator).measure(self, run, unit, column, seeds, point)
            self._measured[key] = replace(measurement, evaluators=(unit.evaluator,))
        return self._measured[key]

    def tasks_behind(self, cells: list[Cell]) -> dict[str, Task]:
        """Return the tasks that these cells were measured on."""
        columns = with_parts_of_averages((cell.column for cell in cells), self.plan.layout)
        tasks = {name: task for run_plan in self.runs.values() for name, task in run_plan.tasks.items()}
        return {name: task for name, task in tasks.items() if columns & task.columns.keys()}
