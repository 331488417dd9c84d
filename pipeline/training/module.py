"""The Lightning module that pretrains any family on any objective."""

import math
from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from pipeline.common.errors import require
from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Pretrain
from pipeline.models.base import LanguageModel
from pipeline.models.hardware import sent
from pipeline.models.span import Memory
from pipeline.objectives.base import Batch, Objective
from pipeline.training import ranks
from pipeline.training.optimiser import SCHEDULES, build_optimiser


class Item:
    """No tuple: Lightning and DDP would move all of its tensors to the device, also those that stay on the host."""

    def __init__(self, piece: Batch, number: int, targets: int) -> None:
        self.piece, self.number, self.targets = piece, number, targets  # the last are those of the whole batch


class Pretraining(pl.LightningModule):
    """Data and dropout follow from the seed and the step, so a checkpoint needs no loader or random state.

    Every rank makes the whole batch, and keeps to its own pieces of it.
    """

    def __init__(self, model: LanguageModel, objective: Objective, config: Pretrain, seed: int) -> None:
        super().__init__()
        self.model, self.objective, self.config, self.seed = model, objective, config, seed
        self.count = math.lcm(config.accumulate, ranks.count())  # of the pieces
        problem = f"is {config.batch}, which {ranks.count()} ranks cannot share. Use a number of ranks that divides it."
        require(config.batch % self.count == 0, "pretrain.batch", problem)
        each = self.count // ranks.count()
        self.own = range(ranks.rank() * each, (ranks.rank() + 1) * each)
        self.first_step = 0
        self.step_loss = torch.zeros(())  # this rank's share, of the step under way or just ended
        self.memories: dict[int, Memory] = {number: [] for number in self.own}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        own = [[layer.cpu().clone() for layer in memory] for memory in self.memories.values()]
        checkpoint["memories"] = [memory for each in ranks.gathered(own) for memory in each]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """It may have been cut into other pieces, by another number of ranks."""
        self.first_step, rows = checkpoint["global_step"], self.model.memory_rows
        layers = [torch.cat(each, rows).chunk(self.count, rows) for each in zip(*checkpoint["memories"], strict=True)]
        self.memories = {number: [layer[number].contiguous() for layer in layers] for number in self.own}
        seen = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]  # Lightning ends a step by this count
        for counts in (seen["total"], seen["current"]):
            counts.update(dict.fromkeys(counts, self.first_step * len(self.own)))

    def train_dataloader(self) -> Iterator[Item]:
        for step in range(self.first_step, self.config.steps):
            batch = self.objective.batch(step)
            targets = int((batch["targets"] >= 0).sum())
            for number, piece in self.pieces(batch).items():
                yield Item(piece, number, targets)

    def pieces(self, batch: Batch) -> dict[int, Batch]:
        chunks = {name: tensor.chunk(self.count) for name, tensor in batch.items()}
        return {number: {name: each[number] for name, each in chunks.items()} for number in self.own}

    def loss(self, piece: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        device, stay = self.model.device, self.objective.on_host
        piece = {name: each if name in stay else sent(each, device) for name, each in piece.items()}
        return self.objective.loss(self.model, piece, [layer.to(device) for layer in memory])

    def training_step(self, item: Item) -> Tensor:
        piece, number, targets = item.piece, item.number, item.targets
        torch.manual_seed(derive_seed(self.seed, "dropout", self.global_step, number))
        loss, self.memories[number] = self.loss(piece, self.memories[number])
        share = loss / targets  # every target weighs the same
        self.step_loss = share.detach() + (self.step_loss if number > self.own[0] else 0)
        return share * self.count  # Lightning takes the mean over pieces and ranks

    def configure_optimizers(self) -> Any:
        optimiser, schedule = build_optimiser(
            self.model, self.config, self.config.steps, SCHEDULES[self.config.schedule]
        )
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(self, *args: Any, **kwargs: Any) -> None:
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.config.clip, foreach=True)
