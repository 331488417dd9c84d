"""Build XLNet's pretraining input, `[reuse] [A] SEP [B] SEP CLS`, for a whole batch at once.

The first `reuse` tokens are those that go into the memory. Segment A continues them. Segment B continues A half of the
time, and otherwise comes from a random position in the same row's text.

In shape comments, B is the batch size and T the sequence length.
"""

from dataclasses import dataclass

import numpy as np

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import PretrainConfig
from pipeline.config.window import SpecialTokens, reuse_length
from pipeline.data.streams import Streams
from pipeline.data.tokens import TokenStore

# A random segment B starts at the next sentence or word boundary, if there is one within this many tokens.
BOUNDARY_SEARCH_TOKENS = {"sentence": 128, "word": 8}
SPECIAL_TOKENS_PER_ROW = 3  # SEP, SEP and CLS


@dataclass(frozen=True)
class PairBatch:
    tokens: np.ndarray  # [B, T]
    follows: np.ndarray  # [B], true where segment B continues segment A


class Pairs:
    """The batches of a run. Each row advances through its own part of the text by `reuse` tokens per step.

    With bidirectional data, the second half of the rows read the text of the first half backwards.
    """

    def __init__(self, store: TokenStore, config: PretrainConfig, seed: int) -> None:
        self.store = store
        self.seed = seed
        self.length = config.length
        self.reuse = reuse_length(config)
        self.pair_length = config.length - self.reuse - SPECIAL_TOKENS_PER_ROW  # The tokens left for A and B.
        self.boundary_search = BOUNDARY_SEARCH_TOKENS[config.cut]
        self.can_end_segment = store.ends_sentence | (config.cut == "word")  # [vocabulary]
        self.specials = SpecialTokens.after(len(store.counts))
        forward_rows = config.batch // 2 if config.bidirectional else config.batch
        self.streams = Streams(store, forward_rows, self.reuse, seed)
        self.backwards = np.arange(config.batch) >= forward_rows  # [B]
        self.direction = np.where(self.backwards, -1, 1)[:, None]  # [B, 1]
        self.row_length = self.streams.per_epoch * self.reuse

    def take(self, step: int) -> PairBatch:
        """Return the batch of this step, which depends only on the step and the seed."""
        rng = np.random.default_rng(derive_seed(self.seed, "pairs", step))
        batch_size = len(self.backwards)
        epoch, step_in_epoch = divmod(step, self.streams.per_epoch)
        origins = self.streams.origins(epoch)[np.arange(batch_size) % self.streams.rows]
        origins = np.where(self.backwards, origins + self.row_length - 1, origins)

        def read(offsets: np.ndarray) -> np.ndarray:
            """Return the tokens at these offsets from each row's origin, in the row's own direction."""
            return self.store.take_wrapped(origins[:, None] + offsets * self.direction)

        def distance_to_boundary(offsets: np.ndarray, limit: int) -> np.ndarray:
            """Return the distance from each row's offset to its next boundary, or `limit` if none is that near."""
            is_boundary = self._boundaries(read(offsets[:, None] + np.arange(-1, limit)))
            return np.where(is_boundary.any(1), is_boundary.argmax(1), limit)

        # Segment A ends at a boundary that is drawn uniformly. The random numbers break the ties between boundaries.
        start = step_in_epoch * self.reuse
        a_start = start + self.reuse
        is_boundary = self._boundaries(read(a_start + np.arange(self.pair_length)))
        has_boundary = is_boundary.any(1)
        chosen_boundary = (is_boundary + rng.random(is_boundary.shape)).argmax(1)
        a_length = np.where(has_boundary, chosen_boundary + 1, self.pair_length)

        # Segment B starts at a boundary, fills the rest of the row, and is then extended to the next boundary.
        follows = has_boundary & (rng.random(batch_size) < 0.5)
        random_start = rng.integers(self.row_length, size=batch_size)
        random_start += distance_to_boundary(random_start, self.boundary_search)
        b_start = np.where(follows, a_start + a_length, random_start)
        b_length = np.maximum(1, self.pair_length - a_length)
        b_length += distance_to_boundary(b_start + b_length, self.pair_length)

        # If the two no longer fit, the longer one loses its end.
        a_length = np.minimum(a_length, np.maximum(self.pair_length - b_length, (self.pair_length + 1) // 2))

        positions = np.arange(self.length)  # [T]
        first_sep = (self.reuse + a_length)[:, None]  # [B, 1]
        tokens = read(np.where(positions < first_sep, start, b_start[:, None] - first_sep - 1) + positions)
        tokens[positions == first_sep] = self.specials.sep
        tokens[:, -2:] = (self.specials.sep, self.specials.cls)
        return PairBatch(tokens, follows)

    def _boundaries(self, tokens: np.ndarray) -> np.ndarray:
        """Return whether a segment may end between each token and the next. [B, N] becomes [B, N - 1]."""
        opens_word = self.store.opens_word.take(tokens)
        can_end = self.can_end_segment.take(tokens)
        reading_forwards = can_end[:, :-1] & opens_word[:, 1:]
        reading_backwards = opens_word[:, :-1] & can_end[:, 1:]
        return np.where(self.backwards[:, None], reading_backwards, reading_forwards)
