"""Clamps distances for a scheme that encodes positions in the queries and keys, as rotary positions do.

Other schemes read `AttentionMask.distances`, which are already clamped.

Axes: B batch, H heads, T queries, K keys, d head width.
"""

import torch
from torch import Tensor

from pipeline.models.attention_inputs import AttentionMask, relative_distances
from pipeline.models.positions.base import Positions

MAX_KEY_ELEMENTS = 2**24  # the largest tensor of keys that a scheme is given at once


def needs_clamping(scheme: Positions, mask: AttentionMask) -> bool:
    """Return whether the scheme's queries and keys would encode a distance beyond `mask.clamp`."""
    longest_distance = mask.visible.size(-1) - 1
    if mask.clamp is None or longest_distance <= mask.clamp:
        return False
    return not hasattr(scheme.on_queries_and_keys, "same_at_every_position")


def clamp_correction(scheme: Positions, q: Tensor, k: Tensor, mask: AttentionMask) -> Tensor:
    """Return what to add to the scores [B, H, T, K] so that keys beyond `mask.clamp` count as that far away."""
    assert mask.clamp is not None
    T, K = mask.visible.shape
    encoded_q, encoded_k = scheme.on_queries_and_keys(q, k)
    clamped_q, _ = _encode_at_distance(scheme, q, mask.clamp)
    _, clamped_k = _encode_at_distance(scheme, k, mask.clamp)
    difference = clamped_q @ clamped_k.mT - encoded_q @ encoded_k.mT
    return torch.where(relative_distances(T, K, q.device) > mask.clamp, difference, 0)


def _encode_at_distance(scheme: Positions, x: Tensor, distance: int) -> tuple[Tensor, Tensor]:
    """Encode each vector of x [B, H, N, d] as a query and as a key, such that the two lie `distance` apart.

    A scheme takes no positions as arguments. So each vector fills a window of `distance` + 1 keys, and is read back
    as the query at the window's end and as the key at its start.
    """
    B, H, N, d = x.shape
    window_length = distance + 1
    vectors = x.transpose(1, 2).reshape(B * N, H, 1, d)
    queries = []
    keys = []
    for chunk in vectors.split(max(1, MAX_KEY_ELEMENTS // (H * window_length * d))):
        query, window = scheme.on_queries_and_keys(chunk, chunk.repeat(1, 1, window_length, 1))
        queries.append(query[:, :, 0])
        keys.append(window[:, :, 0].clone())  # the copy lets the rest of the window be freed

    def restore_shape(chunks: list[Tensor]) -> Tensor:
        return torch.cat(chunks).unflatten(0, (B, N)).transpose(1, 2)

    return restore_shape(queries), restore_shape(keys)
