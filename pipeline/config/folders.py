"""Where things lie: in the workspace, and in the user's data folder."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import fresh_folder, user_path
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import Source

DATA_VARIABLE = "LM_ABLATE_DATA"
ON_A_NODE = "LM_ABLATE_NODE"  # in a Slurm job of ours, its seed or its number among the workers of a search


def anchor() -> Path:
    """The real workspace, also when `dvc exp run --temp` works in a throw-away copy of it."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def store_folder() -> Path:
    return anchor() / "work" / ".store"


@contextmanager
def building(output: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `output` once the block has ended well. What a kill leaves goes next time."""
    scratch = fresh_folder(Path("work", ".store", "building", digest(output.as_posix())))
    try:
        yield (folder := fresh_folder(scratch / "new"))
        output.parent.mkdir(parents=True, exist_ok=True)
        if output.exists():
            shutil.move(output, scratch / "old")
        shutil.move(folder, output)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def plan_folder(profile: str) -> Path:
    return Path("work", profile, "plan")


@dataclass(frozen=True)
class Folders:
    """A study's stage outputs, as dvc.yaml names them."""

    profile: str
    study: str

    def __truediv__(self, name: str) -> Path:
        return Path("work", self.profile, self.study, name)

    @property
    def report(self) -> Path:
        return Path("reports", self.profile, self.study)

    def tuned(self, run: str, group: str) -> Path:
        return self / "tuned" / run / group / "tuning.json"

    def sweep_report(self, name: str) -> Path:
        return Path("reports", self.profile, "sweeps", name)

    @property
    def metrics(self) -> Path:
        return Path("reports", self.profile, "metrics", f"{self.study}.json")

    @property
    def plots(self) -> Path:
        return Path("reports", self.profile, "plots", self.study)


def data_folder() -> Path | None:
    name = os.environ.get(DATA_VARIABLE)
    if not name:
        return None
    folder = user_path(name)
    if not folder.is_dir():
        raise UserError(f"{DATA_VARIABLE} is {name}, which is not a folder. Correct it or unset it.")
    return folder


def own_files(source: Source) -> dict[str, Path]:
    """The source's files in the user's data folder, plain or gzipped."""
    folder = data_folder()
    return _present(source, folder / source.folder) if folder else {}


def package_files(source: Source) -> dict[str, Path]:
    """The source's files in its package, found without importing that."""
    spec = find_spec(source.package) if source.package else None
    if not spec or not spec.submodule_search_locations:
        return {}
    return _present(source, Path(spec.submodule_search_locations[0], source.inside))


def _present(source: Source, folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name in source.files:
        if other := source.instead.get(name):
            for path in (*folder.glob(f"{other}.gz"), *folder.glob(other)):
                found[name] = path
        found |= {path.stem: path for path in folder.glob(f"{name}.gz")}
        found |= {path.name: path for path in folder.glob(name)}
    return dict(sorted(found.items()))
