"""The order in which pretraining reads its text. It depends only on the seed and the step, so a run can resume."""

import numpy as np

from pipeline.common.errors import UserError
from pipeline.common.hashing import derive_seed
from pipeline.data.tokens import TokenStore


class Windows:
    """Shuffled windows of `length` + 1 tokens. Each epoch cuts the text at a new offset and shuffles anew."""

    def __init__(self, store: TokenStore, length: int, seed: int) -> None:
        self.tokens = store.tokens
        self.length = length
        self.seed = seed
        self.per_epoch = len(store.tokens) // length - 1
        if self.per_epoch < 1:
            raise UserError(
                f"The corpus's {store.split} split has {len(store.tokens)} tokens, fewer than two windows of "
                f"pretrain.length ({length}). Lower pretrain.length or add text."
            )
        self._epoch = -1
        self._offset = 0
        self._order = np.empty(0, np.uint32)

    def take(self, first: int, count: int) -> np.ndarray:
        """Return `count` windows, starting with the run's window number `first`."""
        starts = np.array([self._window_start(index) for index in range(first, first + count)])
        return self.tokens[starts[:, None] + np.arange(self.length + 1)].astype(np.int64)  # [count, length + 1]

    def _window_start(self, index: int) -> int:
        epoch, index_in_epoch = divmod(index, self.per_epoch)
        if epoch != self._epoch:
            self._start_epoch(epoch)
        return self._offset + self.length * int(self._order[index_in_epoch])

    def _start_epoch(self, epoch: int) -> None:
        rng = np.random.default_rng(derive_seed(self.seed, "windows", epoch))
        self._epoch = epoch
        self._offset = int(rng.integers(self.length))
        # This is the only array that grows with the corpus, so it has the smallest type and is shuffled in place.
        self._order = np.arange(self.per_epoch, dtype=np.min_scalar_type(self.per_epoch))
        rng.shuffle(self._order)


class Streams:
    """The text cut into `rows` long parts, each read one segment per step, so that a row continues its last segment.

    The text is treated as circular, and each epoch starts at a new offset in it.
    """

    def __init__(self, store: TokenStore, rows: int, length: int, seed: int) -> None:
        self.store = store
        self.rows = rows
        self.length = length
        self.seed = seed
        self.per_epoch = len(store.tokens) // (rows * length)
        if self.per_epoch < 2:
            raise UserError(
                f"The corpus's {store.split} split has {len(store.tokens)} tokens, fewer than two segments of "
                f"{length} for each of {rows} rows. Lower pretrain.length or pretrain.batch, or add text."
            )

    def continues(self, step: int) -> bool:
        """Return whether this step's rows continue the previous step's. They do, except at the start of an epoch."""
        return step % self.per_epoch > 0

    def origins(self, epoch: int) -> np.ndarray:
        """Return the position at which each row's part of the text starts in this epoch."""
        offset = derive_seed(self.seed, "streams", epoch) % len(self.store.tokens)
        return offset + np.arange(self.rows) * self.per_epoch * self.length

    def take(self, step: int) -> np.ndarray:
        """Return each row's segment for this step, with one more token as the last target."""
        epoch, step_in_epoch = divmod(step, self.per_epoch)
        starts = self.origins(epoch) + step_in_epoch * self.length
        return self.store.take_wrapped(starts[:, None] + np.arange(self.length + 1))  # [rows, length + 1]
