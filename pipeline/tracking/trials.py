"""A search as an MLflow run, with a nested run for each trial."""

import os
from typing import Any

from pipeline.common.hashing import digest
from pipeline.config.folders import NODE_NUMBER_VARIABLE, is_rehearsal
from pipeline.config.tuning_results import SearchRecord, TrialRecord
from pipeline.evaluation.base import LoggedValue
from pipeline.tracking.client import PARENT, Client, RunLog, first_line, warn, workspace_tag

STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def log_trials(client: Client, study: str, search: SearchRecord, current: bool = True) -> int:
    """Log the trials that MLflow lacks or holds in part, and return how many. A `current` search supersedes others."""
    mlflow, key, experiment = client.mlflow, digest(search.name), client.experiment(study)
    tags = {"lm_ablate.format": str(search.format), "lm_ablate.search": key, "search": search.name} | workspace_tag()
    with client.lock:
        existing = client.runs(experiment, f"tags.`lm_ablate.search` = '{key}'")
        by_trial = {run.data.tags.get("trial", ""): run for run in existing}
        parent = by_trial.get("") or mlflow.create_run(experiment, tags=tags, run_name=search.title)
        ended = {number for number, run in by_trial.items() if run.info.status != "RUNNING"}
        new = [trial for trial in search.trials if str(trial.number) not in ended]
        for trial in new:
            trial_tags = tags | {
                PARENT: parent.info.run_id,
                "trial": str(trial.number),
                "state": trial.state,
            }
            if trial.reason:
                trial_tags["reason"] = trial.reason
            run = by_trial.get(str(trial.number))
            run = run or mlflow.create_run(experiment, tags=trial_tags, run_name=f"trial {trial.number + 1}")
            _log_trial(mlflow, run, trial, search.metric)
        if parent.info.status != "FINISHED":  # between trials no process owns it, so it is never left RUNNING
            mlflow.set_terminated(parent.info.run_id, "FINISHED" if len(search.trials) == search.count else "SCHEDULED")
        if current:
            for run in client.runs(experiment, "tags.search != ''"):
                if title_of(run) == search.title:
                    client.mark(run, "" if run.data.tags["search"] == search.name else "superseded")
    return len(new)


def _log_trial(mlflow: Any, run: Any, trial: TrialRecord, metric: str) -> None:
    from mlflow.entities import Param

    mlflow.log_batch(run.info.run_id, params=[Param(name, str(value)) for name, value in trial.settings.items()])
    log = RunLog(mlflow, run)
    log.log(LoggedValue(f"on the way/{metric}", step, value) for step, value in trial.on_the_way)
    if trial.value is not None:
        log.log([LoggedValue(f"trial/{metric}", 0, trial.value)])
    log.close(STATUS[trial.state])


def title_of(run: Any) -> str:
    """Return the title of the search that a run belongs to: its name without the digest of its settings."""
    return run.data.tags["search"].rpartition(" ")[0]


class TrialLog:
    """Logs a search as it goes. It gives up after its first failure, and on a Slurm node it leaves all to the stage."""

    def __init__(self, study: str) -> None:
        self.study = study
        self.active = NODE_NUMBER_VARIABLE not in os.environ and not is_rehearsal()
        self.client: Client | None = None

    def update(self, search: SearchRecord) -> None:
        if not self.active:
            return
        try:
            self.client = self.client or Client()
            log_trials(self.client, self.study, search)
        except Exception as error:
            self.active = False
            warn(first_line(error))
