"""The forward and backward pass of a small model, captured once and then replayed at every step.

Such a pass is a few hundred kernels, and much of its time goes to the Python around them. `cuda_graph` captures it on a
GPU, and `taped_loss` on a CPU.
"""

import torch
from torch import Tensor

from pipeline.config import registry
from pipeline.config.modules import is_ours
from pipeline.config.parts import plugin_parts
from pipeline.config.settings import PretrainConfig
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.devices import to_device
from pipeline.objectives.base import Batch, Objective


def is_the_same_at_every_step(model: LanguageModel, config: PretrainConfig) -> bool:
    """A replay runs no Python of the model's, so nothing but the tensors' values may differ from step to step."""
    return (
        not model.config.adaptive.cutoffs  # the targets decide the size of each bin
        and not plugin_parts(model.config)  # a plugin may branch or count
        and is_ours(registry.target_of("OBJECTIVES", config.objective))
        and not model.compiled
        and not any(getattr(layer, "recompute", False) for layer in model.layers)  # which resets the random generator
    )


def shapes(memory: Memory) -> list[torch.Size]:
    return [layer.shape for layer in memory]


class CapturedLoss:
    """An objective's loss and its gradients, for batches like `example` and a full memory."""

    def __init__(self, model: LanguageModel, objective: Objective, example: Batch, dtype: torch.dtype) -> None:
        self.model, self.objective, self.dtype = model, objective, dtype
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.weight_addresses = self._addresses()
        # The loss branches on these entries. It would read the targets only for an adaptive softmax.
        self.on_host = set(objective.on_host) - {"targets"}
        # A replay always reads and writes the same tensors.
        self.batch = {
            name: tensor if name in self.on_host else to_device(tensor.clone(), model.device)
            for name, tensor in example.items()
        }
        self.memory = Memory()
        self.new_memory = Memory()

    def capture(self) -> bool:
        """Return whether the pass could be captured. The weights and their `grad` stay as they are."""
        raise NotImplementedError

    def replay(self) -> Tensor:
        """Compute `new_memory` from `batch` and `memory`, and return the loss, which `backward` can be called on."""
        raise NotImplementedError

    def fits(self, batch: Batch, memory: Memory) -> bool:
        """That is not so while the memory fills, at the start of an epoch, or once the weights have moved."""
        return (
            batch.keys() == self.batch.keys()
            and shapes(memory) == shapes(self.memory)
            and all(torch.equal(batch[name], self.batch[name]) for name in self.on_host)
            and self._addresses() == self.weight_addresses  # a plugin's optimiser may assign to `weight.data`
        )

    def _addresses(self) -> list[int]:
        return [weight.data_ptr() for weight in self.weights]

    def __call__(self, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        """Do what `Objective.loss` does. The loss must be backpropagated before the next call."""
        for name in batch.keys() - self.on_host:
            self.batch[name].copy_(to_device(batch[name], self.model.device))
        for fixed, layer in zip(self.memory, memory, strict=True):
            fixed.copy_(layer)
        loss = self.replay()
        return loss, [layer.clone() for layer in self.new_memory]
