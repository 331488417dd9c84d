"""The callback that records a pretraining run: its training losses, held-out losses and snapshots of the weights."""

from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from pipeline.common.errors import require
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.attention_inputs import Memory
from pipeline.models.weights import save_weights
from pipeline.objectives.base import Batch, count_targets
from pipeline.training import ranks
from pipeline.training.meter import Meter, require_finite
from pipeline.training.module import Pretraining

LOSS_REPORTS_PER_RUN = 100


class Recorder(pl.Callback):
    """Logs the training loss, and at evenly spaced steps saves the weights and measures the held-out loss.

    Lightning stores this callback's state under the class's name, so renaming it would break stored checkpoints.
    """

    def __init__(self, module: Pretraining, held_out_batches: list[Batch], folder: Path, context: JobContext) -> None:
        self.module = module
        self.held_out_batches = held_out_batches
        self.folder = folder
        self.send = context.send
        self.steps = module.config.steps
        snapshots = module.config.snapshots
        self.snapshot_steps = [self.steps * n // snapshots for n in range(snapshots + 1)]
        self.meter = Meter(self.steps, "pretrain", points=LOSS_REPORTS_PER_RUN)
        self.history: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "losses": self.meter.read_losses()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history = state["history"]
        self.meter.losses = state["losses"]

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.step = trainer.global_step
        if self.step == 0:
            self._snapshot()
        else:
            self.send(ProgressUpdate(self.step, self.steps, note=f"resumes from step {self.step}"))

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        if trainer.global_step == self.step:  # gradients are still being accumulated
            return
        self.step = trainer.global_step
        tokens = self.module.config.batch * self.module.config.length
        update = self.meter.add(self.step, self.module.step_loss, tokens)
        if update:
            self._record(update)
        if self.step in self.snapshot_steps:
            self._snapshot()

    def weights_file(self, step: int) -> str:
        """Return the path of a step's weights, relative to the job's folder."""
        return "model.safetensors" if step == self.steps else f"snapshots/step-{step}.safetensors"

    def _snapshot(self) -> None:
        with torch.compiler.set_stance("force_eager"):  # validation is too short to be worth compiling
            loss = require_finite(self._held_out_loss(), self.step, "pretrain")
        if ranks.rank() == 0:
            save_weights(self.module.model, self.folder / self.weights_file(self.step))
        self._record(ProgressUpdate(self.step, self.steps, {"held_out_loss": loss}))

    @torch.no_grad()
    def _held_out_loss(self) -> float:
        """Return the mean loss per held-out target. Each rank scores its own micro-batches."""
        module = self.module
        memories: dict[int, Memory] = {index: [] for index in module.local_indices}  # apart from those of training
        losses = []
        num_targets = 0
        module.eval()
        for batch in self.held_out_batches:
            for index, micro_batch in module.local_micro_batches(batch).items():
                loss, memories[index] = module.loss(micro_batch, memories[index])
                losses.append(loss)
            num_targets += count_targets(batch)
        module.train()
        require(num_targets, "pretrain.valid_batches", "holds no masked token to score. Raise it.")
        total_loss = sum(torch.stack(losses).tolist())  # this waits for a GPU only once
        return sum(ranks.all_gather_object(total_loss)) / num_targets

    def _record(self, update: ProgressUpdate) -> None:
        self.history.append({"step": update.step} | update.metrics)
        self.send(update)
