"""Read a stage's plan, and run the stage as a command."""

import gc
import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from pipeline.common.errors import UserError, plain_errors
from pipeline.common.files import read_json
from pipeline.config.plans import Plan
from pipeline.jobs.activity import mark_stage
from pipeline.jobs.display import progress_display
from pipeline.jobs.signals import stopping
from pipeline.launch.dvc import is_under_run

AnyPlan = TypeVar("AnyPlan", bound=Plan)


def read_plan(path: Path, kind: type[AnyPlan]) -> AnyPlan | Plan:
    """Return a plan of this kind, or a bare Plan if the stage is switched off."""
    if path.is_file() and not read_json(path)["enabled"]:
        return Plan.read(path)
    return kind.read(path)


def is_under_dvc_alone() -> bool:
    """Return whether DVC runs this stage for the user, and not for `lm-ablate run`, which has its own display."""
    return "DVC_STAGE" in os.environ and not is_under_run()


def launch(main: Callable[[Path], None]) -> None:
    """Run a stage as a command."""
    with plain_errors():
        if len(sys.argv) != 2:
            raise UserError("A stage takes one file. `dvc repro` passes it.")
        with progress_display(sys.stderr) if is_under_dvc_alone() else nullcontext():
            main(Path(sys.argv[1]))
        if stopping.is_set():  # a library has swallowed the interrupt
            raise KeyboardInterrupt
        if "DVC_STAGE" in os.environ:
            mark_stage(os.environ["DVC_STAGE"], "ended")
    gc.freeze()  # or Python would search everything that was imported for garbage as it exits
