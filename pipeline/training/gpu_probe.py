"""Find out whether PyTorch can use a CUDA GPU, by running a kernel on it.

`torch.cuda.is_available()` is not enough: it is true for a card that is too old for this build of PyTorch.
As a command, this module prints what the pool of workers needs to know, as JSON.
"""

import json
import shutil
import warnings

import torch

from pipeline.jobs.gpus import DRIVER_PROGRAMS

NO_GPU = "PyTorch finds no CUDA GPU"


def why_unusable(index: int) -> str:
    """Return why this GPU cannot be used, or "" if it can. The reason is NO_GPU if the machine seems to have none."""
    with warnings.catch_warnings(record=True) as caught:  # PyTorch reports an old driver only in a warning
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            if caught:
                return _first_line(caught[0].message)
            has_driver = any(map(shutil.which, DRIVER_PROGRAMS))
            return "this build of PyTorch is for CPUs" if has_driver and not torch.backends.cuda.is_built() else NO_GPU
        try:
            matrix = torch.ones(8, 8, device=torch.device("cuda", index))
            (matrix @ matrix).sum().item()
        except RuntimeError as error:
            return f"GPU {index} cannot run a kernel of PyTorch {torch.__version__} ({_first_line(error)})"
    return ""


def _first_line(message: object) -> str:
    return str(message).strip().partition("\n")[0].rstrip(".")


def main() -> None:
    indices = range(max(1, torch.cuda.device_count()))
    problem = next(filter(None, map(why_unusable, indices)), "")
    memory = [] if problem else [torch.cuda.get_device_properties(index).total_memory for index in indices]
    print(json.dumps({"memory": memory, "problem": "" if problem == NO_GPU else problem}))


if __name__ == "__main__":
    main()
