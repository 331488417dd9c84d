"""What every stage does first and last."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pipeline.common.errors import UserError, plain_errors
from pipeline.common.files import read_json
from pipeline.config.plans import Plan
from stages._stopping import stopping

AnyPlan = TypeVar("AnyPlan", bound=Plan)


def read_plan(path: Path, kind: type[AnyPlan]) -> AnyPlan | Plan:
    """A `kind`, or a bare Plan if the profile has switched this stage off."""
    return kind.read(path) if not path.is_file() or read_json(path)["enabled"] else Plan.read(path)


def launch(main: Callable[[Path], None]) -> None:
    """Run a stage as a command."""
    with plain_errors():
        if len(sys.argv) != 2:
            raise UserError("A stage takes one file. `dvc repro` passes it.")
        main(Path(sys.argv[1]))
        if stopping.is_set():  # a library has swallowed the interrupt
            raise KeyboardInterrupt
