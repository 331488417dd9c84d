"""The machine's GPUs, as a process without torch can know them."""

import json
import shutil
import subprocess
import sys
from functools import cache
from typing import NamedTuple

DRIVER_PROGRAMS = ("nvidia-smi", "rocm-smi")


class GPUs(NamedTuple):
    memory: list[int]  # the bytes of each GPU; it is empty unless all of them have run a kernel
    problem: str = ""  # why the GPUs that are there cannot be used
    are_exclusive: bool = False  # whether a GPU admits only one process, as on many clusters


@cache
def find_gpus() -> GPUs:
    """Probe the GPUs in a process of its own. The slow import of torch is skipped if there is no driver."""
    if not any(map(shutil.which, DRIVER_PROGRAMS)):
        return GPUs([])
    probe = subprocess.run([sys.executable, "-m", "pipeline.training.gpu_probe"], capture_output=True, text=True)
    if probe.returncode:
        return GPUs([], f"the test of the GPUs ended with status {probe.returncode}")
    return GPUs(**json.loads(probe.stdout.splitlines()[-1]), are_exclusive=_are_exclusive())


def _are_exclusive() -> bool:
    if not shutil.which("nvidia-smi"):
        return False
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    return "exclusive" in subprocess.run(query, capture_output=True, text=True).stdout.lower()


def warn_of_fallback(problem: str) -> None:
    print(f"warning: the CPU is used, because {problem}.", file=sys.stderr)
