"""Pack sequences that start alike into one row, so that the model computes their shared prefix only once.

A typical case is a passage followed by each of its answers. Axes: B rows, T columns of a row, D width.
"""

from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np
import torch
from torch import Tensor

from pipeline.evaluation.inference.batching import pad_sequences
from pipeline.models.attention_inputs import batched_gather
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.devices import to_device

PREDICTIONS_MULTIPLE = 32


def can_share_prefix(model: LanguageModel) -> TypeGuard[Any]:
    """Return whether the model can read a row that holds several continuations, as the usual GPT-1 and GPT-2 can.

    This does not test for their class, because importing it would put their code into every family's code hash.
    """
    return getattr(model, "reads_packed_rows", False)


@dataclass(frozen=True)
class PackedRow:
    """One or more sequences as a single row: their shared prefix, and then the continuation of each in turn."""

    tokens: list[int]
    positions: list[int]  # Each token's position in its own sequence.
    continuation_ids: list[int]  # For each token, 0 if it is in the prefix, or else its sequence's number from 1.
    sequence_columns: list[list[int]]  # For each sequence, the columns of the row that hold its tokens.

    @classmethod
    def pack(cls, sequences: list[list[int]]) -> "PackedRow":
        prefix = _shared_prefix(sequences)
        tokens = list(prefix)
        positions = list(range(len(prefix)))
        continuation_ids = [0] * len(prefix)
        sequence_columns = []
        for number, sequence in enumerate(sequences, 1):
            continuation = sequence[len(prefix) :]
            sequence_columns.append([*range(len(prefix)), *range(len(tokens), len(tokens) + len(continuation))])
            tokens.extend(continuation)
            positions.extend(range(len(prefix), len(sequence)))
            continuation_ids.extend([number] * len(continuation))
        return cls(tokens, positions, continuation_ids, sequence_columns)


def _shared_prefix(sequences: list[list[int]]) -> list[int]:
    # A prefix that the first and the last sequence in sorted order share is shared by all of them.
    first, last = min(sequences), max(sequences)
    if first != last:
        for position, token in enumerate(first):
            if token != last[position]:
                return first[:position]
    return first


def forward_packed(model: LanguageModel, rows: list[PackedRow], columns: list[list[int]] | None = None) -> Tensor:
    """Return a causal model's hidden states [B, T, D], or only those at each row's `columns`, padded on the right."""
    tokens, _ = pad_sequences([row.tokens for row in rows], model.device)
    padded_columns = pad_sequences(columns, model.device)[0] if columns else None
    has_several_continuations = any(len(row.sequence_columns) > 1 for row in rows)
    if not can_share_prefix(model):
        assert not has_several_continuations
        states = model(tokens)
        return states if padded_columns is None else batched_gather(states, padded_columns)
    positions, _ = pad_sequences([row.positions for row in rows], model.device)
    continuation_ids = None
    if has_several_continuations:
        continuation_ids, _ = pad_sequences([row.continuation_ids for row in rows], model.device)
    return model.forward_packed(tokens, positions, continuation_ids, padded_columns)


def mean_lm_losses(model: LanguageModel, states: Tensor, rows: list[PackedRow]) -> Tensor:
    """Return each row's language-model loss [B]: the mean over its sequences of their mean next-token loss.

    Wrong choices count too, as in the code of GPT-1's authors. A prediction inside the shared prefix is computed once,
    and is weighted by the sum of its weights in all the sequences.
    """
    # A prediction is a row, the column of the predicting state, and the column of the target token.
    shape = (len(rows), states.size(1), states.size(1))
    predictions = []
    weights = []
    for row_index, row in enumerate(rows):
        for columns in map(np.array, row.sequence_columns):
            num_targets = len(columns) - 1
            predictions.append(np.ravel_multi_index((row_index, columns[:-1], columns[1:]), shape))
            weights.append(np.full(num_targets, 1 / num_targets / len(row.sequence_columns)))
    distinct_predictions, inverse = np.unique(np.concatenate(predictions), return_inverse=True)
    summed_weights = np.bincount(inverse, np.concatenate(weights))
    # oneDNN builds kernels for each new number of predictions. Repeating the last with no weight leaves it few numbers.
    padding = (0, -len(distinct_predictions) % PREDICTIONS_MULTIPLE)
    distinct_predictions = np.pad(distinct_predictions, padding, "edge")
    summed_weights = np.pad(summed_weights, padding)

    row_indices, state_columns, target_columns = (
        to_device(indices, states.device) for indices in np.unravel_index(distinct_predictions, shape)
    )
    tokens, _ = pad_sequences([row.tokens for row in rows], states.device)
    losses = model.losses(states[row_indices, state_columns], tokens[row_indices, target_columns])
    loss_weights = to_device(torch.tensor(summed_weights, dtype=losses.dtype), states.device)
    return losses.new_zeros(len(rows)).index_add(0, row_indices, losses * loss_weights)
