"""Jobs, and the store that keeps their results.

A job is one seed's pretraining, or one fine-tuning or scoring. DVC deletes a stage's outputs before it reruns the
stage. So each job is kept outside them, in a folder that is named by a hash of its inputs, and a stage only
links to the folders that it needs.
"""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel

from pipeline.common.errors import Diverged, UserError
from pipeline.common.files import flatten, fresh_folder, write_json, write_record
from pipeline.common.hashing import digest
from pipeline.common.provenance import provenance
from pipeline.config import registry
from pipeline.config.folders import store_folder
from pipeline.config.plans import EvalUnit
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.activity import JobActivity, group_of
from pipeline.jobs.outcomes import (
    DIVERGED,
    JOB_FORMAT,
    Acceptance,
    JobRecord,
    divergence,
    is_intact,
    training_precision,
    write_checksums,
)

Shard = tuple[int, int]  # its number, counted from 1, and the number of shards
WHOLE = (1, 1)


@dataclass(frozen=True)
class ProgressUpdate:
    """A progress report from a running job."""

    step: int
    steps: int
    metrics: dict[str, float] = field(default_factory=dict)
    tokens_per_second: float = 0
    note: str = ""


@dataclass(frozen=True)
class JobContext:
    """How and where a job runs. Nothing here but the precision changes its result."""

    compute: ComputeConfig = field(default_factory=ComputeConfig)
    slot: int = 0  # the number of the worker, which chooses its GPU
    send: Callable[[ProgressUpdate], None] = lambda update: None


@dataclass(frozen=True, eq=False)
class Job:
    label: str
    target: str  # "module:function". It is called with a folder to fill, a JobContext and the arguments
    arguments: dict[str, Any]
    identity: dict[str, Any]  # all that the result depends on; with no run or study names, equal work is shared
    place: str = ""  # the run and the scale that it is done for, by which `lm-ablate status` groups jobs

    @property
    def key(self) -> str:
        return digest(self.identity)

    @property
    def folder(self) -> Path:
        """The job's place in the store. It exists only once the job has finished."""
        return store_folder() / self.target.partition(":")[2] / self.key

    @property
    def work_folder(self) -> Path:
        """Where the job writes while it runs, checkpoints included."""
        return self.folder.with_suffix(".unfinished")

    @property
    def has_checkpoint(self) -> bool:
        return any(self.work_folder.glob("checkpoints/*.ckpt"))

    @property
    def done(self) -> bool:
        """Whether the store holds all of its result. A damaged job is not done."""
        return is_intact(self.folder)

    @property
    def record(self) -> JobRecord:
        """The content of its job.json. A job kept by `lm-ablate accept` has the key that it was made with there."""
        for folder in (self.folder, self.work_folder):
            with suppress(OSError, UserError):
                return JobRecord.read(folder)
        return JobRecord(job_format=JOB_FORMAT, key=self.key, label=self.label, identity=self.identity)

    def is_in(self, folder: Path) -> bool:
        """Return whether a folder outside the store, such as a stage's output, holds this job's whole result."""
        if not is_intact(folder):
            return False
        return (Acceptance.read(folder) or JobRecord.read(folder)).key == self.key

    def run(self, context: JobContext) -> str:
        """Run the job. Return a message if it diverged, which is stored too, since it would diverge again."""
        try:
            registry.load(self.target)(self.work_folder, context, **self.arguments)
        except Diverged as error:
            return str(error)
        return ""


@dataclass(frozen=True)
class JobOutput:
    """A job, and the place of its result in a stage's output. One job may have several."""

    job: Job
    seed: int
    unit: EvalUnit
    shard: Shard = WHOLE


def non_default(kind: type[BaseModel], values: dict[str, Any]) -> dict[str, Any]:
    """Return those of a group's settings that differ from their defaults, as a job's identity holds them.

    So a setting that a later release adds changes no key. For the same reason a default must never change.
    """
    changed: dict[str, Any] = {}
    for name, value in values.items():
        default = kind.model_fields[name].default
        if isinstance(default, BaseModel):
            if nested := non_default(type(default), value):
                changed[name] = nested
        elif value != default:
            is_whole_float = isinstance(value, float) and value.is_integer()
            changed[name] = int(value) if is_whole_float else value  # 1 and 1.0 must give one key
    return changed


