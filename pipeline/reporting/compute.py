"""What a report's jobs cost."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from pipeline.common.files import read_json
from pipeline.config.cost import training_flops
from pipeline.config.parts import parts_of
from pipeline.config.plans import PRETRAINING
from pipeline.config.settings import Model, Pretrain
from pipeline.reporting.results import Results

FIELDS = ["job", "kind", "run", "seconds", "tokens", "flops"]
KINDS = ["tuning", "pretraining", "evaluation"]


def seconds_of(folders: Iterable[Path]) -> dict[str, float]:
    """By the job's key, for those that have finished. A resumed job counts from its last start."""
    finished = (folder for folder in folders if (folder / "timings.json").exists())
    times = {read_json(folder / "job.json")["key"]: read_json(folder / "timings.json") for folder in finished}
    return {key: round(each["ended"] - each["started"], 1) for key, each in times.items()}


def jobs_of(results: Results) -> pd.DataFrame:
    """Each job once. Tokens and operations are counted for the reported seeds' pretraining."""
    lines: list[tuple[str, str, str, float, int, float]] = []
    for run, plan in results.runs.items():
        for group in plan.tuned:
            path = results.folder / run / f"trials-{group}" / "timings.json"
            lines += [(key, "tuning", run, s, 0, 0) for key, s in (read_json(path) if path.exists() else {}).items()]
        if run in results.trained:
            record = results.pretraining(run)[0]
            model, config = Model(**record["identity"]["model"]), Pretrain(**record["identity"]["pretrain"])
            sizes = record["tokens"], float(training_flops(model, config, record["parameters"]))
            times = seconds_of(results.folders(run, PRETRAINING).values())
            lines += [(key, "pretraining", run, seconds, *sizes) for key, seconds in times.items()]
        times = seconds_of(folder for part in parts_of(plan) for folder in results.folders(run, part).values())
        lines += [(key, "evaluation", run, seconds, 0, 0) for key, seconds in times.items()]
    return pd.DataFrame(lines, columns=FIELDS).drop_duplicates("job")
