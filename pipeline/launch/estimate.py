"""`lm-ablate plan`: what the stale stages will cost. It trains nothing and downloads nothing."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from joblib import Parallel, cpu_count, delayed
from tabulate import tabulate
from tqdm import tqdm

from pipeline.common.errors import one_of, require
from pipeline.config import registry
from pipeline.config.folders import plan_folder, require_workspace
from pipeline.config.plans import PretrainPlan
from pipeline.config.settings import Profile
from pipeline.config.sizes import known_sizes
from pipeline.jobs.placement import worker_layout
from pipeline.jobs.status import duration
from pipeline.launch import throughput
from pipeline.launch.forecast import seconds_outside_jobs
from pipeline.launch.selected_work import selected_workloads
from pipeline.launch.workload import SCORING_SHARE, Shape, shape_of, sizes_of, stage_workloads
from pipeline.measurements.selection import Selection
from pipeline.planning.flops import token_flops, training_flops
from pipeline.planning.graph import kind_of
from pipeline.planning.planner import Planned, make_plans, write_plans
from pipeline.planning.staleness import stale_stages
from pipeline.planning.upgrades import require_current_graph, warn_of_changed_profile

SHARE_OF_CPU_PEAK, SHARE_OF_GPU_PEAK = 0.5, 0.3  # assumed, where a step is not timed
LONGEST_TIMED_STEP = 0.3  # seconds at the device's peak
RESULT_BYTES = 1e5  # of one evaluation


@dataclass(frozen=True)
class RunEstimate:
    name: str
    seeds: int
    tokens: int  # of one seed's pretraining, at the largest scale. This and the next two are 0 for a released model
    parameters: int
    flops: int
    stale: bool
    seconds: int
    scales: int = 1  # its time covers all of them


@dataclass(frozen=True)
class Estimate:
    profile: str
    runs: list[RunEstimate]
    stages: int  # that are stale
    seconds: int
    bytes: int
    basis: str  # how the speeds were found


class Pace(NamedTuple):
    """Seconds per token, for the machine as a whole."""

    trained: float
    scored: float
    side_by_side: int  # the jobs that run at once. One job alone is so many times slower


def estimate(names: list[str], device: str = "", devices: int = 1, selection: Selection | None = None) -> Estimate:
    require_workspace()
    require_current_graph()
    warn_of_changed_profile()
    planned = make_plans()
    named_peak = _peak_of(device) if device else None
    if not plan_folder(planned.name).exists():  # as in a new clone, where DVC cannot say what is stale without them
        write_plans()
    wanted = planned.graph.stages_for(names)
    if selection:
        selection.check(planned.graph, wanted)
        workloads = selected_workloads(planned, wanted, selection)
        stale = set(workloads)
        wanted = [stage for stage in wanted if stage.replace("pretrain@", "evaluate@") in stale]
    else:
        stale = stale_stages(planned.graph, wanted)
        workloads = stage_workloads(planned, [stage for stage in wanted if stage in stale])
    shapes = list({work.shape for of_stage in workloads.values() for work in of_stage})
    if named_peak:
        if planned.profile.compute.precision == "float32":
            named_peak = named_peak._replace(training=named_peak.float32)
        # The ranks of one pretraining can share several devices.
        paces = {shape: _assumed_pace(shape, named_peak, devices)._replace(side_by_side=1) for shape in shapes}
        basis = f"on {devices} x {device}, at an assumed {SHARE_OF_GPU_PEAK:.0%} of peak"
    else:
        paces, basis = _measured_paces(shapes, planned.profile)

    seconds: dict[str, float] = defaultdict(float)  # by stage
    disk = longest_job = 0.0
    for stage, of_stage in workloads.items():
        for work in of_stage:
            pace = paces[work.shape]
            share_of_machine = work.cost.trained * pace.trained + work.cost.scored * pace.scored
            seconds[stage] += share_of_machine
            longest_job = max(longest_job, share_of_machine * pace.side_by_side / work.shards)
            disk += 4 * throughput.parameters(work.shape).total * work.snapshots or RESULT_BYTES
    enabled = [stage for stage in stale if planned.graph.plans[stage].enabled]
    corpora = [sizes_of(planned, planned.graph.plans[stage]) for stage in enabled if kind_of(stage) == "tokenize"]
    disk += (
        1e6 * sum(corpus.corpus_megabytes for corpus in corpora) * (0.4 + 1.6)
    )  # the download, and then the text with its tokens
    overhead = sum(seconds_outside_jobs(planned, stage) for stage in enabled)
    return Estimate(
        profile=planned.name,
        runs=_run_estimates(planned, wanted, stale, seconds),
        stages=len(stale),
        seconds=round(max(sum(seconds.values()), longest_job) + overhead),
        bytes=round(disk),
        basis=basis,
    )


def _run_estimates(
    planned: Planned, wanted: list[str], stale: set[str], seconds: dict[str, float]
) -> list[RunEstimate]:
    runs = []
    for stage in wanted:
        plan = planned.graph.plans[stage]
        if isinstance(plan, PretrainPlan):
            config, counts = plan.pretrain, throughput.parameters(shape_of(plan, sizes_of(planned, plan)))
            evaluate_stage = f"evaluate@{plan.run}"
            run = RunEstimate(
                name=plan.run,
                seeds=len(plan.seeds),
                tokens=0 if plan.released else config.steps * config.batch * config.length,
                parameters=0 if plan.released else counts.total,
                flops=0 if plan.released else training_flops(plan.model, config, counts.active),
                stale=evaluate_stage in stale,
                seconds=round(seconds[stage] + seconds[evaluate_stage]),
                scales=1 + len(plan.smaller),
            )
            runs.append(run)
    return runs


def _peak_of(device: str) -> throughput.Peak:
    """`device` is the name of a GPU, or a number of TFLOP/s."""
    known = known_sizes()["devices"]
    if device.lower() not in known and not device.replace(".", "", 1).isdecimal():
        one_of(device, known, "--device", "a number of TFLOP/s or a known GPU")
    training, float32 = known.get(device.lower()) or [float(device)] * 2
    require(training > 0, "--device", "must have more than 0 TFLOP/s.")
    return throughput.Peak(1e12 * training, 1e12 * float32, is_cpu=False)


def _flops_per_token(shape: Shape) -> int:
    return token_flops(shape.model, shape.pretrain.length, throughput.parameters(shape).active)


def _assumed_pace(shape: Shape, peak: throughput.Peak, side_by_side: int) -> Pace:
    """Scoring is in float32 on every device, and so is the training of a recurrent layer."""
    share = side_by_side * (SHARE_OF_CPU_PEAK if peak.is_cpu else SHARE_OF_GPU_PEAK)
    is_recurrent = registry.family(shape.model.family).memory == "recurrent state"
    flops = _flops_per_token(shape)
    training_peak = peak.float32 if is_recurrent else peak.training
    return Pace(flops / (share * training_peak), SCORING_SHARE * flops / (share * peak.float32), side_by_side)


def _measured_paces(shapes: list[Shape], profile: Profile) -> tuple[dict[Shape, Pace], str]:
    """Time each shape whose step is short, with all workers busy. Also return in words where that was."""
    compute, threads = profile.compute, profile.threads
    workers = worker_layout(compute, threads).places  # what small jobs gain by sharing a GPU is not counted
    if not shapes:
        return {}, "on this machine"
    busy = min(workers, len(shapes))
    with Parallel(busy, return_as="generator") as parallel:
        peak = min(parallel(delayed(throughput.measure_peak)(compute, threads) for _ in range(busy)))
        short = [shape for shape in shapes if _step_flops(shape) / peak.training < LONGEST_TIMED_STEP]
        timings = parallel(delayed(throughput.seconds_per_token)(s, compute, threads, n) for n, s in enumerate(short))
        timed = dict(zip(short, tqdm(timings, "Measuring", len(short), leave=False, disable=None), strict=True))
    side_by_side = min(workers, max(1, cpu_count() // threads)) if peak.is_cpu else workers
    paces = {shape: _assumed_pace(shape, peak, side_by_side) for shape in shapes}
    for shape, seconds in timed.items():
        paces[shape] = Pace(seconds / side_by_side, SCORING_SHARE * seconds / side_by_side, side_by_side)
    return paces, f"on this machine, with {workers} {'worker' if workers == 1 else 'workers'}"


def _step_flops(shape: Shape) -> int:
    return _flops_per_token(shape) * throughput.micro_batch_rows(shape) * shape.pretrain.length


def in_words(estimate: Estimate) -> str:
    lines = []
    for run in estimate.runs:
        counts = [f"{run.parameters:,}", f"{run.tokens:,}", f"{run.flops:.1e}"] if run.tokens else ["released", "", ""]
        time = duration(run.seconds) if run.stale else "up to date"
        lines.append([run.name, *counts, str(run.seeds), time])
    headers = ["Run", "Parameters", "Tokens per seed", "FLOPs per seed", "Seeds", "Time"]
    table = tabulate(lines, headers, disable_numparse=True, colalign=["left", *["right"] * 5]) if lines else ""
    if (scales := max((run.scales for run in estimate.runs), default=1)) > 1:
        table += f"\nThe sizes are those of the largest scale, and the times cover all {scales} scales."
    if not estimate.stages:
        return f"{table}\n\nAll is up to date.".lstrip()
    cost = f"about {duration(estimate.seconds)} {estimate.basis}, and {estimate.bytes / 1e9:,.1f} GB of disk"
    stale = "1 stage is stale. It" if estimate.stages == 1 else f"{estimate.stages} stages are stale. They"
    return f"{table}\n\nProfile {estimate.profile}: {stale} will take {cost}.".lstrip()
