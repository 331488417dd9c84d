"""BERT's masked language modelling, which XLNet's paper calls denoising auto-encoding (its equation 2)."""

import numpy as np
from torch import Tensor

from pipeline.models.attention_inputs import Memory
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.objectives.base import IGNORE_INDEX, Batch
from pipeline.objectives.encoder import EncoderObjective, first_position, is_in_second_half


class Masked(EncoderObjective):
    uses_query_stream = False

    def corrupt(
        self, tokens: np.ndarray, is_target: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Replace 80% of the targets with MASK and 10% with a random token, and leave 10% unchanged."""
        draw = rng.random(tokens.shape)
        random_tokens = rng.integers(self.vocabulary, size=tokens.shape)
        replacements = np.select([draw < 0.8, draw < 0.9], [self.pairs.specials.mask, random_tokens], default=tokens)
        order = np.zeros_like(tokens) + self.half_index  # all tokens of a half share one rank
        return np.where(is_target, replacements, tokens), order

    def held_out_batch(self, step: int) -> Batch:
        """Score only the targets that became MASK.

        Otherwise a model could beat the unigram model without using context, by copying the unchanged targets.
        """
        batch = super().held_out_batch(step)
        not_masked = batch["tokens"].gather(1, batch["places"]) != self.pairs.specials.mask
        return batch | {"targets": batch["targets"].masked_fill(not_masked, IGNORE_INDEX)}

    @staticmethod
    def predict_gap(
        model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor, reuse: int = 0, memory: Memory | None = None
    ) -> Tensor:
        text = EncoderInput(tokens.masked_fill(gap, model.specials.mask), lengths, is_in_second_half(tokens, reuse))
        states, _ = model.encode(text, content=first_position(gap), memory=memory)
        return states[:, 0]
