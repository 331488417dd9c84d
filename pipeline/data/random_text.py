"""Random tokens, for timing and checking a model without a corpus."""

from types import SimpleNamespace
from typing import Any

import numpy as np


def random_text(vocabulary: int, size: int) -> Any:
    """Return a stand-in for a TokenStore."""
    tokens, ids = np.random.default_rng(0).integers(vocabulary, size=size), np.arange(vocabulary)
    return SimpleNamespace(
        tokens=tokens,
        split="random",
        counts=np.ones(vocabulary),
        opens_word=ids % 2 == 0,
        ends_sentence=ids % 20 == 0,
        take_wrapped=lambda places: tokens.take(places, mode="wrap"),
    )
