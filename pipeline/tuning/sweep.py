"""Run a sweep. Each trial is one point, which is trained and scored with the reported seeds as a row would be."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.common.errors import Diverged, UserError
from pipeline.common.files import fresh_folder, write_json
from pipeline.common.hashing import digest, folder_digest
from pipeline.config.columns import column_metrics
from pipeline.config.folders import store_folder
from pipeline.config.plans import Changes, SweepPlan
from pipeline.config.search_spaces import describe
from pipeline.config.tuning_results import Searches, SearchRecord
from pipeline.evaluation.jobs_of_plan import evaluation_jobs, with_inputs_read, write_results
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.results import NotMeasured
from pipeline.jobs.pool import JobRunner
from pipeline.measurements.recorder import Recorder
from pipeline.planning.sweeps import Point, point_of
from pipeline.reporting.sweeps import FinishedPoint, measure_point
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.points import (
    Tunings,
    complete_trials,
    finished_point,
    planned_point,
    trial_name,
    tunings_in_results,
    winners_of,
)
from pipeline.tuning.search import Impossible, ReportValue, Search
from pipeline.tuning.trials import run_trial

# Trains and scores a point as far as that is needed, and writes its results into a folder. The text describes it.
PointWriter = Callable[[Point, str, Path, JobRunner], None]


def search(plan: SweepPlan, runner: JobRunner, recorder: Recorder | None = None) -> SearchRecord:
    write_point = partial(_write_from_store, recorder or Recorder.of_stage(plan))
    return search_with(plan, runner, tunings_in_results(plan), write_point)


def search_with(plan: SweepPlan, runner: JobRunner, tunings: Tunings, write_point: PointWriter) -> SearchRecord:
    def figure(settings: Changes, runner: JobRunner, report: ReportValue) -> float:
        changes = {"run": plan.first_run} | settings
        try:
            point = planned_point(plan, changes, tunings)
        except UserError as error:
            raise Impossible(str(error)) from None
        with TemporaryDirectory(dir=store_folder()) as scratch:
            folder = Path(scratch, "point")
            write_point(point, describe(changes), folder, runner)
            try:
                return measure_point(finished_point(point, changes, folder)).summary()[0]
            except NotMeasured as error:  # every seed diverged on one of the tasks of an average
                raise Diverged(str(error)) from None

    store_folder().mkdir(parents=True, exist_ok=True)
    first = point_of(plan, plan.points[0] if plan.points else {"run": plan.first_run})
    inputs = [folder_digest(plan.folders.work / name) for name in ("tokenizer", "tokens", "tasks")]
    winners = [winners_of(tunings, run, group) for run in plan.settings["runs"] for group in first.evaluation.tuned]
    settings = plan.model_dump(include={"settings", "code", "fingerprint"})
    metric_name = column_metrics(first.report.tasks, first.report.layout)[first.column]
    return Search(
        title=f"{plan.profile} sweep {plan.name}",
        identity=digest(settings, first.column, plan.sweep.run, inputs, winners),
        objective=figure,
        metric=first.column,
        maximise=metric(metric_name).higher_is_better,
        space=plan.space,
        trials=plan.sweep.trials,
        points=plan.points,
    ).run(plan, runner)


def collect(plan: SweepPlan, record: SearchRecord, folder: Path, runner: JobRunner) -> dict[int, FinishedPoint]:
    """Write the results of the complete trials. Jobs that another worker kept in another store are done again."""
    recorder, tunings = Recorder.of_stage(plan), tunings_in_results(plan)
    finished = {}
    for number, changes in complete_trials(plan, record).items():
        point = planned_point(plan, changes, tunings)
        _write_from_store(recorder, point, describe(changes), folder / trial_name(number), runner)
        finished[number] = finished_point(point, changes, folder / trial_name(number))
    searches = Searches(searches=[record])
    write_json(folder / "trials.json", searches.model_dump())
    recorder.keep_searches(recorder.data.sweep(plan), f"sweep {plan.name}", searches)
    return finished


def _write_from_store(recorder: Recorder, point: Point, description: str, folder: Path, runner: JobRunner) -> None:
    outputs = pretraining_jobs(point.pretraining, description)
    models = run_trial(runner, outputs, [recorder.pretraining(point.pretraining, outputs)])
    evaluation = with_inputs_read(point.evaluation, models)
    outputs = evaluation_jobs(evaluation, models, evaluation.folders.work / "tasks")
    run_trial(runner, outputs, [recorder.evaluation(point.pretraining, evaluation, models, outputs)])
    write_results(evaluation, models, outputs, fresh_folder(folder))
