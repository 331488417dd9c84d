"""The doctor's checks of scoring and generation."""

import numpy as np
import torch

from pipeline.config.settings import ScoringConfig
from pipeline.doctor.cases import LENGTH, Case, random_tokens
from pipeline.doctor.errors import relative_error, worst_relative_error
from pipeline.doctor.reference import reference_of
from pipeline.evaluation.cloze.job import GapQuery, score_gaps
from pipeline.evaluation.inference.generation import batches_of_prompts, continue_prompts
from pipeline.evaluation.inference.nested_windows import losses_by_protocol
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.evaluation.inference.token_losses import protocol_for, token_losses, window_protocol
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder


def scoring_error(case: Case, device: torch.device) -> float:
    """Score a long text as the model was trained, and several continuations of one passage."""

    def scores(model: LanguageModel) -> np.ndarray:
        text, passage, *continuations = random_tokens(300, 20, 1, 3, 5)
        protocol = protocol_for(model.config, LENGTH, ScoringConfig(segment=16, stride=32, streams=4))
        of_text = token_losses(model.eval(), np.array(text), np.arange(1, len(text)), protocol)
        of_passage = score_tokens(model, [(passage, continuation) for continuation in continuations], LENGTH)
        return np.concatenate([of_text, *(score.token_log_probabilities for score in of_passage)])

    return worst_relative_error(scores(case.model().to(device)), scores(reference_of(case.model())))


def nested_windows_error(case: Case, device: torch.device) -> float:
    """Score a text at several lengths in shared passes. The reference takes a pass for each length."""
    (tokens,) = random_tokens(60)
    text, positions = np.array(tokens), np.arange(1, len(tokens))
    protocols = [window_protocol(length, ScoringConfig(stride=1)) for length in (4, 8, 12)]
    ours = list(losses_by_protocol(case.model().to(device).eval(), text, positions, protocols))
    reference = reference_of(case.model()).eval()
    right = [token_losses(reference, text, positions, protocol) for protocol in protocols]
    return worst_relative_error(np.array(ours), np.array(right))


def cloze_error(case: Case, device: torch.device) -> float:
    """Score gaps in one padded batch. The reference takes each gap alone."""

    def losses(model: LanguageModel, queries: list[GapQuery]) -> list[float]:
        assert isinstance(model, Encoder)
        return [loss for loss, _ in score_gaps(model.eval(), case.config.objective, queries)]

    queries = [GapQuery(passage, start=2, end=5) for passage in random_tokens(5, 17, 40)]
    reference = reference_of(case.model())
    right = [loss for query in queries for loss in losses(reference, [query])]
    return relative_error(losses(case.model().to(device), queries), right)


def generation_error(case: Case, device: torch.device) -> float:
    """The log-probability of each generated text must be what the reference gives it, when it reads it in one go."""
    model, prompts, max_tokens = case.model().to(device).eval(), random_tokens(3, 11, 20), 12
    ours, requests = [], []
    for batch in batches_of_prompts(model, [len(prompt) for prompt in prompts], max_tokens):
        of_batch = [prompts[index] for index in batch]
        continuations = continue_prompts(model, of_batch, batch, LENGTH, max_tokens, 20, lambda token: token % 8 == 0)
        ours += [continuation.log_probability for continuation in continuations]
        requests += [(prompt, new.tokens) for prompt, new in zip(of_batch, continuations, strict=True)]
    right = score_tokens(reference_of(model), requests, LENGTH)
    return relative_error(ours, [score.log_probability for score in right])
