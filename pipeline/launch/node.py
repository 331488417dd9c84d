"""A Slurm job, and what it does on its node."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pipeline.common.errors import UserError, error_message, require
from pipeline.common.hashing import digest
from pipeline.config.folders import NODE_NUMBER_VARIABLE, store_folder, workspace_root
from pipeline.planning.graph import Graph
from pipeline.planning.planner import make_plans

Command = Literal["train", "join"]  # of `lm-ablate`


@dataclass(frozen=True)
class SlurmJob:
    command: Command
    stage: str
    number: int  # the seed to train, or which of a search's workers this is
    ranks: int
    plans: str  # a digest of the stage's plan, and of those of all the stages that it needs

    @classmethod
    def of(cls, graph: Graph, command: Command, stage: str, number: int, ranks: int = 1) -> Self:
        plans = [graph.plans[name].model_dump() for name in graph.upstream([stage])]
        return cls(command, stage, number, ranks, digest(plans, str(workspace_root())))

    @property
    def label(self) -> str:
        if self.command == "train":
            return f"{self.stage.partition('@')[2]} seed {self.number}"
        return f"{self.stage} worker {self.number}"

    @property
    def name(self) -> str:
        return f"{self.label.replace(' ', '-')}-{self.plans[:8]}"

    @property
    def folder(self) -> Path:
        return store_folder() / "slurm" / self.name

    @property
    def done(self) -> bool:
        """Each rank leaves a file whose name says how many ranks there were."""
        marks = list(self.folder.glob("done-*"))
        return bool(marks) and len(marks) == int(marks[0].name.rpartition("-")[2])

    @property
    def error(self) -> str:
        return next((path.read_text(encoding="utf-8") for path in sorted(self.folder.glob("error-*"))), "")

    def __call__(self) -> None:
        """Pre-emption brings SIGTERM, and Slurm queues the job again. Near its time limit, the job asks for that."""
        rank = os.environ.get("SLURM_PROCID", "0")
        near_limit = False

        def stop_in_time(*_: Any) -> None:
            nonlocal near_limit
            near_limit = True
            signal.raise_signal(signal.SIGTERM)  # so that pretraining writes a checkpoint

        os.environ[NODE_NUMBER_VARIABLE] = str(self.number)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        signal.signal(signal.SIGUSR2, stop_in_time)
        try:
            try:
                self._work()
            except SystemExit as stop:
                if near_limit:
                    self._queue_again(self.folder / f"cut-{rank}", "".join(getattr(stop, "__notes__", [])))
                raise
        except Exception as error:
            is_expected = isinstance(error, UserError | OSError)
            cause = error_message(error) if is_expected else f"it failed with {type(error).__name__}."
            (self.folder / f"error-{rank}").write_text(cause, encoding="utf-8")
            raise
        (self.folder / f"done-{rank}-of-{self.ranks}").touch()

    def _work(self) -> None:
        graph = make_plans().graph
        is_current = self.stage in graph.plans and self == self.of(
            graph, self.command, self.stage, self.number, self.ranks
        )
        require(is_current, "Its settings, data or code", "changed while it waited. Run the same command again.")
        if self.command == "train":
            from pipeline.launch.ranked import train

            plan: Any = graph.plans[self.stage]
            train(plan.run, [] if plan.released else [self.number])
        else:
            from pipeline.launch.join import join

            join(self.stage)

    def _queue_again(self, record: Path, lost: str) -> None:
        """`lost` names work that has no checkpoint. If the limit cuts it twice, it would do so for ever."""
        cut_before = lost and record.exists() and record.read_text(encoding="utf-8") == lost
        require(not cut_before, lost, "takes longer than compute.slurm.minutes. Raise that.")
        record.write_text(lost, encoding="utf-8")
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]])
