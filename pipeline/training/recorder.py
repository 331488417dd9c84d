"""The record of a pretraining run: its losses, its held-out losses and its snapshots."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from pipeline.common.errors import require
from pipeline.models.span import Memory
from pipeline.models.weights import save_weights
from pipeline.objectives.base import Batch
from pipeline.training import ranks
from pipeline.training.jobs import Context, Update
from pipeline.training.meter import Meter, require_finite
from pipeline.training.module import Pretraining

REPORTS = 100  # of the loss, in a run


class Recorder(pl.Callback):
    def __init__(self, module: Pretraining, valid: list[Batch], folder: Path, context: Context) -> None:
        self.module, self.valid, self.folder, self.send = module, valid, folder, context.send
        self.steps, snapshots = module.config.steps, module.config.snapshots
        self.snapshot_steps = [self.steps * n // snapshots for n in range(snapshots + 1)]
        self.meter = Meter(self.steps, "pretrain", points=REPORTS)
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "losses": self.meter.read()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.meter.losses = state["history"], state["losses"]

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.step = trainer.global_step
        if self.step:
            self.send(Update(self.step, self.steps, note=f"resumes from step {self.step}"))
        else:
            self._snapshot()

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step == self.step:  # in the middle of an accumulated step
            return
        self.step, config = trainer.global_step, self.module.config
        if update := self.meter.add(self.step, self.module.step_loss, config.batch * config.length):
            self._record(update)
        if self.step in self.snapshot_steps:
            self._snapshot()

    def _snapshot(self) -> None:
        with torch.compiler.set_stance("force_eager"):  # too little work to be worth compiling
            loss = require_finite(self._held_out_loss(), self.step, "pretrain")
        if ranks.rank() == 0:
            save_weights(self.module.model, self.folder / self.weights_file(self.step))
        self._record(Update(self.step, self.steps, {"held_out_loss": loss}))

    def weights_file(self, step: int) -> str:
        return "model.safetensors" if step == self.steps else f"snapshots/step-{step}.safetensors"

    @torch.no_grad()
    def _held_out_loss(self) -> float:
        """Each row is scored by one rank alone."""
        module, total, targets = self.module, 0.0, 0
        memories: dict[int, Memory] = {number: [] for number in module.own}  # training's own stay untouched
        module.eval()
        for batch in self.valid:
            for number, piece in module.pieces(batch).items():
                loss, memories[number] = module.loss(piece, memories[number])
                total += float(loss)
            targets += int((batch["targets"] >= 0).sum())
        module.train()
        require(targets, "pretrain.valid_batches", "holds no masked token to score. Raise it.")
        return sum(ranks.gathered(total)) / targets

    def _record(self, update: Update) -> None:
        self.history.append({"step": update.step} | update.metrics)
        self.send(update)
