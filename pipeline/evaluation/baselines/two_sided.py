"""The bigram model of `bigram.py` as a floor for an encoder, which also sees the token after a gap.

    p(x | left, right) is proportional to p(x | left) p(right | x)

This needs the counts of all pairs, and not only of those in the held-out text.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from pipeline.evaluation.baselines.bigram import ALPHAS
from pipeline.evaluation.inference.text_stream import TextStream

PAIRS_AT_ONCE = 2**22
TOKENS_AT_ONCE = 256  # Each takes several arrays as long as the vocabulary.
TOKENS_FOR_ALPHA = 1000


class TwoSidedBigram:
    def __init__(self, runs: Iterable[np.ndarray], vocabulary: int, valid: TextStream) -> None:
        """`runs` are those of `bigram.text_read`. Alpha is chosen on tokens that are spread evenly over `valid`."""
        self.counts = _count_pairs(runs, vocabulary)  # [first, second]
        self.counts_by_second = self.counts.T.tocsr()
        self.first_counts, second_counts = self.counts.sum(1), self.counts.sum(0)
        self.unigram = (second_counts + 1) / (second_counts + 1).sum()
        inner = valid.scored[valid.scored < len(valid.tokens) - 1]
        sample = inner[:: max(1, len(inner) // TOKENS_FOR_ALPHA)]
        sees_next = np.ones(len(sample), bool)
        self.alpha = min(ALPHAS, key=lambda alpha: self._losses(valid.tokens, sample, sees_next, alpha).sum())

    def losses(self, tokens: np.ndarray, positions: np.ndarray, sees_next: np.ndarray) -> np.ndarray:
        """Return the loss in nats at each position, given the token before it and, where it `sees_next`, the next."""
        return self._losses(tokens, positions, sees_next, self.alpha)

    def _losses(self, tokens: np.ndarray, positions: np.ndarray, sees_next: np.ndarray, alpha: float) -> np.ndarray:
        losses = np.zeros(len(positions))
        for start in range(0, len(positions), TOKENS_AT_ONCE):
            part = slice(start, start + TOKENS_AT_ONCE)
            here = positions[part]
            left, right = tokens[here - 1], tokens[here + sees_next[part]]
            after_left = self.counts[left].toarray() + alpha * self.unigram  # [N, V], proportional to p(x | left)
            before_right = self.counts_by_second[right].toarray() + alpha * self.unigram[right, None]
            before_right /= self.first_counts + alpha  # p(right | x)
            weights = after_left * np.where(sees_next[part, None], before_right, 1)
            losses[part] = -np.log(weights[np.arange(len(here)), tokens[here]] / weights.sum(1))
        return losses


def _count_pairs(runs: Iterable[np.ndarray], vocabulary: int) -> sparse.csr_array:
    def counts_of(pairs: list[np.ndarray]) -> sparse.csr_array:
        first, second = np.concatenate(pairs, 1)
        return sparse.csr_array((np.ones(len(first)), (first, second)), shape=(vocabulary, vocabulary))

    counts, waiting = sparse.csr_array((vocabulary, vocabulary)), list[np.ndarray]()
    for run in runs:
        waiting.append(np.stack([run[:, :-1].ravel(), run[:, 1:].ravel()]))
        if len(waiting) * run.size >= PAIRS_AT_ONCE:
            counts, waiting = counts + counts_of(waiting), []
    return counts + counts_of(waiting) if waiting else counts
