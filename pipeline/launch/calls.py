"""Calls of DVC that can go on side by side, with their output joined line by line."""

import os
import re
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from pipeline.training.workers import SEATS

# What DVC says for every stage, and of the folders of a study that is off.
NOISE = re.compile(r"> |\t|To track|To enable|Use `dvc push`|Updating lock|Generating lock|WARNING: '.*' is empty\.$")


class Stopped(Exception):
    """The work was told to stop, or what it needs has failed."""


class Calls:
    def __init__(self, at_once: int, seats: Path, log: TextIO) -> None:
        self.at_once, self.log, self.stopping = at_once, log, threading.Event()
        self.places, self.door = threading.Semaphore(at_once), threading.Lock()
        self.processes: set[subprocess.Popen[str]] = set()
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"  # dvc.yaml says `python`
        self.environment = os.environ | {"PATH": path, SEATS: str(seats), "PYTHONIOENCODING": "utf-8"}

    def say(self, line: str) -> None:
        for file in (self.log, sys.stderr):
            with suppress(OSError):  # the terminal may have gone
                file.write(f"{line}\n")
                file.flush()

    def dvc(self, *arguments: str, alone: bool = False, quiet: bool = False) -> tuple[int, str]:
        """Its status and output. Without --wait-for-lock, a stage that ends during another call goes unrecorded."""
        places = self.at_once if alone else 1
        with self.door:
            for _ in range(places):
                self.places.acquire()
        try:
            return self._call([sys.executable, "-m", "pipeline.launch.fast_dvc", "--wait-for-lock", *arguments], quiet)
        finally:
            self.places.release(places)

    def _call(self, command: list[str], quiet: bool) -> tuple[int, str]:
        if self.stopping.is_set():
            raise Stopped
        lines = []
        with subprocess.Popen(
            command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        ) as process:
            self.processes.add(process)
            if self.stopping.is_set():
                process.terminate()
            for line in filter(None, map(str.rstrip, process.stdout or ())):  # until the stage too has ended
                lines.append(line)
                if not (quiet or NOISE.match(line)):
                    self.say(line)
        self.processes.discard(process)
        if self.stopping.is_set():
            raise Stopped
        return process.returncode, "\n".join(lines)

    def would_run(self, stage: str) -> bool:
        """Not if it is up to date, or in the run cache."""
        status, said = self.dvc("repro", "--dry", "--single-item", stage, quiet=True)
        return bool(status) or ("Running stage" in said and "is cached" not in said)

    def stop(self) -> None:
        """A stage follows its DVC, and writes its checkpoints first."""
        self.stopping.set()
        for process in list(self.processes):
            process.terminate()
