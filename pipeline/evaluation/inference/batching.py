"""Cut a list into batches, and pad a batch of token sequences into one tensor."""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pipeline.models.kernels.devices import to_device

Item = TypeVar("Item")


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
