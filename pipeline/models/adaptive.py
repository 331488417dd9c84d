"""Adaptive embeddings (Baevski and Auli, 2018) and softmax (Grave et al., 2017), as Transformer-XL has them.

The cut-offs divide the vocabulary into bins, and a bin of rarer tokens may have narrower vectors. The first bin is the
head, and the others are the tails. Without cut-offs, this is an ordinary softmax with tied weights and a bias.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.errors import UserError
from pipeline.config.settings import ModelConfig
from pipeline.models.kernels.cross_entropy import chunked_cross_entropy
from pipeline.models.kernels.devices import to_device


class Bin(nn.Module):
    """The input embeddings and the output layer of the token ids from `first` up to, but not including, `end`."""

    def __init__(self, config: ModelConfig, index: int, first: int, end: int) -> None:
        super().__init__()
        self.first = first
        self.end = end
        adaptive = config.adaptive
        size = end - first
        width = (adaptive.width or config.width) // adaptive.shrink**index
        has_projection = adaptive.shrink > 1 or width != config.width
        ties_projection = adaptive.tie_projections and index > 0

        self.embedding = nn.Embedding(size, width)
        self.output = None if adaptive.tie_tables else nn.Parameter(torch.empty(size, width))
        self.bias = nn.Parameter(torch.empty(size))
        self.in_projection = nn.Parameter(torch.empty(config.width, width)) if has_projection else None
        self.out_projection = (
            nn.Parameter(torch.empty(config.width, width)) if has_projection and not ties_projection else None
        )

    def contains(self, ids: Tensor) -> Tensor:
        return (ids >= self.first) & (ids < self.end)

    def embed(self, ids: Tensor) -> Tensor:
        """Return the embeddings of `ids`, which must lie in this bin, at the model's width."""
        vectors = self.embedding(ids - self.first)
        return vectors if self.in_projection is None else vectors @ self.in_projection.T

    def project(self, states: Tensor) -> Tensor:
        """Project states from the model's width to this bin's."""
        projection = self.in_projection if self.out_projection is None else self.out_projection
        return states if projection is None else states @ projection

    @property
    def output_weight(self) -> Tensor:
        return self.embedding.weight if self.output is None else self.output

    def logits(self, projected: Tensor) -> Tensor:
        """Return the logits of this bin's tokens, given the result of `project`."""
        return F.linear(projected, self.output_weight, self.bias)


class AdaptiveSoftmax(nn.Module):
    """The embeddings and the output layer of the whole vocabulary.

    The head's softmax covers the head's tokens and one entry for each tail. A token in a tail has the probability
    p(tail) p(token | tail).
    """

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__()
        cutoffs = config.adaptive.cutoffs
        if cutoffs and cutoffs[-1] >= vocabulary:
            raise UserError(f"model.adaptive.cutoffs must all be below the vocabulary's {vocabulary} entries.")
        ranges = pairwise([0, *cutoffs, vocabulary])
        bins = [Bin(config, index, first, end) for index, (first, end) in enumerate(ranges)]
        self.head = bins[0]
        self.tails = bins[1:]
        self.later = nn.ModuleList(self.tails)  # registers the tails; stored weights have them under this name
        self.clusters = nn.Linear(self.head.embedding.embedding_dim, len(cutoffs)) if cutoffs else None

    def embed(self, tokens: Tensor) -> Tensor:
        """Return the embeddings [..., D] of `tokens`."""
        x = self.head.embed(tokens.clamp(max=self.head.end - 1))
        for tail in self.tails:
            tail_embeddings = tail.embed(tokens.clamp(tail.first, tail.end - 1))
            x = torch.where(tail.contains(tokens)[..., None], tail_embeddings, x)
        return x

    def _head_logits(self, states: Tensor) -> Tensor:
        """Return the logits of the head's tokens, followed by one logit for each tail."""
        projected = self.head.project(states)
        logits = self.head.logits(projected)
        return torch.cat([logits, self.clusters(projected)], -1) if self.clusters else logits

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return -log p(target) [N] for states [N, D] and targets [N]."""
        targets = targets.to(states.device)
        head_targets = targets
        tail_losses = states.new_zeros(len(targets), dtype=torch.promote_types(states.dtype, torch.float))
        for index, tail in enumerate(self.tails):
            in_tail = tail.contains(targets)
            head_targets = head_targets.masked_fill(in_tail, self.head.end + index)
            logits = tail.logits(tail.project(states[in_tail]))
            losses = F.cross_entropy(logits, targets[in_tail] - tail.first, reduction="none")
            tail_losses = tail_losses.index_put((in_tail,), losses)
        return F.cross_entropy(self._head_logits(states), head_targets, reduction="none") + tail_losses

    def total_loss(self, states: Tensor, targets: Tensor, compiled: bool) -> Tensor:
        """Return the sum of `losses`. If `targets` is on the CPU, sorting it into bins does not wait for the GPU."""
        head_targets = targets
        tail_losses = []
        for index, tail in enumerate(self.tails):
            in_tail = tail.contains(targets)
            head_targets = head_targets.masked_fill(in_tail, self.head.end + index)
            rows = in_tail.nonzero()[:, 0]
            projected = tail.project(states[to_device(rows, states.device)])
            tail_targets = targets[rows] - tail.first
            tail_losses.append(chunked_cross_entropy(projected, tail.output_weight, tail.bias, tail_targets, compiled))

        weight: Tensor = self.head.output_weight
        bias: Tensor = self.head.bias
        if self.clusters:
            weight = torch.cat([weight, self.clusters.weight])
            bias = torch.cat([bias, self.clusters.bias])
        head_loss = chunked_cross_entropy(self.head.project(states), weight, bias, head_targets, compiled)
        return sum(tail_losses, start=head_loss)

    def log_probabilities(self, states: Tensor) -> Tensor:
        """Return the log-probability [..., V] of every token."""
        head_log_probs = self._head_logits(states).log_softmax(-1)
        log_probs = [head_log_probs[..., : self.head.end]]
        for index, tail in enumerate(self.tails):
            tail_log_prob = head_log_probs[..., self.head.end + index, None]
            log_probs.append(tail_log_prob + tail.logits(tail.project(states)).log_softmax(-1))
        return torch.cat(log_probs, -1)
