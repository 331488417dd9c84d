"""The Lightning module that pretrains any family on any objective."""

from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Pretrain
from pipeline.models.base import LanguageModel
from pipeline.models.span import Memory
from pipeline.objectives.base import Batch, Objective
from pipeline.training.optimiser import SCHEDULES, build_optimiser


class Pretraining(pl.LightningModule):
    """Data and dropout follow from the seed and the step, so a checkpoint needs no loader or random state."""

    def __init__(self, model: LanguageModel, objective: Objective, config: Pretrain, seed: int) -> None:
        super().__init__()
        self.model, self.objective, self.config, self.seed = model, objective, config, seed
        self.first_step = 0
        self.step_loss = torch.zeros(())  # of the step under way, or just ended
        self.memories: list[Memory] = [[] for _ in range(config.accumulate)]  # one for each piece's rows

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["memories"] = self.memories

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.first_step, self.memories = checkpoint["global_step"], checkpoint["memories"]

    def train_dataloader(self) -> Iterator[tuple[Batch, int, int]]:
        """Each step's batch in `accumulate` pieces, with the piece's number and the whole step's targets."""
        for step in range(self.first_step, self.config.steps):
            batch = self.objective.batch(step)
            targets = int((batch["targets"] >= 0).sum())
            for number, piece in enumerate(self.pieces(batch)):
                yield piece, number, targets

    def pieces(self, batch: Batch) -> list[Batch]:
        count = self.config.accumulate
        return [{name: tensor.chunk(count)[n] for name, tensor in batch.items()} for n in range(count)]

    def training_step(self, item: tuple[Batch, int, int]) -> Tensor:
        batch, number, targets = item
        if number == 0:
            torch.manual_seed(derive_seed(self.seed, "dropout", self.global_step))
        memory = [each.to(self.device) for each in self.memories[number]]  # a checkpoint's is on the CPU
        loss, self.memories[number] = self.objective.loss(self.model, batch, memory)
        share = loss / targets  # every target weighs the same
        self.step_loss = share.detach() + (self.step_loss if number else 0)
        return share * self.config.accumulate  # Lightning divides by this again

    def configure_optimizers(self) -> Any:
        optimiser, schedule = build_optimiser(
            self.model, self.config, self.config.steps, SCHEDULES[self.config.schedule]
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(self, *args: Any, **kwargs: Any) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.clip, foreach=True)
