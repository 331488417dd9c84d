"""What the training loop needs of an objective."""

from torch import Tensor

from pipeline.config import registry
from pipeline.config.settings import Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.models.base import LanguageModel
from pipeline.models.span import Memory

Batch = dict[str, Tensor]  # rows come first; `targets` is -100 wherever nothing is predicted


class Objective:
    on_host: tuple[str, ...] = ()  # of a batch's tensors, those that `loss` branches on: a GPU would be waited for

    def batch(self, step: int) -> Batch:
        """A function of the seed and the step alone."""
        raise NotImplementedError

    def held_out_batch(self, step: int) -> Batch:
        """A batch whose loss can be held against the unigram model's."""
        return self.batch(step)

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        """Summed over the targets: only the caller knows how many the whole step has.

        `memory` is what this returned for the same rows one step earlier.
        """
        raise NotImplementedError


def build_objective(store: TokenStore, config: Pretrain, seed: int) -> Objective:
    return registry.objective(config.objective)(store, config, seed)
