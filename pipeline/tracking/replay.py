"""Bring MLflow up to date from the stage outputs."""

import sys
from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.parts import parts_of
from pipeline.config.plans import PRETRAINING, EvaluatePlan
from pipeline.reporting.measurement import job_keys
from pipeline.tracking.client import Client, first_line, prepare_environment
from pipeline.tracking.entries import average_points, entry, result_points
from pipeline.tracking.trials import log_trials


def replay() -> int:
    """Log every row and seed of every profile that MLflow lacks or holds in part. Returns how many."""
    prepare_environment()
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        return _replay_all(Client())
    except (MlflowException, SQLAlchemyError) as error:
        raise UserError(
            f"MLflow could not be updated ({first_line(error)}). Check MLFLOW_TRACKING_URI, or if that is not "
            "set, move mlflow.db away: it is then rebuilt."
        ) from None


def _replay_all(client: Client) -> int:
    count = 0
    for study in sorted({path.parent.name for path in Path("work").glob("*/*/sources.json")}):
        client.close_stale(study)
    for path in sorted(Path("work").glob("*/*/results/*/plan.json")):
        plan = EvaluatePlan.read(path)
        count += sum(_replay_run(client, plan, path.parent, row, seed) for row in plan.rows for seed in plan.seeds)
    for pattern in ("*/*/sweeps/*/trials.json", "*/*/results/*/tuning-*.json"):
        for path in sorted(Path("work").glob(pattern)):
            count += sum(log_trials(client, path.parts[2], search) for search in read_json(path)["searches"])
    return count


def _replay_run(client: Client, plan: EvaluatePlan, results: Path, row: str, seed: int) -> bool:
    parts = [part for part in [PRETRAINING, *parts_of(plan)] if row in plan.rows_with(part)]
    folders = {part: results / part.path(seed) for part in parts}
    if lost := [folder for folder in folders.values() if not (folder / "job.json").exists()]:
        print(f"warning: {lost[0]} is missing, so its run is left out. `dvc repro` makes it.", file=sys.stderr)
        return False
    keys = job_keys(folder for part, folder in folders.items() if part != PRETRAINING)
    times = [time for folder in folders.values() for time in read_json(folder / "timings.json").values()]
    pretraining = read_json(results / PRETRAINING.path(seed) / "job.json")["identity"]
    log = client.open(entry(plan, row, seed, pretraining, keys, min(times)))
    if log:
        log.log(point for part, folder in folders.items() for point in result_points(plan, part, folder))
        log.log(average_points(plan, log.logged))
        log.close("FINISHED", max(times))
    return bool(log)
