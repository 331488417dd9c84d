"""Work on a stage's trials without writing its outputs, which are DVC's."""

from pathlib import Path

from pipeline.common.errors import one_of, require
from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.planner import resolve
from pipeline.config.plans import SweepPlan, TunePlan, TuneTasksPlan
from pipeline.tuning.finetuning import tune_tasks
from pipeline.tuning.pretraining import tune
from pipeline.tuning.sweep import search


def join(stage: str) -> int:
    """Returns the number of trials, once all have ended."""
    name, profile = resolve(Path("params.yaml"))
    stages = [f"sweep@{each}" for each in profile.sweeps]
    stages += [f"{kind}@{run}" for run in profile.runs for kind in ("tune", "tune-tasks")]
    one_of(stage, stages, "The stage", "a sweep or a tuning")
    kind, _, own = stage.partition("@")
    path = plan_folder(name) / f"{own}.{kind}.json"
    require(path.exists(), str(path), "is missing. `dvc repro plan` writes it.")
    require((stored := read_json(path))["enabled"] and stored.get("trials", 1), stage, "has no trials in this profile.")
    if kind == "sweep":
        return search(SweepPlan.read(path))["count"]
    found = tune(TunePlan.read(path)) if kind == "tune" else tune_tasks(TuneTasksPlan.read(path))
    return sum(record["count"] for record in found["searches"])
