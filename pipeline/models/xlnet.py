"""XLNet (Yang et al., 2019), sections 2.3 to 2.5: two streams of queries on Transformer-XL's backbone.

Axes: Q queries, which are the T positions of the content stream and then the P targets of the query stream;
K keys, which are the M positions of the memory and then the content stream.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.attention import Attention
from pipeline.models.block import Block
from pipeline.models.dropout import Dropout
from pipeline.models.encoder import Encoder, Text
from pipeline.models.positions.segments import RelativeSegments, Scattered
from pipeline.models.span import Memory, pick


class XLNet(Encoder):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.query = nn.Parameter(torch.empty(1, 1, config.width))  # w, where the query stream starts
        self.layers = nn.ModuleList(
            Block(
                config,
                Attention(config, RelativeSegments(config), bias=False),
                nn.Sequential(nn.GELU("tanh"), Dropout(config.dropout)),
                epsilon=1e-12,
            )
            for _ in range(config.layers)
        )

    def encode(
        self, text: Text, content: Tensor | None = None, query: Tensor | None = None, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        (B, T), M, kept = text.tokens.shape, memory[0].size(1) if memory else 0, []
        everywhere = torch.arange(T, device=text.tokens.device).expand(B, T)
        query = everywhere[:, :0] if query is None else query
        places = torch.cat([everywhere, query], 1)
        rows = torch.arange(places.size(1), device=places.device).expand(B, -1)
        span = self._span(text, places, rows >= T, M)
        x = self.dropout(torch.cat([self.embedding(text.tokens), self.query.expand(*query.shape, -1)], 1))  # [h; g]
        for n, block in enumerate(self.layers):
            context = torch.cat([memory[n], x[:, :T]], 1) if memory else x[:, :T].contiguous()  # never g
            if self.config.memory and text.reuse:
                kept.append(context[:, : M + text.reuse][:, -self.config.memory :].detach())
            if content is not None and block is self.layers[-1]:  # nothing reads the other outputs
                rows = torch.cat([content, rows[:, T:]], 1)
                x, span = pick(x, rows), self._span(text, pick(places, rows), rows >= T, M)
            x = block(x, context, span)
        return self.dropout(x), kept

    def _span(self, text: Text, places: Tensor, of_g: Tensor, M: int) -> Scattered:
        """For queries at `places` [B, Q]. h sees z up to its own place (equation 7); g only what is earlier."""
        order = torch.zeros_like(text.tokens) if text.order is None else text.order
        visible = (order[:, None] <= (pick(order, places) - of_g.long())[..., None]) & text.real[:, None]
        segments = F.pad(self.segments(text.tokens), (M, 0))  # the memory is of segment 0
        return Scattered.at(places + M, order.size(1), F.pad(visible, (M, 0), value=True), segments, text.backwards)
