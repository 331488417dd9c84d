"""From a sweep's trials to the plans and the results of its points."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.config.plans import Changes, ReportRow, SweepPlan
from pipeline.config.search_spaces import describe
from pipeline.config.tuning_results import Searches, SearchRecord, tuning_file
from pipeline.evaluation.results import Results
from pipeline.planning.sweeps import Point, point_of
from pipeline.reporting.sweeps import FinishedPoint

Tunings = dict[str, dict[str, Searches]]  # by run, and then by "pretrain" and "finetune"


def tunings_in_results(plan: SweepPlan) -> Tunings:
    """Return the tuning of the sweep's runs, as their `evaluate` stages left it."""
    tunings: Tunings = {}
    for run in plan.settings["runs"]:
        paths = {group: tuning_file(plan.folders.work / "results" / run, group) for group in ("pretrain", "finetune")}
        tunings[run] = {group: Searches.read(path) for group, path in paths.items() if path.exists()}
    return tunings


def winners_of(tunings: Tunings, run: str, group: str) -> Changes:
    return tunings[run].get(group, Searches()).chosen


def complete_trials(plan: SweepPlan, record: SearchRecord) -> dict[int, Changes]:
    """Return the run and the changed settings of each trial that has a value, by its number."""
    return {
        trial.number: {"run": plan.first_run} | trial.settings for trial in record.trials if trial.state == "complete"
    }


def trial_name(number: int) -> str:
    return f"trial-{number + 1}"


def planned_point(plan: SweepPlan, changes: Changes, tunings: Tunings) -> Point:
    """Plan a point with its run's tuned values, except those that it sets itself."""
    point, run = point_of(plan, changes), changes["run"]
    pretraining, evaluation = point.pretraining, point.evaluation
    if "pretrain" in evaluation.tuned:
        pretraining = pretraining.with_settings(
            _without_swept(winners_of(tunings, run, "pretrain"), "pretrain", changes)
        )
    if "finetune" in evaluation.tuned:
        by_task = winners_of(tunings, run, "finetune").get(point.row, {})
        chosen = {task: _without_swept(winners, "finetune", changes) for task, winners in by_task.items()}
        evaluation = evaluation.with_tuned({point.row: chosen})
    return replace(point, pretraining=pretraining, evaluation=evaluation)


def _without_swept(winners: Changes, group: str, changes: Changes) -> Changes:
    return {name: value for name, value in winners.items() if f"{group}.{name}" not in changes}


def finished_point(
    point: Point, changes: Changes, folder: Path, sources: dict[str, Any] | None = None
) -> FinishedPoint:
    """Read a point's results from `folder`, as those of a study with one run and one row."""
    name = folder.name
    rows = {point.row: ReportRow(run=name, label=describe(changes), shown=True)}
    own_data = {name: point.report.own_data[changes["run"]]} if point.report.own_data else {}
    report = point.report.model_copy(
        update={"rows": rows, "runs": [name], "fresh": [name] if point.report.fresh else [], "own_data": own_data}
    )
    return FinishedPoint(point, Results(report, folder.parent, sources))
