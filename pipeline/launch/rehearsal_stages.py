"""Run one stage of a rehearsal.

As in `lm-ablate run`, the pool first fills the job store. Then the stage's own `main` runs, not under DVC but as one
more job of that pool, so each worker pays for Python's imports once.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from threading import RLock

from tqdm import tqdm

from pipeline.config.folders import plan_folder
from pipeline.config.plans import EvaluatePlan, TasksPlan
from pipeline.jobs.pool import Observer, Pool
from pipeline.jobs.store import Job, JobContext
from pipeline.launch.rehearsal_data import cut_tasks
from pipeline.launch.rehearsal_folder import output_to_log
from pipeline.launch.rehearsal_settings import PROFILE, shortened
from pipeline.launch.run_jobs import PretrainedRun, evaluate_run, pretrain_run
from pipeline.measurements.recorder import Recorder
from pipeline.planning.graph import Graph, kind_of, plan_file

SUMMARY = "summary"


class ShorteningPool(Pool):
    """A pool that trains every model for two steps."""

    def run(self, jobs: Sequence[Job], observers: Sequence[Observer] = ()) -> None:
        super().run([shortened(job) for job in jobs], observers)


def rehearse_stage(stage: str, graph: Graph, pool: ShorteningPool) -> None:
    _fill_store(stage, graph, pool)
    path = plan_folder(PROFILE) / "summary.json" if stage == SUMMARY else plan_file(PROFILE, stage)
    evaluations = []
    if kind_of(stage) == "tasks":
        plans = [plan for plan in graph.plans.values() if isinstance(plan, EvaluatePlan)]
        of_study = [plan for plan in plans if plan.study == graph.plans[stage].study]
        evaluations = [of_scale for plan in of_study for of_scale in plan.at_every_scale()]
    arguments = {"kind": kind_of(stage), "plan": path, "evaluations": evaluations}
    pool.run([Job(stage, f"{__name__}:{run_stage.__name__}", arguments, identity={"stage": stage})])


def _fill_store(stage: str, graph: Graph, pool: ShorteningPool) -> None:
    """Do all of a stage's jobs. The stage itself would do a missing one at its full length."""
    kind, _, name = stage.partition("@")
    if kind == "pretrain":
        for pretraining, evaluation in graph.scales_of(name):
            pretrain_run(pretraining, evaluation, pool, Recorder.of_stage(pretraining))
    elif kind == "evaluate":
        for pretraining, evaluation in graph.scales_of(name):
            evaluate_run(evaluation, PretrainedRun.from_output(pretraining), pool, Recorder.of_stage(evaluation))
    elif kind == "sweep":
        from pipeline.tuning.sweep import search  # here, because it imports Optuna

        search(graph.stored(stage), pool)


def run_stage(folder: Path, context: JobContext, *, kind: str, plan: Path, evaluations: list[EvaluatePlan]) -> None:
    """The job that runs a stage. A `tasks` stage also gets the plans of the `evaluations` that will read it."""
    tqdm.set_lock(RLock())  # Its own lock is a semaphore, which Python warns of once the worker has been stopped.
    with output_to_log():
        import_module(f"stages.{kind}").main(plan)
    if kind == "tasks":
        cut_tasks(TasksPlan.read(plan), evaluations)
