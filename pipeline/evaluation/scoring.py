"""The log-probability that a causal model gives a continuation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from pipeline.data.tokenizer import Tokenizer
from pipeline.models.base import LanguageModel

BATCH_TOKENS = 2048
Track = Callable[[Sequence[Any]], Iterable[Any]]  # yields the items, and may show how far the work has come


@dataclass(frozen=True)
class Score:
    each: list[float]  # the log-probability of each token
    truncated: bool
    guesses: tuple[int, ...] = ()  # the likeliest token in each one's place
    allowed_guess: int = -1  # in the first one's place, of the tokens that are not banned

    @property
    def log_probability(self) -> float:
        return sum(self.each)

    @property
    def tokens(self) -> int:
        return len(self.each)

    @property
    def mean(self) -> float:
        return self.log_probability / max(1, self.tokens)


@torch.no_grad()
def score_tokens(
    model: LanguageModel,
    requests: list[tuple[list[int], list[int]]],
    length: int,
    banned: Sequence[int] = (),
    track: Track = iter,
) -> list[Score]:
    """Score each (context, continuation) in one window of `length`: the context loses its oldest tokens.

    A continuation too long for the window is scored as far as it fits. A batch holds windows of one size, so
    nothing is padded.
    """
    windows = [(before + after[:length])[-length - 1 :] for before, after in requests]
    counts = [min(len(after), length) for _, after in requests]
    scores = [Score([], len(before) + len(after) > length + 1) for before, after in requests]
    by_size = defaultdict(list)
    for n in (n for n, count in enumerate(counts) if count):
        by_size[len(windows[n])].append(n)
    rows = {size: max(1, BATCH_TOKENS // size) for size in by_size}
    batches = [each[n : n + rows[size]] for size, each in by_size.items() for n in range(0, len(each), rows[size])]
    for batch in track(batches):
        tokens = torch.tensor([windows[n] for n in batch], device=model.device)
        sizes = [counts[n] for n in batch]
        scored = torch.arange(tokens.size(1) - 1, 0, -1, device=model.device) <= tokens.new_tensor(sizes)[:, None]
        logits = model.logits(model(tokens[:, :-1])[scored]).log_softmax(-1)
        right = logits.gather(1, tokens[:, 1:][scored, None])[:, 0]
        for n, own, each in zip(batch, logits.split(sizes), right.split(sizes), strict=True):
            allowed = own[0].index_fill(0, tokens.new_tensor(banned), -torch.inf)
            scores[n] = Score(each.tolist(), scores[n].truncated, tuple(own.argmax(1).tolist()), int(allowed.argmax()))
    return scores


def score_continuations(
    model: LanguageModel, tokenizer: Tokenizer, requests: list[tuple[str, str]], length: int
) -> list[Score]:
    """Both texts are read as phrases of running text. With no context, one is read as the start of a document."""
    encode = tokenizer.encode_words
    return score_tokens(model, [(encode(a) or [tokenizer.end_of_text], encode(b)) for a, b in requests], length)
