"""Next-token prediction on consecutive segments, with a memory carried between them (Transformer-XL)."""

import torch
from torch import Tensor

from pipeline.config.settings import Pretrain
from pipeline.data.streams import Streams
from pipeline.data.tokens import TokenStore
from pipeline.models.base import LanguageModel
from pipeline.models.span import Memory, Reach
from pipeline.objectives.base import Batch, Objective


class Segments(Objective):
    """The half loss scores a segment's later half. Segments still advance whole, so both losses read the same text."""

    on_host = ("continues", "targets")  # an adaptive softmax sorts the targets into its bins

    def __init__(self, store: TokenStore, config: Pretrain, seed: int) -> None:
        self.streams = Streams(store, config.batch, config.length, seed)
        self.scored = config.length if config.loss == "full" else config.length // 2

    def batch(self, step: int) -> Batch:
        window = torch.from_numpy(self.streams.take(step))
        targets = window[:, 1:].clone()
        targets[:, : -self.scored] = -100
        continues = torch.full([len(window)], self.streams.continues(step))
        return {"tokens": window[:, :-1], "targets": targets, "continues": continues}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        reach = Reach(model.config.memory, last=self.scored)
        states, memory = model.read(batch["tokens"], memory if batch["continues"][0] else [], reach)
        return model.total_loss(states.flatten(0, 1), batch["targets"][:, -self.scored :].flatten()), memory
