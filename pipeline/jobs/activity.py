"""What a run and its jobs say of themselves while they work. It is kept in small files, which any process can read."""

import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from pipeline.common.errors import UserError
from pipeline.common.files import fresh_folder, read_json, write_json
from pipeline.common.processes import has_exited, local_pid, owner
from pipeline.config.folders import store_folder

WRITE_SECONDS = 1  # between two writes of a job's progress
SILENT_SECONDS = 3600  # a job on another machine that has said nothing for so long is taken to have died


def _folder() -> Path:
    return store_folder() / "activity"


def group_of(place: str, target: str) -> str:
    """Jobs of one run, scale and function take about equally long."""
    return f"{place} {target.partition(':')[2]}"


@dataclass
class JobActivity:
    """A job's progress. As a context, it writes its own file."""

    key: str
    group: str
    owner: str = ""
    started: float = 0
    updated: float = 0
    first_share: float | None = None  # where it started, which is above 0 if it has resumed
    share: float = 0
    state: Literal["running", "done", "stopped"] = "running"

    def __enter__(self) -> Self:
        self.owner, self.started = owner(os.getpid()), time.time()
        self._write()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if error_type:
            self.state = "stopped"
        else:
            self.state, self.share = "done", 1
        self._write()

    def advance(self, share: float) -> None:
        self.share = share
        if self.first_share is None:
            self.first_share = share
        if time.time() - self.updated >= WRITE_SECONDS:
            self._write()

    def _write(self) -> None:
        self.updated = time.time()
        with suppress(OSError):  # it must not fail the job
            write_json(_folder() / "jobs" / f"{self.key}.json", asdict(self))

    @property
    def is_running(self) -> bool:
        if self.state != "running" or has_exited(self.owner):
            return False
        return local_pid(self.owner) is not None or time.time() - self.updated < SILENT_SECONDS


@dataclass(frozen=True)
class Expected:
    """Some jobs that a stage has to do."""

    stage: str
    group: str
    jobs: int
    flops: float  # of each
    side_by_side: int  # how many of them can run at once


@dataclass
class RunActivity:
    """One `lm-ablate run` or `dvc repro`, as it was planned."""

    profile: str
    targets: list[str]  # the stages that were asked for
    expected: list[Expected]
    stage_seconds: dict[str, float]  # for each stale stage, its time outside its jobs
    done_before: int  # the jobs of these stages that were done already
    seconds_per_flop: float  # what is assumed until a job has been timed
    owner: str = ""
    started: float = field(default_factory=time.time)

    def begin(self, pid: int) -> None:
        """Forget the last run, apart from any job that is still at work."""
        for job in job_activities():
            if not job.is_running:
                (_folder() / "jobs" / f"{job.key}.json").unlink(missing_ok=True)
        fresh_folder(_folder() / "stages")
        self.owner = owner(pid)
        write_json(_folder() / "run.json", asdict(self))

    def end(self) -> None:
        self.owner = ""
        write_json(_folder() / "run.json", asdict(self))

    @property
    def is_running(self) -> bool:
        return bool(self.owner) and not has_exited(self.owner)

    @classmethod
    def last(cls) -> Self | None:
        with suppress(OSError, UserError, TypeError, KeyError):
            record = read_json(_folder() / "run.json")
            return cls(**record | {"expected": [Expected(**entry) for entry in record["expected"]]})
        return None


def job_activities() -> list[JobActivity]:
    jobs = []
    for path in _folder().glob("jobs/*.json"):
        with suppress(OSError, UserError, TypeError):  # a new run has just removed it
            jobs.append(JobActivity(**read_json(path)))
    return jobs


def mark_stage(stage: str, state: Literal["filled", "ended"]) -> None:
    """Note that the store holds a stage's jobs, or that the stage has ended."""
    with suppress(OSError):
        (_folder() / "stages" / f"{stage}.{state}").touch()


def marked_stages(state: Literal["filled", "ended"]) -> dict[str, float]:
    """Return the time of each mark, by its stage."""
    with suppress(OSError):
        return {path.stem: path.stat().st_mtime for path in _folder().glob(f"stages/*.{state}")}
    return {}
