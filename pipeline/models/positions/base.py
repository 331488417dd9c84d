"""The base class of position schemes. Axes: B batch, H heads, T queries, K keys, D model width, d head width."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from pipeline.config.parts import Part, positions_of
from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.kernels.position_bias import PositionBias

Method = TypeVar("Method", bound=Callable[..., Any])


def same_at_every_position(method: Method) -> Method:
    """Mark an `on_queries_and_keys` that does not depend on position, and so needs no correction for clamping."""
    method.same_at_every_position = True  # type: ignore[attr-defined]
    return method


class Positions(nn.Module):
    """A position scheme. It overrides any of four hooks, which do nothing here. Each layer has its own instance."""

    keeps_initial_values = True  # `build_model` initialises only the parameters that are made with `torch.empty`
    first_layer_only = False  # if set, the later layers have no scheme

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()

    def on_embeddings(self, x: Tensor, mask: AttentionMask) -> Tensor:
        """Transform the token embeddings [B, T, D]. Only the first layer's instance is called."""
        return x

    def on_input(self, x: Tensor, mask: AttentionMask) -> Tensor:
        """Transform the input [B, T, D] of this layer."""
        return x

    @same_at_every_position
    def on_queries_and_keys(self, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
        """Transform the queries [B, H, T, d] and the keys [B, H, K, d]."""
        return q, k

    def scores(self, q: Tensor, mask: AttentionMask) -> PositionBias:
        """Return a bias to add to the attention scores [B, H, T, K] before they are divided by sqrt(d), or None."""
        return None


def build_schemes(config: ModelConfig) -> list[Positions]:
    """Return the position scheme of each layer."""
    part = Part("positions", positions_of(config))
    schemes = [part.build(config.options, config)]
    while len(schemes) < config.layers:
        schemes.append(Positions(config) if schemes[0].first_layer_only else part.build(config.options, config))
    return schemes


def head_width(config: ModelConfig) -> int:
    return config.head_width or config.width // config.heads


def sinusoid(distances: Tensor, width: int) -> Tensor:
    """Return the sinusoidal encoding [N, width] of `distances` [N].

    All sines come before all cosines, as in Transformer-XL's code. Vaswani et al.'s paper interleaves them.
    """
    frequencies = torch.pow(10000, -torch.arange(0, width, 2, device=distances.device) / width)
    angles = distances[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], -1)
