"""The log of `lm-ablate run`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

LOG = Path("work", "run.log")


class _Log(io.TextIOBase):
    def __init__(self, file: TextIO, terminal: TextIO, echo: bool) -> None:
        self.file, self.terminal, self.echo = file, terminal, echo
        self.warnings: set[str] = set()

    def write(self, text: str) -> int:
        self.file.write(text)
        self.file.flush()
        with suppress(OSError):  # the terminal may have gone
            if self.echo:
                self.terminal.write(text)
                self.terminal.flush()
            elif text.startswith("warning:") and text.strip() not in self.warnings:
                self.warnings.add(text.strip())
                tqdm.write(text.strip(), self.terminal)
        return len(text)


@contextmanager
def logged(path: Path, echo: bool) -> Iterator[None]:
    """Send standard error to the log. The terminal gets all of it with `echo`, and otherwise each warning once."""
    with path.open("w", encoding="utf-8") as file:
        log: Any = _Log(file, sys.stderr, echo)
        with redirect_stderr(log):
            yield
