"""How far a run is: its jobs that are running, done and left, and the time left. It imports little, to be quick."""

import time
from collections import defaultdict
from dataclasses import dataclass
from statistics import mean

from pipeline.jobs.activity import JobActivity, RunActivity, job_activities, marked_stages

ENOUGH_PROGRESS = 0.2  # of one job, for a pace to be taken from it
START_UP_SECONDS = 4  # a shorter job is mostly start-up, which does not grow with its FLOPs


@dataclass(frozen=True)
class Status:
    profile: str
    active: bool  # whether a run is under way
    running: int
    done: int
    left: int  # the jobs that have not started
    seconds_left: int
    seconds_gone: int = 0
    stage: str = ""  # while no job is running, the stage that is at work

    def in_words(self) -> str:
        if not (self.active or self.running or self.left or self.seconds_left):
            return f"Up to date, with {self.done} jobs done."
        counts = f"{self.done} jobs done, {self.running} running, {self.left} left"
        if self.active:
            stage = f" (at {self.stage})" if self.stage else ""
            return f"{counts}{stage}; about {duration(max(1, self.seconds_left))} to go"
        return f"No run is under way. {counts}; `lm-ablate run` would take roughly {duration(self.seconds_left)}."


def duration(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            decimals = 1 if seconds < 10 * size else 0
            return f"{seconds / size:,.{decimals}f} {unit}"
    return f"{seconds:.0f} s"


class Paces:
    """The seconds that a job is expected to take, from the most similar jobs that have been timed."""

    def __init__(self, run: RunActivity, jobs: list[JobActivity]) -> None:
        self.assumed = run.seconds_per_flop
        self.flops = {entry.group: max(1.0, entry.flops) for entry in run.expected}
        self.timed = [job for job in jobs if job.group in self.flops and job.share > (job.first_share or 0)]

    def _measured(self, jobs: list[JobActivity]) -> float | None:
        shares = [job.share - (job.first_share or 0) for job in jobs]
        if sum(shares) < ENOUGH_PROGRESS:
            return None
        flops = sum(share * self.flops[job.group] for job, share in zip(jobs, shares, strict=True))
        return sum(job.updated - job.started for job in jobs) / flops

    @property
    def _computing(self) -> list[JobActivity]:
        """Jobs that hardly compute, such as fetching a released model, would distort a pace."""
        return [job for job in self.timed if self.flops[job.group] > 1]

    @property
    def overall(self) -> float:
        """In seconds per FLOP."""
        return self._measured(self._computing) or self.assumed

    def seconds(self, group: str) -> float:
        same_group = [job for job in self.timed if job.group == group]
        same_function = [job for job in self.timed if job.group.split()[-1] == group.split()[-1]]
        flops = self.flops.get(group, 0)
        if pace := self._measured(same_group):
            return pace * flops
        similar = same_function if self._measured(same_function) else self._computing
        pace = self._measured(similar) or self.assumed
        durations = [job.updated - job.started for job in similar if job.state == "done"]
        if durations and mean(durations) < START_UP_SECONDS:
            return max(mean(durations), min(pace, self.assumed) * flops)
        return pace * flops


def current_status() -> Status | None:
    """Return the status of the run that is under way, if there is one."""
    run = RunActivity.last()
    if not (run and run.is_running):
        return None
    return status_of(run, job_activities(), marked_stages("filled"), marked_stages("ended"))


def status_of(run: RunActivity, jobs: list[JobActivity], filled: dict[str, float], ended: dict[str, float]) -> Status:
    now, paces = time.time(), Paces(run, jobs)
    running = [job for job in jobs if job.is_running]
    done = [job for job in jobs if job.state == "done"]
    left = _jobs_left(run, running + done, {*filled, *ended})

    side_by_side = {entry.group: max(entry.side_by_side, len(running)) for entry in run.expected}
    shared = sum(count * paces.seconds(group) / side_by_side[group] for group, count in left.items())
    longest = max((paces.seconds(group) for group, count in left.items() if count), default=0)
    for job in running:
        whole = paces.seconds(job.group)
        rest = whole * (1 - job.share) if job.share else max(0, whole - (now - job.started))
        shared += rest / side_by_side.get(job.group, len(running))
        longest = max(longest, rest)

    outside_jobs = [seconds for stage, seconds in run.stage_seconds.items() if stage not in ended]
    if outside_jobs and run.is_running and not running:  # the first of them is partly done
        last_event = max([run.started, *ended.values(), *(job.updated for job in jobs)])
        outside_jobs[0] = max(1, outside_jobs[0] - (now - last_event))
    return Status(
        profile=run.profile,
        active=run.is_running,
        running=len(running),
        done=run.done_before + len(done),
        left=sum(left.values()),
        seconds_left=round(max(shared, longest) + sum(outside_jobs)),
        seconds_gone=round(now - run.started),
        stage="" if running else next((stage for stage in run.stage_seconds if stage not in ended), "summary"),
    )


def _jobs_left(run: RunActivity, begun: list[JobActivity], closed_stages: set[str]) -> dict[str, int]:
    """Return their number by group. A stage that has ended has none, even if it needed fewer than were expected."""
    not_begun: dict[str, int] = defaultdict(int)
    of_open_stages: dict[str, int] = defaultdict(int)
    for entry in run.expected:
        not_begun[entry.group] += entry.jobs
        if entry.stage not in closed_stages:
            of_open_stages[entry.group] += entry.jobs
    for job in begun:
        not_begun[job.group] -= 1
    return {group: max(0, min(count, not_begun[group])) for group, count in of_open_stages.items()}
