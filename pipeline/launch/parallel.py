"""`lm-ablate run`: DVC's stale stages, several at once. DVC itself runs and records each of them."""

import shutil
import signal
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from pipeline.common.errors import UserError, require
from pipeline.config.folders import store_folder
from pipeline.config.graph import Graph, kind_of
from pipeline.config.planner import make_plans, resolve
from pipeline.config.plans import EvaluatePlan
from pipeline.launch.calls import Calls, Stopped
from pipeline.launch.slurm import Cluster
from pipeline.reporting.freshness import stale_stages
from pipeline.training.workers import worker_count

LOG = Path("work", "run.log")


def chains(graph: Graph, stages: list[str]) -> list[list[str]]:
    """The stages that share a call of DVC: a study's data, a run, a report, a sweep, or a study that is off."""
    found: dict[tuple[str, str], list[str]] = {}
    for stage in stages:
        plan = graph.plans[stage]
        own = stage if kind_of(stage) in ("report", "sweep") else plan.run
        found.setdefault((plan.study, own * graph.plans[f"report@{plan.study}"].enabled), []).append(stage)
    return list(found.values())


def _is_timed(graph: Graph, stage: str) -> bool:
    plan = graph.plans[stage]
    return isinstance(plan, EvaluatePlan) and any(row.speed for row in plan.rows.values())


def _follow(chain: list[str], after: list[Future[None]], graph: Graph, calls: Calls, cluster: Cluster | None) -> None:
    """On a cluster a stage's jobs are done first, so that here it only links them."""
    if any(each.exception() for each in after):
        raise Stopped
    pending: list[str] = []

    def repro(alone: bool = False) -> None:
        if pending:
            status, said = calls.dvc("repro", "--single-item", *pending, alone=alone)
            causes = [line.partition(" ")[2] for line in said.splitlines() if line.lower().startswith("error: ")]
            require(not status, causes[0] if causes else f"{pending[0]} or a later stage failed.", f"(See {LOG}.)")
            pending.clear()

    for stage in chain:
        timed = not cluster and _is_timed(graph, stage)
        if timed or (cluster and cluster.takes(stage)):
            repro()
        if cluster and cluster.takes(stage) and calls.would_run(stage):
            cluster.fill(stage)
        pending.append(stage)
        if timed:
            repro(alone=True)
    repro()


def run_chains(graph: Graph, stages: list[str], calls: Calls, cluster: Cluster | None) -> None:
    """A failure stops only what needs the stage that failed."""
    futures: dict[str, Future[None]] = {}
    with ThreadPoolExecutor(len(stages)) as pool:
        try:
            for chain in chains(graph, stages):
                after = [futures[need] for stage in chain for need in graph.needs[stage] if need in futures]
                futures |= dict.fromkeys(chain, pool.submit(_follow, chain, after, graph, calls, cluster))
            errors = [error for future in dict.fromkeys(futures.values()) if (error := future.exception())]
        except KeyboardInterrupt:
            calls.stop()
            if cluster:
                calls.say(cluster.farewell())
            raise
    for error in errors:
        if not isinstance(error, UserError | Stopped):
            raise error
    if errors:
        raise UserError("\n".join(dict.fromkeys(str(error) for error in errors if isinstance(error, UserError))))


def run(names: list[str], jobs: int | None, slurm: bool) -> list[str]:
    """Returns the stages that were stale."""
    require(Path("dvc.yaml").exists(), "dvc.yaml", "is not here. Run this in the folder that holds it.")
    graph, (_, profile) = Graph(make_plans(Path("params.yaml"))[1]), resolve(Path("params.yaml"))
    wanted = graph.wanted(names)
    require(not slurm or shutil.which("sbatch"), "sbatch", "is not on the PATH. Use --slurm on a cluster's login node.")
    at_once = jobs or (4 if slurm else 2 + worker_count(profile.compute, profile.threads) // profile.seeds)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if slurm and sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a logout
    store_folder().mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(store_folder() / "run.lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another `lm-ablate run` is at work in this folder. {LOG} shows how far it is.") from None
    with held, TemporaryDirectory() as seats, LOG.open("w", encoding="utf-8") as log:
        calls = Calls(at_once, Path(seats), log)
        cluster = Cluster(graph, profile, calls) if slurm else None
        status, said = calls.dvc("repro", "plan", quiet=True)
        require(not status, "DVC cannot run `plan`:", said)
        stale = stale_stages(graph, wanted)
        calls.say(f"{len(stale)} of {len(wanted)} stages are stale.")
        if stages := [stage for stage in wanted if stage in stale]:
            run_chains(graph, stages, calls, cluster)
        status, _ = calls.dvc("repro", "--single-item", "summary")
        require(not status, "The stage `summary`", f"failed. (See {LOG}.)")
    return stages
