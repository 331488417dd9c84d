"""Next-token prediction (GPT-1, equation 1)."""

import torch
from torch import Tensor

from pipeline.config.settings import PretrainConfig
from pipeline.data.streams import Windows
from pipeline.data.tokens import TokenStore
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.objectives.base import Batch, Objective


class Causal(Objective):
    """Each row of a batch is an independent window of the corpus, and every token of it is a target."""

    on_host = ("targets",)  # an adaptive softmax sorts the targets into its bins

    def __init__(self, store: TokenStore, config: PretrainConfig, seed: int) -> None:
        self.windows = Windows(store, config.length, seed)
        self.rows = config.batch

    def batch(self, step: int) -> Batch:
        window = torch.from_numpy(self.windows.take(step * self.rows, self.rows))
        return {"tokens": window[:, :-1], "targets": window[:, 1:]}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        states = model(batch["tokens"])
        return model.total_loss(states.flatten(0, 1), batch["targets"].flatten()), []
