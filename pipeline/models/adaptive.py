"""Adaptive embeddings (Baevski and Auli, 2018) and softmax (Grave et al., 2017), as Transformer-XL has them.

Ids are cut into bins, and rarer bins get narrower vectors. With no cut-offs this is a plain tied softmax with a bias.
"""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.errors import UserError
from pipeline.config.settings import Model
from pipeline.models.hardware import sent
from pipeline.models.softmax import summed_in_chunks


class Bin(nn.Module):
    def __init__(self, config: Model, index: int, first: int, end: int) -> None:
        super().__init__()
        adaptive, self.first, self.end = config.adaptive, first, end
        width = (adaptive.width or config.width) // adaptive.shrink**index
        projected = adaptive.shrink > 1 or width != config.width
        tied_projection = adaptive.tie_projections and index > 0

        def matrix(wanted: bool, *shape: int) -> nn.Parameter | None:
            return nn.Parameter(torch.empty(shape)) if wanted else None

        self.embedding = nn.Embedding(end - first, width)
        self.output = matrix(not adaptive.tie_tables, end - first, width)
        self.bias = nn.Parameter(torch.empty(end - first))
        self.in_projection = matrix(projected, config.width, width)
        self.out_projection = matrix(projected and not tied_projection, config.width, width)

    def holds(self, ids: Tensor) -> Tensor:
        return (ids >= self.first) & (ids < self.end)

    def embed(self, ids: Tensor) -> Tensor:
        rows = self.embedding(ids - self.first)
        return rows if self.in_projection is None else rows @ self.in_projection.T

    def narrow(self, states: Tensor) -> Tensor:
        projection = self.in_projection if self.out_projection is None else self.out_projection
        return states if projection is None else states @ projection

    @property
    def table(self) -> Tensor:
        return self.embedding.weight if self.output is None else self.output

    def logits(self, narrow: Tensor) -> Tensor:
        return F.linear(narrow, self.table, self.bias)


class Adaptive(nn.Module):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__()
        cutoffs = config.adaptive.cutoffs
        if cutoffs and cutoffs[-1] >= vocabulary:
            raise UserError(f"model.adaptive.cutoffs must all be below the vocabulary's {vocabulary} entries.")
        edges = pairwise([0, *cutoffs, vocabulary])
        self.head, *self.tails = (Bin(config, n, first, end) for n, (first, end) in enumerate(edges))
        self.later = nn.ModuleList(self.tails)
        self.clusters = nn.Linear(self.head.embedding.embedding_dim, len(cutoffs)) if cutoffs else None

    def embed(self, tokens: Tensor) -> Tensor:
        x = self.head.embed(tokens.clamp(max=self.head.end - 1))
        for tail in self.tails:
            x = torch.where(tail.holds(tokens)[..., None], tail.embed(tokens.clamp(tail.first, tail.end - 1)), x)
        return x

    def _head_logits(self, states: Tensor) -> Tensor:
        """The first bin's ids, and then one entry for each later bin."""
        narrow = self.head.narrow(states)
        logits = self.head.logits(narrow)
        return torch.cat([logits, self.clusters(narrow)], -1) if self.clusters else logits

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        """-log p(target) = -log p(its bin) - log p(target | its bin), in the order of `targets` [N]."""
        targets = targets.to(states.device)
        in_head, within = targets, states.new_zeros(len(targets), dtype=torch.promote_types(states.dtype, torch.float))
        for n, tail in enumerate(self.tails):
            here = tail.holds(targets)
            in_head = in_head.masked_fill(here, self.head.end + n)
            logits = tail.logits(tail.narrow(states[here]))
            within = within.index_put((here,), F.cross_entropy(logits, targets[here] - tail.first, reduction="none"))
        return F.cross_entropy(self._head_logits(states), in_head, reduction="none") + within

    def total_loss(self, states: Tensor, targets: Tensor, compiled: bool) -> Tensor:
        """The sum of `losses`. With `targets` on the host, sorting them into bins does not wait for the device."""
        in_head, within = targets, []
        for n, tail in enumerate(self.tails):
            here = tail.holds(targets)
            in_head, rows = in_head.masked_fill(here, self.head.end + n), here.nonzero()[:, 0]
            narrow = tail.narrow(states[sent(rows, states.device)])
            within.append(summed_in_chunks(narrow, tail.table, tail.bias, targets[rows] - tail.first, compiled))
        table: Tensor = self.head.table
        bias: Tensor = self.head.bias
        if self.clusters:
            table, bias = torch.cat([table, self.clusters.weight]), torch.cat([bias, self.clusters.bias])
        return sum(within, summed_in_chunks(self.head.narrow(states), table, bias, in_head, compiled))

    def log_probabilities(self, states: Tensor) -> Tensor:
        own, *of_bins = self._head_logits(states).log_softmax(-1).split([self.head.end] + [1] * len(self.tails), -1)
        within = (tail.logits(tail.narrow(states)).log_softmax(-1) for tail in self.tails)
        return torch.cat([own, *map(torch.add, of_bins, within)], -1)
