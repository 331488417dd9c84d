"""Jobs, and the store that keeps their results.

DVC deletes a stage's outputs before it reruns. So each seed and each fine-tuning is kept outside them, in a
folder named by all that it depends on, and a stage only links to the folders that it needs.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from filelock import FileLock, Timeout

from pipeline.common.files import FORMAT, flatten, read_json, write_json
from pipeline.common.hashing import digest
from pipeline.common.provenance import provenance
from pipeline.config.folders import store_folder
from pipeline.config.plans import Part
from pipeline.config.settings import Compute


@dataclass(frozen=True)
class Update:
    """What a job says while it works."""

    step: int
    steps: int
    metrics: dict[str, float] = field(default_factory=dict)
    tokens_per_second: float = 0
    note: str = ""


@dataclass(frozen=True)
class Context:
    compute: Compute = field(default_factory=Compute)
    slot: int = 0  # which worker this is
    send: Callable[[Update], None] = lambda update: None


@dataclass(frozen=True, eq=False)
class Job:
    label: str
    target: str  # "module:function", called with a folder to fill, a Context and the arguments
    arguments: dict[str, Any]
    identity: dict[str, Any]  # all that the result depends on; no names, so equal work is shared

    @property
    def key(self) -> str:
        return digest(self.identity)

    @property
    def folder(self) -> Path:
        """It exists only once the job has finished."""
        return store_folder() / self.target.partition(":")[2] / self.key

    @property
    def unfinished(self) -> Path:
        return self.folder.with_suffix(".unfinished")

    def run(self, context: Context) -> None:
        resolve_name(self.target)(self.unfinished, context, **self.arguments)


@dataclass(frozen=True)
class Placed:
    """A job, and the place of its result. One job may have several."""

    job: Job
    seed: int
    part: Part


def execute(job: Job, context: Context, announce: Callable[[bool], bool] = bool) -> None:
    """`announce` passes on whether there is work to do, and may tell other ranks so."""
    job.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(job.folder.with_suffix(".lock")):
        if not announce(not job.folder.exists()):
            return
        about = {"format": FORMAT, "key": job.key, "label": job.label, "identity": job.identity}
        write_json(job.unfinished / "job.json", about | {"provenance": provenance()})
        _drop_abandoned(job)
        started = time.time()
        job.run(context)
        write_json(job.unfinished / "timings.json", {"started": started, "ended": time.time()})
        shutil.rmtree(job.unfinished / "checkpoints", ignore_errors=True)
        job.unfinished.rename(job.folder)


def _drop_abandoned(job: Job) -> None:
    """Of the unfinished jobs of this name with other settings, only the latest is kept to go back to."""
    others = []
    for about in job.folder.parent.glob("*.unfinished/job.json"):
        with suppress(OSError):  # it has just finished
            if about.parent != job.unfinished and read_json(about)["label"] == job.label:
                others.append((about.stat().st_mtime_ns, about.parent))
    for _, folder in sorted(others)[:-1]:
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), blocking=False):
            shutil.rmtree(folder, ignore_errors=True)


def why_not_resumed(job: Job) -> str:
    """If this job starts afresh although a checkpoint of the same name exists: what has changed since."""
    if job.folder.exists() or any(job.unfinished.glob("checkpoints/*.ckpt")):
        return ""
    checkpoints = job.folder.parent.glob("*.unfinished/checkpoints/*.ckpt")
    for checkpoint in sorted(checkpoints, key=lambda path: path.stat().st_mtime, reverse=True):
        earlier = read_json(checkpoint.parents[1] / "job.json")
        if earlier["label"] == job.label:
            old, new = flatten(earlier["identity"]), flatten(job.identity)
            changes = [f"{key} was {old.get(key)}, is {new[key]}" for key in new if old.get(key) != new[key]]
            return f"{job.label} starts from step 0, not from its checkpoint: {'; '.join(changes)}."
    return ""
