"""What a Slurm job does on its node."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pipeline.common.errors import UserError, in_words, require
from pipeline.common.hashing import digest
from pipeline.config.folders import ON_A_NODE, anchor, store_folder
from pipeline.config.graph import Graph, kind_of
from pipeline.config.planner import make_plans


@dataclass(frozen=True)
class Order:
    stage: str
    number: int  # the seed of a run, or which of a search's workers this is
    ranks: int
    plans: str  # a digest of the stage's, and of all that it needs

    @classmethod
    def of(cls, graph: Graph, stage: str, number: int, ranks: int) -> Self:
        plans = [graph.plans[each].model_dump() for each in graph.upstream([stage])]
        return cls(stage, number, ranks, digest(plans, str(anchor())))

    @property
    def label(self) -> str:
        kind, _, own = self.stage.partition("@")
        return f"{own} seed {self.number}" if kind == "evaluate" else f"{self.stage} worker {self.number}"

    @property
    def name(self) -> str:
        return f"{self.label.replace(' ', '-')}-{self.plans[:8]}"

    @property
    def folder(self) -> Path:
        return store_folder() / "slurm" / self.name

    @property
    def done(self) -> bool:
        """Each rank leaves a file that says how many there were."""
        marks = list(self.folder.glob("done-*"))
        return bool(marks) and len(marks) == int(marks[0].name.rpartition("-")[2])

    @property
    def error(self) -> str:
        return next((path.read_text(encoding="utf-8") for path in sorted(self.folder.glob("error-*"))), "")

    def __call__(self) -> None:
        """Pre-emption brings SIGTERM, and Slurm queues the job again. Near its time limit, the job asks for that."""
        rank, at_limit = os.environ.get("SLURM_PROCID", "0"), []

        def stop_in_time(*_: Any) -> None:
            at_limit.append(True)
            signal.raise_signal(signal.SIGTERM)  # so that pretraining writes a checkpoint

        os.environ[ON_A_NODE] = str(self.number)
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        signal.signal(signal.SIGUSR2, stop_in_time)
        try:
            try:
                self._work()
            except SystemExit as stop:
                if at_limit:
                    self._queue_again(self.folder / f"cut-{rank}", "".join(getattr(stop, "__notes__", [])))
                raise
        except Exception as error:
            known = isinstance(error, UserError | OSError)
            cause = in_words(error) if known else f"it failed with {type(error).__name__}."
            (self.folder / f"error-{rank}").write_text(cause, encoding="utf-8")
            raise
        (self.folder / f"done-{rank}-of-{self.ranks}").touch()

    def _work(self) -> None:
        graph = Graph(make_plans(Path("params.yaml"))[1])
        same = self.stage in graph.plans and self == Order.of(graph, self.stage, self.number, self.ranks)
        require(same, "Its settings, data or code", "changed while it waited. Run the same command again.")
        if kind_of(self.stage) == "evaluate":
            from pipeline.launch.ranked import train

            plan: Any = graph.plans[self.stage]
            train(plan.run, [] if plan.released else [self.number])
        else:
            from pipeline.tuning.joining import join

            join(self.stage)

    def _queue_again(self, record: Path, lost: str) -> None:
        """`lost` names work that has no checkpoint. If the limit cuts it twice, it would do so for ever."""
        again = lost and record.exists() and record.read_text(encoding="utf-8") == lost
        require(not again, lost, "takes longer than compute.slurm.minutes. Raise that.")
        record.write_text(lost, encoding="utf-8")
        subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]])
