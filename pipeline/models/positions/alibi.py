"""ALiBi (Press et al., 2022): each head subtracts its own multiple of the distance from an attention score."""

import math

import torch
from torch import Tensor

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.positions.base import Positions


def slopes(heads: int) -> list[float]:
    """Return 2^(-8i/n) for the heads i = 1 to n, if n is a power of 2.

    Any further heads take every second slope of the next power of 2, as in the authors' code.
    """
    n = 2 ** int(math.log2(heads))
    between = [2 ** (-8 * (i + 0.5) / n) for i in range(heads - n)]
    return [2 ** (-8 * i / n) for i in range(1, n + 1)] + between


class Alibi(Positions):
    slopes: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.register_buffer("slopes", torch.tensor(slopes(config.heads)), persistent=False)

    def scores(self, q: Tensor, mask: AttentionMask) -> Tensor:
        B, _, T, d = q.shape
        # The paper does not divide its bias by sqrt(d), and attention will.
        by_distance = -math.sqrt(d) * self.slopes[:, None, None] * mask.distances
        return mask.rel_shift(by_distance.expand(-1, T, -1)).to(q.dtype).expand(B, -1, -1, -1)
