"""Checkpoints to resume from: written at intervals, and at once when the process is told to stop."""

import io
import signal
import sys
import time
import zipfile
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from pipeline.common.files import FORMAT, check_format, replacing
from pipeline.training import ranks

STOPPED = 128 + signal.SIGTERM


def latest_checkpoint(folder: Path) -> Path | None:
    """The newest one that is whole."""
    for path in sorted(folder.glob("*.ckpt"), reverse=True):
        try:
            with zipfile.ZipFile(path) as archive:  # torch does not read the checksums that it writes
                whole = archive.testzip() is None
        except (zipfile.BadZipFile, EOFError, ValueError):
            whole = False
        if whole:
            check_format(torch.load(path, map_location="cpu", weights_only=True, mmap=True), path)
            return path
        print(f"warning: {path} is damaged, so the run goes back to before it.", file=sys.stderr)
        path.unlink()
    return None


class Files(TorchCheckpointIO):
    """Lightning's own goes by way of the system's temporary folder, and hides some errors."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        torch.save(checkpoint | {"format": FORMAT}, content := io.BytesIO())
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content.getbuffer())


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
        if not ranks.any_of(self.stopping or time.monotonic() - self.saved >= self.seconds):
            return
        trainer.save_checkpoint(self.folder / f"{self.step:09}.ckpt", weights_only=False)
        for old in sorted(self.folder.glob("*.ckpt"))[:-2] if ranks.rank() == 0 else []:
            old.unlink()
        self.saved = time.monotonic()
        if ranks.any_of(self.stopping):  # a signal may reach one rank alone
            raise SystemExit(STOPPED)
