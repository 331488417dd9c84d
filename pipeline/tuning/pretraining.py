"""Tune a run's pretraining by its loss on the validation documents, with a seed that no table reports."""

from dataclasses import dataclass

from pipeline.config.plans import Changes, PretrainPlan, TuningPlan
from pipeline.config.pretrained import Pretrained
from pipeline.config.search_spaces import describe, every_point
from pipeline.config.tuning_results import Searches
from pipeline.jobs.outcomes import seconds_by_key
from pipeline.jobs.pool import JobRunner
from pipeline.jobs.store import Job, JobOutput, ProgressUpdate
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.search import ReportValue, Search
from pipeline.tuning.trials import run_trial
from pipeline.tuning.widening import run_and_widen


@dataclass(frozen=True)
class Pruner:
    """Passes each held-out loss on to Optuna, which may then stop the trial."""

    report: ReportValue

    def updated(self, job: Job, update: ProgressUpdate) -> None:
        if "held_out_loss" in update.metrics and 0 < update.step < update.steps:
            self.report(update.step, update.metrics["held_out_loss"])

    def finished(self, job: Job) -> None:
        pass


def tune_pretraining(plan: PretrainPlan, tuning: TuningPlan, runner: JobRunner) -> Searches:
    """`plan` is that of one trial's model."""
    steps = plan.pretrain.steps

    def job_of(changes: Changes) -> JobOutput:
        return pretraining_jobs(plan.with_settings(changes), describe(changes))[0]

    def held_out_loss(changes: Changes, runner: JobRunner, report: ReportValue) -> float:
        output, pruner = job_of(changes), Pruner(report)
        run_trial(runner, [output], [pruner])
        record = Pretrained.read(output.job.folder)
        for line in record.history:  # a job that the store held is judged as one that has just run
            pruner.updated(output.job, ProgressUpdate(line["step"], steps, line))
        return record.held_out_loss

    search = Search(
        title=f"{plan.profile} {plan.run}{plan.at_scale} pretraining",
        identity=[job_of(dict.fromkeys(tuning.space)).job.identity, tuning.code],  # without the stated values
        objective=held_out_loss,
        metric="held-out loss",
        maximise=False,
        space=tuning.space,
        trials=tuning.trials,
        points=every_point(tuning.space, tuning.trials),
        first_prunable_step=steps // 2,
    )
    record = run_and_widen(search, plan, runner)
    seconds = seconds_by_key(job_of(trial.settings).job.folder for trial in record.trials)
    return Searches(searches=[record], chosen=record.best.settings, seconds=seconds)
