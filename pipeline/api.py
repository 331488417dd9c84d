"""The public Python interface: run a study and read its results, load and evaluate a model, and compare scores."""

import subprocess
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pipeline.common.errors import UserError, require
from pipeline.config.folders import Folders
from pipeline.config.params import load_params
from pipeline.evaluation import cells
from pipeline.evaluation.statistics import Comparison, judge, measure
from pipeline.planning.planner import PARAMS
from pipeline.planning.staleness import why_study_is_stale
from pipeline.reporting.claims import FIELDS as CLAIM_FIELDS
from pipeline.reporting.curves import LEARNING_CURVE_FIELDS as CURVE_FIELDS
from pipeline.reporting.render.pages import Page
from pipeline.reporting.render.table import read_csv
from pipeline.reporting.scales import FIELDS as SCALE_FIELDS
from pipeline.tracking.models import RUN_PREFIX, model_of_run

if TYPE_CHECKING:
    from pipeline.evaluation.inference.trained import TrainedModel
    from pipeline.hf.benchmark import Evaluation

__all__ = [
    "Comparison",
    "StudyTables",
    "UserError",
    "claims",
    "compare",
    "curves",
    "evaluate",
    "load",
    "results",
    "run",
    "scales",
]

# The columns of each table, by the name of its file
TABLES = {"results": cells.FIELDS, "claims": CLAIM_FIELDS, "scales": SCALE_FIELDS, "curves": CURVE_FIELDS}


def load(model: str | Path, device: str = "auto") -> "TrainedModel":
    """Load a model from a trained seed's folder, a Hugging Face folder, a name on the hub, or MLflow's `runs:/ID`.

    The model has the methods `score` and `generate`. `device` is cpu, cuda or mps. By default it is a CUDA GPU if
    there is one that works.
    """
    # These are imported here, so that `compare` and `results` do not import torch.
    from pipeline.hf import loading
    from pipeline.training.devices import choose_device

    chosen_device = choose_device(device)
    if isinstance(model, str) and model.startswith(RUN_PREFIX):
        trained = loading.load(model_of_run(model), model)
    else:
        trained = loading.load(loading.find_or_download(model), str(model))
    trained.network.to(chosen_device)
    return trained


def evaluate(
    model: "str | Path | TrainedModel", task: str, limit: int | None = None, stride: float = 1, device: str = "auto"
) -> "Evaluation":
    """Score a model on one zero-shot task of the catalogue. The result has `metrics` and per-example `predictions`.

    `device` is that of `load`. A model that is already loaded stays where it is.
    """
    from pipeline.hf.benchmark import Benchmark

    benchmark = Benchmark.read(task)  # The task is read first, so that a wrong name does not cost a model's download.
    if isinstance(model, str | Path):
        model = load(model, device)
    return benchmark.evaluate(model, limit, stride)


def compare(
    a: ArrayLike,
    b: ArrayLike,
    groups: ArrayLike | None = None,
    metric: Callable[[np.ndarray], float] | None = None,
) -> Comparison:
    """Return the verdict on "a beats b", with a 95% interval that covers the noise of both seeds and examples.

    `a` and `b` are [seeds, examples], paired on both axes. `groups` gives each example's independent unit,
    such as its document. `metric` scores one seed's examples, in any order and with any of them left out;
    higher is better, and the default is their mean. With a metric an example may be several numbers, such as
    prediction and label: [seeds, examples, 2].
    """
    first = np.asarray(a, float)
    second = np.asarray(b, float)
    has_valid_axes = first.ndim >= 2 if metric else first.ndim == 2
    if first.shape != second.shape or not has_valid_axes or first.size == 0:
        raise ValueError(f"a and b must both be [seeds, examples], not {first.shape} and {second.shape}.")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        raise ValueError("a and b must hold finite numbers only.")
    if groups is not None and np.shape(groups) != first.shape[1:2]:
        raise ValueError(f"groups must have one entry for each of the {first.shape[1]} examples.")
    if not metric:
        return judge(measure(first - second, groups, None))
    difference = measure(first, groups, metric) - measure(second, groups, metric)
    if not all(np.isfinite(values).all() for values in difference.groups.values()):
        raise ValueError("metric must give a finite number, also with any one example or group left out.")
    return judge(difference)


@dataclass(frozen=True)
class StudyTables:
    """One study's tables, as the functions of these names return them, and the folder of its report."""

    results: pd.DataFrame
    claims: pd.DataFrame
    scales: pd.DataFrame
    curves: pd.DataFrame
    findings: list[str]
    folder: Path


def run(study: str) -> StudyTables:
    """Bring a study of params.yaml, in the current folder, up to date, and return its tables.

    The work is that of `lm-ablate run`, in a process of its own. So it sees an edit to a plugin at once, and an
    interrupted cell leaves checkpoints from which the next call goes on.
    """
    command = [sys.executable, "-m", "pipeline.cli", "run", "--quiet", "--", study]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        assert process.stderr
        lines = []
        try:
            for line in process.stderr:
                lines.append(line)
                print(line, end="", file=sys.stderr, flush=True)
        except KeyboardInterrupt:
            process.terminate()
            process.communicate()
            raise
    if process.returncode:
        raise UserError("".join(lines).rpartition("error: ")[2].strip())
    profile = load_params(PARAMS).profile
    folder = Folders(profile, study).report
    require((folder / "page.json").exists(), study, "is a sweep. Its report is under reports/, in sweeps/.")
    tables = {name: _read_table(folder, name).assign(study=study, stale="") for name in TABLES}
    return StudyTables(**tables, findings=Page.read(folder).findings, folder=folder)


def results(profile: str = "quick") -> pd.DataFrame:
    """Return the results.csv of each study that params.yaml, in the current folder, enables under this profile.

    Two columns are added: `study`, and `stale`, which says why a row is not current and is otherwise empty.
    """
    return _of_every_study(profile, "results")


def claims(profile: str = "quick") -> pd.DataFrame:
    """Return every study's claims.csv, with each claim's gap and verdict. `study` and `stale` are added."""
    return _of_every_study(profile, "claims")


def scales(profile: str = "quick") -> pd.DataFrame:
    """Return every study's scales.csv, with each claim's gap at each scale. `study` and `stale` are added."""
    return _of_every_study(profile, "scales")


def curves(profile: str = "quick") -> pd.DataFrame:
    """Return every study's curves.csv, with each seed's losses along pretraining. `study` and `stale` are added."""
    return _of_every_study(profile, "curves")


def _read_table(folder: Path, name: str) -> pd.DataFrame:
    path = folder / f"{name}.csv"
    return read_csv(path) if path.exists() else pd.DataFrame(columns=TABLES[name])


def _of_every_study(profile: str, name: str) -> pd.DataFrame:
    tables = []
    for path in sorted(Path("reports", profile).glob("*/results.csv")):
        study = path.parent.name
        reasons = why_study_is_stale(profile, study)
        if reasons is None:  # params.yaml no longer enables this study.
            continue
        stale = " ".join(reasons)
        if stale:
            warnings.warn(f"The report of {study} is stale. {stale}", stacklevel=3)
        if name == "curves" and not path.with_name("curves.csv").exists():
            warnings.warn(f"The report of {study} has no curves.csv. `lm-ablate report` makes it.", stacklevel=3)
        tables.append(_read_table(path.parent, name).assign(study=study, stale=stale))
    if not tables:
        raise UserError(f"reports/{profile} holds no report of a study in params.yaml. `dvc repro` makes them.")
    return pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
