"""The part of a study that `lm-ablate run` is asked for with --row, --column, --seed or --missing."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.common.errors import one_of, require
from pipeline.config.columns import comparable_columns, with_parts_of_averages
from pipeline.config.plans import FRESH_SEED_OFFSET, EvaluatePlan, EvalUnit, ReportPlan
from pipeline.evaluation.base import evaluator, units_of
from pipeline.measurements.runs import MeasuredRun
from pipeline.planning.graph import Graph


@dataclass(frozen=True)
class Selection:
    """An empty list selects all. A column may also be named by its task, or be a kind of unit such as `zero-shot`."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    seeds: Sequence[int] = ()
    only_missing: bool = False  # if so, other people's measurements count too

    @property
    def is_partial(self) -> bool:
        return bool(self.rows or self.columns or self.seeds)

    def __bool__(self) -> bool:
        return self.is_partial or self.only_missing

    def check(self, graph: Graph, stages: list[str]) -> None:
        if not self.is_partial:
            return
        reports = [plan for plan in map(graph.plans.get, stages) if isinstance(plan, ReportPlan)]
        require(len(reports) == 1, "--row, --column and --seed", "need the name of one study.")
        (report,) = reports
        for row in self.rows:
            one_of(row, report.rows, "--row", f"a row of {report.study}")
        units = [unit for run in report.runs for unit in units_of(graph.stored(f"evaluate@{run}"))]
        kinds = [unit.kind for unit in units if not _is_a_cell(unit)]
        for column in self.columns:
            one_of(column, [*comparable_columns(report.tasks, report.layout), *kinds], "--column", "a column")
        for seed in self.seeds:
            require(seed in report.seeds, f"The seed {seed}", f"is not one of this profile's: {report.seeds}.")

    def work_of(self, run: MeasuredRun, report: ReportPlan) -> list[tuple[EvalUnit, int]]:
        """Return each selected unit and seed that has no measurement."""
        offset = FRESH_SEED_OFFSET if run.evaluation.run in report.fresh else 0
        columns = with_parts_of_averages(self.columns, report.layout)
        return [
            (unit, seed)
            for unit, seed in run.missing()
            if (not self.seeds or seed - offset in self.seeds)
            and (not self.rows or set(self.rows) & set(run.evaluation.rows_with(unit)))
            and (not columns or _is_in_columns(run.evaluation, unit, columns))
        ]


def _is_a_cell(unit: EvalUnit) -> bool:
    return bool(unit.row) and unit.transfer is None


def _is_in_columns(plan: EvaluatePlan, unit: EvalUnit, columns: set[str]) -> bool:
    if not _is_a_cell(unit):
        return unit.kind in columns
    return unit.task in columns or any(evaluator(unit.evaluator).fills(plan, unit, column) for column in columns)
