"""Checkpoints to resume from: written at intervals, and at once when the process is told to stop."""

import pickle
import signal
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from pipeline.common.files import replacing

STOPPED = 128 + signal.SIGTERM


def latest_checkpoint(folder: Path) -> Path | None:
    """The newest one that can be read."""
    for path in sorted(folder.glob("*.ckpt"), reverse=True):
        try:
            torch.load(path, map_location="cpu", weights_only=True)
            return path
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            path.unlink()
    return None


class Checkpoints(pl.Callback):
    """Comes last among the callbacks, so that a checkpoint holds all that they did in its step."""

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self.stopping = False

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.step, self.saved = trainer.global_step, time.monotonic()
        # Lightning's own handler would exit with status 0 and save nothing. It restores the old one later.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "stopping", True))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step == self.step:  # in the middle of an accumulated step
            return
        self.step = trainer.global_step
        if self.stopping or time.monotonic() - self.saved >= self.seconds:
            with replacing(self.folder / f"{self.step:09}.ckpt") as temporary:
                trainer.save_checkpoint(temporary, weights_only=False)
            for old in sorted(self.folder.glob("*.ckpt"))[:-2]:
                old.unlink()
            self.saved = time.monotonic()
        if self.stopping:
            raise SystemExit(STOPPED)
