"""Relative effective context length (Transformer-XL, Appendix C).

`losses[i, c, t]` is model i's loss on token t, given the c-th context length of a grid. As in the paper, `r` is the
share of the tokens that count: only the hardest ones do. The comments give the paper's symbols.
"""

import math

import numpy as np

MIN_GAIN = 0.01  # A longer context helps as long as it lowers perplexity by at least this share.


def gains(losses: np.ndarray, r: float) -> np.ndarray:
    """Return each model's relative gain in perplexity from one context length to the next: [models, lengths - 1]."""
    _, num_lengths, num_tokens = losses.shape
    num_hard_tokens = math.ceil(round(r * num_tokens, 6))  # Without rounding, 0.07 * 100 would give 8 tokens.
    gains_by_length = []
    for length_index in range(num_lengths - 1):
        baseline = losses[:, length_index].min(0)  # b(c, t): the lowest loss of any model on each token
        hard_tokens = np.argsort(-baseline, kind="stable")[:num_hard_tokens]  # T
        baseline_loss = baseline[hard_tokens].mean()  # f(c, c)
        longer_loss = np.minimum(baseline[hard_tokens], losses[:, length_index + 1, hard_tokens]).mean(1)  # f(c, c')
        gains_by_length.append(1 - np.exp(longer_loss - baseline_loss))
    return np.stack(gains_by_length, 1)


def recl(losses: np.ndarray, lengths: list[int], r: float) -> list[int]:
    """Return each model's RECL: the first context length from which the next one gains less than 1%.

    A model that keeps gaining gets the last length, which is then only a lower bound.
    """
    effective_lengths = []
    for model_gains in gains(losses, r):
        small_gains = np.flatnonzero(model_gains < MIN_GAIN)
        index = small_gains[0] if len(small_gains) else len(model_gains)
        effective_lengths.append(lengths[index])
    return effective_lengths
