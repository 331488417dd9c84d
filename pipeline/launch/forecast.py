"""Say what a run has to do before it starts, so that its progress can be told from its jobs' own reports."""

from collections import defaultdict
from pathlib import Path

from pipeline.config.folders import require_workspace
from pipeline.config.sizes import DataSizes
from pipeline.jobs.activity import Expected, RunActivity, job_activities
from pipeline.jobs.placement import worker_layout
from pipeline.jobs.signals import find_dvc_process
from pipeline.jobs.status import Paces, Status, status_of
from pipeline.launch.workload import SCORING_SHARE, Workload, every_workload, stage_workloads
from pipeline.planning.flops import rough_token_flops
from pipeline.planning.graph import Graph, kind_of
from pipeline.planning.planner import Planned, make_plans
from pipeline.planning.staleness import LOCK, stale_in_lock_file, stale_stages

# For DVC to start a stage and record it, with the stage's own work that is no job
STAGE_SECONDS = {"download": 1, "tokenizer": 1, "tokenize": 1, "tasks": 3, "pretrain": 2, "evaluate": 5}
STAGE_SECONDS |= {"report": 15, "sweep": 12}
SECONDS_PER_MEGABYTE = 0.75  # to split, tokenize and index a corpus
WORKER_SECONDS = 8  # for a stage of `dvc repro` to start its own workers
FIRST_SECONDS_PER_FLOP = 1 / 30e9  # one core on a small model, before this workspace has timed any job


def seconds_outside_jobs(planned: Planned, stage: str) -> float:
    plan = planned.graph.plans[stage]
    if not plan.enabled:
        return 0
    seconds: float = STAGE_SECONDS[kind_of(stage)]
    if kind_of(stage) == "tokenize":
        seconds += (
            SECONDS_PER_MEGABYTE * DataSizes(planned.profile, planned.profile.studies[plan.study]).corpus_megabytes
        )
    return seconds


def forecast(
    planned: Planned, targets: list[str], workloads: dict[str, list[Workload]], stage_by_stage: bool = False
) -> RunActivity:
    """`workloads` holds the jobs of each stale stage. `stage_by_stage` is how `dvc repro` works."""
    workers = worker_layout(planned.profile.compute, planned.profile.threads).places
    expected, stage_seconds = [], {}
    for stage, of_stage in workloads.items():
        stage_seconds[stage] = seconds_outside_jobs(planned, stage)
        if stage_by_stage and of_stage:
            stage_seconds[stage] += WORKER_SECONDS
        groups = defaultdict(list)
        for work in of_stage:
            groups[work.group].append(work)
        for group, works in groups.items():
            jobs = _count(works)
            side_by_side = min(workers, _count(of_stage)) if stage_by_stage else workers
            expected.append(Expected(stage, group, jobs, sum(map(_flops, works)) / jobs, side_by_side))
    total = _count(every_workload(planned, planned.graph.upstream(targets)))
    last = RunActivity.last()
    return RunActivity(
        profile=planned.name,
        targets=targets,
        expected=expected,
        stage_seconds=stage_seconds,
        done_before=max(0, total - sum(entry.jobs for entry in expected)),
        seconds_per_flop=Paces(last, job_activities()).overall if last else FIRST_SECONDS_PER_FLOP,
    )


def _count(workloads: list[Workload]) -> int:
    return sum(work.shards for work in workloads)


def _flops(work: Workload) -> float:
    per_token = rough_token_flops(work.shape.model, work.shape.pretrain.length, work.shape.vocabulary)
    return per_token * (work.cost.trained + SCORING_SHARE * work.cost.scored)


def begin_dvc_repro(planned: Planned) -> None:
    """The `plan` stage calls this. DVC does not tell a stage what it was asked for, so its command line is read."""
    if not (dvc := find_dvc_process()):
        return
    graph = planned.graph
    targets = _stages_named(graph, dvc.cmdline()) or list(graph.plans)
    wanted = graph.upstream(targets)
    stale = graph.downstream(stale_in_lock_file(planned.name, wanted) if LOCK.exists() else wanted)
    workloads = stage_workloads(planned, [stage for stage in wanted if stage in stale])
    forecast(planned, targets, workloads, stage_by_stage=True).begin(dvc.pid)


def _stages_named(graph: Graph, arguments: list[str]) -> list[str]:
    names = {argument.removeprefix("dvc.yaml:") for argument in arguments}
    return [stage for stage in graph.plans if stage in names or kind_of(stage) in names]


def status_at_rest(names: list[str]) -> Status:
    """Return what is left of these studies and sweeps, or by default of those that the last run was asked for."""
    require_workspace()
    planned, last = make_plans(), RunActivity.last()
    targets = planned.graph.stages_for(names)
    if not names and last and last.profile == planned.name and set(last.targets) <= planned.graph.plans.keys():
        targets = last.targets
    wanted = planned.graph.upstream(targets)
    stale = stale_stages(planned.graph, wanted) if Path("work").exists() else set(wanted)
    run = forecast(planned, targets, stage_workloads(planned, [stage for stage in wanted if stage in stale]))
    running = [job for job in job_activities() if job.is_running]  # such as on Slurm, or under `lm-ablate train`
    return status_of(run, running, {}, {})
