"""XLNet's relative positions and relative segments (section 2.5).

The positions are Transformer-XL's, with negative distances as well. The segments add (q + b).s to a score, where s
depends only on whether the query and the key lie in the same segment.

Axes: B batch, H heads, T tokens of the input, Q queries of both streams, K keys (the memory and then the T tokens).
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.kernels.position_bias import PositionBias, relative_segment_bias
from pipeline.models.positions.base import head_width
from pipeline.models.positions.relative import Relative

NUM_SEGMENTS = 3  # A, B and CLS


@dataclass(frozen=True, kw_only=True)
class TwoStreamMask(AttentionMask):
    """The mask of two-stream attention, in which each sequence has its own visible keys and query positions.

    `visible` comes from `pipeline.models.xlnet.model.permutation_mask`.
    """

    query_positions: Tensor  # [B, Q]: each query's position among the K keys
    key_segments: Tensor  # [B, K, NUM_SEGMENTS], one-hot
    backwards: Tensor | None  # [B]: true for the rows whose tokens are reversed

    @classmethod
    def build(
        cls, visible: Tensor, query_positions: Tensor, segment_ids: Tensor, backwards: Tensor | None, T: int
    ) -> Self:
        """Build the mask from `visible` [B, Q, K] and the keys' `segment_ids` [B, K].

        `visible` must show the memory to every query, so that no row is fully masked if there is one.
        """
        K = visible.size(-1)
        return cls(
            visible=visible[:, None],
            distances=torch.arange(K - 1, -T, -1, device=visible.device),
            fully_masked_rows=None if K > T else ~visible.any(-1, keepdim=True)[:, None],
            query_positions=query_positions,
            key_segments=segment_ids[..., None] == torch.arange(NUM_SEGMENTS, device=visible.device),
            backwards=backwards,
        )


class RelativeSegments(Relative):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.b = nn.Parameter(torch.empty(config.heads, 1, head_width(config)))
        # The two columns are the paper's s+, for the same segment, and s-, for another.
        self.s = nn.Parameter(torch.empty(config.heads, head_width(config), 2))

    def scores(self, q: Tensor, mask: AttentionMask) -> PositionBias:
        """Return (q + v).(W_R R[i - j]) + (q + b).s[i, j] for each query i and key j."""
        assert isinstance(mask, TwoStreamMask)
        encodings, direction = self._encodings_by_direction(mask)
        segment_scores = torch.einsum("bhqd,hds->bhqs", q, self.s) + self.b @ self.s  # [B, H, Q, 2]
        return relative_segment_bias(
            q + self.v, encodings, direction, segment_scores, mask.query_positions, mask.key_segments
        )

    def _encodings_by_direction(self, mask: TwoStreamMask) -> tuple[Tensor, Tensor]:
        """Return W_R R as [directions, H, distances, d], and each row's direction [B]: 0 forwards, 1 backwards.

        A reversed row has its distances negated, so that they are those of the text as it was written.
        """
        if mask.backwards is None:
            all_forwards = mask.query_positions.new_zeros(len(mask.query_positions))
            return self.encodings(mask.distances)[None], all_forwards
        K = mask.visible.size(-1)
        symmetric = self.encodings(torch.arange(K - 1, -K, -1, device=mask.distances.device))
        rows_of_distances = K - 1 - torch.cat([mask.distances, -mask.distances])
        by_direction = symmetric.transpose(0, 1).index_select(0, rows_of_distances).unflatten(0, (2, -1))
        return by_direction.transpose(1, 2), mask.backwards.long()
