"""Choose the gaps of a slice. They depend on the text and the window alone, so every row and seed gets the same."""

from collections.abc import Iterator

import numpy as np

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Slice
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.evaluation.slices.base import ends_of
from pipeline.evaluation.slices.tokens import distances_to_last_copy, is_rare, is_within

CLOSING_TOKENS = 2  # SEP and CLS
GAPS_PER_WINDOW = 4  # at most; they are hidden one at a time


def window_starts(test: TextStream, text_length: int, reuse: int) -> range:
    """A window holds `text_length` tokens of text, and advances by its first half, which has `reuse` tokens."""
    return range(0, len(test.tokens) - text_length + 1, reuse)


def gaps_by_window(
    chosen: Slice, test: TextStream, valid: TextStream, text_length: int, reuse: int
) -> Iterator[list[range]]:
    """Yield the gaps of each window, as positions in the stream. They lie in its second half, inside one excerpt.

    A gap may start at any token, and not only at a word, so that gaps of all lengths hide the same kinds of token.
    """
    assert chosen.gap
    least, most = ends_of(chosen.gap)
    rng = np.random.default_rng(derive_seed("running cloze", least, most))
    excerpt_at = np.full(len(test.tokens), -1)
    excerpt_at[test.scored] = test.groups
    rare = is_rare(test.tokens, valid, chosen.common)
    distances = distances_to_last_copy(test.tokens)
    for start in window_starts(test, text_length, reuse):
        end = start + text_length
        # No two windows offer the same first token.
        firsts = np.arange(start + reuse, min(start + 2 * reuse, end - most + 1))
        firsts = firsts[(excerpt_at[firsts] >= 0) & (excerpt_at[firsts] == excerpt_at[firsts + most - 1])]
        if chosen.before_window:
            is_unique = (test.tokens[firsts, None] == test.tokens[start:end]).sum(1) == 1
            distance_before_window = distances[firsts] - (firsts - start)
            firsts = firsts[rare[firsts] & is_unique & is_within(distance_before_window, chosen.before_window)]
        if chosen.distance:
            firsts = firsts[rare[firsts] & is_within(distances[firsts], chosen.distance)]
        drawn = rng.permutation(firsts)[:GAPS_PER_WINDOW]
        yield [range(first, first + rng.integers(least, most + 1)) for first in drawn]


def hidden_tokens(gaps: list[list[range]], starts: range, text_length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the position of every token of the windows' gaps, and whether the model sees the token after it."""
    positions: list[int] = []
    sees_next: list[bool] = []
    for start, of_window in zip(starts, gaps, strict=True):
        for gap in of_window:
            positions += gap
            sees_next += [position + 1 == gap.stop < start + text_length for position in gap]
    return np.array(positions, int), np.array(sees_next, bool)
