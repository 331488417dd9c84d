"""Times the study `intro` from a new workspace to its verdicts, against the time that its jobs take by themselves."""

import os
import subprocess
import sys
import time
from pathlib import Path

from pipeline.common.files import read_json
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.placement import worker_layout

COMMANDS = {
    "verdict-run": ["lm-ablate", "run", "intro", "--quiet"],
    "verdict-repro": ["dvc", "repro", "report@intro"],
}


def _seconds_of(command: list[str], folder: Path) -> float:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    start_time = time.perf_counter()
    subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, stdout=sys.stderr, check=True)
    return time.perf_counter() - start_time


def measure(scratch: Path, name: str) -> dict[str, float]:
    """A ratio of 1 would mean that every worker was in a job from the first second to the last."""
    workspace = scratch / name
    _seconds_of(["lm-ablate", "init", str(workspace)], scratch)
    wall_seconds = _seconds_of(COMMANDS[name], workspace)
    timings = [read_json(path) for path in workspace.glob("work/.store/*/*/timings.json")]
    job_seconds = sum(timing["ended"] - timing["started"] for timing in timings)
    workers = worker_layout(ComputeConfig(), threads=1).workers
    return {
        "ratio": wall_seconds / (job_seconds / workers),
        "wall_seconds": wall_seconds,
        "job_seconds": job_seconds,
        "workers": workers,
        "seconds_with_nothing_to_do": _seconds_of(COMMANDS[name], workspace),
    }
