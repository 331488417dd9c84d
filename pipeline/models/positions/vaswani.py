"""Sinusoidal absolute positions, added once to the embeddings (Vaswani et al., 2017).

The newest token has position 0, as in Transformer-XL's code.
"""

from torch import Tensor

from pipeline.models.attention_inputs import AttentionMask
from pipeline.models.positions.base import Positions, sinusoid


class Vaswani(Positions):
    def on_embeddings(self, x: Tensor, mask: AttentionMask) -> Tensor:
        return x + sinusoid(mask.distance_from_newest, x.size(-1))
