"""Jobs that train nothing. The tests copy this file into a workspace, where the workers load it as a plugin."""

import gc
import os
import time
from pathlib import Path

from pipeline.common.errors import Diverged, UserError
from pipeline.jobs.store import ProgressUpdate

ERRORS = {"user": UserError, "diverged": Diverged, "bug": ZeroDivisionError}


def toy(folder, context, *, name, signals, wait_for="", error=""):
    """Write this process's id to `signals`/`name`, and wait for the file `wait_for` there. Then fail, or end well."""
    started = time.time()
    with Path(signals, name).open("a") as file:
        print(os.getpid(), file=file)
    context.send(ProgressUpdate(0, 1))
    while wait_for and not Path(signals, wait_for).exists():
        time.sleep(0.01)
    if error:
        raise ERRORS[error]("it went wrong.")
    (folder / "interval").write_text(f"{started} {time.time()}")


class Cycle:
    count = 0

    def __init__(self):
        self.itself = self
        Cycle.count += 1

    def __del__(self):
        Cycle.count -= 1


def leave_a_cycle(folder, context):
    gc.disable()  # Python's own collections come at no fixed time
    (folder / "left over").write_text(str(Cycle.count))
    Cycle()


def note_the_device(folder, context):
    (folder / "device").write_text(context.compute.device)
