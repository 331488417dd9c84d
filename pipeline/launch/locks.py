"""Keep two runs, or two rehearsals, from working in one folder at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.common.errors import UserError


@contextmanager
def held_or_refused(lock: Path, refusal: str) -> Iterator[None]:
    """Hold the lock within the block. If another process has it, raise `refusal` at once."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock.resolve()).acquire(blocking=False)
    except Timeout:
        raise UserError(refusal) from None
    with held:
        yield
