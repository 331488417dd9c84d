"""MLflow runs that can be written to again and again: nothing is logged twice, and no run is opened twice."""

import logging
import os
import re
import socket
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil
from filelock import FileLock

from pipeline.common.files import FORMAT
from pipeline.config.folders import anchor, store_folder

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
NOT_IN_A_NAME = re.compile(r"[^/\w.\- ]")  # MLflow refuses a metric with one


class Point(NamedTuple):
    key: str
    step: int
    value: float


@dataclass(frozen=True)
class Entry:
    """One row and seed."""

    study: str
    name: str
    identity: str  # of the profile, row, seed and pretraining
    results: str  # of its evaluation; empty while only pretraining is known
    params: dict[str, Any]
    tags: dict[str, str]
    started: float | None = None


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(anchor() / 'mlflow.db').as_posix()}"


def prepare_environment() -> None:
    """Call this before MLflow is imported."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def warn(cause: str) -> None:
    message = f"warning: MLflow is not being updated ({cause}). No result is lost: `lm-ablate ui` catches up."
    print(message, file=sys.stderr)


def owner(pid: int) -> str:
    """A process, told apart from later ones that get its number. Empty once it is gone."""
    try:
        process = psutil.Process(pid)
        alive = process.status() != psutil.STATUS_ZOMBIE
        return f"{socket.gethostname()} {pid} {process.create_time():.0f}" if alive else ""
    except psutil.Error:
        return ""


class Client:
    def __init__(self) -> None:
        prepare_environment()
        from mlflow import MlflowClient  # takes seconds

        logging.getLogger("alembic").setLevel(logging.WARNING)
        store = store_folder()
        store.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(store / "mlflow.lock")
        with self.lock:  # processes that create one SQLite database together break it
            self.mlflow = MlflowClient(tracking_uri())

    def experiment(self, study: str) -> str:
        with self.lock:
            found = self.mlflow.get_experiment_by_name(study)
            if found and found.lifecycle_stage == "deleted":  # its name stays taken
                self.mlflow.restore_experiment(found.experiment_id)
            return found.experiment_id if found else self.mlflow.create_experiment(study)

    def close_stale(self, study: str) -> None:
        """Mark as killed the runs whose process on this machine has gone."""
        for run in self.mlflow.search_runs([self.experiment(study)], "attributes.status = 'RUNNING'"):
            name = run.data.tags.get("lm_ablate.owner", "")
            if name.startswith(f"{socket.gethostname()} ") and name != owner(int(name.split()[-2])):
                self.mlflow.set_terminated(run.info.run_id, "KILLED")

    def open(self, entry: Entry) -> "RunLog | None":
        """The entry's run, now RUNNING, or None if it has finished already."""
        from mlflow.entities import Param, RunTag

        with self.lock:
            experiment = self.experiment(entry.study)
            runs = self.mlflow.search_runs([experiment], f"tags.`lm_ablate.identity` = '{entry.identity}'")
            same = [r for r in runs if not entry.results or r.data.tags.get("lm_ablate.results") == entry.results]
            if finished := [run for run in same if run.info.status == "FINISHED"]:
                if entry.results:
                    self._make_current(finished[0], entry)
                return None
            pretrained = [run for run in runs if "lm_ablate.results" not in run.data.tags]
            tags = entry.tags | {"lm_ablate.identity": entry.identity, "lm_ablate.owner": owner(os.getpid())}
            tags |= {"lm_ablate.format": str(FORMAT)}
            tags |= {"lm_ablate.results": entry.results} if entry.results else {}
            started = int(1000 * (entry.started or time.time()))
            run = next(iter(same + pretrained), None) or self.mlflow.create_run(experiment, started, tags, entry.name)
            self.mlflow.log_batch(
                run.info.run_id,
                params=[Param(key, str(value)) for key, value in entry.params.items()],
                tags=[RunTag(key, value) for key, value in tags.items()],
            )
            self.mlflow.update_run(run.info.run_id, "RUNNING")
            self._make_current(run, entry)
        return RunLog(self.mlflow, run)

    def _make_current(self, run: Any, entry: Entry) -> None:
        """The row and seed's other runs, made with earlier settings, data or code, are named as such."""
        same_row = " and ".join(f"tags.{key} = '{entry.tags[key]}'" for key in ("profile", "row", "seed"))
        for other in self.mlflow.search_runs([run.info.experiment_id], same_row):
            current = other.info.run_id == run.info.run_id
            if other.data.tags.get("current") != str(current).lower():
                self.mlflow.set_tag(other.info.run_id, "current", str(current).lower())
                self.mlflow.update_run(other.info.run_id, name=entry.name + ("" if current else ", superseded"))


class RunLog:
    def __init__(self, mlflow: Any, run: Any) -> None:
        self.mlflow, self.id = mlflow, run.info.run_id
        history = (metric for key in run.data.metrics for metric in mlflow.get_metric_history(self.id, key))
        self.logged = {Point(metric.key, metric.step, metric.value) for metric in history}

    def log(self, points: Iterable[Point]) -> None:
        from mlflow.entities import Metric

        named = (point._replace(key=NOT_IN_A_NAME.sub("", point.key)) for point in points)
        new = [point for point in dict.fromkeys(named) if point not in self.logged]
        now = int(1000 * time.time())
        if new:
            self.mlflow.log_batch(self.id, [Metric(key, value, now, step) for key, step, value in new])
        self.logged.update(new)

    def close(self, status: str, ended: float | None = None) -> None:
        self.mlflow.set_terminated(self.id, status, ended and int(1000 * ended))
