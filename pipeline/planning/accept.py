"""`lm-ablate accept`: keep stored jobs and reports across a change of code that moves results by rounding at most.

A job's key holds a hash of its code. So each job is linked into the store under the key that today's code gives it,
with a record of that in accepted.json. Its job.json stays as it is, and so MLflow knows it for the same run.
"""

import shutil
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet
from filelock import FileLock, Timeout
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open

from pipeline.common.errors import UserError
from pipeline.common.files import link_tree, read_json, write_json
from pipeline.common.hashing import digest
from pipeline.common.provenance import provenance
from pipeline.config.catalogue.entries import Task
from pipeline.config.folders import store_folder
from pipeline.config.plans import Basis, ReportPlan, SweepPlan
from pipeline.config.settings import FinetuneConfig, ModelConfig, PretrainConfig, ScoringConfig, SpeedConfig
from pipeline.evaluation.base import evaluators
from pipeline.evaluation.jobs_of_plan import data_digest, weights_digest
from pipeline.jobs.outcomes import ACCEPTED, Acceptance, JobRecord, is_intact, training_precision, write_checksums
from pipeline.jobs.store import non_default
from pipeline.planning.basis import differences
from pipeline.planning.job_code import evaluation_code, pretraining_code, released_code
from pipeline.planning.mended_faults import MendedFaults
from pipeline.planning.planner import study_graph
from pipeline.planning.staleness import BASIS
from pipeline.planning.stored_jobs import StoredJob, stored_jobs

# The groups of settings in an identity. Release 0.1.0 wrote them out whole, with their defaults.
SETTINGS_IN_IDENTITY: dict[str, type[BaseModel]] = {
    "model": ModelConfig,
    "pretrain": PretrainConfig,
    "finetune": FinetuneConfig,
    "scoring": ScoringConfig,
    "speed": SpeedConfig,
    "task": Task,
}


@dataclass
class Accepted:
    jobs: int = 0
    refused: list[str] = field(default_factory=list)  # each job's label, and why it is done again
    reports: list[str] = field(default_factory=list)
    measurements: int = 0


@dataclass
class AcceptedMeasurements:
    count: int = 0
    refused: dict[tuple[str, str], int] = field(default_factory=dict)  # their number, by profile and study


def accept(accept_measurements: Callable[[str, set[str]], AcceptedMeasurements]) -> Accepted:
    """`accept_measurements` is given the date and commit, and the keys of the jobs that have been refused."""
    made = provenance()
    when = f"on {made['date']} at commit {made['commit']}"
    accepted = Accepted()
    refused = _accept_jobs(accepted, when)
    measurements = accept_measurements(when, {job.record.key for job in refused})
    accepted.measurements = measurements.count
    # Each of these is a profile and a study. A job in a stage's output lies under work/<profile>/<study>.
    with_refused_jobs = {(job.folder.parts[1], job.folder.parts[2]) for job in refused if not job.folder.is_absolute()}
    for (profile, study), count in measurements.refused.items():
        if (profile, study) not in with_refused_jobs:
            reason = "their code has been replaced since, or gives other results"
            accepted.refused.append(f"{count} measurements of {study} under {profile}: {reason}")
    for path in sorted(Path("reports").glob(f"**/{BASIS}")):
        if _accept_report(path, when, with_refused_jobs | measurements.refused.keys()):
            accepted.reports.append(path.parent.as_posix())
    return accepted


def _accept_jobs(accepted: Accepted, when: str) -> list[StoredJob]:
    """Link each job that can be kept under its new key. Return those that cannot."""
    stored = list(stored_jobs())
    mended_faults = MendedFaults(stored)
    precision_of_weights = {
        weights_digest(job.folder): training_precision(job.folder)
        for job in stored
        if job.function == "pretrain" and job.is_of_first_release and not job.unfinished
    }
    refused, handled = [], set()
    for code, jobs in _by_current_code(stored).items():
        older = [job for job in jobs if job.code != code and _is_readable(job)]
        latest = _of_latest_version(older)
        has_changed = _results_have_changed([job for job in latest if not mended_faults.of(job)], code)
        superseded = [job for job in older if job.in_outputs and job not in latest]
        for job in [*latest, *superseded]:
            target = _new_folder(job, code)
            if job in superseded:
                reason = "the code has been changed and run since it was made"
            elif has_changed:
                reason = "today's code has given another result for such a job"
            else:
                reason = mended_faults.of(job)
            if reason:
                refused.append(job)
            if target in handled or is_intact(target):
                continue
            handled.add(target)
            if reason:
                accepted.refused.append(f"{job.record.label}: {reason}")
            elif job.unfinished:
                _carry_checkpoints(job, target.with_suffix(".unfinished"))
            else:
                weights = job.record.identity.get("weights", "")
                precision = training_precision(job.folder) or precision_of_weights.get(weights, "")
                _link(job, target, Acceptance(key=target.name, code=code, when=when, precision=precision))
                accepted.jobs += 1
    return refused


def _by_current_code(stored: list[StoredJob]) -> dict[str, list[StoredJob]]:
    groups = defaultdict(list)
    codes: dict[str, str] = {}
    for job in stored:
        identity = job.record.identity
        kind = digest(job.function, identity.get("model"), identity.get("family"), job.objective, job.optimizer)
        if kind not in codes:
            codes[kind] = _current_code(job)
        if codes[kind]:
            groups[codes[kind]].append(job)
    return groups


