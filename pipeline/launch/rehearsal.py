"""`lm-ablate run --rehearse`: every stage on its real data and shapes, for two steps and one seed.

So a fault in the last stage of a long run shows in the first minutes. It leaves only its log, and its downloads in
their usual caches.
"""

import signal
import sys
import traceback
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import chdir
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from ruamel.yaml import YAML

from pipeline.common.errors import UserError, error_message
from pipeline.config.folders import require_workspace
from pipeline.config.params import load_params
from pipeline.jobs.placement import worker_layout
from pipeline.launch.rehearsal_folder import LOG, output_to_log, rehearsal_folder
from pipeline.launch.rehearsal_settings import rehearsal_params
from pipeline.launch.rehearsal_stages import SUMMARY, ShorteningPool, rehearse_stage
from pipeline.planning.planner import PARAMS, Planned, make_plans, write_plans
from pipeline.planning.upgrades import require_current_graph


@dataclass
class Rehearsal:
    """The outcome of a rehearsal."""

    profile: str
    passed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # by stage, its error
    skipped: list[str] = field(default_factory=list)  # the stages that need one that failed

    def in_words(self) -> str:
        if not self.failed:
            return f"All {len(self.passed)} stages passed the rehearsal of the profile {self.profile}."
        return (
            f"The rehearsal of the profile {self.profile} failed. Stages that passed: {len(self.passed)}; that failed: "
            f"{len(self.failed)}; that need one of those, and were left out: {len(self.skipped)}. "
            f"The log is {LOG.as_posix()}."
        )


def rehearse(names: list[str], at_once: int | None = None, quiet: bool = False) -> Rehearsal:
    """Rehearse these studies and sweeps, or all. `at_once` is how many stages are worked on together."""
    require_workspace()
    require_current_graph()
    params = load_params(PARAMS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    terminal = None if quiet else sys.stderr
    with rehearsal_folder() as folder:
        # A fault in the real settings is reported as a real run reports it. Planning writes checksums to the store.
        make_plans().graph.stages_for(names)
        _write_params(rehearsal_params(params), folder / PARAMS)
        with chdir(folder), output_to_log():
            planned = write_plans()
            outcome = Rehearsal(params.profile, passed=["plan"])
            _Runner(planned, names, outcome, terminal).run(at_once)
    return outcome


def _write_params(settings: dict[str, Any], path: Path) -> None:
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]  # the order of rows and scales counts
    yaml.dump(settings, path)


class _Runner:
    """Runs each stage once those that it needs have passed, and notes the outcome."""

    def __init__(self, planned: Planned, names: list[str], outcome: Rehearsal, terminal: TextIO | None) -> None:
        self.profile, self.graph, self.outcome, self.terminal = planned.profile, planned.graph, outcome, terminal
        plans, studies = self.graph.plans, list(self.profile.studies)
        stages = [stage for stage in self.graph.stages_for(names) if plans[stage].enabled]
        # Study by study, so that the first report is tried early.
        self.pending = sorted(stages, key=lambda stage: studies.index(plans[stage].study))
        self.total = len(["plan", *stages, SUMMARY])

    def run(self, at_once: int | None) -> None:
        compute, threads = self.profile.compute, self.profile.threads
        at_once = at_once or 1 + worker_layout(compute, threads).workers  # one more, so that a job is always waiting
        running: dict[Future[None], str] = {}
        # The pool is closed first, which ends the threads.
        with ThreadPoolExecutor(at_once) as executor, ShorteningPool(compute, threads) as pool:
            while self.pending or running:
                for stage in self._ready(list(running.values()))[: at_once - len(running)]:
                    self.pending.remove(stage)
                    running[executor.submit(rehearse_stage, stage, self.graph, pool)] = stage
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    self._note(running.pop(future), future.exception())
            self._note(SUMMARY, executor.submit(rehearse_stage, SUMMARY, self.graph, pool).exception())

    def _ready(self, running: list[str]) -> list[str]:
        unfinished = {*self.pending, *running}
        return [stage for stage in self.pending if unfinished.isdisjoint(self.graph.needs[stage])]

    def _note(self, stage: str, error: BaseException | None) -> None:
        outcome = self.outcome
        if error:
            traceback.print_exception(error)  # into the log
            outcome.failed[stage] = _in_brief(error).removeprefix(f"{stage}: ")
            blocked = self.graph.downstream([stage])
            outcome.skipped += [other for other in self.pending if other in blocked]
            self.pending = [other for other in self.pending if other not in blocked]
        else:
            outcome.passed.append(stage)
        ended = len(outcome.passed) + len(outcome.failed) + len(outcome.skipped)
        line = f"[{ended}/{self.total}] {stage} {f'failed: {outcome.failed[stage]}' if error else 'passed'}"
        for file in filter(None, (sys.stderr, self.terminal)):
            print(line, file=file, flush=True)


def _in_brief(error: BaseException) -> str:
    """Return an error's message. Of a worker's traceback, only the first line and the last are kept."""
    if isinstance(error, UserError | OSError):
        return error_message(error)
    first, *rest = str(error).strip().splitlines() or [""]
    return f"{first} {rest[-1]}" if rest else f"{type(error).__name__}: {first}"
