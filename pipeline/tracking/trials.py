"""A search as an MLflow run, with a nested run for each trial."""

import os
from typing import Any

from pipeline.common.hashing import digest
from pipeline.config.folders import ON_A_NODE
from pipeline.tracking.client import Client, Point, RunLog, first_line, warn

STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}


def log_trials(client: Client, study: str, search: dict[str, Any]) -> int:
    """Those that MLflow lacks or holds in part. Returns how many."""
    from mlflow.entities import Param

    mlflow, key, experiment = client.mlflow, digest(search["name"]), client.experiment(study)
    with client.lock:
        found = mlflow.search_runs([experiment], f"tags.`lm_ablate.search` = '{key}'", max_results=50_000)
        runs = {run.data.tags.get("trial", ""): run for run in found}
        tags = {"lm_ablate.format": str(search["format"]), "lm_ablate.search": key, "search": search["name"]}
        parent = runs.get("") or mlflow.create_run(experiment, tags=tags, run_name=search["title"])
        ended = {number for number, run in runs.items() if run.info.status != "RUNNING"}
        new = [trial for trial in search["trials"] if str(trial["number"]) not in ended]
        for trial in new:
            own = tags | {"mlflow.parentRunId": parent.info.run_id, "trial": str(trial["number"])}
            own |= {name: trial[name] for name in ("state", "reason") if trial[name]}
            run = runs.get(own["trial"]) or mlflow.create_run(
                experiment, tags=own, run_name=f"trial {trial['number'] + 1}"
            )
            mlflow.log_batch(run.info.run_id, params=[Param(k, str(v)) for k, v in trial["settings"].items()])
            log = RunLog(mlflow, run)
            log.log(Point(f"on the way/{search['metric']}", step, value) for step, value in trial["on_the_way"])
            log.log([Point(f"trial/{search['metric']}", 0, trial["value"])] if trial["value"] is not None else [])
            log.close(STATUS[trial["state"]])
        if parent.info.status != "FINISHED":  # between trials it is nobody's, so it is never left RUNNING
            mlflow.set_terminated(
                parent.info.run_id, "FINISHED" if len(search["trials"]) == search["count"] else "SCHEDULED"
            )
    return len(new)


class TrialLog:
    """After its first failure it says no more. On a compute node it says nothing: the stage does so later."""

    def __init__(self, study: str) -> None:
        self.study, self.failed = study, ON_A_NODE in os.environ
        self.client: Client | None = None

    def update(self, search: dict[str, Any]) -> None:
        try:
            if not self.failed:
                self.client = self.client or Client()
                log_trials(self.client, self.study, search)
        except Exception as error:
            self.failed = True
            warn(first_line(error))
