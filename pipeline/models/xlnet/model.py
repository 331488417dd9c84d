"""XLNet (Yang et al., 2019), sections 2.3 to 2.5: two-stream attention on Transformer-XL's backbone.

The content stream h has a state for each token. The query stream g has a state for each target, which knows the
target's position but not its token. The streams share all weights, so they pass through a block as one tensor [h; g].

Axes: B batch, T tokens, P targets, M positions of memory, Q = T + P queries, K = M + T keys.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import Memory, batched_gather
from pipeline.models.block import build_activation, build_block
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.models.encoder_attention import EncoderAttention
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.gelu import TanhGELU
from pipeline.models.positions.segments import RelativeSegments, TwoStreamMask


def permutation_mask(order: Tensor, query_positions: Tensor, in_query_stream: Tensor) -> Tensor:
    """Return XLNet's permutation mask [B, Q, T], which is true where a query may attend to a token.

    The tokens are never shuffled: the factorisation order z exists only in this mask. `order` [B, T] gives each token's
    rank in z, and `pipeline.objectives.permutation` draws it. `query_positions` [B, Q] gives the position of each
    query, and `in_query_stream` [B, Q] its stream.

    - The content stream sees the tokens whose rank is at most its own, itself included: h(z <= t) in the paper.
    - The query stream sees only lower ranks, and so never the token that it must predict: h(z < t).

    For example, order = [2, 0, 1] gives these masks, with a row for each query and a column for each token:

        content stream    query stream
            1 1 1            0 1 1
            0 1 0            0 0 0
            0 1 1            0 1 0

    Tokens may share a rank, and then see each other in the content stream. All tokens that are not
    targets share the lowest rank.
    """
    key_rank = order[:, None, :]
    query_rank = batched_gather(order, query_positions)[:, :, None]
    highest_visible_rank = torch.where(in_query_stream[:, :, None], query_rank - 1, query_rank)
    return key_rank <= highest_visible_rank


class XLNet(Encoder):
    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.query = nn.Parameter(torch.empty(1, 1, config.width))  # the paper's w, which starts the query stream
        self.layers = nn.ModuleList(
            build_block(
                config,
                RelativeSegments(config),
                bias=False,
                activation=nn.Sequential(build_activation(config, TanhGELU()), Dropout(config.dropout)),
                epsilon=1e-12,
                own_attention=EncoderAttention,
            )
            for _ in range(config.layers)
        )

    def encode(
        self,
        batch: EncoderInput,
        content: Tensor | None = None,
        query: Tensor | None = None,
        memory: Memory | None = None,
    ) -> tuple[Tensor, Memory]:
        B, T = batch.tokens.shape
        M = memory[0].size(1) if memory else 0
        device = batch.tokens.device
        if query is None:
            query = torch.zeros(B, 0, dtype=torch.long, device=device)
        P = query.size(1)

        # For each of the Q states of [h; g]: its index, and its position in the text.
        state_index = torch.arange(T + P, device=device).expand(B, -1)
        positions = torch.cat([state_index[:, :T], query], 1)
        mask = self._build_mask(batch, positions, in_query_stream=state_index >= T, memory_length=M)

        x = self.dropout(torch.cat([self.embedding(batch.tokens), self.query.expand(B, P, -1)], 1))
        new_memory = []
        for index, block in enumerate(self.layers):
            h = x[:, :T]  # keys and values come from the content stream alone
            context = torch.cat([memory[index], h], 1) if memory else h.contiguous()
            if self.config.memory and batch.reuse:
                reused = context[:, : M + batch.reuse]
                new_memory.append(reused[:, -self.config.memory :].detach())
            if content is not None and block is self.layers[-1]:  # the last layer computes only the states asked for
                wanted = torch.cat([content, state_index[:, T:]], 1)
                x = batched_gather(x, wanted)
                mask = self._build_mask(
                    batch, batched_gather(positions, wanted), in_query_stream=wanted >= T, memory_length=M
                )
            x = block(x, context, mask)
        return self.dropout(x), new_memory

    def _build_mask(
        self, batch: EncoderInput, positions: Tensor, in_query_stream: Tensor, memory_length: int
    ) -> TwoStreamMask:
        """Return the mask of the queries at `positions` [B, Q]: the permutation mask, with padding and memory."""
        order = torch.zeros_like(batch.tokens) if batch.order is None else batch.order
        visible = permutation_mask(order, positions, in_query_stream) & batch.attention_mask[:, None]
        # Every query sees the whole memory, which counts as segment A.
        visible = F.pad(visible, (memory_length, 0), value=True)
        segment_ids = F.pad(self.segment_ids(batch.tokens), (memory_length, 0), value=0)
        return TwoStreamMask.build(visible, positions + memory_length, segment_ids, batch.backwards, T=order.size(1))
