"""Write a job's checkpoints, and find the latest one that is intact. This needs no Lightning."""

import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import torch

from pipeline.common.files import FORMAT, check_format, replacing

CHECKPOINTS_TO_KEEP = 2  # the older one is used if the newer one is damaged


def latest_checkpoint(folder: Path) -> Path | None:
    """Return the newest intact checkpoint in `folder`, or None. Newer ones that are damaged are deleted."""
    for path in sorted(folder.glob("*.ckpt"), reverse=True):
        if _is_intact(path):
            check_format(torch.load(path, map_location="cpu", weights_only=True, mmap=True), path)
            return path
        print(f"warning: {path} is damaged, so the run goes back to before it.", file=sys.stderr)
        path.unlink()
    return None


def _is_intact(path: Path) -> bool:
    """Verify the checksums of a checkpoint's zip archive. `torch.save` writes them, but `torch.load` ignores them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (zipfile.BadZipFile, EOFError, ValueError):
        return False


def remove_old_checkpoints(folder: Path) -> None:
    for path in sorted(folder.glob("*.ckpt"))[:-CHECKPOINTS_TO_KEEP]:
        path.unlink()


class CheckpointFolder:
    """The checkpoints of a job that has a loop of its own. A state holds only tensors and plain Python values."""

    def __init__(self, job_folder: Path, seconds: float) -> None:
        self.folder, self.seconds = job_folder / "checkpoints", seconds
        self.last_save_time = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.last_save_time >= self.seconds

    def load(self) -> dict[str, Any] | None:
        path = latest_checkpoint(self.folder)
        return torch.load(path, map_location="cpu", weights_only=True) if path else None

    def save(self, step: int, state: dict[str, Any]) -> None:
        with replacing(self.folder / f"{step:09}.ckpt") as temporary, temporary.open("wb") as file:
            torch.save(state | {"format": FORMAT}, file)
        remove_old_checkpoints(self.folder)
        self.last_save_time = time.monotonic()
