"""What every stage does first and last."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pipeline.common.errors import UserError, plain_errors
from pipeline.common.files import read_json
from pipeline.config.plans import Plan

AnyPlan = TypeVar("AnyPlan", bound=Plan)


def read_plan(path: Path, kind: type[AnyPlan]) -> AnyPlan | Plan:
    """A `kind`, or a bare Plan if the profile has switched this stage off."""
    return kind.read(path) if not path.is_file() or read_json(path)["enabled"] else Plan.read(path)


def launch(main: Callable[[Path], None]) -> None:
    """Run a stage as a command. SIGTERM unwinds it as Ctrl-C does, so a stopped stage never exits with 0."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with plain_errors():
        if len(sys.argv) != 2:
            raise UserError("A stage takes one file. `dvc repro` passes it.")
        main(Path(sys.argv[1]))
