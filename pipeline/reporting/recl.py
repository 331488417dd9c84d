"""Relative effective context length (Transformer-XL, Appendix C).

`losses[i, c, t]` is model i's loss on token t, given the c-th context length of a grid.
"""

import math

import numpy as np

THRESHOLD = 0.01


def gains(losses: np.ndarray, r: float) -> np.ndarray:
    """[models, lengths - 1]: each model's relative gain in perplexity from one context length to the next."""
    count = math.ceil(round(r * losses.shape[2], 6))
    found = []
    for c in range(losses.shape[1] - 1):
        baseline = losses[:, c].min(0)  # b(c, t): the group's best, token by token
        hard = np.argsort(-baseline, kind="stable")[:count]  # T
        longer = np.minimum(baseline[hard], losses[:, c + 1, hard]).mean(1)  # f(c, c'), where f(c, c) is b's mean
        found.append(1 - np.exp(longer - baseline[hard].mean()))
    return np.stack(found, 1)


def recl(losses: np.ndarray, lengths: list[int], r: float) -> list[int]:
    """For each model, the first length from which one more step gains under 1%. The last is a lower bound."""
    return [lengths[np.append(each < THRESHOLD, True).argmax()] for each in gains(losses, r)]
