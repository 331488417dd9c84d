"""Next-token prediction on consecutive segments, with a memory carried between them (Transformer-XL)."""

import torch
from torch import Tensor

from pipeline.config.settings import PretrainConfig
from pipeline.data.streams import Streams
from pipeline.data.tokens import TokenStore
from pipeline.models.attention_inputs import Memory, SegmentOptions
from pipeline.models.base import LanguageModel
from pipeline.objectives.base import IGNORE_INDEX, Batch, Objective


class Segments(Objective):
    """Each row of a batch continues the text of the same row in the previous batch.

    With `config.loss` set to "half", only the second half of a segment is scored. The rows still advance by a whole
    segment, so the full loss and the half loss read the same text.
    """

    on_host = ("continues", "targets")  # an adaptive softmax sorts the targets into its bins

    def __init__(self, store: TokenStore, config: PretrainConfig, seed: int) -> None:
        self.streams = Streams(store, config.batch, config.length, seed)
        self.scored_length = config.length if config.loss == "full" else config.length // 2

    def batch(self, step: int) -> Batch:
        window = torch.from_numpy(self.streams.take(step))
        targets = window[:, 1:].clone()
        targets[:, : -self.scored_length] = IGNORE_INDEX
        continues = torch.full([len(window)], self.streams.continues(step))  # false at the start of an epoch
        return {"tokens": window[:, :-1], "targets": targets, "continues": continues}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        if not batch["continues"][0]:
            memory = []
        options = SegmentOptions(memory=model.config.memory, logits_to_keep=self.scored_length)
        states, memory = model.forward_segment(batch["tokens"], memory, options)
        targets = batch["targets"][:, -self.scored_length :]
        return model.total_loss(states.flatten(0, 1), targets.flatten()), memory
