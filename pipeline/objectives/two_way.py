"""What the masked and the permutation objectives share: the input, the targets, the memory and the next sentence."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.common.hashing import derive_seed
from pipeline.config.settings import Pretrain
from pipeline.config.window import reused
from pipeline.data.pairs import Pairs
from pipeline.data.tokens import TokenStore
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder, Text
from pipeline.models.span import Memory
from pipeline.objectives.base import Batch, Objective
from pipeline.objectives.targets import choose_targets


class TwoWay(Objective):
    on_host = ("continues",)
    query_stream: bool  # predicts the targets; or else the content stream does

    def __init__(self, store: TokenStore, config: Pretrain, seed: int) -> None:
        self.pairs, self.config, self.seed = Pairs(store, config, seed), config, seed
        self.vocabulary = len(store.counts)
        self.opens_word = np.pad(store.opens_word, (0, len(self.pairs.specials)))
        # The second half's text returns in the next window, so the first, which is remembered, must not see it.
        self.half = (np.arange(config.length) >= reused(config)).astype(np.int64)

    def hide(self, tokens: np.ndarray, marks: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The tokens to read, and the order in which they are seen."""
        raise NotImplementedError

    @staticmethod
    def guess(model: Encoder, tokens: Tensor, lengths: Tensor, gap: Tensor) -> Tensor:
        """The state [B, D] that predicts the first token of each row's gap [B, T], from all that lies outside it."""
        raise NotImplementedError

    def batch(self, step: int) -> Batch:
        pair, backwards = self.pairs.take(step), self.pairs.backwards
        rng = np.random.default_rng(derive_seed(self.seed, "targets", step))
        places = choose_targets(
            pair.tokens < self.vocabulary, self.opens_word[pair.tokens], backwards, self.config, rng
        )
        at, marks = (np.arange(len(places))[:, None], places), np.zeros(pair.tokens.shape, bool)
        marks[at] = True
        tokens, order = self.hide(pair.tokens, marks, rng)
        arrays = {
            "tokens": tokens,
            "order": order,
            "backwards": backwards,
            "places": places,
            "targets": pair.tokens[at],
            "continues": np.full(len(tokens), self.pairs.streams.continues(step)),
        }
        if step < (short := self.config.short_start * self.config.steps):
            arrays["near"] = np.full(len(tokens), int(self.config.length ** ((step / short) ** 3)))
        elif self.config.next_sentence:  # it needs the whole text in sight
            arrays["follows"] = pair.follows
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def held_out_batch(self, step: int) -> Batch:
        return {name: tensor for name, tensor in self.batch(step).items() if name not in ("follows", "near")}

    def loss(self, model: LanguageModel, batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
        assert isinstance(model, Encoder)
        tokens, places, size = batch["tokens"], batch["places"], model.config.memory
        if size and not (memory and batch["continues"][0]):
            memory = [model.output_bias.new_zeros(len(tokens), size, model.state_width)] * len(model.layers)
        text = Text(
            tokens,
            order=batch["order"],
            backwards=batch["backwards"],
            reuse=reused(self.config),
            near=batch.get("near"),
        )
        cls = places.new_full((len(places), int("follows" in batch)), tokens.size(1) - 1)
        content, query = (cls, places) if self.query_stream else (torch.cat([cls, places], 1), None)
        states, memory = model.encode(text, content, query, memory)
        loss = model.total_loss(states[:, cls.size(1) :].flatten(0, 1), batch["targets"].flatten())
        if "follows" in batch:  # once for each target, so that the two means weigh the same
            logits = model.next_sentence(model.pooler(states[:, 0]))
            loss = loss + places.size(1) * F.cross_entropy(logits, batch["follows"].long(), reduction="sum")
        return loss, memory
