"""The paths of a workspace's plans, job store, stage outputs and reports."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pipeline.common.errors import require
from pipeline.common.files import fresh_folder
from pipeline.common.hashing import digest

# This variable is set in our Slurm jobs. It holds the job's seed, or its index among the workers of a search.
NODE_NUMBER_VARIABLE = "LM_ABLATE_NODE"
# This variable is set during `lm-ablate run --rehearse`. It holds the folder that the rehearsal works in.
REHEARSAL_VARIABLE = "LM_ABLATE_REHEARSAL"
OWN_DATA = "own"  # in a study's tokens/, the folder for the runs that have their own training text or tokenizer


def workspace_root() -> Path:
    """Return the real workspace, even while `dvc exp run --temp` works in a temporary copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def is_rehearsal() -> bool:
    return REHEARSAL_VARIABLE in os.environ


def state_root() -> Path:
    """Return the folder that holds the job store and plugins.lock: the workspace, or the folder of a rehearsal."""
    return Path(os.environ[REHEARSAL_VARIABLE]) if is_rehearsal() else workspace_root()


def require_workspace() -> None:
    problem = "is not here. Run this in the folder that holds it, or make this one a workspace with `lm-ablate init .`."
    require(Path("dvc.yaml").exists(), "dvc.yaml", problem)


def store_folder() -> Path:
    """Return the folder of finished jobs, locks and caches, which all profiles share."""
    return state_root() / "work" / ".store"


@contextmanager
def atomic_folder(output: Path) -> Iterator[Path]:
    """Yield an empty folder, and move it to `output` if the block ends without an error.

    If the process is killed, the next call for the same output deletes the unfinished folder.
    """
    scratch = fresh_folder(Path("work", ".store", "building", digest(output.as_posix())))
    try:
        folder = fresh_folder(scratch / "new")
        yield folder
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.exists():
            shutil.move(output, scratch / "old")
        shutil.move(folder, output)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def measurements_folder(profile: str) -> Path:
    return Path("reports", profile, "measurements")


def made_here_mark(measurement: Path) -> Path:
    """Return the path of an empty file that exists if this workspace, and not another clone, made the measurement."""
    return store_folder() / "made-here" / measurement.name


def unpacked_folder(report: Path) -> Path:
    """Return where the measurements behind a report were unpacked, if this workspace has rebuilt it."""
    return store_folder() / "unpacked" / report.relative_to("reports")


def plan_folder(profile: str) -> Path:
    return Path("work", profile, "plan")


@dataclass(frozen=True)
class Folders:
    """The paths of a study's stage outputs, as dvc.yaml names them."""

    profile: str
    study: str

    @property
    def work(self) -> Path:
        return Path("work", self.profile, self.study)

    def training_data(self, own_data: str = "") -> dict[str, Path]:
        """Return the folders `tokenizer` and `tokens` of the study, or of a run that has its own."""
        parent = self.work / "tokens" / OWN_DATA / own_data if own_data else self.work
        return {name: parent / name for name in ("tokenizer", "tokens")}

    @property
    def report(self) -> Path:
        return Path("reports", self.profile, self.study)

    def sweep_report(self, name: str) -> Path:
        return Path("reports", self.profile, "sweeps", name)

    @property
    def metrics(self) -> Path:
        return Path("reports", self.profile, "metrics", f"{self.study}.json")

    @property
    def plots(self) -> Path:
        return Path("reports", self.profile, "plots", self.study)
