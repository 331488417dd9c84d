"""Find the jobs that a workspace holds, whichever version of the code made them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.config import registry
from pipeline.config.folders import store_folder
from pipeline.config.plans import PRETRAINING, EvaluatePlan
from pipeline.evaluation.base import evaluator, units_of
from pipeline.jobs.outcomes import ACCEPTED, Acceptance, JobRecord

FIRST_RELEASES_POSITIONS = ("relative", "shaw", "vaswani", "al-rfou")  # in its jobs, any other name is a plugin's


@dataclass(frozen=True)
class StoredJob:
    folder: Path
    function: str  # the name of its job function, which is its folder in the store
    record: JobRecord
    code: str  # the hash under which it is kept now
    in_outputs: bool  # whether a stage's output holds it, so that it is behind a table

    @property
    def unfinished(self) -> bool:
        return self.folder.suffix == ".unfinished"

    @property
    def used_at(self) -> float:
        """When a stage last linked it, or else when it was accepted or made."""
        if self.folder.parent.parent != store_folder():
            return self.folder.stat().st_mtime
        path = self.folder / ACCEPTED
        return (path if path.exists() else self.folder / "job.json").stat().st_mtime

    @property
    def is_of_first_release(self) -> bool:
        return self.record.job_format == 1

    @property
    def objective(self) -> str:
        identity = self.record.identity
        return identity.get("objective") or identity.get("pretrain", {}).get("objective", "causal")

    @property
    def optimizer(self) -> str:
        return self.record.identity.get("pretrain", {}).get("optimizer", "adamw")

    @property
    def has_plugin_positions(self) -> bool:
        return self.record.identity.get("model", {}).get("positions", "relative") not in FIRST_RELEASES_POSITIONS

    @property
    def uses_plugin(self) -> bool:
        return self.has_plugin_positions or self.objective not in registry.OBJECTIVES


def _in_work(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in Path("work").glob(pattern))


def stored_jobs() -> Iterator[StoredJob]:
    """Yield the jobs in the stages' outputs, which are all there is after `dvc pull`, and then those in the store."""
    places = [(folder, "", True) for folder in _in_work("*/*/models/*/seed-*", "*/*/models/*/scales/*/seed-*")]
    for path in _in_work("*/*/results/*/plan.json", "*/*/results/*/scales/*/plan.json", "*/*/sweeps/*/*/plan.json"):
        plan = EvaluatePlan.read(path)
        for unit in units_of(plan):
            function = evaluator(unit.evaluator).job.partition(":")[2]
            places += [(path.parent / unit.path(seed), function, True) for seed in plan.seeds]
    # Of the models of a sweep's points, the outputs hold only the records.
    records = Path("work").glob(f"*/*/sweeps/*/*/seed-*/{PRETRAINING.kind}/job.json")
    of_sweeps = {JobRecord.read(path.parent).key for path in records}
    places += [(path.parent, path.parts[-3], False) for path in sorted(store_folder().glob("*/*/job.json"))]
    for folder, function, in_outputs in places:
        try:
            record, acceptance = JobRecord.read(folder), Acceptance.read(folder)
        except (OSError, UserError):  # it is missing or damaged, and will be done again
            continue
        function = function or ("released" if "released" in record.identity else "pretrain")
        code = acceptance.code if acceptance else record.identity["code"]
        yield StoredJob(folder, function, record, code, in_outputs or record.key in of_sweeps)
