"""Do a run's missing jobs. The stages, `lm-ablate run` and `lm-ablate join` all work through this."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.config.tuning_results import Searches
from pipeline.evaluation.base import evaluator
from pipeline.evaluation.jobs_of_plan import Models, evaluation_jobs, with_inputs_read
from pipeline.jobs.pool import Pool
from pipeline.jobs.progress import Progress
from pipeline.jobs.store import JobOutput, diverged_seeds, missing_jobs, why_not_resumed
from pipeline.launch import dvc
from pipeline.measurements.recorder import Recorder
from pipeline.tracking.client import is_in_use
from pipeline.tracking.live import tracking
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.stored import finetuning_tuning, pretraining_tuning

TUNING = "tuning.json"  # beside the seeds' folders, in the output of a `pretrain` stage


@dataclass(frozen=True)
class PretrainedRun:
    plan: PretrainPlan  # with the winners of tuning
    models: Models
    tuning: Searches

    @classmethod
    def from_output(cls, plan: PretrainPlan) -> "PretrainedRun":
        """Read what the run's `pretrain` stage left. That is there without a store too, as after `dvc pull`."""
        folder = plan.folders.work / "models" / plan.place
        tuning = Searches.read(folder / TUNING) if (folder / TUNING).exists() else Searches()
        return cls(plan.with_settings(tuning.chosen), {seed: folder / f"seed-{seed}" for seed in plan.seeds}, tuning)


@dataclass(frozen=True)
class EvaluatedRun:
    plan: EvaluatePlan  # with the winners of tuning, and with what was read of the tasks and the model
    outputs: list[JobOutput]
    tuning: Searches


def pretrain_run(plan: PretrainPlan, evaluation: EvaluatePlan, pool: Pool, recorder: Recorder) -> PretrainedRun:
    """Tune the run if its study asks for that, and pretrain each seed. `evaluation` only names the runs in MLflow."""
    tuning = pretraining_tuning(plan, pool)
    tuned = plan.with_settings(tuning.chosen)
    if plan.tuning:
        recorder.keep_searches(
            recorder.data.pretraining_tuning(plan), f"{plan.run}{plan.at_scale} pretraining tuning", tuning
        )
    outputs = pretraining_jobs(tuned)
    recording = recorder.pretraining(tuned, outputs)
    jobs = [output.job for output in outputs]
    progress = progress_of(f"Pretraining {plan.run}{plan.at_scale}", outputs)
    if missing_jobs(jobs):
        with tracking(evaluation, outputs, {}) as tracker:
            pool.run(jobs, [progress, tracker, recording])
    warn_of_diverged_seeds(outputs)
    return PretrainedRun(tuned, {output.seed: output.job.folder for output in outputs}, tuning)


def tune_and_list_jobs(plan: EvaluatePlan, pretrained: PretrainedRun, pool: Pool | None) -> EvaluatedRun:
    """Tune the fine-tuning if the study asks for that, and return the jobs that are then to be done."""
    tuning = finetuning_tuning(plan, pretrained.tuning, pool)
    plan = with_inputs_read(plan, pretrained.models).with_tuned(tuning.chosen)
    return EvaluatedRun(plan, evaluation_jobs(plan, pretrained.models, plan.folders.work / "tasks"), tuning)


def evaluate_run(
    plan: EvaluatePlan,
    pretrained: PretrainedRun,
    pool: Pool,
    recorder: Recorder,
    exclusive_machine: bool = True,
) -> EvaluatedRun:
    """Do a run's evaluations. Without `exclusive_machine`, those that measure time are left out."""
    run = tune_and_list_jobs(plan, pretrained, pool)
    if plan.tuning:
        identity = recorder.data.finetuning_tuning(plan, pretrained.tuning)
        recorder.keep_searches(identity, f"{plan.run}{plan.at_scale} fine-tuning tuning", run.tuning)
    recording = recorder.evaluation(pretrained.plan, run.plan, pretrained.models, run.outputs)
    timed = [output for output in run.outputs if evaluator(output.unit.evaluator).runs_alone]
    wanted = run.outputs if exclusive_machine else [output for output in run.outputs if output not in timed]
    progress = progress_of(f"Evaluating {plan.run}{plan.at_scale}", wanted)
    # `lm-ablate run` logs the jobs that it does. Importing MLflow again would take most of the stage's time.
    is_logged = dvc.is_under_run() and is_in_use() and not missing_jobs([output.job for output in wanted])
    if exclusive_machine:
        for output in timed:  # one at a time, and before MLflow's thread has started
            pool.run([output.job], [progress, recording])
    if not is_logged:
        with tracking(run.plan, run.outputs, pretrained.models) as tracker:
            pool.run([output.job for output in wanted], [progress, recording, tracker])
    warn_of_diverged_seeds(wanted)
    return run


def progress_of(title: str, outputs: list[JobOutput]) -> Progress:
    jobs = [output.job for output in outputs]
    for reason in filter(None, map(why_not_resumed, jobs)):
        print(reason, file=sys.stderr)
    return Progress(title, len({job.key for job in jobs}), len(missing_jobs(jobs)))


def warn_of_diverged_seeds(outputs: list[JobOutput]) -> None:
    for message in diverged_seeds(outputs):
        print(f"warning: {message} The report leaves this seed out, and withholds its claims.", file=sys.stderr)


def stored_models(plan: PretrainPlan, tuning: Searches) -> dict[int, Path]:
    """Return the folder of each seed that is pretrained already, in the stage's output or else in the store."""
    in_output = PretrainedRun.from_output(plan).models
    models = {}
    for output in pretraining_jobs(plan.with_settings(tuning.chosen)):
        if output.job.is_in(in_output[output.seed]):
            models[output.seed] = in_output[output.seed]
        elif output.job.done:
            models[output.seed] = output.job.folder
    return models
