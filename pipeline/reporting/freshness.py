"""Whether the stored results are those that `dvc repro` would make now."""

import json
import subprocess
import sys
from pathlib import Path

from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.planner import make_plans


def is_fresh(study: str, runs: list[str]) -> bool:
    """The plan files must be those of today's settings, data and code; and DVC must have run them all."""
    profile, plans = make_plans(Path("params.yaml"))
    stems = [f"{study}.{stage}" for stage in ("download", "tokenizer", "tokenize", "tasks")]
    for stem in stems + [f"{run}.{stage}" for run in runs for stage in ("pretrain", "tune", "tune-tasks", "evaluate")]:
        path = plan_folder(profile) / f"{stem}.json"
        if not path.exists() or read_json(path) != json.loads(json.dumps(plans[stem].model_dump())):
            return False
    if not Path("dvc.yaml").exists():  # the stages were run by hand
        return True
    command = [sys.executable, "-m", "dvc", "status", "--json", "--with-deps", *(f"evaluate@{run}" for run in runs)]
    done = subprocess.run(command, capture_output=True, text=True)
    return not done.returncode and json.loads(done.stdout).keys() <= {"plan"}
