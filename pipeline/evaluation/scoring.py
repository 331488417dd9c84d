"""The log-probability that a causal model gives a continuation."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.trees import Tree, read_trees, reads_trees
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

    A continuation too long for the window is scored as far as it fits. A batch holds rows of one size, so
    nothing is padded.
    """
    windows = [(before + after[:length])[-length - 1 :] for before, after in requests]
    counts = [min(len(after), length) for _, after in requests]
    scores = [Score([], len(before) + len(after) > length + 1) for before, after in requests]
    by_size = defaultdict(list)
    for group in _groups(windows, counts, reads_trees(model)):
        tree = Tree.of([windows[n][:-1] for n in group])
        by_size[len(tree.tokens)].append((group, tree))
    rows = {size: max(1, BATCH_TOKENS // size) for size in by_size}
    batches = [each[n : n + rows[size]] for size, each in by_size.items() for n in range(0, len(each), rows[size])]
    barred = torch.tensor(banned, dtype=torch.long, device=model.device)
    for batch in track(batches):
        wanted = [[c for n, own in zip(g, tree.columns, strict=True) for c in own[-counts[n] :]] for g, tree in batch]
        states = read_trees(model, [tree for _, tree in batch], wanted)
        logits = model.logits(torch.cat([row[: len(own)] for row, own in zip(states, wanted, strict=True)]))
        asked = [n for group, _ in batch for n in group]
        for n, own in zip(asked, logits.log_softmax(-1).split([counts[n] for n in asked]), strict=True):
            right = own.gather(1, barred.new_tensor(windows[n][-counts[n] :])[:, None])[:, 0]
            allowed = int(own[0].index_fill(0, barred, -torch.inf).argmax())
            scores[n] = Score(right.tolist(), scores[n].truncated, tuple(own.argmax(1).tolist()), allowed)
    return scores


def _groups(windows: list[list[int]], counts: list[int], share: bool) -> list[list[int]]:
    """Neighbours with one context go together, for as long as it is the larger part of them."""
    groups: list[list[int]] = []
    context, room = None, 0
    for n in (n for n, count in enumerate(counts) if count):
        if not (share and windows[n][: -counts[n]] == context and counts[n] <= room):
            context = windows[n][: -counts[n]]
            groups.append([])
            room = len(context)
        groups[-1].append(n)
        room -= counts[n]
    return groups


def score_continuations(
    model: LanguageModel, tokenizer: Tokenizer, requests: list[tuple[str, str]], length: int
) -> list[Score]:
    """Both texts are read as phrases of running text. With no context, one is read as the start of a document."""
    encode = tokenizer.encode_words
    return score_tokens(model, [(encode(a) or [tokenizer.end_of_text], encode(b)) for a, b in requests], length)
