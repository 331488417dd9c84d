"""Tune fine-tuning for each row and task, on a fifth of the task's training data and with seeds of its own."""

from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pipeline.common.errors import require
from pipeline.config.plans import Changes, EvaluatePlan, TuneTasksPlan
from pipeline.config.spaces import every_point
from pipeline.data.examples import hold_out, read_examples, write_examples
from pipeline.evaluation.planned import evaluation_jobs, settled
from pipeline.reporting.compute import seconds_of
from pipeline.reporting.metrics import score
from pipeline.reporting.tuning import best_trial
from pipeline.training.jobs import Placed
from pipeline.training.planned import pretraining_jobs
from pipeline.tuning.search import Report, Search
from pipeline.tuning.work import compute_of, work


def tune_tasks(plan: TuneTasksPlan) -> dict[str, Any]:
    chosen: dict[str, dict[str, Changes]] = {}
    searches, timings = [], {}
    if wanted := [(name, task) for name, row in plan.evaluation.rows.items() for task in row.tasks]:
        (model,) = work(plan, pretraining_jobs(plan.pretraining), plan.pretraining.threads).values()
        evaluation, timings = settled(plan.evaluation, model), seconds_of([model])
    for row, task in wanted:
        with TemporaryDirectory() as tasks:
            _split(plan.folders / "tasks" / task, Path(tasks, task), evaluation.tasks[task].unanswerable)
            record, seconds = _search(plan, evaluation, row, task, model, Path(tasks))
        chosen.setdefault(row, {})[task] = best_trial(record)["settings"]
        searches.append(record | {"row": row, "task": task})
        timings |= seconds
    return {"chosen": chosen, "searches": searches, "timings": timings}


def _split(source: Path, target: Path, unanswerable: bool) -> None:
    target.mkdir()
    train, test = hold_out(read_examples(source / "train.parquet"), "tuning")
    enough = len({example.group for example in train}) >= (3 if unanswerable else 1)  # two go on its threshold
    require(enough, f"The task {source.name}", "has too little training data to tune on.")
    write_examples(train, target / "train.parquet")
    write_examples(test, target / "test.parquet")


def _search(
    plan: TuneTasksPlan, evaluation: EvaluatePlan, row: str, task: str, model: Path, tasks: Path
) -> tuple[dict[str, Any], dict[str, float]]:
    """Its record and its jobs' times. A trial is the mean of two seeds, and may be pruned after the first."""
    name = evaluation.tasks[task].main_column
    column = evaluation.tasks[task].columns[name].model_copy(update={"subset": ""})

    def jobs(changes: Changes) -> list[Placed]:
        own = evaluation.rows[row].model_copy(update={"tasks": [task], "chosen": {task: changes}})
        one = evaluation.model_copy(update={"rows": {row: own}})
        return evaluation_jobs(one, dict.fromkeys(evaluation.seeds, model), tasks)

    def objective(number: int, changes: Changes, report: Report) -> float:
        scores: list[float] = []
        for placed in jobs(changes):
            if scores:
                report(len(scores), mean(scores))
            work(plan, [placed], evaluation.threads)
            scores.append(score(pd.read_parquet(placed.job.folder / "predictions.parquet"), column))
        return mean(scores)

    identity = [jobs(dict.fromkeys(plan.space))[0].job.identity, plan.code, column.metric]
    title, points = f"{plan.profile} {plan.study} {row} {task}", every_point(plan.space, plan.trials)
    search = Search(title, identity, name, True, plan.space, plan.trials, points)
    record = search.run(objective, compute_of(plan).storage, plan.study)
    return record, seconds_of(each.job.folder for trial in record["trials"] for each in jobs(trial["settings"]))
