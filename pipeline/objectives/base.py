"""The interface between an objective and the training loop."""

from torch import Tensor

from pipeline.config import registry
from pipeline.config.settings import PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel

# The first axis of every tensor runs over the rows of the batch, so that it can be split into micro-batches.
# The entry "targets" is required, and holds IGNORE_INDEX wherever nothing is predicted.
Batch = dict[str, Tensor]
IGNORE_INDEX = -100


class Objective:
    """A pretraining objective. A subclass is constructed with the arguments `(store, config, seed)`."""

    # The keys of the batch whose tensors stay on the CPU. `loss` can branch on them without waiting for the GPU.
    on_host: tuple[str, ...] = ()

    def batch(self, step: int) -> Batch:
        """Return the batch of a step. It must depend only on the seed and the step, so that a run can resume."""
        raise NotImplementedError

    def held_out_batch(self, step: int) -> Batch:
        """Return a batch for validation, whose loss must be comparable with that of a unigram model."""
        return self.batch(step)

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        """Return the loss summed over the targets, and the memory for the next step.

        `batch` may be a micro-batch, so only the caller knows the number of targets to divide by. `memory` is what
        this method returned for the same rows one step earlier.
        """
        raise NotImplementedError


def build_objective(store: TokenStore, config: PretrainConfig, seed: int) -> Objective:
    return registry.objective(config.objective)(store, config, seed)


def count_targets(batch: Batch) -> int:
    return int((batch["targets"] >= 0).sum())
