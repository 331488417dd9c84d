"""Read the folder of a finished job: what it was, whether it is whole, and whether it diverged."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT, read_json, write_record
from pipeline.common.hashing import file_sha256

CHECKSUMS = "checksums.json"
DIVERGED = "diverged.json"  # in place of a result
ACCEPTED = "accepted.json"
JOB_FORMAT = 2  # Jobs of release 0.1.0 have 1. Their identities hold every setting, and they have no checksums.


class JobRecord(BaseModel):
    """The content of job.json. It says how the job was made, and stays as it is when the job is accepted."""

    format: int = FORMAT
    job_format: int = 1
    key: str
    label: str = ""
    identity: dict[str, Any] = {}
    provenance: dict[str, Any] = {}
    shards: list["JobRecord"] = []  # if the folder joins the results of several jobs

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(read_json(folder / "job.json"))


class Acceptance(BaseModel):
    """The content of accepted.json: `lm-ablate accept` has kept this job for other code than that which made it."""

    key: str  # the key under which it is found now
    code: str
    when: str  # the date and the commit
    precision: str = ""  # for a fine-tuning of release 0.1.0, which did not record it

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        return cls.model_validate(read_json(folder / ACCEPTED)) if (folder / ACCEPTED).exists() else None


def write_checksums(folder: Path) -> None:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path != folder / CHECKSUMS)
    checksums = {path.relative_to(folder).as_posix(): file_sha256(path) for path in files}
    write_record(folder / CHECKSUMS, {"files": checksums})


def is_intact(folder: Path) -> bool:
    """Return whether every file that the job wrote is still there, unchanged."""
    try:
        written = read_json(folder / CHECKSUMS)["files"]
        return all(cached_sha256(folder / name) == checksum for name, checksum in written.items())
    except (FileNotFoundError, UserError):
        return False


def cached_sha256(path: Path) -> str:
    """A stage asks several times whether a job is done, and weights can be large."""
    status = path.stat()
    return _sha256_of_version(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=100_000)
def _sha256_of_version(path: Path, version: tuple[int, ...]) -> str:
    return file_sha256(path)


def divergence(folder: Path) -> str:
    """Return the message of a job whose loss was not finite, or "" for any other."""
    return read_json(folder / DIVERGED)["message"] if (folder / DIVERGED).exists() else ""


def training_precision(folder: Path) -> str:
    """Return a name such as "float32", or "" for a job that trained nothing."""
    for name in ("pretraining.json", "finetuning.json"):
        if (folder / name).exists():
            accepted = Acceptance.read(folder)
            return read_json(folder / name).get("precision", accepted.precision if accepted else "")
    return ""


def job_keys(folders: Iterable[Path]) -> list[str]:
    """Return the keys under which the jobs in these folders were made."""
    return [JobRecord.read(folder).key for folder in folders]


def seconds_by_key(folders: Iterable[Path]) -> dict[str, float]:
    """Return how long each finished job took. A resumed job counts from its last start."""
    seconds = {}
    for folder in folders:
        if (folder / "timings.json").exists():
            times = read_json(folder / "timings.json")
            seconds[JobRecord.read(folder).key] = round(times["ended"] - times["started"], 1)
    return seconds
