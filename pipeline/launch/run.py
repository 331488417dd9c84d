"""`lm-ablate run`: a pool of workers, or Slurm, fills the job store, and DVC then links and records the results.

It goes through the graph in three steps: the data, the runs, and the sweeps and reports. `dvc repro` does the same
work one stage at a time, which leaves workers idle at the end of every stage.
"""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from pipeline.common.errors import UserError, require
from pipeline.config.folders import require_workspace, store_folder
from pipeline.config.optional_studies import complete_params
from pipeline.config.plans import SweepPlan
from pipeline.jobs.activity import RunActivity, mark_stage
from pipeline.jobs.display import progress_display
from pipeline.jobs.placement import worker_layout
from pipeline.jobs.pool import Cancelled, Pool
from pipeline.launch import dvc
from pipeline.launch.forecast import forecast
from pipeline.launch.locks import held_or_refused
from pipeline.launch.log import logged
from pipeline.launch.missing import run_selection
from pipeline.launch.rebuild import Rebuilt
from pipeline.launch.run_jobs import PretrainedRun, evaluate_run, pretrain_run
from pipeline.launch.selected_work import selected_workloads
from pipeline.launch.slurm import Cluster
from pipeline.launch.workload import stage_workloads
from pipeline.measurements.recorder import Recorder
from pipeline.measurements.selection import Selection
from pipeline.planning.graph import DATA_STAGES, kind_of
from pipeline.planning.planner import Planned, make_plans, write_plans
from pipeline.planning.staleness import stale_stages
from pipeline.planning.upgrades import require_current_graph, warn_of_changed_profile

LOG = Path("work", "run.log")


