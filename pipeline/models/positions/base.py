"""Where a position scheme may act. Each layer has its own; this one does nothing."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.mixing import ByPosition
from pipeline.models.span import Span


class Positions(nn.Module):
    def __init__(self, config: Model) -> None:
        super().__init__()

    def on_embeddings(self, x: Tensor, span: Span) -> Tensor:
        """Called for the first layer alone. x is [B, T, D]."""
        return x

    def on_input(self, x: Tensor, span: Span) -> Tensor:
        return x

    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        """q is [B, H, T, d], and k is [B, H, K, d]."""
        return q, k

    def scores(self, q: Tensor, span: Span) -> ByPosition:
        """What to add to the scores [B, H, T, K], before they are scaled."""
        return None


def per_head(config: Model) -> int:
    return config.head_width or config.width // config.heads


def sinusoid(distances: Tensor, width: int) -> Tensor:
    """All the sines and then all the cosines, as the authors' code has them."""
    angles = distances[:, None] * 10000 ** (-torch.arange(0, width, 2, device=distances.device) / width)
    return torch.cat([angles.sin(), angles.cos()], -1)
