"""The jobs that a pretraining plan asks for: one for each seed."""

from pipeline.common.files import user_path
from pipeline.common.hashing import folder_digest
from pipeline.config.folders import workspace_root
from pipeline.config.plans import PRETRAINING, PretrainPlan
from pipeline.jobs.store import Job, JobOutput, non_default_settings, with_precision

PRETRAIN_JOB = "pipeline.training.pretrain:pretrain"
RELEASED_JOB = "pipeline.hf.released:released"  # takes the place of pretraining


def pretraining_jobs(plan: PretrainPlan, point: str = "") -> list[JobOutput]:
    """If the run is tuned, the plan must already have the winning settings.

    `point` describes a point of a sweep or a trial. It keeps their labels apart, and with them their checkpoints.
    """
    if plan.released:
        return _released_jobs(plan)
    inputs = {name: folder.resolve() for name, folder in plan.folders.training_data(plan.own_data).items()}
    arguments = {"model": plan.model, "config": plan.pretrain, "threads": plan.threads, **inputs}
    identity = {
        "model": non_default_settings(plan.model),
        "pretrain": non_default_settings(plan.pretrain),
        "threads": plan.threads,
        "code": plan.job_code,
        **{name: folder_digest(folder, subfolders=False) for name, folder in inputs.items()},
    }
    if plan.fingerprint:
        identity["plugin files"] = plan.fingerprint
    outputs = []
    for seed in plan.seeds:
        label = f"{plan.profile} {plan.run} seed {seed}{plan.at_scale}"
        if point:
            label += f" ({point})"
        job = Job(label, PRETRAIN_JOB, arguments | {"seed": seed}, identity | {"seed": seed}, plan.place)
        outputs.append(JobOutput(with_precision(job, plan.precision), seed, PRETRAINING))
    return outputs


def _released_jobs(plan: PretrainPlan) -> list[JobOutput]:
    """All seeds share one job, and differ in fine-tuning alone."""
    folder, family = workspace_root() / user_path(plan.released), plan.model.family
    arguments = {"name": str(folder) if folder.exists() else plan.released, "family": family}
    identity = {"released": plan.released, "fingerprint": plan.fingerprint, "code": plan.job_code, "family": family}
    job = Job(plan.run, RELEASED_JOB, arguments, identity, plan.place)
    return [JobOutput(job, seed, PRETRAINING) for seed in plan.seeds]
