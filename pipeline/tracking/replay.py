"""Bring MLflow up to date: add what the stage outputs hold, and mark the runs that are no longer current."""

import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.folders import workspace_root
from pipeline.config.plans import PRETRAINING, EvaluatePlan, Plan, PretrainPlan, ReportPlan
from pipeline.config.tuning_results import Searches
from pipeline.evaluation.base import units_of
from pipeline.jobs.outcomes import JobRecord, divergence, job_keys
from pipeline.planning.planner import study_graph
from pipeline.planning.staleness import current_plans, why_report_is_stale
from pipeline.tracking.client import Client, RunEntry, first_line, prepare_environment
from pipeline.tracking.entries import average_values, result_values, run_entry
from pipeline.tracking.models import stored_model
from pipeline.tracking.study_runs import Seeds, log_rows, log_study
from pipeline.tracking.trials import log_trials, title_of

# By the kind of stage that writes them, the files that hold trials
SEARCH_FILES = [
    ("sweep", "sweeps/*/trials.json"),
    ("evaluate", "results/*/tuning-*.json"),
    ("evaluate", "results/*/scales/*/tuning-*.json"),
]


def replay() -> int:
    """Log every row and seed of every profile that MLflow lacks or holds in part. Returns how many."""
    prepare_environment()
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        client = Client()
        return sum(_replay_study(client, profile, study) for profile, study in sorted(_studies(client)))
    except (MlflowException, SQLAlchemyError) as error:
        raise UserError(
            f"MLflow could not be updated ({first_line(error)}). Check MLFLOW_TRACKING_URI, or if that is not "
            "set, move mlflow.db away: it is then rebuilt."
        ) from None


def replay_study(profile: str, study: str) -> None:
    _replay_study(Client(), profile, study)


def _studies(client: Client) -> set[tuple[str, str]]:
    """Return each (profile, study) that has stage outputs or runs. An experiment with `--temp` leaves only runs."""
    studies = {(path.parts[1], path.parts[2]) for path in Path("work").glob("*/*/sources.json")}
    for experiment in client.mlflow.search_experiments():
        studies.update((_profile_of(run), experiment.name) for run in client.workspace_runs(experiment.experiment_id))
    return studies


def _profile_of(run: Any) -> str:
    """The title of a search starts with its profile."""
    return run.data.tags.get("profile") or title_of(run).split()[0]


def _replay_study(client: Client, profile: str, study: str) -> int:
    """Return how many runs were added."""
    client.close_abandoned(study)
    folder, current = Path("work", profile, study), current_plans(profile, study)
    # The copy in which `dvc exp run --temp` works does not say which runs are the workspace's.
    marks = workspace_root() == Path.cwd().resolve()
    added, current_searches = 0, set()
    seeds: Seeds = defaultdict(list)
    for path in sorted([*folder.glob("results/*/plan.json"), *folder.glob("results/*/scales/*/plan.json")]):
        plan = EvaluatePlan.read(path)
        is_current = f"evaluate@{plan.run}" in current
        for row, seed in product(plan.rows, plan.seeds):
            entry, is_new = _replay_run(client, plan, path.parent, row, seed, is_current and marks)
            added += is_new
            if entry and is_current:
                seeds[plan.scale, row].append(entry)
    summaries = _log_summaries(client, profile, study, current, seeds)
    added += sum(summaries.values())
    if not marks:
        return added
    for kind, pattern in SEARCH_FILES:
        for path in sorted(folder.glob(pattern)):
            is_current = f"{kind}@{path.relative_to(folder).parts[1]}" in current
            for search in Searches.read(path).searches:
                added += log_trials(client, study, search, is_current)
                if is_current:
                    current_searches.add(search.title)
    for run in client.workspace_runs(client.experiment(study)):
        if "lm_ablate.summary" in run.data.tags:
            if _profile_of(run) == profile:
                client.mark(run, "" if run.info.run_id in summaries else "superseded" if summaries else "stale")
        elif run.data.tags.get("current") != "false" and _is_stale(run, profile, current, current_searches):
            client.mark(run, "stale")
    return added


def _log_summaries(client: Client, profile: str, study: str, current: dict[str, Plan], seeds: Seeds) -> dict[str, bool]:
    """Log the runs of the rows whose results are current, and that of the study if its report is."""
    if not seeds:
        return {}
    plan = study_graph(profile, study).plans[f"report@{study}"]
    assert isinstance(plan, ReportPlan)
    runs = list(dict.fromkeys(plan.rows[row].run for _, row in seeds))
    summaries = log_rows(client, plan.model_copy(update={"runs": runs}), seeds)
    has_report = (plan.folders.report / "page.json").exists() and not why_report_is_stale(
        plan.folders.report, plan.basis
    )
    if has_report and all(f"evaluate@{run}" in current for run in plan.runs):
        summaries |= log_study(client, plan)
    return summaries


def _replay_run(
    client: Client, plan: EvaluatePlan, results: Path, row: str, seed: int, current: bool
) -> tuple[RunEntry | None, bool]:
    """Return the run's entry if it has results, and whether anything was added to MLflow."""
    pretraining = results / PRETRAINING.path(seed)
    units = [PRETRAINING] if divergence(pretraining) else [PRETRAINING, *units_of(plan)]
    folders = {unit: results / unit.path(seed) for unit in units if row in plan.rows_with(unit)}
    if lost := [folder for folder in folders.values() if not (folder / "job.json").exists()]:
        print(f"warning: {lost[0]} is missing, so its run is left out. `dvc repro` makes it.", file=sys.stderr)
        return None, False
    if not folders:
        return None, False
    keys = job_keys(folder for unit, folder in folders.items() if unit != PRETRAINING)
    times = [time for folder in folders.values() for time in read_json(folder / "timings.json").values()]
    model = stored_model(pretraining, plan.folders.work / "models" / plan.place / f"seed-{seed}")
    entry = run_entry(plan, row, seed, JobRecord.read(pretraining), model, keys, min(times))
    log = client.open(entry, current)
    if log:
        log.log(value for unit, folder in folders.items() for value in result_values(plan, unit, folder))
        log.log(average_values(plan, log.latest.values()))
        log.close("FINISHED", max(times), diverged=max(map(divergence, folders.values())))
    return entry, bool(log)


def _is_stale(run: Any, profile: str, current: dict[str, Plan], current_searches: set[str]) -> bool:
    """Return whether this is one of the profile's ended runs, and nothing that is current has it."""
    tags = run.data.tags
    if _profile_of(run) != profile or run.info.status == "RUNNING":
        return False
    if "lm_ablate.search" in tags:
        return title_of(run) not in current_searches
    kind = "evaluate" if "lm_ablate.results" in tags else "pretrain"
    plan = current.get(f"{kind}@{tags['run']}")
    if not isinstance(plan, EvaluatePlan | PretrainPlan) or int(tags["seed"]) not in plan.seeds:
        return True
    if tags.get("scale", "") not in [of_scale.scale for of_scale in plan.at_every_scale()]:
        return True
    return isinstance(plan, EvaluatePlan) and tags["row"] not in plan.rows
