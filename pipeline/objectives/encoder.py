"""What the masked and the permutation objectives share: the input, the targets, the memory and the next-sentence loss.

A window is `[reused text] [A] SEP [B] SEP CLS`. The reused text is called its first half, and goes into the memory.
A batch has these entries, for B rows of T tokens with P targets each:

    tokens [B, T]     the model's input
    order [B, T]      each token's rank in the factorisation order
    backwards [B]     whether the row's text is reversed
    places [B, P]     the positions of the targets
    targets [B, P]    the original tokens at those positions, or IGNORE_INDEX for one that is not scored
    continues [B]     whether the row continues the previous batch, so that its memory applies
    near [B]          only during `short_start`: how far a token may attend to either side
    follows [B]       only with next-sentence prediction: whether B follows A in the corpus
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import PretrainConfig
from pipeline.config.window import reuse_length
from pipeline.data.pairs import Pairs
from pipeline.data.tokens import TokenStore
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.objectives.base import IGNORE_INDEX, Batch, Objective
from pipeline.objectives.targets import choose_targets


def first_position(mask: Tensor) -> Tensor:
    """Return the position [B, 1] of the first true entry in each row of `mask` [B, T]."""
    return mask.long().argmax(1, keepdim=True)


def is_in_second_half(tokens: Tensor, reuse: int) -> Tensor:
    """Return 0 for each of the first `reuse` tokens of each row, and 1 for the others."""
    return (torch.arange(tokens.size(1), device=tokens.device) >= reuse).long().expand_as(tokens)


class EncoderObjective(Objective):
    """The base class of the objectives for encoders. A subclass decides how the targets are hidden from the model."""

    on_host = ("continues",)
    uses_query_stream: bool  # whether the query stream predicts the targets, and not the content stream

    def __init__(self, store: TokenStore, config: PretrainConfig, seed: int) -> None:
        self.pairs = Pairs(store, config, seed)
        self.config = config
        self.seed = seed
        self.vocabulary = len(store.counts)  # without the special tokens
        may_start_span = store.opens_word | (not config.word_starts)
        self.starts_word = np.pad(may_start_span, (0, len(self.pairs.specials)))  # by token id
        # This is 0 in the first half and 1 in the second. The order must keep the first half from seeing the second,
        # whose text comes again in the next window: otherwise the memory would leak that window's targets.
        self.half_index = (np.arange(config.length) >= reuse_length(config)).astype(np.int64)

    def corrupt(
        self, tokens: np.ndarray, is_target: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Hide the targets, and return the batch's `tokens` and `order`. All four arrays are [B, T]."""
        raise NotImplementedError

    @staticmethod
    def predict_gap(
        model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor, reuse: int = 0, memory: Memory | None = None
    ) -> Tensor:
        """Return the state [B, D] that predicts the first token of each row's gap from the tokens outside the gap.

        `gap` [B, T] is true for the tokens to hide. To read a window as in training, give its `memory`, and the length
        of its first half as `reuse`.
        """
        raise NotImplementedError

    def batch(self, step: int) -> Batch:
        pair = self.pairs.take(step)
        B = len(pair.tokens)
        rng = np.random.default_rng(derive_seed(self.seed, "targets", step))
        is_ordinary = pair.tokens < self.vocabulary
        positions = choose_targets(is_ordinary, self.starts_word[pair.tokens], self.pairs.backwards, self.config, rng)
        rows = np.arange(B)[:, None]
        is_target = np.zeros(pair.tokens.shape, bool)
        is_target[rows, positions] = True
        tokens, order = self.corrupt(pair.tokens, is_target, rng)
        arrays = {
            "tokens": tokens,
            "order": order,
            "backwards": self.pairs.backwards,
            "places": positions,
            "targets": self._without_unscored(pair.tokens[rows, positions], step),
            "continues": np.full(B, self.pairs.streams.continues(step)),
        }
        short_start_steps = self.config.short_start * self.config.steps
        if step < short_start_steps:  # the attention window widens from one token to the whole text
            progress = step / short_start_steps
            arrays["near"] = np.full(B, int(self.config.length ** (progress**3)))
        elif self.config.next_sentence:  # this starts only afterwards, because CLS must see the whole text
            arrays["follows"] = pair.follows
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _without_unscored(self, targets: np.ndarray, step: int) -> np.ndarray:
        """Keep a random `scored_targets` of each row's targets [B, P], so that K changes only how much is hidden."""
        if not self.config.scored_targets:
            return targets
        ranks = np.random.default_rng(derive_seed(self.seed, "scored targets", step)).random(targets.shape).argsort(1)
        return np.where(ranks < self.config.scored_targets, targets, IGNORE_INDEX)

    def held_out_batch(self, step: int) -> Batch:
        """Return a batch without the next-sentence loss and without a limit on attention."""
        return {name: tensor for name, tensor in self.batch(step).items() if name not in ("follows", "near")}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        assert isinstance(model, Encoder)
        B, T = batch["tokens"].shape
        target_positions = batch["places"]
        if model.config.memory and not (memory and batch["continues"][0]):  # a new text starts with a memory of zeros
            zeros = model.output_bias.new_zeros(B, model.config.memory, model.state_width)
            memory = [zeros] * len(model.layers)
        text = EncoderInput(
            batch["tokens"],
            order=batch["order"],
            backwards=batch["backwards"],
            reuse=reuse_length(self.config),
            local_window=batch.get("near"),
        )

        # The model returns the state of CLS, if next-sentence prediction needs it, and then those of the targets.
        predicts_next_sentence = "follows" in batch
        num_cls = 1 if predicts_next_sentence else 0
        cls_position = target_positions.new_full((B, num_cls), T - 1)
        if self.uses_query_stream:
            states, memory = model.encode(text, content=cls_position, query=target_positions, memory=memory)
        else:
            states, memory = model.encode(text, content=torch.cat([cls_position, target_positions], 1), memory=memory)

        loss = model.total_loss(states[:, num_cls:].flatten(0, 1), batch["targets"].flatten())
        if predicts_next_sentence:
            logits = model.next_sentence(model.pooler(states[:, 0]))
            next_sentence_loss = F.cross_entropy(logits, batch["follows"].long(), reduction="sum")
            # The caller divides by the number of targets. This factor makes the result the sum of two mean losses.
            targets_per_row = self.config.scored_targets or target_positions.size(1)
            loss = loss + targets_per_row * next_sentence_loss
        return loss, memory
