"""Tune a run's pretraining by its loss on the validation documents, with a seed that no table reports."""

from dataclasses import dataclass
from typing import Any

from pipeline.common.files import read_json
from pipeline.config.plans import Changes, TunePlan
from pipeline.config.spaces import every_point
from pipeline.reporting.compute import seconds_of
from pipeline.reporting.tuning import best_trial
from pipeline.training.jobs import Job, Placed, Update
from pipeline.training.planned import pretraining_jobs
from pipeline.tuning.search import Report, Search
from pipeline.tuning.work import compute_of, work


@dataclass(frozen=True)
class Watcher:
    report: Report

    def updated(self, job: Job, update: Update) -> None:
        if "held_out_loss" in update.metrics and 0 < update.step < update.steps:
            self.report(update.step, update.metrics["held_out_loss"])

    def finished(self, job: Job) -> None:
        pass


def tune(plan: TunePlan) -> dict[str, Any]:
    base, steps = plan.pretraining, plan.pretraining.pretrain.steps

    def jobs(changes: Changes) -> list[Placed]:
        return pretraining_jobs(base.model_copy(update={"pretrain": base.pretrain.model_copy(update=changes)}))

    def objective(number: int, changes: Changes, report: Report) -> float:
        (placed,), watcher = jobs(changes), Watcher(report)
        work(plan, [placed], base.threads, [watcher])
        summary = read_json(placed.job.folder / "pretraining.json")
        for line in summary["history"]:  # a job that the store held is judged as one that ran
            watcher.updated(placed.job, Update(line["step"], steps, line))
        return summary["held_out_loss"]

    identity = [jobs(dict.fromkeys(plan.space))[0].job.identity, plan.code]  # the stated values have no part
    title = f"{plan.profile} {plan.run} pretraining"
    points = every_point(plan.space, plan.trials)
    search = Search(title, identity, "held-out loss", False, plan.space, plan.trials, points, patience=steps // 2)
    record = search.run(objective, compute_of(plan).storage, plan.study)
    timings = seconds_of(each.job.folder for trial in record["trials"] for each in jobs(trial["settings"]))
    searches = [record | {"row": "", "task": ""}]
    return {"chosen": best_trial(record)["settings"], "searches": searches, "timings": timings}