def _current_code(job: StoredJob) -> str:
    """Return the code hash that this job would have today, or "" if it needs a plugin that is no longer listed."""
    identity = job.record.identity
    try:
        if job.function == "released":
            return released_code(identity["family"])
        model = ModelConfig(**identity["model"])
        if job.function == "pretrain":
            return pretraining_code(model, job.objective, job.optimizer)
        known = [candidate for candidate in evaluators() if candidate.job.partition(":")[2] == job.function]
        return evaluation_code(known[0], model, job.objective) if known else ""
    except UserError:
        return ""


def _of_latest_version(jobs: list[StoredJob]) -> list[StoredJob]:
    """Of some jobs that would all have one code hash today, return those of the version that was used last.

    The store also keeps what earlier versions gave, and a fault may have been mended since.
    """
    if not jobs:
        return []
    newest = max(jobs, key=lambda job: job.used_at)
    chosen = [job for job in jobs if job.code == newest.code]
    if newest.is_of_first_release and not Acceptance.read(newest.folder):
        # That release gave each run's evaluations a hash of their own. Only a plugin's code can differ within it.
        codes = {newest.code} | {job.code for job in jobs if job.in_outputs}
        chosen = [job for job in jobs if job.is_of_first_release and (job.code in codes or not job.uses_plugin)]
    return sorted(chosen, key=lambda job: (not job.in_outputs, job.unfinished))


def _results_have_changed(jobs: list[StoredJob], code: str) -> bool:
    """Return whether today's code has already redone one of these jobs on the same machine, with another result."""
    for job in jobs:
        redone = _new_folder(job, code)
        if job.unfinished or not is_intact(redone) or Acceptance.read(redone):
            continue
        same_machine = JobRecord.read(redone).provenance.get("machine") == job.record.provenance.get("machine")
        if same_machine and _result_digest(redone) != _result_digest(job.folder):
            return True
    return False


def _result_digest(folder: Path) -> str:
    return digest(weights_digest(folder), data_digest(folder))


def _new_folder(job: StoredJob, code: str) -> Path:
    """Return the job's place in the store under today's code."""
    identity = job.record.identity
    groups = {
        name: non_default(kind, identity[name]) for name, kind in SETTINGS_IN_IDENTITY.items() if name in identity
    }
    return store_folder() / job.function / digest(identity | groups | {"code": code})


def _is_readable(job: StoredJob) -> bool:
    """A job of release 0.1.0 has no checksums, so each of its files is opened to see that it is whole."""
    if job.unfinished:
        # A scoring's checkpoint knows its results only by the order of the batches, which other code may change.
        trains = job.function == "pretrain" or "finetune" in job.record.identity
        return trains and any(job.folder.glob("checkpoints/*.ckpt"))
    if not job.is_of_first_release or (job.folder / ACCEPTED).exists():
        return is_intact(job.folder)
    files = [path for path in job.folder.rglob("*") if path.is_file()]
    try:
        for path in files:
            if path.suffix == ".json":
                read_json(path)
            elif path.suffix == ".parquet":
                pyarrow.parquet.read_table(path)
            elif path.suffix == ".safetensors":
                safe_open(path, "numpy")
    except (OSError, ValueError, UserError, SafetensorError):
        return False
    has_result = {".parquet", ".safetensors"} & {path.suffix for path in files}
    return bool(has_result) or job.function in ("speed", "attention_maps")


def _link(job: StoredJob, target: Path, acceptance: Acceptance) -> None:
    partial = target.with_suffix(".accepting")
    for folder in (partial, target):  # the first is left by a kill, and the second is damaged
        shutil.rmtree(folder, ignore_errors=True)
    link_tree(job.folder, partial)
    write_json(partial / ACCEPTED, acceptance.model_dump())
    write_checksums(partial)
    partial.rename(target)


def _carry_checkpoints(job: StoredJob, target: Path) -> None:
    if not any(target.glob("checkpoints/*.ckpt")):
        with suppress(Timeout), FileLock(job.folder.with_suffix(".lock"), blocking=False):  # unless it is running
            shutil.rmtree(target, ignore_errors=True)
            job.folder.rename(target)


def _accept_report(path: Path, when: str, with_refusals: set[tuple[str, str]]) -> bool:
    """Record today's code in a report's basis, if only its code is stale and none of its jobs has been refused."""
    _, profile, *names = path.parent.parts
    recorded = Basis.read(path)
    if (profile, _study_of(recorded)) in with_refusals:
        return False
    stage = f"sweep@{names[-1]}" if len(names) > 1 else f"report@{names[-1]}"
    try:
        plan = study_graph(profile, _study_of(recorded)).plans.get(stage)
    except UserError:
        return False
    if not isinstance(plan, ReportPlan | SweepPlan) or recorded.code == plan.basis.code:
        return False
    updated = recorded.model_copy(update={"code": plan.basis.code, "accepted": [*recorded.accepted, when]})
    if differences(updated, plan.basis):
        return False
    write_json(path, updated.model_dump())
    return True


def _study_of(basis: Basis) -> str:
    return next(stage.partition("@")[2] for stage in basis.code if stage.startswith("download@"))
