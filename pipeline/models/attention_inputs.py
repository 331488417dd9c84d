"""What attention needs besides its input: the mask and relative distances, the memory, and the KV cache.

Axes: B batch, H heads, T queries, K keys. The keys are the memory followed by the current segment.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

# What a model carries from one segment to the next, as a tensor for each layer. It is empty at the start of a text.
Memory = list[Tensor]


def batched_gather(x: Tensor, places: Tensor) -> Tensor:
    """Select from each row of x [B, T, ...] the positions `places` [B, N] of that row, giving [B, N, ...]."""
    rows = torch.arange(len(x), device=x.device)[:, None]
    return x[rows, places]


def relative_distances(T: int, K: int, device: torch.device) -> Tensor:
    """Return i - j [T, K] for each query i and key j, where the queries are the last T of the K positions."""
    return torch.arange(K - T, K, device=device)[:, None] - torch.arange(K, device=device)


@dataclass(frozen=True)
class SegmentOptions:
    """The options of `LanguageModel.forward_segment`. The first four are those of Transformer-XL's code."""

    memory: int = 0  # mem_len: the number of positions to keep for the next segment
    same_length: bool = False  # if set, a query sees at most `memory` keys, itself included
    clamp: int | None = None  # clamp_len: a longer distance is encoded as this one
    ext_len: int = 0  # the number of final positions that the next segment reads again, and that the memory omits
    logits_to_keep: int | None = None  # if set, only the states of this many final positions are returned

    def final_states(self, states: Tensor) -> Tensor:
        """Return the part of `states` [B, T, ...] that `logits_to_keep` asks for."""
        return states[:, -self.logits_to_keep :] if self.logits_to_keep else states


@dataclass(frozen=True)
class AttentionMask:
    """The attention mask of one forward pass, and the relative distances that occur in it. All layers share it."""

    visible: Tensor  # [T, K] or [B, 1, T, K]; true where the query may attend to the key
    # The distances i - j that a position scheme has to encode, in descending order from K - 1. In a causal model
    # they end with -1, which no query sees but `rel_shift` needs as a spare column.
    distances: Tensor
    fully_masked_rows: Tensor | None = None  # true for the queries that see no key; None if there can be none
    clamp: int | None = None  # if set, `distances` have been clamped to it

    @classmethod
    def causal(cls, T: int, K: int, options: SegmentOptions, device: torch.device) -> Self:
        """Return the causal mask of T queries, which are the last of K keys."""
        query_to_key = relative_distances(T, K, device)
        visible = query_to_key >= 0
        if options.same_length:
            visible &= query_to_key < options.memory
        distances = torch.arange(K - 1, -2, -1, device=device)
        if options.clamp is not None:
            distances = distances.clamp(-options.clamp, options.clamp)
        return cls(visible, distances, clamp=options.clamp)

    @classmethod
    def without_distances(cls, visible: Tensor) -> Self:
        """Return the mask `visible` [B, T, K] with no distances, for a model with absolute positions."""
        return cls(visible[:, None], distances=visible.new_zeros(0, dtype=torch.long))

    def additive_mask(self, dtype: torch.dtype) -> Tensor:
        """Return the mask to add to the attention scores: 0 where a key is visible, and -inf elsewhere.

        A fully masked row is all 0, because the softmax of a row of -inf is NaN. `Attention` zeroes its output.
        """
        if torch.compiler.is_compiling():  # compiled code cannot use a cached property
            return self._build_additive_mask().to(dtype)
        return self._cached_additive_mask.to(dtype)

    def _build_additive_mask(self) -> Tensor:
        unmasked = self.visible if self.fully_masked_rows is None else self.visible | self.fully_masked_rows
        return torch.where(unmasked, 0.0, -torch.inf)

    @cached_property
    def _cached_additive_mask(self) -> Tensor:
        return self._build_additive_mask()

    @property
    def distance_from_newest(self) -> Tensor:
        """The distance [T] of each query from the last one: T - 1, ..., 1, 0."""
        T, K = self.visible.shape
        return self.distances[K - T : K]

    def rel_shift(self, scores: Tensor) -> Tensor:
        """Turn scores by distance [..., T, len(distances)] into scores by key [..., T, K] (Transformer-XL, Appendix B).

        The scores of query i start at column T - 1 - i, one column earlier in each row. Reading the same numbers in
        rows that are one shorter therefore aligns them. The entries of keys that are not visible are meaningless.
        """
        T, K = self.visible.shape
        columns = len(self.distances)
        flat = scores.flatten(-2)[..., T - 1 : T * columns - 1]
        return flat.unflatten(-1, (T, columns - 1))[..., :K]


@dataclass
class KVCache:
    """What a model keeps during generation, so that it reads each token only once."""

    tokens: int = 0  # the number of tokens read so far
    memory: Memory = field(default_factory=list)  # used by the families that have a memory
    keys_and_values: dict[object, tuple[Tensor, Tensor]] = field(default_factory=dict)  # by attention layer

    def extend(self, attention: object, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        """Append k and v [B, H, T, d] to the cache of the layer `attention`, and return all of its keys and values."""
        if attention in self.keys_and_values:
            past_k, past_v = self.keys_and_values[attention]
            k = torch.cat([past_k, k], 2)
            v = torch.cat([past_v, v], 2)
        self.keys_and_values[attention] = k, v
        return k, v
