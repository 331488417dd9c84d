"""A sweep: each trial is one point, trained and scored with the reported seeds as a row of its study would be."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_record
from pipeline.common.hashing import digest, folder_digest
from pipeline.config.folders import store_folder
from pipeline.config.plans import Changes, ReportPlan, ReportRow, SweepPlan
from pipeline.config.sweeps import Point, describe, point_of
from pipeline.evaluation.planned import evaluation_jobs, settled, write_results
from pipeline.reporting.results import Results
from pipeline.reporting.sweeps import measure_point
from pipeline.training.planned import pretraining_jobs, with_tuned
from pipeline.tuning.search import Impossible, Report, Search
from pipeline.tuning.work import compute_of, work


def _own(group: str, changes: Changes) -> Changes:
    return {name.partition(".")[2]: value for name, value in changes.items() if name.startswith(f"{group}.")}


def _evaluate(plan: SweepPlan, point: Point, changes: Changes, folder: Path) -> None:
    """A point has its run's tuned values, but for those that it sets itself."""
    pretraining = with_tuned(point.pretraining)
    config = pretraining.pretrain.model_copy(
        update=point.pretraining.pretrain.model_dump(include=set(_own("pretrain", changes)))
    )
    models = work(plan, pretraining_jobs(pretraining.model_copy(update={"pretrain": config})), pretraining.threads)
    evaluation = settled(point.evaluation, models[pretraining.seeds[0]])
    row, own = evaluation.rows[point.row], _own("finetune", changes)
    chosen = {task: {key: v for key, v in each.items() if key not in own} for task, each in row.chosen.items()}
    evaluation = evaluation.model_copy(update={"rows": {point.row: row.model_copy(update={"chosen": chosen})}})
    placed = evaluation_jobs(evaluation, models, plan.folders / "tasks")
    work(plan, placed, evaluation.threads)
    write_results(evaluation, models, placed, folder)


def _changes(plan: SweepPlan, settings: Changes) -> Changes:
    run = plan.sweep.run if isinstance(plan.sweep.run, str) else plan.sweep.run[0]
    return {"run": run} | settings


def _results(point: Point, name: str, label: str, folder: Path) -> Results:
    rows = {point.row: ReportRow(run=name, label=label, shown=True)}
    fresh = [name] * bool(point.report.fresh)
    report: ReportPlan = point.report.model_copy(update={"rows": rows, "runs": [name], "fresh": fresh})
    return Results(report, folder)


def search(plan: SweepPlan) -> dict[str, Any]:
    def objective(number: int, settings: Changes, report: Report) -> float:
        changes = _changes(plan, settings)
        try:
            point = point_of(plan, changes)
        except UserError as error:
            raise Impossible(str(error)) from None
        with TemporaryDirectory(dir=store_folder()) as folder:
            _evaluate(plan, point, changes, Path(folder, "point"))
            return measure_point(_results(point, "point", "", Path(folder)), point).summary()[0]

    first = point_of(plan, _changes(plan, plan.points[0] if plan.points else {}))
    store_folder().mkdir(parents=True, exist_ok=True)
    inputs = [folder_digest(plan.folders / name) for name in ("tokenizer", "tokens", "tasks")]
    tuned = [
        read_json(plan.folders.tuned(run, g))["chosen"] for run in plan.settings["runs"] for g in first.evaluation.tuned
    ]
    identity = digest(plan.model_dump(include={"settings", "code"}), first.column, _changes(plan, {}), inputs, tuned)
    metric = next(
        (t.columns[first.column].metric for t in first.report.tasks.values() if first.column in t.columns), ""
    )
    lower = first.column in first.evaluation.perplexities or metric in ("loss", "perplexity", "bits")
    found = Search(
        f"{plan.profile} sweep {plan.name}",
        identity,
        first.column,
        not lower,
        plan.space,
        plan.sweep.trials,
        plan.points,
    )
    return found.run(objective, compute_of(plan).storage, plan.study)


def collect(plan: SweepPlan, record: dict[str, Any], folder: Path) -> dict[int, tuple[Point, Results]]:
    """Write the results of the trials that are complete. What another worker kept in another store is made again."""
    found = {}
    for trial in (trial for trial in record["trials"] if trial["state"] == "complete"):
        changes, name = _changes(plan, trial["settings"]), f"trial-{trial['number'] + 1}"
        _evaluate(plan, point := point_of(plan, changes), changes, folder / name)
        found[trial["number"]] = point, _results(point, name, describe(changes), folder)
    write_record(folder / "trials.json", {"searches": [record]})
    return found
