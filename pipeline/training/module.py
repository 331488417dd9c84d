"""The Lightning module that pretrains any family on any objective."""

import math
from collections.abc import Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim import Optimizer

from pipeline.common.errors import require
from pipeline.common.hashing import derive_seed
from pipeline.config.settings import PretrainConfig
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.devices import seed_generators, to_device
from pipeline.objectives.base import Batch, Objective, count_targets
from pipeline.training import ranks
from pipeline.training.captured_loss import CapturedLoss, is_the_same_at_every_step
from pipeline.training.cuda_graph import GraphedLoss, can_be_a_graph
from pipeline.training.lean_updates import clip_gradients
from pipeline.training.optimiser import pretraining_optimiser
from pipeline.training.taped_loss import TapedLoss, can_be_taped

# On a CPU, a step pushes the code that makes batches out of the cache. So several are made in a row.
CPU_BATCHES_AT_ONCE = 8


class MicroBatch:
    """The rows of a batch that go through the model together, under gradient accumulation or data parallelism.

    This must not be a tuple or a dataclass. Lightning and DDP would move all tensors of those to the device, including
    the ones that the objective keeps on the CPU.
    """

    def __init__(self, tensors: Batch, index: int, targets_in_batch: int) -> None:
        self.tensors = tensors
        self.index = index  # among the micro-batches of all ranks
        self.targets_in_batch = targets_in_batch  # the number of targets in the whole batch


class Pretraining(pl.LightningModule):
    """Trains a model on an objective, with a separate memory for each micro-batch.

    Batches and dropout masks depend only on the seed and the step, so a checkpoint needs no state of a data loader or
    a random generator. Every rank makes the whole batch, and trains on its own micro-batches of it.
    """

    def __init__(self, model: LanguageModel, objective: Objective, config: PretrainConfig, seed: int) -> None:
        super().__init__()
        self.model = model
        self.objective = objective
        self.config = config
        self.seed = seed
        self.weights = list(model.parameters())  # listed once, which spares each step a walk through the modules

        self.num_micro_batches = math.lcm(config.accumulate, ranks.world_size())  # in a step, over all ranks
        require(
            config.batch % self.num_micro_batches == 0,
            "pretrain.batch",
            f"is {config.batch}, which {ranks.world_size()} ranks cannot share. Use a number of ranks that divides it.",
        )
        per_rank = self.num_micro_batches // ranks.world_size()
        self.local_indices = range(ranks.rank() * per_rank, (ranks.rank() + 1) * per_rank)  # this rank's micro-batches

        self.first_step = 0
        self.step_loss = torch.zeros(())  # this rank's share of the mean loss of the latest step
        self.memories: dict[int, Memory] = {index: [] for index in self.local_indices}
        self.captured_loss: CapturedLoss | None = None

    def capture_loss(self, dtype: torch.dtype) -> None:
        """Have `training_loss` replay a captured pass, if this model allows that."""
        if ranks.world_size() > 1 or not is_the_same_at_every_step(self.model, self.config):
            return
        example = self.local_micro_batches(self.objective.batch(1))[0]  # step 0 would discard the memory
        captured: CapturedLoss
        if can_be_a_graph(self.model, dtype):
            captured = GraphedLoss(self.model, self.objective, example, dtype)
        elif can_be_taped(self.model, self.config, dtype):
            captured = TapedLoss(self.model, self.objective, example, dtype)
        else:
            return
        self.captured_loss = captured if captured.capture() else None

    def on_train_start(self) -> None:
        dtypes = {"bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}
        self.capture_loss(dtypes.get(str(self.trainer.precision), torch.float32))

    def on_train_end(self) -> None:
        self.captured_loss = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Store the memories of all micro-batches, of all ranks."""
        local_memories = [[layer.cpu().clone() for layer in memory] for memory in self.memories.values()]
        memories_by_rank = ranks.all_gather_object(local_memories)
        checkpoint["memories"] = [memory for memories in memories_by_rank for memory in memories]

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore the step and the memories. The checkpoint may come from a run with another number of ranks."""
        self.first_step = checkpoint["global_step"]

        # Join each layer's stored memories to a whole batch, and split that into the current micro-batches.
        axis = self.model.memory_batch_axis
        self.memories = {index: [] for index in self.local_indices}
        for stored_chunks in zip(*checkpoint["memories"], strict=True):
            chunks = torch.cat(stored_chunks, axis).chunk(self.num_micro_batches, axis)
            for index in self.local_indices:
                self.memories[index].append(chunks[index].contiguous())

        # Lightning decides when to step the optimiser from its count of micro-batches, so that count must fit too.
        progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        for counters in (progress["total"], progress["current"]):
            for name in counters:
                counters[name] = self.first_step * len(self.local_indices)

    def train_dataloader(self) -> Iterator[MicroBatch]:
        steps = range(self.first_step, self.config.steps)
        at_once = CPU_BATCHES_AT_ONCE if self.model.device.type == "cpu" else 1
        for start in range(0, len(steps), at_once):
            batches = [self.objective.batch(step) for step in steps[start : start + at_once]]
            for batch in batches:
                targets_in_batch = count_targets(batch)
                for index, tensors in self.local_micro_batches(batch).items():
                    yield MicroBatch(tensors, index, targets_in_batch)

    def local_micro_batches(self, batch: Batch) -> dict[int, Batch]:
        """Split a batch by rows, and return this rank's micro-batches by their index."""
        chunks = {name: tensor.chunk(self.num_micro_batches) for name, tensor in batch.items()}
        return {index: {name: chunks[name][index] for name in batch} for index in self.local_indices}

    def loss(self, micro_batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        """Move a micro-batch and its memory to the model's device, and return the objective's loss and new memory."""
        device = self.model.device
        on_device = {
            name: tensor if name in self.objective.on_host else to_device(tensor, device)
            for name, tensor in micro_batch.items()
        }
        return self.objective.loss(self.model, on_device, [layer.to(device) for layer in memory])

    def training_loss(self, micro_batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        if self.captured_loss and self.captured_loss.fits(micro_batch, memory):
            return self.captured_loss(micro_batch, memory)
        return self.loss(micro_batch, memory)

    def training_step(self, micro_batch: MicroBatch) -> Tensor:
        index = micro_batch.index
        seed_generators(self.model.device, derive_seed(self.seed, "dropout", self.global_step, index))
        summed_loss, self.memories[index] = self.training_loss(micro_batch.tensors, self.memories[index])
        # Dividing by the targets of the whole batch weighs all targets equally, however they are spread.
        loss = summed_loss / micro_batch.targets_in_batch
        if index == self.local_indices[0]:
            self.step_loss = loss.detach()
        else:
            self.step_loss = self.step_loss + loss.detach()
        return loss * self.num_micro_batches  # Lightning averages over micro-batches and ranks, and we need their sum

    def configure_optimizers(self) -> Any:
        optimiser, schedule = pretraining_optimiser(self.model, self.config)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def configure_gradient_clipping(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        # In float16, Lightning leaves the gradients scaled for an optimiser that can unscale them, as fused AdamW can.
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)
        clip_gradients(self.weights, self.config.clip)
