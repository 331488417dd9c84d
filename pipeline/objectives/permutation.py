"""Permutation language modelling (XLNet, equation 5).

This module draws the factorisation order. `pipeline.models.xlnet.model.permutation_mask` turns it into the attention
mask, so the tokens themselves stay in their places.
"""

import numpy as np
import torch
from torch import Tensor

from pipeline.config.window import reuse_length
from pipeline.models.attention_inputs import Memory
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.objectives.encoder import EncoderObjective, first_position, is_in_second_half


class Permutation(EncoderObjective):
    uses_query_stream = True

    def corrupt(
        self, tokens: np.ndarray, is_target: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Leave the tokens unchanged, and draw a factorisation order.

        Within each half of the window, the context tokens share the lowest rank. The targets, SEP and CLS follow one
        by one, in random order. The whole first half comes before the second.
        """
        B, T = tokens.shape
        first_half = reuse_length(self.config)
        halves = [self._random_ranks(B, length, rng) for length in (first_half, T - first_half)]
        is_special = tokens >= self.vocabulary
        rank_in_half = np.where(is_target | is_special, np.concatenate(halves, 1), 0)
        return tokens, self.half_index * (T + 1) + rank_in_half

    def _random_ranks(self, rows: int, length: int, rng: np.random.Generator) -> np.ndarray:
        """Return distinct ranks [rows, length], from 1 upwards.

        With `perm_size`, the positions are permuted only within blocks of that size. As in the authors' code, all
        blocks of a row share one permutation.
        """
        block_size = self.config.perm_size or length
        block, index_in_block = np.divmod(np.arange(length), block_size)
        permutations = rng.random((rows, block_size)).argsort(1)
        return 1 + block * block_size + permutations[:, index_in_block]

    @staticmethod
    def predict_gap(
        model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor, reuse: int = 0, memory: Memory | None = None
    ) -> Tensor:
        # The halves come first, then SEP and CLS, then the gap. As in training, the context sees no SEP or CLS.
        is_special = tokens >= model.specials.sep
        order = is_in_second_half(tokens, reuse) + torch.where(gap, 2, 0) + torch.where(is_special, 1, 0)
        target = first_position(gap)
        no_positions = target[:, :0]
        states, _ = model.encode(
            EncoderInput(tokens, lengths, order), content=no_positions, query=target, memory=memory
        )
        return states[:, 0]
