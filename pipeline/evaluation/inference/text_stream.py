"""Held-out excerpts as one stream of tokens, which is how a model reads them."""

from typing import NamedTuple, Self

import numpy as np

from pipeline.data.corpora.held_out import Excerpt
from pipeline.data.tokenizers.tokenizer import Tokenizer


class TextStream(NamedTuple):
    tokens: np.ndarray
    scored: np.ndarray  # The positions of the excerpts' texts. The other tokens are only read.
    groups: np.ndarray  # For each of those positions, the index of its excerpt.

    @classmethod
    def of(cls, tokenizer: Tokenizer, excerpts: list[Excerpt]) -> Self:
        """An end-of-text token opens each excerpt that does not continue the one before."""
        stream: list[int] = []
        positions = []
        previous_text = ""
        for excerpt in excerpts:
            if not excerpt.continues or not stream:
                stream.append(tokenizer.end_of_text)
            stream += tokenizer.encode(excerpt.before)
            context = excerpt.before or (previous_text if excerpt.continues else "")
            tokens = tokenizer.encode_continuation(context, excerpt.text)
            positions.append(len(stream) + np.arange(len(tokens)))
            stream += tokens
            previous_text = excerpt.text
        groups = np.repeat(np.arange(len(excerpts)), [len(of_excerpt) for of_excerpt in positions])
        return cls(np.array(stream), np.concatenate(positions), groups)
