"""Permutation language modelling (XLNet, equation 5). The order exists only in the attention mask."""

import numpy as np
from torch import Tensor

from pipeline.config.window import reused
from pipeline.models.encoder import Encoder, Text
from pipeline.objectives.two_way import TwoWay


class Permutation(TwoWay):
    query_stream = True

    def hide(self, tokens: np.ndarray, marks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """In each half the ordinary tokens come first, all at once; then its targets, SEP and CLS, one by one."""
        (B, T), ranks = tokens.shape, []
        for length in (reused(self.config), T - reused(self.config)):
            size = self.config.perm_size or length
            block, within = np.divmod(np.arange(length), size)
            ranks.append(1 + block * size + rng.random((B, size)).argsort(1)[:, within])
        return tokens, self.half * (T + 1) + np.concatenate(ranks, 1) * (marks | (tokens >= self.vocabulary))

    @staticmethod
    def guess(model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor) -> Tensor:
        """SEP and CLS come before the gap, and as in training no ordinary token sees them."""
        order, first = 2 * gap + (tokens >= model.specials.sep), gap.long().argmax(1, keepdim=True)
        return model.encode(Text(tokens, lengths, order), first[:, :0], first)[0][:, 0]
