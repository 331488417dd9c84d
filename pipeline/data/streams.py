"""The order in which text is read. It follows from the seed and the step, so a run can resume anywhere."""

import numpy as np

from pipeline.common.errors import UserError
from pipeline.common.hashing import derive_seed
from pipeline.data.tokens import TokenStore


class Windows:
    """Windows of `length` + 1 tokens. Each epoch cuts the stream at a new offset and shuffles the pieces."""

    def __init__(self, store: TokenStore, length: int, seed: int) -> None:
        self.tokens, self.length, self.seed = store.tokens, length, seed
        self.per_epoch = len(store.tokens) // length - 1
        if self.per_epoch < 1:
            raise UserError(
                f"The corpus's {store.split} split has {len(store.tokens)} tokens, fewer than two windows of "
                f"pretrain.length ({length}). Lower pretrain.length or add text."
            )
        self._epoch, self._offset, self._order = -1, 0, np.empty(0, np.uint32)

    def take(self, first: int, count: int) -> np.ndarray:
        starts = np.array([self._start(index) for index in range(first, first + count)])
        return self.tokens[starts[:, None] + np.arange(self.length + 1)].astype(np.int64)  # [count, length + 1]

    def _start(self, index: int) -> int:
        epoch, place = divmod(index, self.per_epoch)
        if epoch != self._epoch:
            rng = np.random.default_rng(derive_seed(self.seed, "windows", epoch))
            self._epoch, self._offset = epoch, int(rng.integers(self.length))
            self._order = np.arange(self.per_epoch, dtype=np.min_scalar_type(self.per_epoch))
            rng.shuffle(self._order)  # in place: this is all the memory that grows with the corpus
        return self._offset + self.length * int(self._order[place])


class Streams:
    """The text cut into `rows` long parts, each read a segment at a time, so that a row continues itself.

    Each epoch starts the circular text at a new place. Only there does a row not continue.
    """

    def __init__(self, store: TokenStore, rows: int, length: int, seed: int) -> None:
        self.store, self.rows, self.length, self.seed = store, rows, length, seed
        self.per_epoch = len(store.tokens) // (rows * length)
        if self.per_epoch < 2:
            raise UserError(
                f"The corpus's {store.split} split has {len(store.tokens)} tokens, fewer than two segments of "
                f"{length} for each of {rows} rows. Lower pretrain.length or pretrain.batch, or add text."
            )

    def continues(self, step: int) -> bool:
        return step % self.per_epoch > 0

    def origins(self, epoch: int) -> np.ndarray:
        """Where each row's part starts."""
        offset = derive_seed(self.seed, "streams", epoch) % len(self.store.tokens)
        return offset + np.arange(self.rows) * self.per_epoch * self.length

    def take(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.per_epoch)
        starts = self.origins(epoch) + place * self.length
        return self.store.around(starts[:, None] + np.arange(self.length + 1))  # [rows, length + 1]
