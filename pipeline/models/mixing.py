"""softmax((q k' + by_position) / sqrt(d) + hidden) v: as the papers write it, and the fast ways to the same.

q is [B, H, T, d]; k and v are [B, H, K, d]. `by_position` is [B, H, T, K], and `hidden` is -inf where a key is not
seen and else 0; both may lack axes.
"""

import math
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.models import onednn
from pipeline.models.blockwise import Blockwise
from pipeline.models.hardware import aligned, by_hand


class Factors(NamedTuple):
    """Scores by position, not yet multiplied out: queries[i] . table[which][first[i] + j] + left[i] . right[j]."""

    queries: Tensor  # [B, H, T, d]
    table: Tensor  # [directions, H, distances, d]
    which: Tensor  # [B], each row's direction
    first: Tensor  # [B, T]
    left: Tensor  # [B, H, T, n]
    right: Tensor  # [B, H, K, n]

    def scores(self) -> Tensor:
        index = self.first[:, None, :, None] + torch.arange(self.right.size(2), device=self.first.device)
        wide = self.queries @ aligned(self.table, -2)[self.which].mT
        return wide.gather(-1, index.expand(*wide.shape[:3], -1)) + aligned(self.left) @ aligned(self.right).mT


ByPosition = Tensor | Factors | None


def plain_weights(q: Tensor, k: Tensor, by_position: ByPosition, hidden: Tensor) -> Tensor:
    by_position = by_position.scores() if isinstance(by_position, Factors) else by_position
    scores = q @ k.mT if by_position is None else q @ k.mT + by_position
    return (scores / math.sqrt(q.size(-1)) + hidden).softmax(-1)


def mix(q: Tensor, k: Tensor, v: Tensor, by_position: ByPosition, hidden: Tensor | None, dropout: float) -> Tensor:
    """With no `hidden`, several queries see what precedes them and themselves, and a single one sees all."""
    causal, scale, shape = hidden is None and q.size(2) > 1, q.size(-1) ** -0.5, (*q.shape[:3], k.size(2))
    # PyTorch's fused kernel for the CPU takes no dropout, and no bias that needs a gradient.
    slow = dropout or isinstance(by_position, Factors) or (by_position is not None and by_position.requires_grad)
    if slow and by_hand(q) and q.numel():
        hidden = q.new_full(shape[2:], -math.inf if causal else 0).triu(1) if hidden is None else hidden
        if isinstance(by_position, Factors):
            q, k = torch.cat([q, by_position.left], -1), torch.cat([k, by_position.right], -1)
            return Blockwise.apply(q, k, v, *by_position[:4], hidden.expand(shape), dropout, scale)
        by_position = None if by_position is None else by_position.expand(shape)
        return Blockwise.apply(q, k, v, by_position, None, None, None, hidden.expand(shape), dropout, scale)
    if by_position is not None and hidden is not None:
        hidden = hidden.add(by_position.scores() if isinstance(by_position, Factors) else by_position, alpha=scale)
    width = v.size(-1)  # Transformer-XL's is 41
    q, k, v = (each if by_hand(q) else aligned(each) for each in (q, k, v))
    fused = partial(F.scaled_dot_product_attention, q, k, v, hidden, dropout, is_causal=causal, scale=scale)
    return (onednn.without(fused) if by_hand(q) and onednn.in_use() else fused())[..., :width]
