"""An interpolated bigram model of the tokens that one seed read in pretraining.

    p(b | a) = (count(a b) + alpha * unigram(b)) / (count(a) + alpha)

The unigram model has add-one smoothing, and alpha is chosen on the validation text. Only the pairs that occur in the
held-out text are counted, so the memory that this needs does not grow with the corpus.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pipeline.config import registry
from pipeline.config.pretrained import Pretrained
from pipeline.config.window import reuse_length
from pipeline.data.streams import Streams, Windows
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.inference.text_stream import TextStream

ALPHAS = 2.0 ** np.arange(-2, 15)
CHUNK_TOKENS = 2**20


def bigram_losses(pretrained: Path, tokens: Path, seed: int, valid: TextStream, test: TextStream) -> np.ndarray:
    """Return the loss in nats of each scored token of `test`. `tokens` is the folder that the model was trained on."""
    store = TokenStore(tokens, "train")
    return fit_and_score(text_read(store, Pretrained.read(pretrained), seed), len(store.counts), valid, test)


def text_read(store: TokenStore, record: Pretrained, seed: int) -> Iterator[np.ndarray]:
    """Yield runs of tokens [rows, n + 1] that hold each pair which pretraining read. Further epochs add nothing.

    An encoder counts as having read its forward rows. A plugin's objective counts as having read shuffled windows.
    """
    config = record.pretrain
    assert config
    rows, length, is_causal = config.batch, config.length, registry.family(record.model.family).causal
    if not is_causal:
        rows, length = rows // 2 if config.bidirectional else rows, reuse_length(config)
    if config.steps * rows * length >= len(store.tokens):
        for start in range(0, len(store.tokens) - 1, CHUNK_TOKENS):
            yield store.tokens[None, start : start + CHUNK_TOKENS + 1].astype(np.int64)
    elif config.objective == "segments" or not is_causal:
        yield from map(Streams(store, rows, length, seed).take, range(config.steps))
    else:
        windows = Windows(store, length, seed)
        yield from (windows.take(step * rows, rows) for step in range(config.steps))


def fit_and_score(runs: Iterable[np.ndarray], vocabulary: int, valid: TextStream, test: TextStream) -> np.ndarray:
    def pairs_of(text: TextStream) -> np.ndarray:
        return text.tokens[text.scored - 1] * vocabulary + text.tokens[text.scored]

    wanted = np.union1d(pairs_of(valid), pairs_of(test))
    pair_counts = np.zeros(len(wanted), np.int64)
    first_counts, second_counts = np.zeros((2, vocabulary), np.int64)
    for run in runs:
        first, second = run[:, :-1].ravel(), run[:, 1:].ravel()
        np.add.at(first_counts, first, 1)
        np.add.at(second_counts, second, 1)
        pairs = first * vocabulary + second
        places = np.searchsorted(wanted, pairs).clip(max=len(wanted) - 1)
        np.add.at(pair_counts, places[wanted[places] == pairs], 1)
    unigram = (second_counts + 1) / (second_counts + 1).sum()

    def losses(text: TextStream, alpha: float) -> np.ndarray:
        pairs = pairs_of(text)
        first, second = np.divmod(pairs, vocabulary)
        counts = pair_counts[np.searchsorted(wanted, pairs)]
        return -np.log((counts + alpha * unigram[second]) / (first_counts[first] + alpha))

    return losses(test, min(ALPHAS, key=lambda alpha: losses(valid, alpha).sum()))
