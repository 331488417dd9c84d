"""BERT's masked-token loss, which XLNet's paper calls denoising auto-encoding (its equation 2)."""

import numpy as np
from torch import Tensor

from pipeline.models.encoder import Encoder, Text
from pipeline.objectives.base import Batch
from pipeline.objectives.two_way import TwoWay


class Masked(TwoWay):
    query_stream = False

    def hide(self, tokens: np.ndarray, marks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Of the targets 80% become MASK, 10% a random token, and 10% stay."""
        fate, random = rng.random(tokens.shape), rng.integers(self.vocabulary, size=tokens.shape)
        corrupted = np.where(fate < 0.8, self.pairs.specials.mask, np.where(fate < 0.9, random, tokens))
        return np.where(marks, corrupted, tokens), np.zeros_like(tokens) + self.half

    def held_out_batch(self, step: int) -> Batch:
        """Only MASK counts: copying the targets that stay would beat the unigram model with no use of context."""
        batch = super().held_out_batch(step)
        shown = batch["tokens"].gather(1, batch["places"]) != self.pairs.specials.mask
        return batch | {"targets": batch["targets"].masked_fill(shown, -100)}

    @staticmethod
    def guess(model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor) -> Tensor:
        text = Text(tokens.masked_fill(gap, model.specials.mask), lengths)
        return model.encode(text, gap.long().argmax(1, keepdim=True))[0][:, 0]
