"""However a stage is told to stop, it unwinds as for Ctrl-C: so it never exits with 0, and leaves no process."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from pipeline.common.errors import STOPPED

stopping = threading.Event()


def prepare_to_stop() -> None:
    def interrupt(number: int, _: Any) -> None:
        first = not stopping.is_set()
        stopping.set()
        if first or number == signal.SIGINT:  # a second Ctrl-C does not wait for the checkpoints
            raise KeyboardInterrupt

    def report(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        """A library may turn the interrupt into an error of its own."""
        print(STOPPED, file=sys.stderr) if stopping.is_set() else sys.__excepthook__(kind, error, traceback)

    def dropped(unraisable: Any) -> None:
        """Python drops an interrupt that falls into a destructor."""
        if unraisable.exc_type is KeyboardInterrupt:
            stopping.clear()
            threading.Timer(0.05, _stop).start()
        elif not stopping.is_set():
            sys.__unraisablehook__(unraisable)

    sys.excepthook, sys.unraisablehook = report, dropped
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    if "DVC_STAGE" in os.environ:
        threading.Thread(target=_follow_dvc, daemon=True).start()


def _stop() -> None:
    os.kill(os.getpid(), signal.SIGTERM) if os.name == "posix" else signal.raise_signal(signal.SIGTERM)


def _follow_dvc() -> None:
    """DVC passes on no signal when it is killed. It is the nearest ancestor that does not have its variable."""
    with suppress(psutil.AccessDenied, StopIteration):
        with suppress(psutil.NoSuchProcess):
            dvc = next(p for p in psutil.Process().parents() if p.pid == 1 or "DVC_STAGE" not in p.environ())
            adopted = dvc.pid == 1 and "dvc" not in " ".join(dvc.cmdline())
            while not adopted and dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        _stop()