def run(names: list[str], at_once: int | None, slurm: bool, quiet: bool = False) -> list[str]:
    """Bring these studies and sweeps up to date, and return the stages that were stale.

    `at_once` is how many runs or sweeps are worked on together. If `quiet`, the log is not echoed.
    """
    planned, wanted = _plan_for(names)
    require(not slurm or shutil.which("sbatch"), "sbatch", "is not on the PATH. Use --slurm on a cluster's login node.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if slurm and sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # a logout
    terminal = sys.stderr
    with only_run_here(), _displayed(quiet):
        write_plans()
        stale = stale_stages(planned.graph, wanted)
        stages = [stage for stage in wanted if stage in stale]
        with _under_way(forecast(planned, wanted, stage_workloads(planned, stages))):
            _repro_or_fail(["plan"])
            print(f"{len(stale)} of {len(wanted)} stages are stale.", file=sys.stderr)
            cluster = Cluster(planned, terminal) if slurm else None
            errors = _Runner(planned, stages, at_once, cluster).bring_up_to_date()
            _repro_or_fail(["summary"])
    if errors:
        raise UserError("\n".join(dict.fromkeys(errors)))
    return stages


def run_part(names: list[str], selection: Selection) -> Rebuilt:
    """Do the selected jobs of these studies and sweeps, and make their reports from the measurements."""
    planned, wanted = _plan_for(names)
    selection.check(planned.graph, wanted)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with only_run_here(), _displayed(quiet=False):
        warn_of_changed_profile(remember=True)
        write_plans()
        with _under_way(forecast(planned, wanted, selected_workloads(planned, wanted, selection))):
            return run_selection(planned, wanted, selection)


def _plan_for(names: list[str]) -> tuple[Planned, list[str]]:
    require_workspace()
    require_current_graph()
    complete_params()
    planned = make_plans()
    return planned, planned.graph.stages_for(names)


class _Runner:
    def __init__(self, planned: Planned, stale: list[str], at_once: int | None, cluster: Cluster | None) -> None:
        self.planned, self.cluster = planned, cluster
        self.pending = list(stale)  # in an order in which they can run
        self.errors: list[str] = []
        compute, threads = planned.profile.compute, planned.profile.threads
        # One more than fills the workers, so that the next run's jobs are waiting when a run ends.
        enough = len(stale) + 1 if cluster else 2 + worker_layout(compute, threads).workers // planned.profile.seeds
        self.at_once = at_once or enough

    def bring_up_to_date(self) -> list[str]:
        """Return a message for each failure. A failure stops only the stages that need what failed."""
        self._record(self._pending(*DATA_STAGES))
        for kind in ("pretrain", "evaluate"):
            self._restore(kind)
        self._fill(
            self._fill_run, [stage for stage in self._pending("evaluate") if self.planned.graph.stored(stage).enabled]
        )
        self._record(self._pending("pretrain", "evaluate"))
        self._fill(
            self._fill_sweep, [stage for stage in self._pending("sweep") if self.planned.graph.stored(stage).enabled]
        )
        self._record(self._pending("report", "sweep"))
        return self.errors

    def _pending(self, *kinds: str) -> list[str]:
        return [stage for stage in self.pending if kind_of(stage) in kinds]

    def _give_up(self, stage: str, error: str) -> None:
        self.errors.append(error)
        blocked = self.planned.graph.downstream([stage])
        for other in blocked:
            mark_stage(other, "ended")
        self.pending = [other for other in self.pending if other not in blocked]

    def _record(self, stages: list[str]) -> None:
        """Have DVC run these stages. Where the store has been filled, they only link their jobs."""
        if not dvc.repro(stages):
            still_stale = stale_stages(self.planned.graph, stages)
            for stage in stages:
                if stage in still_stale and stage in self.pending:
                    self._give_up(stage, f"The stage {stage} failed. {LOG} says why.")
        self.pending = [stage for stage in self.pending if stage not in stages]

    def _restore(self, kind: str) -> None:
        """Record the stages that DVC has in its run cache, so that their jobs are not done again for the store."""
        needs = self.planned.graph.needs
        ready = [stage for stage in self._pending(kind) if not set(needs[stage]) & set(self.pending)]
        if ready:
            self._record(dvc.restore_from_run_cache(ready))

    def _fill(self, fill_one: Callable[[str, Pool], None], stages: list[str]) -> None:
        profile = self.planned.profile
        # The pool is closed first, which ends the threads.
        with ThreadPoolExecutor(self.at_once) as threads, Pool(profile.compute, profile.threads) as pool:
            futures = {stage: threads.submit(fill_one, stage, pool) for stage in stages}
            try:
                for stage, future in futures.items():
                    try:
                        future.result()
                    except Exception as error:  # such as a fault in a plugin, which must not stop the other runs
                        self._give_up(stage, str(error))
            except BaseException:
                threads.shutdown(wait=False, cancel_futures=True)
                if self.cluster:
                    self.cluster.leave()
                raise

    def _fill_run(self, evaluate_stage: str, pool: Pool) -> None:
        run = self.planned.graph.plans[evaluate_stage].run
        pretrain_stage, scales = f"pretrain@{run}", self.planned.graph.scales_of(run)
        try:
            if pretrain_stage not in self.pending:
                models = [PretrainedRun.from_output(pretraining) for pretraining, _ in scales]
            elif self.cluster and not scales[0][0].released:  # a released model is fetched here: a node may be offline
                self.cluster.fill_run(run)
                return
            else:
                models = [pretrain_run(pretraining, evaluation, pool) for pretraining, evaluation in scales]
        except Exception as error:
            self._give_up(pretrain_stage, str(error))
            return
        mark_stage(pretrain_stage, "filled")
        if self.cluster:
            self.cluster.fill_run(run)
            return
        for (_, evaluation), pretrained in zip(scales, models, strict=True):
            # What measures time is left to the stage, which has the machine to itself.
            evaluate_run(evaluation, pretrained, pool, Recorder.of_stage(evaluation), exclusive_machine=False)

    def _fill_sweep(self, stage: str, pool: Pool) -> None:
        from pipeline.tuning.sweep import search  # here, because it imports Optuna

        plan: SweepPlan = self.planned.graph.stored(stage)
        if self.cluster:
            self.cluster.fill_search(stage, workers=len(plan.points) or 1)
        else:
            with suppress(Cancelled):
                search(plan, pool)
        mark_stage(stage, "filled")


def _repro_or_fail(stages: list[str]) -> None:
    require(dvc.repro(stages), f"The stage {stages[0]}", f"failed. {LOG} says why.")


def only_run_here() -> AbstractContextManager[None]:
    refusal = f"Another `lm-ablate run` is at work in this folder. {LOG} shows how far it is."
    return held_or_refused(store_folder() / "run.lock", refusal)


@contextmanager
def _under_way(activity: RunActivity) -> Iterator[None]:
    activity.begin(os.getpid())
    try:
        yield
    finally:
        activity.end()


@contextmanager
def _displayed(quiet: bool) -> Iterator[None]:
    """Show the progress of the whole run, and send all else to the log. Without a terminal, that is echoed too."""
    terminal = sys.stderr
    with progress_display(terminal), logged(LOG, echo=not (quiet or terminal.isatty())):
        yield
