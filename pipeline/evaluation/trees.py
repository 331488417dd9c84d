"""Sequences that open alike, such as a passage with each of its answers, as one row that reads the opening once."""

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from pipeline.evaluation.inputs import pad
from pipeline.models.base import LanguageModel
from pipeline.models.hardware import sent
from pipeline.models.span import pick


def reads_trees(model: LanguageModel) -> TypeGuard[Any]:
    """The GPTs do. To import them would make every family's results depend on their code."""
    return hasattr(model, "read_tree")


@dataclass(frozen=True)
class Tree:
    """The stem, and then each sequence's own branch."""

    tokens: list[int]
    positions: list[int]
    branches: list[int]  # 0 is the stem
    columns: list[list[int]]  # where each sequence's tokens lie

    @classmethod
    def of(cls, sequences: list[list[int]]) -> "Tree":
        low, high = min(sequences), max(sequences)  # what these two share, all do
        stem = low if low == high else next((low[:n] for n, token in enumerate(low) if token != high[n]), low)
        tree = cls(list(stem), list(range(len(stem))), [0] * len(stem), [])
        for number, sequence in enumerate(sequences, 1):
            own = sequence[len(stem) :]
            tree.columns.append([*range(len(stem)), *range(len(tree.tokens), len(tree.tokens) + len(own))])
            tree.tokens.extend(own)
            tree.positions.extend(range(len(stem), len(sequence)))
            tree.branches.extend([number] * len(own))
        return tree


def read_trees(model: LanguageModel, trees: list[Tree], wanted: list[list[int]] | None = None) -> Tensor:
    """A causal model's states [trees, columns, D], or only those at the `wanted` columns; padded on the right."""
    tokens = pad([tree.tokens for tree in trees], model.device)[0]
    places = pad(wanted, model.device)[0] if wanted else None
    branched = any(len(tree.columns) > 1 for tree in trees)
    if not reads_trees(model):
        assert not branched
        return model(tokens) if places is None else pick(model(tokens), places)
    positions, branches = (
        pad([getattr(t, name) for t in trees], model.device)[0] for name in ("positions", "branches")
    )
    return model.read_tree(tokens, positions, branches if branched else None, places)


def mean_losses(model: LanguageModel, states: Tensor, trees: list[Tree]) -> Tensor:
    """For each tree, the mean over its sequences of their mean loss after the first token.

    Wrong choices count too, as the authors' do. What the sequences share is scored once, with their joint weight.
    """
    sequences = [(row, tree, np.array(columns)) for row, tree in enumerate(trees) for columns in tree.columns]
    shape = (len(trees), states.size(1), states.size(1))
    steps = [np.ravel_multi_index((row, columns[:-1], columns[1:]), shape) for row, _, columns in sequences]
    shares = [np.full(len(columns) - 1, 1 / (len(columns) - 1) / len(tree.columns)) for _, tree, columns in sequences]
    unique, same = np.unique(np.concatenate(steps), return_inverse=True)
    rows, sources, ends = (sent(each, states.device) for each in np.unravel_index(unique, shape))
    losses = model.losses(states[rows, sources], pad([tree.tokens for tree in trees], states.device)[0][rows, ends])
    weights = sent(torch.tensor(np.bincount(same, np.concatenate(shares)), dtype=losses.dtype), states.device)
    return losses.new_zeros(len(trees)).index_add(0, rows, losses * weights)
