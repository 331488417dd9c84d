"""XLNet's position and segment scores as factors, so that the CPU kernel need not store their [B, H, T, K] product.

Axes: B batch, H heads, T queries, K keys, d head width, S segment ids.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.models.kernels.devices import pad_to_multiple


class FactoredBias(NamedTuple):
    """A position bias that is not yet multiplied out. For query i and key j of one row and head, it is

    queries[i] . table[direction][offsets[i] + j] + query_features[i] . key_features[j].
    """

    queries: Tensor  # [B, H, T, d]
    table: Tensor  # [directions, H, distances, d]: the encoding of each distance
    direction: Tensor  # [B]: the table that each row uses
    offsets: Tensor  # [B, T]: the entry of the table that each query uses for the first key
    query_features: Tensor  # [B, H, T, S]
    key_features: Tensor  # [B, H, K, S]

    def dense(self) -> Tensor:
        """Multiply the factors out to [B, H, T, K]."""
        K = self.key_features.size(2)
        index = self.offsets[:, None, :, None] + torch.arange(K, device=self.offsets.device)
        by_distance = self.queries @ pad_to_multiple(self.table, -2)[self.direction].mT
        by_key = by_distance.gather(-1, index.expand(*by_distance.shape[:3], -1))
        return by_key + pad_to_multiple(self.query_features) @ pad_to_multiple(self.key_features).mT

    def dense_for_few_queries(self) -> Tensor:
        """Return what `dense` does. For a few queries, scoring both directions costs less than a table for each row."""
        B, H, T, _ = self.queries.shape
        K = self.key_features.size(2)
        by_distance = torch.einsum("bhtd,rhwd->bhtrw", self.queries, self.table)  # r directions, w distances
        first_entries = self.direction[:, None] * self.table.size(2) + self.offsets
        index = first_entries[:, None, :, None] + torch.arange(K, device=self.offsets.device)
        by_key = by_distance.flatten(-2).gather(-1, index.expand(B, H, T, K))
        return by_key + self.query_features @ self.key_features.mT


# What a position scheme adds to the attention scores. A tensor must broadcast to [B, H, T, K].
PositionBias = Tensor | FactoredBias | None


def dense_bias(bias: PositionBias) -> Tensor | None:
    """Return the bias as a tensor, or None if there is none."""
    return bias.dense() if isinstance(bias, FactoredBias) else bias


def relative_segment_bias(
    queries: Tensor,
    encodings: Tensor,
    direction: Tensor,
    segment_scores: Tensor,
    query_positions: Tensor,
    key_segments: Tensor,
) -> FactoredBias:
    """Return the bias queries[i] . encodings[i - j] + segment_scores[i, 0 if i and j share a segment else 1].

    The result differs from this by a constant for each query, which the softmax ignores.

    `encodings` [directions, H, distances, d] descends from distance K - 1, and `direction` [B] chooses each row's.
    `segment_scores` is [B, H, T, 2], `query_positions` [B, T] indexes the keys, and `key_segments` [B, K, S] is
    one-hot.
    """
    H = queries.size(1)
    _, K, S = key_segments.shape
    same_segment, other_segment = segment_scores.chunk(2, -1)
    key_segments = key_segments.to(segment_scores.dtype)
    query_segments = key_segments.gather(1, query_positions[..., None].expand(-1, -1, S))
    # The dot product of two one-hot vectors is 1 within a segment and 0 across segments. Subtracting `other_segment`
    # from the scores of all keys therefore turns the choice between two scores into a dot product.
    query_features = (same_segment - other_segment) * query_segments[:, None]
    key_features = key_segments[:, None].expand(-1, H, -1, -1)
    offsets = K - 1 - query_positions  # the query at position i is at distance i from the first key
    return FactoredBias(queries, encodings, direction, offsets, query_features, key_features)