def non_default_settings(settings: BaseModel, exclude: set[str] | None = None) -> dict[str, Any]:
    return non_default(type(settings), settings.model_dump(exclude=exclude))


def with_precision(job: Job, stated: str) -> Job:
    """Return the job that trains in the `stated` precision.

    A stated precision is part of a job's identity. `auto` is not, since only the worker knows its device.
    If the job has already run under `auto` in the stated precision, that result is reused.
    """
    if stated == "auto" or (job.done and training_precision(job.folder) == stated):
        return job
    return replace(job, identity=job.identity | {"precision": stated})


def missing_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs that the store lacks, each piece of work once."""
    distinct: dict[str, Job] = {}
    for job in jobs:
        distinct.setdefault(job.key, job)
    return [job for job in distinct.values() if not job.done]


def diverged_seeds(outputs: list[JobOutput]) -> list[str]:
    """Return a message for each finished job that diverged. Raise Diverged if all of them did."""
    jobs = [output.job for output in outputs]
    messages = [f"{job.label}: {divergence(job.folder)}" for job in jobs if divergence(job.folder)]
    if jobs and len(messages) == len(jobs):
        raise Diverged(f"{messages[0]} No other seed finished either." if len(jobs) > 1 else messages[0])
    return messages


def execute(job: Job, context: JobContext, broadcast: Callable[[bool], bool] | None = None) -> None:
    """Run a job unless it is done. Under DDP, `broadcast` tells the other ranks whether there is work to do."""
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder.with_suffix(".lock")):
        should_run = not job.done
        if broadcast:
            should_run = broadcast(should_run)
        if not should_run:
            return
        if job.folder.exists():
            shutil.rmtree(job.folder)
        record = JobRecord(
            job_format=JOB_FORMAT, key=job.key, label=job.label, identity=job.identity, provenance=provenance()
        )
        write_json(job.work_folder / "job.json", record.model_dump())
        _drop_abandoned(job)
        started = time.time()
        with JobActivity(job.key, group_of(job.place, job.target)) as activity:

            def send(update: ProgressUpdate) -> None:
                activity.advance(update.step / update.steps)
                context.send(update)

            message = job.run(replace(context, send=send))
        if message:
            fresh_folder(job.work_folder)  # the snapshots of a diverged run are of no use
            write_json(job.work_folder / "job.json", record.model_dump())
            write_record(job.work_folder / DIVERGED, {"message": message})
        write_json(job.work_folder / "timings.json", {"started": started, "ended": time.time()})
        shutil.rmtree(job.work_folder / "checkpoints", ignore_errors=True)
        write_checksums(job.work_folder)
        job.work_folder.rename(job.folder)


def _drop_abandoned(job: Job) -> None:
    """Delete the unfinished jobs that have this label and other settings.

    The newest is kept, in case the user reverts the edit.
    """
    abandoned = []
    for folder in job.folder.parent.glob("*.unfinished"):
        with suppress(OSError, UserError):  # it has just finished, or is damaged
            if folder != job.work_folder and JobRecord.read(folder).label == job.label:
                abandoned.append(((folder / "job.json").stat().st_mtime_ns, folder))
    for _, folder in sorted(abandoned)[:-1]:
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
            shutil.rmtree(folder, ignore_errors=True)


def why_not_resumed(job: Job) -> str:
    """Return why this job starts afresh, if the store has a damaged result of it or a checkpoint with its label."""
    if job.done or job.has_checkpoint:
        return ""
    if job.folder.exists():
        return f"{job.label} is done again, because a file of {job.folder} is missing or damaged."
    checkpoints = job.folder.parent.glob("*.unfinished/checkpoints/*.ckpt")
    for checkpoint in sorted(checkpoints, key=lambda path: path.stat().st_mtime, reverse=True):
        try:
            earlier = JobRecord.read(checkpoint.parents[1])
        except (OSError, UserError):
            continue
        if earlier.label == job.label:
            old, new = flatten(earlier.identity), flatten(job.identity)
            changes = [
                f"{key} was {old.get(key, 'its default')}, is {new.get(key, 'its default')}"
                for key in new | old
                if old.get(key) != new.get(key)
            ]
            return f"{job.label} starts from step 0, not from its checkpoint: {'; '.join(changes)}."
    return ""
