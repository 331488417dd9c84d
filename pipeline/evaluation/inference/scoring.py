"""Compute the log-probability that a causal model gives a continuation after a context."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.batching import chunks
from pipeline.evaluation.inference.resuming import MapFunction, plain_map
from pipeline.evaluation.inference.shared_prefix import PackedRow, can_share_prefix, forward_packed
from pipeline.models.base import LanguageModel

BATCH_TOKENS = 2048

# The indices of the requests that share a row, and that row.
PackedRequests = tuple[list[int], PackedRow]


@dataclass(frozen=True)
class ContinuationScore:
    token_log_probabilities: list[float]
    truncated: bool  # Whether the context or the continuation was cut to fit the window.
    greedy_tokens: tuple[int, ...] = ()  # The likeliest token at each position of the continuation.
    best_unbanned_token: int = -1  # The likeliest token at the first position, of those that are not banned.

    @property
    def log_probability(self) -> float:
        return sum(self.token_log_probabilities)

    @property
    def num_tokens(self) -> int:
        return len(self.token_log_probabilities)

    @property
    def mean_log_probability(self) -> float:
        return self.log_probability / max(1, self.num_tokens)


def score_continuations(
    model: LanguageModel,
    tokenizer: Tokenizer,
    requests: list[tuple[str, str]],
    length: int,
    map_batches: MapFunction = plain_map,
) -> list[ContinuationScore]:
    """Score each (context, continuation) pair of texts.

    The space before a word belongs to the continuation, and none is added. With an empty context, a continuation is
    read as the start of a document.
    """
    token_requests = []
    for context, continuation in requests:
        context_tokens = tokenizer.encode_words(context) or [tokenizer.end_of_text]
        continuation_tokens = tokenizer.encode_continuation(context.strip(), continuation.rstrip())
        token_requests.append((context_tokens, continuation_tokens))
    return score_tokens(model, token_requests, length, map_batches=map_batches)


@torch.no_grad()
def score_tokens(
    model: LanguageModel,
    requests: list[tuple[list[int], list[int]]],
    length: int,
    banned: Sequence[int] = (),
    map_batches: MapFunction = plain_map,
) -> list[ContinuationScore]:
    """Score each (context, continuation) pair of token lists in one window of `length` tokens.

    The context loses its oldest tokens. A continuation that is too long for the window is scored as far as it fits.
    """
    windows = [(context + continuation[:length])[-length - 1 :] for context, continuation in requests]
    num_targets = [min(len(continuation), length) for _, continuation in requests]
    truncated = [len(context) + len(continuation) > length + 1 for context, continuation in requests]
    scores = [ContinuationScore([], was_cut) for was_cut in truncated]  # An empty continuation keeps this score.
    banned_tokens = torch.tensor(banned, dtype=torch.long, device=model.device)

    def score_batch(batch: list[PackedRequests]) -> list[tuple[int, list[float], list[int], int]]:
        results = []
        for index, log_probabilities in _forward_batch(model, batch, num_targets):
            targets = torch.tensor(windows[index][-num_targets[index] :], device=banned_tokens.device)
            of_targets = log_probabilities.gather(1, targets[:, None])[:, 0].tolist()
            best_unbanned = int(log_probabilities[0].index_fill(0, banned_tokens, -torch.inf).argmax())
            results.append((index, of_targets, log_probabilities.argmax(1).tolist(), best_unbanned))
        return results

    for results in map_batches(score_batch, _batches(windows, num_targets, can_share_prefix(model))):
        for index, of_targets, greedy_tokens, best_unbanned in results:
            scores[index] = ContinuationScore(of_targets, truncated[index], tuple(greedy_tokens), best_unbanned)
    return scores


def _batches(windows: list[list[int]], num_targets: list[int], share_prefix: bool) -> list[list[PackedRequests]]:
    """Pack the requests into rows, and batch rows of equal length together, so that nothing is padded."""
    rows_by_length = defaultdict(list)
    for group in _group_by_context(windows, num_targets, share_prefix):
        row = PackedRow.pack([windows[index][:-1] for index in group])
        rows_by_length[len(row.tokens)].append((group, row))
    batches = []
    for row_length, rows in rows_by_length.items():
        batches += chunks(rows, max(1, BATCH_TOKENS // row_length))
    return batches


def _group_by_context(windows: list[list[int]], num_targets: list[int], share_prefix: bool) -> list[list[int]]:
    """Group consecutive requests that have the same context, until their continuations would be longer than it."""
    groups: list[list[int]] = []
    group_context = None
    tokens_left = 0
    for index, (window, count) in enumerate(zip(windows, num_targets, strict=True)):
        if count == 0:
            continue
        context = window[:-count]
        joins_group = share_prefix and context == group_context and count <= tokens_left
        if not joins_group:
            groups.append([])
            group_context = context
            tokens_left = len(context)
        groups[-1].append(index)
        tokens_left -= count
    return groups


def _forward_batch(
    model: LanguageModel, batch: list[PackedRequests], num_targets: list[int]
) -> Iterable[tuple[int, Tensor]]:
    """Return each request's index with the log-probabilities [targets, vocabulary] at its continuation's positions."""
    scored_columns = []  # For each row, the columns whose states predict a token of a continuation.
    for group, row in batch:
        requests = zip(group, row.sequence_columns, strict=True)
        scored_columns.append([column for index, columns in requests for column in columns[-num_targets[index] :]])
    states = forward_packed(model, [row for _, row in batch], scored_columns)
    unpadded_states = [row_states[: len(columns)] for row_states, columns in zip(states, scored_columns, strict=True)]
    log_probabilities = model.logits(torch.cat(unpadded_states)).log_softmax(-1)
    indices = [index for group, _ in batch for index in group]
    return zip(indices, log_probabilities.split([num_targets[index] for index in indices]), strict=True)
