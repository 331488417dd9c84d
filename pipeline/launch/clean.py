"""`lm-ablate clean`: find and delete what no profile's current results need."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.common.errors import UserError, require
from pipeline.config.folders import plan_folder, store_folder
from pipeline.config.params import load_params
from pipeline.config.profiles import profile_names
from pipeline.config.settings import Params
from pipeline.config.tuning_results import Searches
from pipeline.jobs.activity import job_activities
from pipeline.jobs.outcomes import JobRecord
from pipeline.jobs.status import current_status
from pipeline.launch import dvc
from pipeline.launch.accept_measurements import measurements_in_use
from pipeline.measurements.files import MeasurementFolder
from pipeline.measurements.recorder import SEARCHES
from pipeline.planning.planner import PARAMS, make_plans
from pipeline.planning.staleness import LOCK
from pipeline.planning.tuning import TUNING_SEEDS


@dataclass(frozen=True)
class Garbage:
    outputs: list[Path]  # of studies, runs and sweeps that params.yaml no longer has
    jobs: dict[Path, str]  # each folder of the store, with its job's label
    cached: list[Path]  # files of DVC's cache
    bytes: int

    def in_words(self) -> str:
        if not (self.outputs or self.jobs or self.cached):
            return "There is nothing to free."
        lines = ["No profile's current results need these:"]
        lines += [f"  {folder.as_posix()}, which params.yaml no longer has" for folder in self.outputs]
        for label, count in sorted(Counter(self.jobs.values()).items()):
            lines.append(f"  the earlier job {label}" if count == 1 else f"  {count} earlier jobs {label}")
        if self.cached:
            lines.append(f"  {len(self.cached):,} files of DVC's cache that no commit or experiment has")
        return "\n".join([*lines, f"That frees {self.bytes / 1e6:,.1f} MB."])

    def delete(self) -> None:
        for folder in [*self.outputs, *self.jobs]:
            shutil.rmtree(folder)
        for file in self.cached:
            file.unlink()


def find_garbage() -> Garbage:
    is_busy = current_status() or any(job.is_running for job in job_activities())
    require(not is_busy, "A run is under way here.", "Clean up when it has ended.")
    params = load_params(PARAMS)
    profiles = [name for name in profile_names(params) if plan_folder(name).exists()]
    for profile in profiles:  # what a profile needs is known only if it can be planned
        make_plans(profile=profile)
    outputs = [folder for profile in profiles for folder in _outputs_of_nothing(params, profile)]
    jobs = _unneeded_jobs(profiles, outputs)
    files = [file for folder in [*outputs, *jobs] for file in folder.rglob("*") if file.is_file()]
    links_deleted = Counter(_inode(file.stat()) for file in files)
    # A cached file that something else links to is in use, as by a profile that dvc.lock does not hold now.
    cached = [
        file
        for file in dvc.unreferenced_cache_files()
        if file.stat().st_nlink == 1 + links_deleted[_inode(file.stat())] and file.suffix != ".dir"
    ]
    return Garbage(outputs, jobs, cached, _bytes_freed(files + cached))


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _bytes_freed(files: list[Path]) -> int:
    """A file's space is freed only when all of its hard links go."""
    statuses = [file.stat() for file in files]
    links = Counter(map(_inode, statuses))
    return sum({_inode(s): s.st_size for s in statuses if links[_inode(s)] == s.st_nlink}.values())


def _outputs_of_nothing(params: Params, profile: str) -> Iterator[Path]:
    for study in sorted(path.parent for path in Path("work", profile).glob("*/sources.json")):
        if study.name not in params.studies:
            yield study
            continue
        runs = [name for name, run in params.runs.items() if run.study == study.name]
        sweeps = [name for name, sweep in params.sweeps.items() if sweep.study == study.name]
        for kind, names in (("models", runs), ("results", runs), ("sweeps", sweeps)):
            yield from (folder for folder in sorted(study.glob(f"{kind}/*/")) if folder.name not in names)


def _unneeded_jobs(profiles: list[str], deleted_outputs: list[Path]) -> dict[Path, str]:
    needed = _keys_in_outputs(deleted_outputs)
    for profile in profiles:  # these include the jobs of a stage that was interrupted, and those of `run --missing`
        for file in measurements_in_use(profile):
            needed.add(file.header.job)
            if file.has(SEARCHES):
                needed.update(Searches.model_validate_json(file.read(SEARCHES)).seconds)
    recorded_trials = _trials_of_finished_tunings(profiles)
    records = {}
    for path in sorted(store_folder().glob("*/*/job.json")):
        with suppress(UserError):  # a damaged job is replaced when it is next needed
            records[path.parent] = JobRecord.read(path.parent)
    made_at = {folder: (folder / "job.json").stat().st_mtime for folder in records}
    needed_since = {record.label: made_at[folder] for folder, record in records.items() if record.key in needed}
    last_recorded = LOCK.stat().st_mtime if LOCK.exists() else 0

    def is_unneeded(folder: Path, record: JobRecord) -> bool:
        if record.key in needed or made_at[folder] > last_recorded:  # DVC has yet to record it
            return False
        is_finished_trial = record.identity.get("seed") in TUNING_SEEDS and folder.suffix != ".unfinished"
        if is_finished_trial and record.key not in recorded_trials:  # its tuning was interrupted
            return False
        if any(folder.glob("checkpoints/*.ckpt")):  # it can resume, unless a later job has taken its place
            return needed_since.get(record.label, 0) > made_at[folder]
        return True

    return {folder: record.label for folder, record in records.items() if is_unneeded(folder, record)}


def _trials_of_finished_tunings(profiles: list[str]) -> set[str]:
    files = [file for profile in profiles for file in MeasurementFolder(profile).all() if not file.header.job]
    return {key for file in files for key in Searches.model_validate_json(file.read(SEARCHES)).seconds}


def _keys_in_outputs(deleted_outputs: list[Path]) -> set[str]:
    """Stale outputs count too, since reports still show them and `lm-ablate accept` may keep them."""
    keys = set()
    for path in Path("work").glob("[!.]*/*/*/**/*.json"):
        if any(path.is_relative_to(folder) for folder in deleted_outputs):
            continue
        if path.name == "job.json":
            record = JobRecord.read(path.parent)
            keys |= {record.key, *(shard.key for shard in record.shards)}
        elif path.name.startswith("tuning"):
            keys |= Searches.read(path).seconds.keys()
    return keys
