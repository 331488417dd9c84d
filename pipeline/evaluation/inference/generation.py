"""Continue prompts token by token. A GPT continues several at once, and each gets the tokens that it would get alone.

Axes: B prompts, T tokens, K cached keys, V vocabulary.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from pipeline.evaluation.inference.batching import pad_sequences
from pipeline.evaluation.inference.shared_prefix import PackedRow, can_share_prefix, forward_packed
from pipeline.models.attention_inputs import KVCache
from pipeline.models.base import LanguageModel
from pipeline.models.kernels.devices import to_device
from pipeline.models.kernels.kv_cache import PreallocatedKVCache

BATCH_TOKENS = 4096  # the most keys that are cached for a batch, in each layer


@dataclass
class Continuation:
    tokens: list[int] = field(default_factory=list)  # with the token that ended it, if one did
    log_probability: float = 0.0


def batches_of_prompts(model: LanguageModel, lengths: list[int], max_tokens: int) -> list[list[int]]:
    """Return the indices of the prompts of each batch. Prompts of similar length go together."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: lengths[index]):
        fits = batches and (len(batches[-1]) + 1) * (lengths[index] + max_tokens) <= BATCH_TOKENS
        if fits and can_share_prefix(model):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches


@torch.no_grad()
def continue_prompts(
    model: LanguageModel,
    prompts: list[list[int]],
    seeds: list[int],
    length: int,
    max_tokens: int,
    top_k: int = 1,
    is_last: Callable[[int], bool] = lambda token: False,
) -> list[Continuation]:
    """Continue one batch of `batches_of_prompts`. Each token is sampled from the `top_k` likeliest.

    A token is predicted from at most `length` tokens before it.
    """
    continuations = [Continuation() for _ in prompts]
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    reader = BatchReader(model, length, max_tokens) if can_share_prefix(model) else SingleReader(model, length)
    unfinished = list(range(len(prompts)))
    for _ in range(max_tokens):
        states = reader.next_states({index: prompts[index] + continuations[index].tokens for index in unfinished})
        log_probabilities = model.logits(states).float().log_softmax(-1)  # [B, V]
        top = log_probabilities.topk(min(top_k, model.vocabulary))
        for index, top_values, top_tokens in zip(unfinished, top.values.cpu(), top.indices.cpu(), strict=True):
            rank = torch.multinomial(top_values.softmax(0), 1, generator=generators[index])
            continuations[index].tokens.append(int(top_tokens[rank]))
            continuations[index].log_probability += float(top_values[rank])
        unfinished = [index for index in unfinished if not is_last(continuations[index].tokens[-1])]
        if not unfinished:
            break
    return continuations


class SingleReader:
    """Reads one growing text, with whatever cache the model's family keeps."""

    def __init__(self, model: LanguageModel, length: int) -> None:
        self.model, self.length = model, length
        self.cache = KVCache()

    def next_states(self, texts: dict[int, list[int]]) -> Tensor:
        (text,) = texts.values()
        return self.model.next_state(to_device([text], self.model.device), self.cache, self.length)


class BatchReader:
    """Reads several growing texts with a GPT, each token once.

    The prompts are padded on the right. New tokens follow the padding in the cache, and a mask hides the padding.
    """

    def __init__(self, model: Any, length: int, max_tokens: int) -> None:
        self.model, self.length, self.max_tokens = model, length, max_tokens
        self.cached_texts: list[int] = []  # the key of the text in each row of the cache

    def next_states(self, texts: dict[int, list[int]]) -> Tensor:
        """Return the last state [B, D] of each text. Each has grown by one token since the last call, or is gone."""
        if max(map(len, texts.values())) > self.length:  # once a window slides, the cache is of no use
            self.cached_texts = []
            windows = [text[-self.length :] for text in texts.values()]
            rows = [PackedRow.pack([window]) for window in windows]
            return forward_packed(self.model, rows, [[len(window) - 1] for window in windows])[:, 0]
        return self._read_newest(texts) if self.cached_texts else self._read_whole(texts)

    def _read_whole(self, texts: dict[int, list[int]]) -> Tensor:
        tokens, lengths = pad_sequences(list(texts.values()), self.model.device)
        B, T = tokens.shape
        columns = torch.arange(T + self.max_tokens, device=tokens.device)
        self.is_text = (columns < lengths[:, None]) | (columns >= T)  # [B, K]; it is false for the padding
        self.cache = PreallocatedKVCache(capacity=len(columns))
        self.cached_texts = list(texts)
        positions = columns[:T].expand(B, T)
        return self.model.forward_packed(tokens, positions, None, lengths[:, None] - 1, self.cache)[:, 0]

    def _read_newest(self, texts: dict[int, list[int]]) -> Tensor:
        device = self.model.device
        if len(texts) < len(self.cached_texts):
            rows = to_device([self.cached_texts.index(key) for key in texts], device)
            self.cache.keep_rows(rows)
            self.is_text = self.is_text[rows]
            self.cached_texts = list(texts)
        tokens = to_device([text[-1:] for text in texts.values()], device)
        positions = to_device([[len(text) - 1] for text in texts.values()], device)
        visible = self.is_text[:, None, : self.cache.keys + 1]
        return self.model.forward_newest(tokens, positions, visible, self.cache)[:, 0]
