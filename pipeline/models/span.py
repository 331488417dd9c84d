"""What a segment's queries see. Axes: T queries; K keys, which are the memory and then the segment."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

Memory = list[Tensor]  # what a model carries from one segment to the next; empty at the start of a text


def pick(x: Tensor, places: Tensor) -> Tensor:
    """[B, N, ...] from x [B, T, ...], at each row's own places [B, N]."""
    return x[torch.arange(len(x), device=x.device)[:, None], places]


@dataclass(frozen=True)
class Reach:
    """How a segment is read."""

    memory: int = 0  # positions to keep for the next segment
    same_length: bool = False  # a query sees at most `memory` keys, itself included
    clamp: int | None = None  # longer distances share this one's encoding
    again: int = 0  # final positions that the next segment reads again, and that are not kept
    last: int | None = None  # only the states of so many final positions are wanted


@dataclass(frozen=True)
class Span:
    visible: Tensor  # [T, K], or with axes for rows and heads before these
    distances: Tensor  # from K - 1 down to one below the least that is visible; `shift` needs the spare one
    blind: Tensor | None = None  # the queries that see nothing, where there can be any

    @classmethod
    def of(cls, T: int, K: int, reach: Reach, device: torch.device, two_way: bool = False) -> Self:
        distance = torch.arange(K - T, K, device=device)[:, None] - torch.arange(K, device=device)  # i - j
        visible = (distance >= 0) | two_way
        if reach.same_length:
            visible &= distance < reach.memory
        distances = torch.arange(K - 1, -1 - (T if two_way else 1), -1, device=device)
        return cls(visible, distances if reach.clamp is None else distances.clamp(-reach.clamp, reach.clamp))

    def hidden(self, dtype: torch.dtype) -> Tensor:
        """To add to the scores. A blind query is shown everything, or the softmax gives NaN."""
        return (self._hide() if torch.compiler.is_compiling() else self._hidden).to(dtype)

    def _hide(self) -> Tensor:
        return torch.where(self.visible if self.blind is None else self.visible | self.blind, 0.0, -torch.inf)

    _hidden = cached_property(_hide)  # for all layers

    @property
    def countdown(self) -> Tensor:
        """Each query's distance from the newest one."""
        T, K = self.visible.shape
        return self.distances[K - T : K]

    def shift(self, scores: Tensor) -> Tensor:
        """From scores [..., T, distances] to scores [..., T, K] (Transformer-XL, Appendix B).

        Row i starts T - 1 - i columns in, so it is enough to read the same numbers in rows that are one shorter.
        Entries that are not visible are junk.
        """
        (T, K), W = self.visible.shape, len(self.distances)
        return scores.flatten(-2)[..., T - 1 : T * W - 1].unflatten(-1, (T, W - 1))[..., :K]


@dataclass
class Cache:
    """What a model keeps while it writes a text, so that it reads each token once."""

    tokens: int = 0  # read so far
    memory: Memory = field(default_factory=list)
    keys_and_values: dict[object, tuple[Tensor, Tensor]] = field(default_factory=dict)  # of each attention

    def extend(self, attention: object, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        if earlier := self.keys_and_values.get(attention):
            k, v = torch.cat([earlier[0], k], 2), torch.cat([earlier[1], v], 2)
        self.keys_and_values[attention] = k, v
        return k, v
