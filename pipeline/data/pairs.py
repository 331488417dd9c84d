"""XLNet's pretraining input, `[reuse] [A] SEP [B] SEP CLS`, made for a whole batch at once."""

from dataclasses import dataclass

import numpy as np

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Pretrain
from pipeline.config.window import Specials, reused
from pipeline.data.streams import Streams
from pipeline.data.tokens import TokenStore

SEARCH = {"sentence": 128, "word": 8}  # tokens in which the start of a random B is looked for


@dataclass(frozen=True)
class Pair:
    tokens: np.ndarray  # [B, T]
    follows: np.ndarray  # [B]: B continues A


class Pairs:
    """Each row reads on by `reuse` tokens a step. With bidirectional data the later half of the rows read the text
    of the earlier half backwards.
    """

    def __init__(self, store: TokenStore, config: Pretrain, seed: int) -> None:
        self.store, self.seed, self.cut = store, seed, config.cut
        self.reuse, self.room = reused(config), config.length - reused(config) - 3  # for A and B
        self.may_end = store.ends_sentence | (config.cut == "word")
        self.specials = Specials.after(len(store.counts))
        forward = config.batch // 2 if config.bidirectional else config.batch
        self.streams = Streams(store, forward, self.reuse, seed)
        self.backwards = np.arange(config.batch) >= forward
        self.direction = 1 - 2 * self.backwards[:, None]
        self.row_length = self.streams.per_epoch * self.reuse

    def take(self, step: int) -> Pair:
        rng, B, room = np.random.default_rng(derive_seed(self.seed, "pairs", step)), len(self.backwards), self.room
        epoch, place = divmod(step, self.streams.per_epoch)
        origins = self.streams.origins(epoch)[np.arange(B) % self.streams.rows] + self.backwards * (self.row_length - 1)

        def read(along: np.ndarray) -> np.ndarray:
            return self.store.around(origins[:, None] + along * self.direction)

        def to_boundary(starts: np.ndarray, most: int) -> np.ndarray:
            """How far each row's next boundary is; `most` if there is none that near."""
            found = self._boundaries(read(starts[:, None] + np.arange(-1, most)))
            return np.where(found.any(1), found.argmax(1), most)

        start = place * self.reuse
        cuts = self._boundaries(read(start + self.reuse + np.arange(room)))
        can_cut = cuts.any(1)
        a = np.where(can_cut, 1 + (cuts + rng.random(cuts.shape)).argmax(1), room)
        follows = can_cut & (rng.random(B) < 0.5)
        elsewhere = rng.integers(self.row_length, size=B)
        b_start = np.where(follows, start + self.reuse + a, elsewhere + to_boundary(elsewhere, SEARCH[self.cut]))
        b = np.maximum(1, room - a)
        b += to_boundary(b_start + b, room)
        a = np.minimum(a, np.maximum(room - b, (room + 1) // 2))  # the longer of the two loses its end

        column, sep = np.arange(self.reuse + room + 3), (self.reuse + a)[:, None]
        tokens = read(np.where(column < sep, start, b_start[:, None] - sep - 1) + column)
        tokens[column == sep], tokens[:, -2:] = self.specials.sep, (self.specials.sep, self.specials.cls)
        return Pair(tokens, follows)

    def _boundaries(self, tokens: np.ndarray) -> np.ndarray:
        """[B, N - 1]: may the text be cut between each token and the next?"""
        opens, ends = self.store.opens_word.take(tokens), self.may_end.take(tokens)
        return np.where(self.backwards[:, None], opens[:, :-1] & ends[:, 1:], ends[:, :-1] & opens[:, 1:])
