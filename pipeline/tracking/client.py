"""An MLflow client whose writes are safe to repeat: no value is logged twice, and no run is created twice."""

import logging
import os
import re
import socket
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from filelock import FileLock

from pipeline.common.files import FORMAT
from pipeline.common.hashing import digest
from pipeline.common.processes import has_exited, owner
from pipeline.config.folders import is_rehearsal, store_folder, workspace_root
from pipeline.evaluation.base import LoggedValue

DEFAULT_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
INVALID_METRIC_CHARACTER = re.compile(r"[^/\w.\- ]")  # MLflow refuses a metric whose name has one of these.
PARENT = "mlflow.parentRunId"
# These tags say what a run is to the workspace now, so they are brought up to date on a run that has ended.
LIVING_TAGS = ("run", "scale", "model")


@dataclass(frozen=True)
class RunEntry:
    """The description of the MLflow run for one row and one seed."""

    study: str
    name: str
    identity: str  # A hash of the profile, the row, the seed and the pretraining.
    results: str  # A hash of the evaluation. It is empty while only the pretraining is known.
    scoring: str  # A hash of the metrics and the code that turn the evaluation's predictions into scores.
    params: dict[str, Any]
    tags: dict[str, str]
    started: float | None = None


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{(workspace_root() / 'mlflow.db').as_posix()}"


def is_in_use() -> bool:
    """Return whether this workspace has an MLflow store, either on a server or in its own mlflow.db."""
    if is_rehearsal():
        return False
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or (workspace_root() / "mlflow.db").exists()


def workspace_tag() -> dict[str, str]:
    """Return the tag of this workspace's runs. On a shared server, only a run's own workspace knows if it is stale."""
    return {"lm_ablate.workspace": digest(socket.gethostname(), str(workspace_root()))}


def experiment_tag() -> dict[str, str]:
    """Return a tag with the name of DVC's experiment, during `dvc exp run`."""
    return {"dvc.experiment": os.environ["DVC_EXP_NAME"]} if os.environ.get("DVC_EXP_NAME") else {}


def prepare_environment() -> None:
    """Set the defaults of MLflow's environment variables. Call this before MLflow is imported."""
    for name, value in DEFAULT_ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def first_line(error: Exception) -> str:
    """Return an error's type and the start of its message, short enough to quote in a warning."""
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]


def warn(cause: str) -> None:
    message = f"warning: MLflow is not being updated ({cause}). No result is lost: `lm-ablate ui` catches up."
    print(message, file=sys.stderr)


