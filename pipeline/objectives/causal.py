"""Next-token prediction (GPT-1, equation 1)."""

import torch
from torch import Tensor

from pipeline.config.settings import Pretrain
from pipeline.data.streams import Windows
from pipeline.data.tokens import TokenStore
from pipeline.models.base import LanguageModel
from pipeline.models.span import Memory
from pipeline.objectives.base import Batch, Objective


class Causal(Objective):
    on_host = ("targets",)  # an adaptive softmax sorts them into its bins

    def __init__(self, store: TokenStore, config: Pretrain, seed: int) -> None:
        self.windows, self.rows = Windows(store, config.length, seed), config.batch

    def batch(self, step: int) -> Batch:
        window = torch.from_numpy(self.windows.take(step * self.rows, self.rows))
        return {"tokens": window[:, :-1], "targets": window[:, 1:]}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        return model.total_loss(model(batch["tokens"]).flatten(0, 1), batch["targets"].flatten()), []
