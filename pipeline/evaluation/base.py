"""The `Evaluator` record: all that the planner, the estimate, MLflow and the report know of a kind of measurement.

An evaluator's own module needs no torch. The work is done by its `job`, a function that a worker imports.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from pipeline.config import registry
from pipeline.config.plans import EvaluatePlan, EvalUnit
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import Profile
from pipeline.config.sizes import DataSizes
from pipeline.evaluation.measurement import Measurement, scores_of
from pipeline.evaluation.metrics import metric
from pipeline.jobs.outcomes import job_keys

if TYPE_CHECKING:
    from pipeline.evaluation.cells import Cell
    from pipeline.evaluation.results import Results


class JobRequest(NamedTuple):
    plan: EvaluatePlan
    unit: EvalUnit
    seed: int
    pretrained: Pretrained
    data: Path  # the folder of the unit's task, or else that of the held-out text

    @property
    def training_text(self) -> dict[str, Any]:
        """The arguments with which a job can fit the bigram baseline. A released model has none.

        They need not be in the job's identity, because the weights follow from them.
        """
        if self.plan.released:
            return {}
        return {"tokens": self.plan.folders.training_data(self.plan.own_data)["tokens"].resolve(), "seed": self.seed}


@dataclass(frozen=True)
class JobSpec:
    """What is particular to one job. Every job also gets `model`, `threads` and `pretrained`, its seed's folder."""

    arguments: dict[str, Any]
    # All that its result depends on besides the model, its weights, the data and the code, as JSON values
    identity: dict[str, Any] = field(default_factory=dict)
    trains: bool = False  # if so, its result depends on `compute.precision`
    shards: int = 1  # if more, each is a job that also gets `shard=(number, shards)`, and their predictions are joined


class Cost(NamedTuple):
    """The tokens that one job puts through the model."""

    trained: float = 0
    scored: float = 0


class LoggedValue(NamedTuple):
    """One point of an MLflow metric."""

    key: str
    step: int
    value: float


class Evaluator:
    """By default, an evaluator fills the `columns` that a study asks for, with one job for each row and seed.

    That job writes predictions.parquet, with what the columns' metrics read and with each example's `group`.
    """

    job: str  # "module:function"
    columns: dict[str, str] = {}  # column name: metric name
    runs_alone = False  # its jobs measure time, so nothing may run beside them
    files_not_reported: tuple[str, ...] = ()  # its jobs' files that no report reads, and no measurement keeps

    def __init__(self, name: str) -> None:
        self.name = name

    # Planning

    def check(self, profile: Profile, name: str) -> None:
        """Raise UserError if the study of this name asks this evaluator for something that cannot work."""

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        """Return what is measured for each seed of a run."""
        if not self.columns.keys() & set(plan.columns):
            return []
        return [EvalUnit(evaluator=self.name, kind=self.name, row=row) for row in plan.rows]

    def other_code(self, objective: str) -> list[str]:
        """Return what the job loads by name besides the model, as "module:attribute". `objective` is the model's."""
        return []

    def job_spec(self, request: JobRequest) -> JobSpec:
        return JobSpec({"data": request.data})

    def cost(self, plan: EvaluatePlan, unit: EvalUnit, sizes: DataSizes) -> Cost:
        return Cost(scored=sizes.held_out_tokens)

    # Reading its results

    def fills(self, plan: EvaluatePlan, unit: EvalUnit, column: str) -> bool:
        """Return whether a unit's results give a figure for this column."""
        return column in self.columns

    def measure(
        self, results: Results, run: str, unit: EvalUnit, column: str, seeds: tuple[int, ...], point: int | None
    ) -> Measurement:
        """Return a column's figure over these seeds. `point` picks one step or length, if the unit has several."""
        folders = [results.folders(run, unit)[seed] for seed in seeds]
        tables = [pd.read_parquet(folder / "predictions.parquet") for folder in folders]
        return Measurement(
            scores=scores_of(metric(self.columns[column]), tables, self.name),
            metric=metric(self.columns[column]),
            seeds=list(seeds),
            examples=len(tables[0]),
            protocol=f"measured by the evaluator {self.name}",
            flags=results.run_flags(run, unit),
            jobs=job_keys(folders),
            precisions=results.precisions(run, unit, seeds),
        )

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        """Return the footnotes for those cells of a table that this evaluator measured."""
        return []

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        """Yield what MLflow shows of one finished job."""
        predictions = pd.read_parquet(folder / "predictions.parquet")
        for column in plan.columns:
            if column in self.columns:
                yield LoggedValue(f"score/{column}", 0, metric(self.columns[column]).compute(predictions))

    def logged_progress(self, unit: EvalUnit, step: int, metrics: dict[str, float]) -> list[LoggedValue]:
        """Return what MLflow shows of a progress update, while a job is under way."""
        return []

    def logged_settings(self, plan: EvaluatePlan, unit: EvalUnit) -> dict[str, Any]:
        """Return the settings that a unit uses, by dotted key, for MLflow's parameters."""
        return {}


def evaluator(name: str) -> Evaluator:
    return registry.record("EVALUATORS", name)(name)


def evaluators() -> list[Evaluator]:
    return [evaluator(name) for name in registry.modules("EVALUATORS")]


def units_of(plan: EvaluatePlan) -> list[EvalUnit]:
    """Return all that is measured for each seed of a run."""
    return [unit for known in evaluators() for unit in known.units(plan)]
