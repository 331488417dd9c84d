"""`lm-ablate run` with --missing, --row, --column or --seed: do the jobs that have no measurement, and report.

A DVC stage is done whole or not at all, so these jobs go straight to the pool. DVC only prepares the data.
"""

import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from pipeline.common.errors import Diverged, UserError, require
from pipeline.config.plans import EvalUnit, ReportPlan, SweepPlan
from pipeline.config.search_spaces import describe
from pipeline.config.tuning_results import Searches
from pipeline.data.tasks.build import build_published_tasks
from pipeline.evaluation.base import evaluator
from pipeline.evaluation.jobs_of_plan import evaluation_jobs, with_inputs_read
from pipeline.jobs.pool import JobRunner, Observer, Pool
from pipeline.launch import dvc
from pipeline.launch.rebuild import Rebuilt, measured_points, measured_runs, rebuild
from pipeline.launch.run_jobs import progress_of, warn_of_diverged_seeds
from pipeline.measurements.files import MeasurementFolder
from pipeline.measurements.finder import Finder
from pipeline.measurements.keys import StudyData
from pipeline.measurements.recorder import Recorder
from pipeline.measurements.runs import MeasuredRun, find_run, find_searches, unpack_run
from pipeline.measurements.selection import Selection
from pipeline.planning.graph import DATA_STAGES, Graph
from pipeline.planning.planner import Planned
from pipeline.planning.sweeps import Point
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.points import complete_trials, planned_point
from pipeline.tuning.stored import finetuning_tuning, pretraining_tuning

Work = list[tuple[EvalUnit, int]]  # units, each with a seed


def finder_for(graph: Graph, plan: ReportPlan | SweepPlan, selection: Selection) -> Finder:
    data = StudyData.from_graph(graph, plan.study)
    return Finder(
        MeasurementFolder(plan.profile), data, allow_stand_ins=False, only_made_here=not selection.only_missing
    )


def run_selection(planned: Planned, stages: list[str], selection: Selection) -> Rebuilt:
    """Do the selected work of these reports and sweeps. What has finished is reported even if a job fails."""
    graph, errors = planned.graph, []
    plans = [graph.stored(stage) for stage in stages]
    with Pool(planned.profile.compute, planned.profile.threads) as pool:
        for plan in plans:
            if isinstance(plan, ReportPlan):
                errors += _complete_study(graph, plan, selection, pool)
            elif isinstance(plan, SweepPlan) and not selection.is_partial:
                try:
                    _complete_sweep(graph, plan, finder_for(graph, plan, selection), pool)
                except UserError as error:
                    errors.append(str(error))
    rebuilt = Rebuilt()
    rebuild(planned.name, stages, rebuilt, only_made_here=not selection.only_missing)
    if errors:
        raise UserError("\n".join(dict.fromkeys(errors)))
    return rebuilt


def _complete_study(graph: Graph, plan: ReportPlan, selection: Selection, pool: Pool) -> list[str]:
    """Return a message for each run that has failed."""
    finder = finder_for(graph, plan, selection)
    runs = measured_runs(graph, finder, plan.runs)
    work = {name: units for name, run in runs.items() if (units := selection.work_of(run, plan))}
    if not work:
        return []
    try:
        recorder = Recorder(finder.folder, finder.data, _prepare_data(finder.data, runs, work))
    except UserError as error:
        return [str(error)]

    def complete(name: str) -> list[Callable[[], None]]:
        run = _with_tuning(graph, name, finder, recorder, pool)
        return _complete_run(run, partial(selection.work_of, report=plan), finder, recorder, pool)

    with ThreadPoolExecutor(len(work)) as threads:
        futures = [threads.submit(complete, name) for name in work]
        try:
            errors = [_message(future.exception()) for future in futures if future.exception()]
        except BaseException:
            pool.close()  # which ends the threads
            raise
    for timed_job in [job for future in futures if not future.exception() for job in future.result()]:
        try:
            timed_job()
        except Exception as error:
            errors.append(_message(error))
    return errors


def _message(error: BaseException | None) -> str:
    return str(error) if isinstance(error, UserError) else "".join(traceback.format_exception(error))


def _prepare_data(data: StudyData, runs: dict[str, MeasuredRun], work: dict[str, Work]) -> Path:
    """Return the folder with sources.json and tasks/.

    Released models on published tasks need no corpus, and then only the tasks that are asked for are fetched.
    """
    tasks = sorted({unit.task for units in work.values() for unit, _ in units})
    plans = [runs[name].evaluation for name in work]
    are_published = all(task and data.tasks.tasks[task].source for task in tasks) and not data.tasks.own
    if are_published and all(plan.released and not plan.tuning for plan in plans):
        return build_published_tasks(data.tasks, data.download, tasks)
    return _run_data_stages(data)


