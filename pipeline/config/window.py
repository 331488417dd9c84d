"""An encoder's window: its special tokens, its two halves, and their targets."""

from typing import NamedTuple, Self

from pipeline.config.settings import Pretrain


class Specials(NamedTuple):
    """Their ids follow the tokenizer's, so no text can spell them."""

    sep: int
    cls: int
    mask: int

    @classmethod
    def after(cls, vocabulary: int) -> Self:
        return cls(*range(vocabulary, vocabulary + SPECIALS))


SPECIALS = len(Specials._fields)


def reused(config: Pretrain) -> int:
    return config.reuse or config.length // 2


def quotas(config: Pretrain) -> tuple[int, int]:
    """How many targets each half has."""
    targets = round(config.length / config.k)
    second = targets * (config.length - reused(config)) // config.length
    return targets - second, second