class Client:
    """The connection to MLflow. Each study is one experiment."""

    def __init__(self) -> None:
        prepare_environment()
        from mlflow import MlflowClient  # It is imported here because that takes seconds.

        logging.getLogger("alembic").setLevel(logging.WARNING)
        store = store_folder()
        store.mkdir(parents=True, exist_ok=True)
        self.lock = FileLock(store / "mlflow.lock")
        with self.lock:  # Processes that create the same SQLite database at the same time corrupt it.
            self.mlflow = MlflowClient(tracking_uri())

    def experiment(self, study: str) -> str:
        """Return the id of a study's experiment, after creating or restoring the experiment if that is needed."""
        with self.lock:
            existing = self.mlflow.get_experiment_by_name(study)
            if not existing:
                # The default place for artifacts would follow the current folder, which DVC may have made for a while.
                is_local = not os.environ.get("MLFLOW_TRACKING_URI")
                artifacts = (workspace_root() / "mlruns" / study).as_uri() if is_local else None
                return self.mlflow.create_experiment(study, artifacts)
            if existing.lifecycle_stage == "deleted":  # MLflow keeps a deleted experiment's name reserved.
                self.mlflow.restore_experiment(existing.experiment_id)
            return existing.experiment_id

    def close_abandoned(self, study: str) -> None:
        """Mark as killed the running runs whose process on this machine has exited."""
        for run in self.mlflow.search_runs([self.experiment(study)], "attributes.status = 'RUNNING'"):
            if has_exited(run.data.tags.get("lm_ablate.owner", "")):
                self.mlflow.set_terminated(run.info.run_id, "KILLED")

    def open(self, entry: RunEntry, current: bool = True) -> "RunLog | None":
        """Start or resume the entry's run, or return None if it has ended already.

        If `current` is true, the run supersedes the other runs of its row and seed. It is also opened again if its
        predictions are now scored in another way.
        """
        from mlflow.entities import Param, RunTag

        with self.lock:
            experiment = self.experiment(entry.study)
            runs = self.mlflow.search_runs([experiment], f"tags.`lm_ablate.identity` = '{entry.identity}'")
            matching = list(runs)
            if entry.results:
                matching = [run for run in runs if run.data.tags.get("lm_ablate.results") == entry.results]
            ended = [run for run in matching if run.info.status == "FINISHED" or "diverged" in run.data.tags]
            is_rescored = bool(ended and entry.results and current) and _scoring_of(ended[0]) != entry.scoring
            if ended and not is_rescored:
                if entry.results and current:
                    self._make_current(ended[0], entry)
                return None

            tags = entry.tags | {"lm_ablate.identity": entry.identity, "lm_ablate.owner": owner(os.getpid())}
            tags |= {"lm_ablate.format": str(FORMAT), "kind": "seed"} | workspace_tag() | experiment_tag()
            if entry.results:
                tags |= {"lm_ablate.results": entry.results, "lm_ablate.scoring": entry.scoring}
            pretraining_only = [run for run in runs if "lm_ablate.results" not in run.data.tags]
            resumable = ended + matching + pretraining_only
            if resumable:
                run = resumable[0]
            else:
                start_time_ms = int(1000 * (entry.started or time.time()))
                run = self.mlflow.create_run(experiment, start_time_ms, tags, entry.name)
            self.mlflow.log_batch(
                run.info.run_id,
                params=[Param(key, str(value)) for key, value in entry.params.items() if key not in run.data.params],
                tags=[RunTag(key, value) for key, value in tags.items()],
            )
            self.mlflow.update_run(run.info.run_id, "RUNNING")
            if current:
                self._make_current(run, entry)
        return RunLog(self.mlflow, run)

    def find(self, entry: RunEntry) -> Any:
        """Return the run of a row and seed that has been evaluated, or None."""
        runs = self.runs(self.experiment(entry.study), f"tags.`lm_ablate.identity` = '{entry.identity}'")
        return next((run for run in runs if run.data.tags.get("lm_ablate.results", "") == entry.results), None)

    def open_summary(
        self, study: str, name: str, identity: str, tags: dict[str, str], params: dict[str, Any]
    ) -> tuple[Any, bool]:
        """Return the run of a row or a study, and whether it still has to be filled in."""
        from mlflow.entities import Param

        with self.lock:
            experiment = self.experiment(study)
            runs = self.runs(experiment, f"tags.`lm_ablate.summary` = '{identity}'")
            if runs and runs[0].info.status == "FINISHED":
                return runs[0], False
            ours = {
                "lm_ablate.summary": identity,
                "lm_ablate.format": str(FORMAT),
                "lm_ablate.owner": owner(os.getpid()),
            }
            tags = tags | ours | workspace_tag() | experiment_tag()
            run = runs[0] if runs else self.mlflow.create_run(experiment, tags=tags, run_name=name)
            self.mlflow.log_batch(run.info.run_id, params=[Param(key, str(value)) for key, value in params.items()])
        return run, True

    def _make_current(self, run: Any, entry: RunEntry) -> None:
        """Mark as superseded the row and seed's other runs, which had earlier settings, data or code."""
        same_row = " and ".join(f"tags.{key} = '{entry.tags[key]}'" for key in ("profile", "row", "seed"))
        for other in self.mlflow.search_runs([run.info.experiment_id], same_row):
            if other.info.run_id == run.info.run_id:
                self._update_tags(other, entry)
                is_rescaled = other.data.tags.get("scale") != entry.tags.get("scale")
                self.mark(other, "", entry.name if is_rescaled else "")
            elif other.data.tags.get("scale", "") == entry.tags.get("scale", ""):
                self.mark(other, "superseded")

    def _update_tags(self, run: Any, entry: RunEntry) -> None:
        """Add the tags that an earlier release did not log, and renew those that can change."""
        for key, value in (entry.tags | {"kind": "seed"}).items():
            if key not in run.data.tags or (key in LIVING_TAGS and run.data.tags[key] != value):
                self.mlflow.set_tag(run.info.run_id, key, value)
        if "scale" in run.data.tags and "scale" not in entry.tags:
            self.mlflow.delete_tag(run.info.run_id, "scale")

    def mark(self, run: Any, state: Literal["", "superseded", "stale"], name: str = "") -> None:
        """Show a run's state in its name and in its tag `current`. The state "" means that the run is current."""
        name = name or run.info.run_name.removesuffix(", superseded").removesuffix(", stale")
        if state:
            name += f", {state}"
        current = "false" if state else "true"
        if run.info.run_name != name or run.data.tags.get("current") != current:
            self.mlflow.set_tag(run.info.run_id, "current", current)
            self.mlflow.update_run(run.info.run_id, name=name)

    def workspace_runs(self, experiment: str) -> list[Any]:
        """Return the runs that lm-ablate made. On a server, return only those that this workspace made."""
        runs = [run for run in self.runs(experiment) if "lm_ablate.format" in run.data.tags]
        if os.environ.get("MLFLOW_TRACKING_URI"):
            return [run for run in runs if workspace_tag().items() <= run.data.tags.items()]
        return runs

    def runs(self, experiment: str, query: str = "") -> list[Any]:
        return self.mlflow.search_runs([experiment], query, max_results=50_000)


def _scoring_of(run: Any) -> str:
    return run.data.tags.get("lm_ablate.scoring", "")


class RunLog:
    """An open MLflow run. It remembers the values that the run already has, so that none is logged twice."""

    def __init__(self, mlflow: Any, run: Any) -> None:
        self.mlflow = mlflow
        self.id = run.info.run_id
        self.latest: dict[tuple[str, int], LoggedValue] = {}  # by key and step
        for key in run.data.metrics:
            for metric in sorted(mlflow.get_metric_history(self.id, key), key=lambda metric: metric.timestamp):
                self.latest[key, metric.step] = LoggedValue(key, metric.step, metric.value)

    def log(self, points: Iterable[LoggedValue]) -> None:
        from mlflow.entities import Metric

        valid_points = [point._replace(key=INVALID_METRIC_CHARACTER.sub("", point.key)) for point in points]
        new_points = [point for point in dict.fromkeys(valid_points) if self.latest.get(point[:2]) != point]
        if new_points:
            now_ms = int(1000 * time.time())
            self.mlflow.log_batch(self.id, [Metric(key, value, now_ms, step) for key, step, value in new_points])
        self.latest |= {point[:2]: point for point in new_points}

    def close(self, status: str, ended: float | None = None, diverged: str = "") -> None:
        """End the run. If one of its jobs `diverged`, the run is marked as failed for good, whatever `status` is."""
        if diverged:
            self.mlflow.set_tag(self.id, "diverged", diverged)
            status = "FAILED"
        end_time_ms = int(1000 * ended) if ended else None
        self.mlflow.set_terminated(self.id, status, end_time_ms)
