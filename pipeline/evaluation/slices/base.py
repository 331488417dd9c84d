"""What the evaluators of a study's `slices` share. One job scores all of a row's slices, and sums them by excerpt."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.errors import one_of, require
from pipeline.config.columns import SLICE_METRIC
from pipeline.config.merge import runs_of_slice
from pipeline.config.plans import HELD_OUT, EvaluatePlan, EvalUnit
from pipeline.config.settings import Bounds, Profile, Slice
from pipeline.evaluation.base import Evaluator, JobRequest, JobSpec, LoggedValue
from pipeline.evaluation.cells import Cell
from pipeline.evaluation.measurement import Measurement, baseline_scores, scores_of
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import Results
from pipeline.jobs.outcomes import job_keys
from pipeline.jobs.store import non_default_settings


class SliceEvaluator(Evaluator):
    has_gaps: bool  # whether it takes the slices that have a `gap`, or the others

    def check_slice(self, profile: Profile, study: str, chosen: Slice, key: str) -> None:
        raise NotImplementedError

    def in_words(self, chosen: Slice) -> str:
        """Return which tokens a slice has, and how they are read."""
        raise NotImplementedError

    def settings(self, request: JobRequest) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the job's other arguments, and what its identity holds besides the slices."""
        raise NotImplementedError

    def own(self, slices: dict[str, Slice]) -> dict[str, Slice]:
        return {name: chosen for name, chosen in slices.items() if bool(chosen.gap) == self.has_gaps}

    def check(self, profile: Profile, name: str) -> None:
        for column, chosen in self.own(profile.studies[name].slices).items():
            key = f"studies.{name}.slices.{column}"
            of_study = [run_name for run_name, run in profile.runs.items() if run.study == name]
            for run_name in chosen.runs:
                one_of(run_name, of_study, f"{key}.runs", "a run of this study")
            runs = runs_of_slice(profile, name, chosen)
            if not runs:  # Its runs are all disabled or released.
                continue
            for run_name, run in runs.items():
                require(not run.released, key, f"reads each model as it was trained, and {run_name} is released.")
            for setting in ("context", "position", "gap", "distance", "before_window"):
                if bounds := getattr(chosen, setting):
                    _check_bounds(bounds, f"{key}.{setting}", may_be_open=setting in ("distance", "before_window"))
            is_used = chosen.distance or chosen.before_window or chosen.common == Slice().common
            require(is_used, f"{key}.common", "has no effect without `distance` or `before_window`.")
            self.check_slice(profile, name, chosen, key)

    def units(self, plan: EvaluatePlan) -> list[EvalUnit]:
        if not self.own(plan.slices):
            return []
        return [EvalUnit(evaluator=self.name, kind=self.name, row=row) for row in plan.rows]

    def job_spec(self, request: JobRequest) -> JobSpec:
        slices = list(self.own(request.plan.slices).values())
        arguments, identity = self.settings(request)
        return JobSpec(
            arguments=arguments | {"slices": slices, "data": request.data} | request.training_text,
            identity=identity | {"slices": [non_default_settings(chosen) for chosen in slices]},
        )

    def fills(self, plan: EvaluatePlan, unit: EvalUnit, column: str) -> bool:
        return column in self.own(plan.slices)

    def _totals(self, plan: EvaluatePlan, column: str, folder: Path) -> pd.DataFrame:
        totals = pd.read_parquet(folder / "totals.parquet")
        return totals[totals.slice == list(self.own(plan.slices)).index(column)]

    def measure(
        self, results: Results, run: str, unit: EvalUnit, column: str, seeds: tuple[int, ...], point: int | None
    ) -> Measurement:
        plan, measured = results.runs[run], metric(SLICE_METRIC)
        folders = [results.folders(run, unit)[seed] for seed in seeds]
        tables = [self._totals(plan, column, folder) for folder in folders]
        return Measurement(
            scores=scores_of(measured, tables, "held-out text"),
            baselines=baseline_scores(measured, tables, "held-out text", "nll"),
            metric=measured,
            seeds=list(seeds),
            examples=int(tables[0].units.sum()),
            counted="tokens",
            protocol=f"{self.in_words(plan.slices[column])}; scored on {results.tasks[HELD_OUT].split}",
            remark=self.in_words(plan.slices[column]),
            flags=results.run_flags(run, unit),
            jobs=job_keys(folders),
            precisions=results.precisions(run, unit, seeds),
        )

    def notes(self, results: Results, cells: list[Cell]) -> list[str]:
        first = {cell.column: cell.measurement for cell in reversed(cells)}
        columns = dict.fromkeys(cell.column for cell in cells)
        return [f"{column}: {first[column].remark} ({first[column].examples:,} tokens)." for column in columns]

    def logged_values(self, plan: EvaluatePlan, unit: EvalUnit, folder: Path) -> Iterator[LoggedValue]:
        for column in self.own(plan.slices):
            yield LoggedValue(f"score/{column}", 0, metric(SLICE_METRIC).compute(self._totals(plan, column, folder)))


def _check_bounds(bounds: Bounds, key: str, may_be_open: bool) -> None:
    least, most = bounds
    require(least and (most or may_be_open), key, "needs two numbers, the least and the most.")
    if least and most:
        require(least <= most, key, "must have the smaller number first.")


def ends_of(bounds: Bounds) -> tuple[int, int]:
    """Return the two numbers of bounds that have an upper limit."""
    least, most = bounds
    assert least and most
    return least, most


def rare_in_words(chosen: Slice) -> str:
    return f" outside the {chosen.common} commonest" if chosen.common else ""


def last_occurred(distance: Bounds, direction: str) -> str:
    """Return a phrase such as "last occurred 9 or more tokens earlier, or never"."""
    return f"last occurred {range_in_words(distance)} tokens {direction}{'' if distance[1] else ', or never'}"


def range_in_words(bounds: Bounds) -> str:
    least, most = bounds
    if most is None:
        return f"{least} or more"
    return str(least) if least == most else f"{least} to {most}"