def _run_data_stages(data: StudyData) -> Path:
    stages = [f"{kind}@{data.download.study}" for kind in DATA_STAGES]
    require(dvc.repro(stages), f"The data of {data.download.study}", "could not be prepared. work/run.log says why.")
    return data.download.folders.work


def _with_tuning(graph: Graph, place: str, finder: Finder, recorder: Recorder, pool: Pool) -> MeasuredRun:
    """Do the tuning of a run that has no measurement, and return the run with its winners."""
    scales = graph.scales_of(Path(place).parts[0])
    pretraining, evaluation = next(plans for plans in scales if plans[0].place == place)
    name = pretraining.run + pretraining.at_scale
    of_pretraining = Searches()
    if pretraining.tuning:
        identity = finder.data.pretraining_tuning(pretraining)
        of_pretraining = find_searches(finder, identity) or pretraining_tuning(pretraining, pool)
        if not finder.find(identity):
            recorder.keep_searches(identity, f"{name} pretraining tuning", of_pretraining)
    if evaluation.tuning and not finder.find(identity := finder.data.finetuning_tuning(evaluation, of_pretraining)):
        recorder.keep_searches(
            identity, f"{name} fine-tuning tuning", finetuning_tuning(evaluation, of_pretraining, pool)
        )
    return find_run(finder, pretraining, evaluation)


def _complete_run(
    run: MeasuredRun,
    work_of: Callable[[MeasuredRun], Work],
    finder: Finder,
    recorder: Recorder,
    runner: JobRunner,
    point: str = "",
) -> list[Callable[[], None]]:
    """Do the work, except the jobs that measure time. Return a function for each of those, to call when all is quiet.

    A seed is pretrained again if an evaluation needs its weights. Its earlier measurement then stays in use.
    """
    work = work_of(run)
    if not work:
        return []
    pretraining = run.pretraining.model_copy(update={"seeds": sorted({seed for _, seed in work})})
    outputs = pretraining_jobs(pretraining, point)
    # A released model is recorded again, because a name that is not pinned may now give another revision.
    to_record = [output for output in outputs if pretraining.released or output.seed not in run.models]
    observer = recorder.pretraining(pretraining, to_record)
    runner.run(
        [output.job for output in outputs],
        [progress_of(f"Pretraining {pretraining.run}{pretraining.at_scale}", outputs), observer],
    )
    warn_of_diverged_seeds(outputs)

    models = {output.seed: output.job.folder for output in outputs}
    plan = with_inputs_read(run.evaluation, models)
    # A released model's layers and the kind of a user's task are known only now, and they decide what units there are.
    work = work_of(replace(run, evaluation=plan, evaluations={}))
    outputs = [
        output
        for output in evaluation_jobs(plan, models, recorder.prepared / "tasks")
        if (output.unit, output.seed) in work
        and not finder.find(recorder.identity_of(pretraining, plan, models[output.seed], output))
    ]
    observers: list[Observer] = [
        progress_of(f"Evaluating {plan.run}{plan.at_scale}", outputs),
        recorder.evaluation(pretraining, plan, models, outputs),
    ]
    timed = [output.job for output in outputs if evaluator(output.unit.evaluator).runs_alone]
    runner.run([output.job for output in outputs if output.job not in timed], observers)
    warn_of_diverged_seeds(outputs)
    return [partial(runner.run, [job], observers) for job in timed]


def _complete_sweep(graph: Graph, plan: SweepPlan, finder: Finder, pool: Pool) -> None:
    from pipeline.tuning.sweep import search_with  # here, because it imports Optuna

    measured = measured_points(plan, graph, finder)
    if measured and not any(run.missing() for run in measured[1].values()):
        return
    recorder = Recorder(finder.folder, finder.data, _run_data_stages(finder.data))
    tunings = {name: _with_tuning(graph, name, finder, recorder, pool).tunings for name in plan.settings["runs"]}

    def complete(point: Point, description: str, runner: JobRunner) -> MeasuredRun:
        run = find_run(finder, point.pretraining, point.evaluation)
        _complete_run(run, MeasuredRun.missing, finder, recorder, runner, description)
        return find_run(finder, point.pretraining, point.evaluation)

    def write_point(point: Point, description: str, folder: Path, runner: JobRunner) -> None:
        if not unpack_run(complete(point, description, runner), folder):
            raise Diverged(f"every seed of {description} diverged.")

    record = measured[0] if measured else search_with(plan, pool, tunings, write_point)
    for changes in complete_trials(plan, record).values():
        complete(planned_point(plan, changes, tunings), describe(changes), pool)
    if not measured:
        recorder.keep_searches(finder.data.sweep(plan), f"sweep {plan.name}", Searches(searches=[record]))
