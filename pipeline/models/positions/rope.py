"""Rotary positions (Su et al., 2021). As in Llama, number i of a head is paired with number i + d / 2."""

import torch
from torch import Tensor

from pipeline.models.positions.base import Positions, sinusoid


class Rope(Positions):
    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        """Turn each vector by its position among the keys. The queries are the last of those positions."""
        T, K = q.size(2), k.size(2)
        sin, cos = sinusoid(torch.arange(K, device=k.device), k.size(3)).to(k.dtype).chunk(2, -1)
        return _rotate(q, sin[K - T :], cos[K - T :]), _rotate(k, sin, cos)


def _rotate(x: Tensor, sin: Tensor, cos: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1)
