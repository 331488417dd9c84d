"""Optuna's storage, and the mark by which workers that share it know whose a trial is."""

import os
import socket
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
from pipeline.config.folders import anchor
from pipeline.tracking.client import first_line, owner

VARIABLE = "LM_ABLATE_STORAGE"
BEAT_SECONDS, SILENT_SECONDS = 30, 300
OWNER = "worker"


class WholeLines(JournalFileOpenLock):
    """Held for every write. A kill or a full disk may have left half a line, which the next would make unreadable."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.journal = Path(path)

    def acquire(self) -> bool:
        super().acquire()
        with self.journal.open("rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) not in b"\n":
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
        return True


def open_storage(setting: str) -> BaseStorage:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    name = os.environ.get(VARIABLE) or setting or "optuna.log"
    if "://" not in name:
        (path := anchor() / user_path(name)).parent.mkdir(parents=True, exist_ok=True)
        return JournalStorage(JournalFileBackend(str(path), WholeLines(str(path))))
    for attempt in range(4):  # workers that make the tables together trip over one another
        try:
            return RDBStorage(name, engine_kwargs={"pool_pre_ping": True})
        except ImportError:
            problem = "its driver is missing; for PostgreSQL, install the extra [postgres]"
            break
        except Exception as error:  # each driver has its own
            problem = first_line(error)
            time.sleep(attempt / 2)
    raise UserError(f"Optuna's database cannot be opened ({problem}). Check {VARIABLE} or compute.storage.")


def abandoned(trial: FrozenTrial) -> bool:
    """Its worker has gone: on this machine the process says so, and on another its silence."""
    started = trial.datetime_start.timestamp() if trial.datetime_start else 0
    if OWNER not in trial.user_attrs:  # it is signed as soon as it is made
        return time.time() - started > 10
    name, beat = trial.user_attrs[OWNER]
    if name.startswith(f"{socket.gethostname()} "):
        return name == owner(os.getpid()) or name != owner(int(name.split()[-2]))
    return time.time() - beat > SILENT_SECONDS


def sign(storage: BaseStorage, trial_id: int) -> None:
    storage.set_trial_user_attr(trial_id, OWNER, [owner(os.getpid()), time.time()])


@contextmanager
def signing(storage: BaseStorage, trial_id: int) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(BEAT_SECONDS):
            with suppress(Exception):  # the trial's own next write reports it
                sign(storage, trial_id)

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
