"""Continue a text with a causal model: greedily, or by sampling from the k likeliest tokens."""

from collections.abc import Iterator

import torch

from pipeline.models.base import LanguageModel
from pipeline.models.span import Cache


@torch.no_grad()
def continuation(
    model: LanguageModel, prompt: list[int], length: int, top_k: int, seed: int
) -> Iterator[tuple[int, float]]:
    """Endless tokens with their log-probabilities. Each is predicted from at most `length` before it."""
    generator, tokens, cache = torch.Generator().manual_seed(seed), list(prompt), Cache()
    while True:
        state = model.next_state(torch.tensor([tokens], device=model.device), cache, length)
        logits, ids = model.logits(state)[0].float().log_softmax(0).cpu().topk(min(top_k, model.vocabulary))
        drawn = torch.multinomial(logits.softmax(0), 1, generator=generator)
        tokens.append(int(ids[drawn]))
        yield tokens[-1], float(logits[drawn])
