"""The layout of an encoder's pretraining sequence: its special tokens, its two halves, and the targets in each."""

from typing import NamedTuple, Self

from pipeline.config.settings import PretrainConfig


class SpecialTokens(NamedTuple):
    """The ids of SEP, CLS and MASK. They come after the tokenizer's ids, so no text can encode to them."""

    sep: int
    cls: int
    mask: int

    @classmethod
    def after(cls, vocabulary: int) -> Self:
        """Return the ids that follow a vocabulary of this size."""
        return cls(*range(vocabulary, vocabulary + NUM_SPECIAL_TOKENS))


NUM_SPECIAL_TOKENS = len(SpecialTokens._fields)


def reuse_length(config: PretrainConfig) -> int:
    """Return the length of the first half, by which the window advances at each step (XLNet's reuse_len)."""
    return config.reuse or config.length // 2


def targets_per_half(config: PretrainConfig) -> tuple[int, int]:
    """Return the numbers of prediction targets in the first and second half, in proportion to their lengths."""
    num_targets = round(config.length / config.k)
    second_half_length = config.length - reuse_length(config)
    in_second_half = num_targets * second_half_length // config.length
    return num_targets - in_second_half, in_second_half
