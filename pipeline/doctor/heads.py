"""The doctor's checks of the task heads. Each reference reads one sequence at a time, and computes all its states."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.config.catalogue.entries import Task
from pipeline.doctor.cases import Case, choice_examples, random_tokens
from pipeline.doctor.errors import gradients_of, relative_error, worst_gradient_error
from pipeline.doctor.reference import reference_of
from pipeline.evaluation.extraction.head import SpanExtractor
from pipeline.evaluation.extraction.windows import Window
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder, EncoderInput


def _all_states(model: LanguageModel, sequence: list[int]) -> Tensor:
    """Return the hidden states [T, D]."""
    tokens = torch.tensor([sequence])
    if isinstance(model, Encoder):
        states, _ = model.encode(EncoderInput(tokens, torch.tensor([len(sequence)])))
        return states[0]
    return model(tokens)[0]


def _plain_choice_loss(classifier: Classifier, example: EncodedExample, label: int, lm_weight: float) -> Tensor:
    """GPT-1's equations 3 to 5."""
    model = classifier.model
    states_by_choice = [_all_states(model, sequence) for sequence in example.sequences]
    logits = [
        classifier.head(model.pooler(states[-1]) if isinstance(model, Encoder) else states[-1])
        for states in states_by_choice
    ]
    task_loss = -torch.cat(logits).log_softmax(0)[label]
    if not lm_weight:
        return task_loss
    lm_losses = [
        model.losses(states[:-1], torch.tensor(sequence[1:])).mean()
        for states, sequence in zip(states_by_choice, example.sequences, strict=True)
    ]
    return task_loss + lm_weight * torch.stack(lm_losses).mean()


def _plain_span_loss(extractor: SpanExtractor, window: Window) -> Tensor:
    states = _all_states(extractor.model, window.sequences[0])
    candidates = [*range(window.passage_start, window.passage_start + len(window.offsets)), window.length - 1]
    states = states[candidates]
    start, end = (candidates.index(position) for position in window.gold)
    start_log_probs = extractor.start(states)[:, 0].log_softmax(0)
    end_log_probs = extractor.end(torch.cat([states, states[start].expand_as(states)], 1))[:, 0].log_softmax(0)
    no_answer_logit = extractor.no_answer(torch.cat([start_log_probs.exp() @ states, states[-1]]))[0]
    no_answer_log_prob = F.logsigmoid(-no_answer_logit if window.has_answer else no_answer_logit)
    return -0.5 * (start_log_probs[start] + end_log_probs[end] + no_answer_log_prob)


def _loss_and_gradient_error(ours: nn.Module, loss: Tensor, right: nn.Module, right_losses: list[Tensor]) -> float:
    right_loss = torch.stack(right_losses).sum()
    loss.backward()
    right_loss.backward()
    return max(relative_error(loss, right_loss), worst_gradient_error(gradients_of(ours), gradients_of(right)))


def choice_head_error(case: Case, device: torch.device) -> float:
    """The loss of multiple choice and its gradients. A causal model has the auxiliary loss too."""
    task, examples = Task(kind="choice", columns={}), choice_examples()
    labels = [index % 3 for index in range(len(examples))]
    lm_weight = 0.5 if case.is_causal else 0.0
    ours = Classifier(case.model(), task, dropout=0.0, seed=0).to(device)
    right = Classifier(reference_of(case.model()), task, dropout=0.0, seed=0).double()
    loss = ours.loss(examples, torch.tensor(labels, device=device), lm_weight)
    right_losses = [
        _plain_choice_loss(right, example, label, lm_weight) for example, label in zip(examples, labels, strict=True)
    ]
    return _loss_and_gradient_error(ours, loss, right, right_losses)


def span_head_error(case: Case, device: torch.device) -> float:
    """The loss of SQuAD's head and its gradients, on windows of several lengths. The last holds no answer."""
    windows = [
        Window([tokens], truncated=False, passage_start=1, offsets=np.zeros((len(tokens) - 4, 2)), gold=gold)
        for tokens, gold in zip(random_tokens(9, 30, 17), [(2, 4), (20, 20), (16, 16)], strict=True)
    ]
    ours = SpanExtractor(case.model(), dropout=0.0, seed=0).to(device)
    right = SpanExtractor(reference_of(case.model()), dropout=0.0, seed=0).double()
    loss = ours.loss(windows, torch.tensor([window.gold for window in windows], device=device), lm_weight=0.0)
    return _loss_and_gradient_error(ours, loss, right, [_plain_span_loss(right, window) for window in windows])
