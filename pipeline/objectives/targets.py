"""Which positions are predicted: partial prediction with K, in spans (XLNet, section 2.3 and appendix A.3)."""

import numpy as np

from pipeline.config.settings import Pretrain
from pipeline.config.window import quotas, reused


def choose_targets(
    ordinary: np.ndarray, opens_word: np.ndarray, backwards: np.ndarray, config: Pretrain, rng: np.random.Generator
) -> np.ndarray:
    """Places [B, P], ascending. Each half has its share, and its spans are drawn in reading order."""

    def as_read(rows: np.ndarray) -> np.ndarray:
        return np.where(backwards[:, None], rows[:, ::-1], rows)

    places = []
    for half, quota in zip((slice(0, reused(config)), slice(reused(config), None)), quotas(config), strict=True):
        spans = as_read(_spans(as_read(opens_word[:, half]), quota, config, rng)) if config.span > 1 else False
        # Single positions, drawn evenly, make up the quota.
        priority = (1 + spans + rng.random(ordinary[:, half].shape)) * ordinary[:, half]
        places.append(np.sort(np.argsort(-priority, 1)[:, :quota], 1) + half.start)
    return np.concatenate(places, 1)


def _spans(opens_word: np.ndarray, quota: int, config: Pretrain, rng: np.random.Generator) -> np.ndarray:
    """From left to right: n tokens from a word's start, somewhere in a context of K n. All rows take a turn at once."""
    (B, L), column = opens_word.shape, np.arange(opens_word.shape[1])
    marks, cursor, left = np.zeros((B, L), bool), np.zeros(B, int), np.full(B, quota)
    odds = np.cumsum(1 / np.arange(1, config.span + 1))  # a length n has a probability in proportion to 1 / n
    while left.any():
        n = np.minimum(left, 1 + np.searchsorted(odds, rng.random(B) * odds[-1]))
        context = (n * config.k).astype(int)
        before = (rng.random(B) * context).astype(int)
        start = np.where(opens_word & (column >= (cursor + before)[:, None]), column, L).min(1)
        fits = start + n <= L  # else the row is done
        marks |= (column >= start[:, None]) & (column < (start + n * fits)[:, None])
        cursor, left = start + n + context - before, (left - n) * fits
    return marks
