"""The tag `model` of a seed's MLflow run. It is the path of the model in the job store, and not a copy.

A stage's output would not do, because it holds another model once the settings have changed.
"""

import shutil
from pathlib import Path

from pipeline.common.errors import UserError, require
from pipeline.common.files import link_tree
from pipeline.config.folders import store_folder
from pipeline.jobs.outcomes import Acceptance, JobRecord
from pipeline.tracking.client import Client, first_line, is_in_use

RUN_PREFIX = "runs:/"  # as in MLflow's own addresses


def stored_model(record_folder: Path, output: Path) -> Path | None:
    """Return the store's folder of the model that a record describes. After `dvc pull`, it is linked there first."""
    record, acceptance = JobRecord.read(record_folder), Acceptance.read(record_folder)
    function = "released" if "released" in record.identity else "pretrain"
    folder = store_folder() / function / (acceptance.key if acceptance else record.key)
    if not folder.exists() and (output / "job.json").exists() and JobRecord.read(output).key == record.key:
        partial = folder.with_suffix(".linking")
        shutil.rmtree(partial, ignore_errors=True)
        link_tree(output, partial)
        partial.rename(folder)
    return folder if folder.exists() else None


def model_of_run(address: str) -> Path:
    """Return the folder of the model that `runs:/ID` refers to, in this workspace's store."""
    require(is_in_use(), address, "needs MLflow's store. Run this in the workspace, or set MLFLOW_TRACKING_URI.")
    client = Client()
    from mlflow.exceptions import MlflowException

    try:
        tags = client.mlflow.get_run(address.removeprefix(RUN_PREFIX).partition("/")[0]).data.tags
    except MlflowException as error:
        raise UserError(f"{address} cannot be read from MLflow ({first_line(error)}).") from None
    require("model" in tags, address, "has no model. Name the run of one seed.")
    logged = Path(tags["model"])
    here = store_folder().joinpath(*logged.parts[-2:])  # the workspace may have been moved
    folder = here if here.exists() else logged
    require(folder.exists(), address, f"refers to {logged}, which is on another machine, or has been cleaned away.")
    return folder
