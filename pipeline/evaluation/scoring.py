"""The log-probability that a causal model gives a continuation."""

from dataclasses import dataclass

import torch

from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.inputs import pad
from pipeline.models.base import LanguageModel

BATCH_TOKENS = 2048


@dataclass(frozen=True)
class Score:
    log_probability: float
    tokens: int
    truncated: bool

    @property
    def mean(self) -> float:
        return self.log_probability / max(1, self.tokens)


@torch.no_grad()
def score_continuations(
    model: LanguageModel, tokenizer: Tokenizer, requests: list[tuple[str, str]], length: int
) -> list[Score]:
    """Score each (context, continuation) in one window of `length`: the context loses its oldest tokens.

    A continuation too long for the window is scored as far as it fits. With no context, a text is read as the
    start of a document.
    """
    windows, cut = [], []
    for context, continuation in requests:
        before = tokenizer.encode_words(context) or [tokenizer.end_of_text]
        after = tokenizer.encode_words(continuation)
        cut.append(len(before) + len(after) > length + 1)
        windows.append(((before + after[:length])[-length - 1 :], min(len(after), length)))
    scores, rows, device = [], max(1, BATCH_TOKENS // length), model.device
    for first in range(0, len(windows), rows):
        sequences, counts = zip(*windows[first : first + rows], strict=True)
        tokens, lengths = pad(list(sequences), device)
        remaining = lengths[:, None] - torch.arange(1, tokens.size(1), device=device)  # from each target on
        scored = (remaining > 0) & (remaining <= torch.tensor(counts, device=device)[:, None])
        states = model(tokens[:, :length])[:, : scored.size(1)]
        losses = model.losses(states[scored], tokens[:, 1:][scored])
        scores += [-float(part.sum()) for part in losses.split(list(counts))]
    return [Score(*each) for each in zip(scores, (count for _, count in windows), cut, strict=True)]
