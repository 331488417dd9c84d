"""Checkpoints from which pretraining resumes. They are written at intervals, and when the process gets SIGTERM."""

import io
import signal
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from pipeline.common.files import FORMAT, replacing
from pipeline.training import ranks
from pipeline.training.checkpoint_files import remove_old_checkpoints

SIGTERM_EXIT_STATUS = 128 + signal.SIGTERM


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes a checkpoint atomically, with the number of our storage format.

    Lightning's writer goes through the system's temporary folder, and hides some errors.
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        buffer = io.BytesIO()
        torch.save(checkpoint | {"format": FORMAT}, buffer)
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(buffer.getbuffer())


class Checkpoints(pl.Callback):
    """Saves a checkpoint every `seconds`. On SIGTERM it finishes the step, saves one, and exits.

    It must be the last callback, so that a checkpoint includes what the others did in its step.
    """

    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.seconds = seconds
        self.stop_requested = False

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.step = trainer.global_step
        self.last_save_time = time.monotonic()
        # Lightning's handler would exit with status 0 and save nothing. Lightning restores the original one later.
        signal.signal(signal.SIGTERM, self._request_stop)

    def _request_stop(self, *_: Any) -> None:
        self.stop_requested = True

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step == self.step:  # gradients are still being accumulated
            return
        self.step = trainer.global_step
        # The ranks decide together, because their clocks differ and a signal may reach only one of them.
        is_due = time.monotonic() - self.last_save_time >= self.seconds
        if not ranks.any_rank(self.stop_requested or is_due):
            return
        trainer.save_checkpoint(self.folder / f"{self.step:09}.ckpt", weights_only=False)
        if ranks.rank() == 0:
            remove_old_checkpoints(self.folder)
        self.last_save_time = time.monotonic()
        if ranks.any_rank(self.stop_requested):
            raise SystemExit(SIGTERM_EXIT_STATUS)
