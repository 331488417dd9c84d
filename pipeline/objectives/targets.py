"""Chooses the positions to predict: one token in K, in short spans (XLNet, section 2.3 and appendix A.3)."""

import numpy as np

from pipeline.config.settings import PretrainConfig
from pipeline.config.window import reuse_length, targets_per_half


def choose_targets(
    is_ordinary: np.ndarray,
    starts_word: np.ndarray,
    backwards: np.ndarray,
    config: PretrainConfig,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the positions [B, P] of the targets, in ascending order. Each half of the window has a fixed number.

    `is_ordinary` [B, T] is false for special tokens, which are never targets. `starts_word` [B, T] marks where a span
    may start. `backwards` [B] marks the reversed rows, whose spans are drawn on the text as it was written.
    """

    def flip_reversed_rows(rows: np.ndarray) -> np.ndarray:
        return np.where(backwards[:, None], rows[:, ::-1], rows)

    halves = (slice(0, reuse_length(config)), slice(reuse_length(config), None))
    positions = []
    for half, quota in zip(halves, targets_per_half(config), strict=True):
        eligible = is_ordinary[:, half]
        in_span = np.zeros_like(eligible)
        if config.span > 1:
            in_span = flip_reversed_rows(draw_spans(flip_reversed_rows(starts_word[:, half]), quota, config, rng))
        # Tokens in spans are chosen first. Single tokens, drawn uniformly, fill the rest of the quota.
        priority = np.where(in_span, 2, 1) + rng.random(eligible.shape)
        priority[~eligible] = 0
        chosen = np.argsort(-priority, 1)[:, :quota]
        positions.append(np.sort(chosen, 1) + half.start)
    return np.concatenate(positions, 1)


def draw_spans(starts_word: np.ndarray, quota: int, config: PretrainConfig, rng: np.random.Generator) -> np.ndarray:
    """Return a mask [B, T] of spans that cover at most `quota` tokens in each row.

    The spans are drawn from left to right. A span of n tokens starts at a word, at a random offset in a context of
    K * n tokens. Each pass of the loop draws one span for every row.
    """
    B, T = starts_word.shape
    position = np.arange(T)
    in_span = np.zeros((B, T), bool)
    cursor = np.zeros(B, int)  # where the context of each row's next span begins
    remaining = np.full(B, quota)
    cumulative_weights = np.cumsum(1 / np.arange(1, config.span + 1))  # length n has a weight of 1 / n
    while remaining.any():
        drawn_length = 1 + np.searchsorted(cumulative_weights, rng.random(B) * cumulative_weights[-1])
        length = np.minimum(remaining, drawn_length)
        context = (length * config.k).astype(int)
        left_context = (rng.random(B) * context).astype(int)
        may_start = starts_word & (position >= (cursor + left_context)[:, None])
        start = np.where(may_start, position, T).min(1)
        end = start + length
        fits = end <= T
        in_span |= fits[:, None] & (position >= start[:, None]) & (position < end[:, None])
        cursor = end + context - left_context
        remaining = np.where(fits, remaining - length, 0)  # a row is finished once a span does not fit
    return in_span
