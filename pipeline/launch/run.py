"""`lm-ablate run`: a pool of workers, or Slurm, fills the job store, and DVC then links and records the results.

`dvc repro` does the same work one stage at a time, which leaves workers idle at the end of every stage.
"""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from pipeline.common.errors import UserError, require
from pipeline.config.folders import require_workspace, store_folder
from pipeline.config.optional_studies import complete_params
from pipeline.jobs.activity import RunActivity
from pipeline.jobs.display import progress_display
from pipeline.launch import dvc
from pipeline.launch.forecast import forecast
from pipeline.launch.locks import held_or_refused
from pipeline.launch.log import LOG, logged
from pipeline.launch.missing import run_selection
from pipeline.launch.rebuild import Rebuilt
from pipeline.launch.runner import Runner
from pipeline.launch.selected_work import selected_workloads
from pipeline.launch.slurm import Cluster
from pipeline.launch.workload import stage_workloads
from pipeline.measurements.selection import Selection
from pipeline.planning.planner import Planned, make_plans, write_plans
from pipeline.planning.staleness import stale_stages
from pipeline.planning.upgrades import require_current_graph, warn_of_changed_profile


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
            errors = Runner(planned, stages, at_once, cluster).bring_up_to_date()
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
