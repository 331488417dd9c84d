"""Cut a list into batches, and pad a batch of token sequences into one tensor."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pipeline.models.kernels.devices import to_device

Item = TypeVar("Item")

# If a batch's states hold fewer numbers than this, much of its time goes to calling the kernels.
MIN_NUMBERS_PER_BATCH = 2**18
MAX_BATCH_GROWTH = 4  # so that the usual batch size still limits the memory


def chunks(items: list[Item], size: int) -> list[list[Item]]:
    """Return consecutive slices of `size` items. The last one may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def pad_sequences(sequences: list[list[int]], device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the sequences as one tensor [N, T], padded with zeros on the right, and their lengths [N]."""
    lengths = [len(sequence) for sequence in sequences]
    padded = np.zeros((len(sequences), max(lengths)), np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        row[: len(sequence)] = sequence
    return to_device(padded, device), to_device(lengths, device)


def grown_batch_size(usual: int, length: int, width: int) -> int:
    """Return how many rows of `length` tokens to score at once. A narrow model takes more than the `usual` number."""
    enough = MIN_NUMBERS_PER_BATCH // (length * width)
    return min(max(usual, enough), MAX_BATCH_GROWTH * usual)
