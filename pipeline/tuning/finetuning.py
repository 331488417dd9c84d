"""Tune fine-tuning for each row and task, on a fifth of the task's training data and with seeds of its own."""

from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import pandas as pd

from pipeline.common.errors import require
from pipeline.config.plans import Changes, EvaluatePlan, FinetuneTuningPlan, PretrainPlan, RowPlan
from pipeline.config.search_spaces import every_point
from pipeline.config.settings import ZeroShotConfig
from pipeline.config.tuning_results import Searches
from pipeline.data.tasks.examples import hold_out, read_examples, write_examples
from pipeline.evaluation.jobs_of_plan import evaluation_jobs, with_inputs_read
from pipeline.evaluation.metrics import metric_of
from pipeline.jobs.outcomes import seconds_by_key
from pipeline.jobs.pool import JobRunner
from pipeline.jobs.store import JobOutput
from pipeline.planning.tuning import TUNING_SEEDS
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.search import ReportValue, Search
from pipeline.tuning.trials import run_trial
from pipeline.tuning.widening import run_and_widen


def tune_finetuning(
    plan: EvaluatePlan, tuning: FinetuneTuningPlan, pretraining: PretrainPlan, runner: JobRunner
) -> Searches:
    """`pretraining` is the plan of the model that every trial fine-tunes."""
    outcome = Searches()
    wanted = [(name, task) for name, row in plan.rows.items() for task in row.tasks if task in tuning.tasks]
    if not wanted:
        return outcome
    (model,) = run_trial(runner, pretraining_jobs(pretraining)).values()
    outcome.seconds |= seconds_by_key([model])
    plan = with_inputs_read(plan, {TUNING_SEEDS[0]: model})
    for row, task in wanted:
        rows = {row: RowPlan(finetune=plan.rows[row].finetune, tasks=[task])}
        one_task = plan.model_copy(update={"rows": rows, "zero_shot": ZeroShotConfig(), "columns": [], "slices": {}})
        with TemporaryDirectory() as tasks:
            _hold_out_training_data(
                plan.folders.work / "tasks" / task, Path(tasks, task), plan.tasks[task].unanswerable
            )
            _tune_one_task(one_task, tuning, model, Path(tasks), runner, outcome)
    return outcome


def _hold_out_training_data(source: Path, target: Path, unanswerable: bool) -> None:
    target.mkdir()
    train, test = hold_out(read_examples(source / "train.parquet"), "tuning")
    least = 3 if unanswerable else 1  # two groups go on choosing the no-answer threshold
    has_enough = len({example.group for example in train}) >= least
    require(has_enough, f"The task {source.name}", "has too little training data to tune on.")
    write_examples(train, target / "train.parquet")
    write_examples(test, target / "test.parquet")


def _tune_one_task(
    plan: EvaluatePlan, tuning: FinetuneTuningPlan, model: Path, tasks: Path, runner: JobRunner, outcome: Searches
) -> None:
    """Search for the plan's one row and task, and add the result to `outcome`."""
    ((row, row_plan),) = plan.rows.items()
    (task,) = row_plan.tasks
    column = plan.tasks[task].main_column
    spec = plan.tasks[task].columns[column]
    metric = metric_of(spec)

    def jobs_of(changes: Changes) -> list[JobOutput]:
        return evaluation_jobs(plan.with_tuned({row: {task: changes}}), dict.fromkeys(TUNING_SEEDS, model), tasks)

    def mean_score(changes: Changes, runner: JobRunner, report: ReportValue) -> float:
        """A trial is the mean of two seeds, and may be pruned after the first."""
        scores: list[float] = []
        for output in jobs_of(changes):
            if scores:
                report(len(scores), mean(scores))
            run_trial(runner, [output])
            scores.append(metric.compute(pd.read_parquet(output.job.folder / "predictions.parquet")))
        return mean(scores)

    search = Search(
        title=f"{plan.profile} {plan.study} {row} {task}{plan.at_scale}",
        identity=[jobs_of(dict.fromkeys(tuning.space))[0].job.identity, tuning.code, spec.metric, spec.options],
        objective=mean_score,
        metric=column,
        maximise=metric.higher_is_better,
        space=tuning.space,
        trials=tuning.trials,
        points=every_point(tuning.space, tuning.trials),
    )
    record = run_and_widen(search, plan, runner)
    outcome.searches.append(record.model_copy(update={"row": row, "task": task}))
    outcome.chosen.setdefault(row, {})[task] = record.best.settings
    outcome.seconds |= seconds_by_key(
        output.job.folder for trial in record.trials for output in jobs_of(trial.settings)
    )
