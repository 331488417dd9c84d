"""Open Optuna's storage, and keep the heartbeat that tells other workers that a trial is still running."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import optuna
from optuna.storages import BaseStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock
from optuna.trial import FrozenTrial

from pipeline.common.errors import UserError
from pipeline.common.files import user_path
from pipeline.common.processes import local_pid, owner
from pipeline.config.folders import workspace_root
from pipeline.tracking.client import first_line

STORAGE_VARIABLE = "LM_ABLATE_STORAGE"
OWNER = "worker"  # The trial's user attribute that holds its worker's name and the time of its last heartbeat.
HEARTBEAT_SECONDS = 30
HEARTBEAT_TIMEOUT_SECONDS = 300
FIRST_HEARTBEAT_TIMEOUT_SECONDS = 10
CONNECTION_ATTEMPTS = 4


class RepairingJournalLock(JournalFileOpenLock):
    """The lock that is held for every write to the journal. Taking it also removes an incomplete last line.

    A kill or a full disk can leave half a line, and appending to that would make the journal unreadable.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.journal = Path(path)

    def acquire(self) -> bool:
        super().acquire()
        with self.journal.open("rb+") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - 1))
            last_byte = file.read(1)
            if last_byte not in (b"", b"\n"):
                file.seek(0)
                end_of_complete_lines = file.read().rfind(b"\n") + 1
                file.truncate(end_of_complete_lines)
        return True


def open_storage(setting: str) -> BaseStorage:
    """Open the journal file or database that LM_ABLATE_STORAGE names, or else the one in `compute.storage`."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    location = os.environ.get(STORAGE_VARIABLE) or setting or "optuna.log"
    if "://" not in location:
        path = workspace_root() / user_path(location)
        path.parent.mkdir(parents=True, exist_ok=True)
        return JournalStorage(JournalFileBackend(str(path), RepairingJournalLock(str(path))))
    for attempt in range(CONNECTION_ATTEMPTS):  # An attempt can fail while another worker is creating the tables.
        try:
            return RDBStorage(location, engine_kwargs={"pool_pre_ping": True})
        except ImportError:
            problem = "its driver is missing; for PostgreSQL, install the extra [postgres]"
            break
        except Exception as error:  # Each database driver has its own exception types.
            problem = first_line(error)
            time.sleep(attempt / 2)
    raise UserError(f"Optuna's database cannot be opened ({problem}). Check {STORAGE_VARIABLE} or compute.storage.")


def abandoned(trial: FrozenTrial) -> bool:
    """Return whether no worker is running a trial any more.

    A worker on this machine is looked up by its pid. One on another machine is judged by its last heartbeat.
    """
    if OWNER not in trial.user_attrs:  # A worker sends a heartbeat as soon as it has created a trial.
        started = trial.datetime_start.timestamp() if trial.datetime_start else 0
        return time.time() - started > FIRST_HEARTBEAT_TIMEOUT_SECONDS
    worker_name, last_heartbeat = trial.user_attrs[OWNER]
    pid = local_pid(worker_name)
    if pid is None:
        return time.time() - last_heartbeat > HEARTBEAT_TIMEOUT_SECONDS
    # A worker asks only between its trials, so one that bears its own name is left over from earlier.
    is_this_process = worker_name == owner(os.getpid())
    has_exited = worker_name != owner(pid)
    return is_this_process or has_exited


def send_heartbeat(storage: BaseStorage, trial_id: int) -> None:
    """Write one heartbeat, which records that this process is running the trial now."""
    storage.set_trial_user_attr(trial_id, OWNER, [owner(os.getpid()), time.time()])


@contextmanager
def sending_heartbeats(storage: BaseStorage, trial_id: int) -> Iterator[None]:
    """Write the trial's heartbeat from a background thread for as long as the block runs."""
    ended = threading.Event()

    def send_heartbeats() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(Exception):  # If the storage is broken, the trial's own next write reports that.
                send_heartbeat(storage, trial_id)

    thread = threading.Thread(target=send_heartbeats, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
