"""Turn every way of stopping a stage into a KeyboardInterrupt.

The stage then unwinds as it does for Ctrl-C, so it never exits with status 0 and leaves no process behind.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

from pipeline.common.errors import STOPPED

stopping = threading.Event()  # It is set once the stage has been told to stop.


def prepare_to_stop() -> None:
    """Install the handlers of SIGINT and SIGTERM. Under DVC, also stop the stage when DVC dies."""
    sys.excepthook = _on_uncaught_exception
    sys.unraisablehook = _on_unraisable_exception
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, _on_signal)
    if "DVC_STAGE" in os.environ:
        threading.Thread(target=_stop_when_dvc_exits, daemon=True).start()


def _on_signal(signal_number: int, _frame: Any) -> None:
    """Interrupt the stage. A second SIGTERM lets it finish its checkpoints, but a second Ctrl-C does not."""
    is_first_signal = not stopping.is_set()
    stopping.set()
    if is_first_signal or signal_number == signal.SIGINT:
        raise KeyboardInterrupt


def _on_uncaught_exception(error_type: type[BaseException], error: BaseException, traceback: Any) -> None:
    """Print no traceback while stopping, because a library may have turned the interrupt into an error of its own."""
    if stopping.is_set():
        print(STOPPED, file=sys.stderr)
    else:
        sys.__excepthook__(error_type, error, traceback)


def _on_unraisable_exception(unraisable: Any) -> None:
    """Send the signal again if the interrupt was raised inside a destructor, where Python discards it."""
    if unraisable.exc_type is KeyboardInterrupt:
        stopping.clear()
        threading.Timer(0.05, _send_sigterm_to_self).start()
    elif not stopping.is_set():
        sys.__unraisablehook__(unraisable)


def _send_sigterm_to_self() -> None:
    if os.name == "posix":
        os.kill(os.getpid(), signal.SIGTERM)
    else:
        signal.raise_signal(signal.SIGTERM)


def _stop_when_dvc_exits() -> None:
    """Wait until DVC has gone, and then stop this stage. A killed DVC sends no signal to its stages."""
    with suppress(psutil.NoSuchProcess):  # If DVC exits while it is being inspected, the stage stops too.
        try:
            dvc = find_dvc_process()
            if dvc is None:
                return
            # If the search ended at the init process, DVC has died already and init has adopted this stage.
            is_orphaned = dvc.pid == 1 and "dvc" not in " ".join(dvc.cmdline())
            while not is_orphaned and dvc.is_running() and dvc.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        except psutil.AccessDenied:
            return
    _send_sigterm_to_self()


def find_dvc_process() -> psutil.Process | None:
    """Return the nearest ancestor without the variable DVC_STAGE, which DVC sets only for its children."""
    for ancestor in psutil.Process().parents():
        if ancestor.pid == 1 or "DVC_STAGE" not in ancestor.environ():
            return ancestor
    return None
