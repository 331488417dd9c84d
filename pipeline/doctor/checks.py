"""The doctor's checks. Each returns an error relative to the size of the right result, which is 0 if they are equal."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import ComputeConfig, FinetuneConfig, Precision, ScoringConfig
from pipeline.doctor.cases import CASES, LENGTH, Case
from pipeline.doctor.reference import reference_of
from pipeline.evaluation.cloze.job import GapQuery, score_gaps
from pipeline.evaluation.finetuning import job as finetuning
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.evaluation.inference.generation import batches_of_prompts, continue_prompts
from pipeline.evaluation.inference.nested_windows import losses_by_protocol
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.evaluation.inference.token_losses import protocol_for, token_losses, window_protocol
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.attention import plain_weights
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.encoder import Encoder
from pipeline.models.kernels.dropout import Dropout
from pipeline.models.kernels.sdpa import attention
from pipeline.objectives.base import count_targets
from pipeline.training import pretrain
from pipeline.training.checkpoint_files import latest_checkpoint
from pipeline.training.checkpoints import Checkpoints
from pipeline.training.devices import loss_scaler, mixed_precision, training_dtype
from pipeline.training.module import Pretraining

TOLERANCES: dict[Precision, float] = {"float32": 1e-3, "bfloat16": 0.2, "float16": 0.06}
# A GPU adds in no fixed order, so two runs differ there. A run that resumed wrongly would differ by about 1.
RESUMING_TOLERANCE_ON_A_GPU = 0.05
DROPOUT = 0.25


class Check(NamedTuple):
    name: str
    measure: Callable[[], float]
    tolerance: float
    precision: Precision = "float32"
    is_finetuning: bool = False


def checks_for(device: torch.device, default_precision: Precision) -> Iterator[Check]:
    exact = TOLERANCES["float32"]
    for precision, tolerance in TOLERANCES.items():
        if precision == "bfloat16" and device.type == "cuda" and default_precision != "bfloat16":
            continue
        for name in CASES:
            measure = partial(gradient_error, name, device, precision)
            yield Check(f"loss and gradients of {name} in {precision}", measure, tolerance, precision)
    yield Check("dropout", partial(dropout_error, device), 0.02)
    yield Check("dropout in attention", partial(attention_dropout_error, device), exact)
    of_resuming = 0.0 if device.type == "cpu" else RESUMING_TOLERANCE_ON_A_GPU
    for name in ("gpt2", "txl", "lstm", "xlnet"):
        measure = partial(resumed_pretraining_error, CASES[name], device, default_precision)
        yield Check(f"resumed pretraining of {name}", measure, of_resuming, default_precision)
    measure = partial(resumed_finetuning_error, device, default_precision)
    yield Check("resumed fine-tuning", measure, of_resuming, default_precision, is_finetuning=True)
    for precision in dict.fromkeys(("float32", default_precision)):
        for name in ("gpt1", "xlnet", "bert"):
            measure = partial(finetuning_error, CASES[name], device, precision)
            tolerance = TOLERANCES[precision]
            yield Check(f"fine-tuning of {name} in {precision}", measure, tolerance, precision, is_finetuning=True)
    for name in ("gpt2", "txl", "lstm"):
        yield Check(f"scoring with {name}", partial(scoring_error, CASES[name], device), exact / 10)
        yield Check(f"generating with {name}", partial(generation_error, CASES[name], device), exact / 10)
    yield Check("scoring in nested windows", partial(nested_windows_error, CASES["gpt2"], device), exact / 10)
    for name in ("xlnet", "bert"):
        yield Check(f"filling gaps with {name}", partial(cloze_error, CASES[name], device), exact / 10)


def relative_error(ours: Any, right: Any, floor: float = 0.0) -> float:
    ours, right = (torch.as_tensor(values).detach().cpu().double() for values in (ours, right))
    error = float((ours - right).norm() / (right.norm() + floor))
    return error if math.isfinite(error) else math.inf


def worst_relative_error(ours: np.ndarray, right: np.ndarray) -> float:
    return float(np.abs(ours / right - 1).max())


def _random_tokens(*lengths: int) -> list[list[int]]:
    rng = np.random.default_rng(lengths)
    return [rng.integers(2000, size=length).tolist() for length in lengths]


def _loss_and_gradients(
    case: Case, model: LanguageModel, precision: Precision, capture: bool
) -> tuple[Tensor, dict[str, Tensor]]:
    """Take two batches, so that the second has a memory. Return their losses, and the sum of their gradients."""
    module, compute = Pretraining(model, case.objective(), case.config, seed=0), ComputeConfig(precision=precision)
    scale = loss_scaler(model.device, training_dtype(model.device, compute)).get_scale()
    if capture:
        module.capture_loss(training_dtype(model.device, compute))
    memory: Memory = []
    losses = []
    for step in range(2):
        batch = module.objective.batch(step)
        with mixed_precision(model.device, compute):
            loss, memory = module.training_loss(batch, memory)
        (scale * loss / count_targets(batch)).backward()
        losses.append(loss)
    gradients = {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad / scale
        for name, weight in model.named_parameters()
    }
    return torch.stack(losses), gradients


@cache
def _right_loss_and_gradients(name: str) -> tuple[Tensor, dict[str, Tensor]]:
    return _loss_and_gradients(CASES[name], reference_of(CASES[name].model()), "float32", capture=False)


def gradient_error(name: str, device: torch.device, precision: Precision) -> float:
    """Return the worst error of the loss and of each weight's gradient."""
    losses, gradients = _loss_and_gradients(CASES[name], CASES[name].model().to(device), precision, capture=True)
    right_losses, right_gradients = _right_loss_and_gradients(name)
    floor = 0.01 * max(float(gradient.norm()) for gradient in right_gradients.values())  # since some should be 0
    errors = [relative_error(gradients[weight], right, floor) for weight, right in right_gradients.items()]
    return max(relative_error(losses, right_losses), *errors)


def dropout_error(device: torch.device) -> float:
    """Dropout must drop the stated share, and keep the mean."""
    torch.manual_seed(0)
    dropped = Dropout(DROPOUT)(torch.ones(2**20, device=device))
    return max(relative_error((dropped == 0).float().mean(), DROPOUT), relative_error(dropped.mean(), 1.0))


def attention_dropout_error(device: torch.device) -> float:
    """With the identity matrix as values, the output is the attention weights, and so shows which were dropped."""
    torch.manual_seed(0)
    q, k, bias, grad_y = torch.randn(4, 6, 4, LENGTH, LENGTH)
    inputs = [q, k, torch.eye(LENGTH).expand_as(q), bias]
    mask = torch.full((LENGTH, LENGTH), -math.inf).triu(1)
    ours = [tensor.to(device, copy=True).requires_grad_() for tensor in inputs]
    y = attention(ours[0], ours[1], ours[2], ours[3], mask.to(device), DROPOUT)
    y.backward(grad_y.to(device))

    right = [tensor.double().requires_grad_() for tensor in inputs]
    weights, kept = plain_weights(right[0], right[1], right[3], mask), y.detach().cpu() != 0
    right_y = (weights * kept / (1 - DROPOUT)) @ right[2]
    right_y.backward(grad_y.double())
    if abs(float(kept.sum() / (weights > 0).sum()) - (1 - DROPOUT)) > 0.02:
        return math.inf
    gradient_errors = [relative_error(one.grad, other.grad) for one, other in zip(ours, right, strict=True)]
    return max(relative_error(y, right_y), *gradient_errors)


def _weights(model: nn.Module) -> Tensor:
    return parameters_to_vector(model.parameters()).detach().cpu()


class _StopHalfWay(pl.Callback):
    def __init__(self, checkpoints: Checkpoints) -> None:
        self.checkpoints = checkpoints

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        self.checkpoints.stop_requested = trainer.global_step == trainer.max_steps // 2


def resumed_pretraining_error(case: Case, device: torch.device, precision: Precision) -> float:
    def train(callbacks: list[pl.Callback], resume: Path | None = None) -> Tensor:
        module = Pretraining(case.model(dropout=0.1), case.objective(), case.config, seed=0)
        before = _weights(module)
        pretrain.fit(module, device, callbacks, resume, getattr(torch, precision))
        return _weights(module) - before

    with TemporaryDirectory() as folder:
        checkpoints = Checkpoints(Path(folder), seconds=math.inf)
        with suppress(SystemExit):
            train([_StopHalfWay(checkpoints), checkpoints])
        checkpoint = latest_checkpoint(Path(folder))
        return relative_error(train([], checkpoint), train([])) if checkpoint else math.inf


def _finetune(model: LanguageModel, context: JobContext, folder: Path | None = None) -> Tensor:
    """Fine-tune for four steps on a multiple-choice task, and return the change in its outputs."""
    examples = []
    for length in range(5, 13):
        passage, *choices = _random_tokens(length, 1, 2, 4)
        examples.append(EncodedExample([passage + choice for choice in choices], truncated=False))
    labels = torch.arange(len(examples), device=model.device).remainder(3).float()
    lm_weight = 0.5 if CASES[model.config.family].is_causal else 0.0
    config = FinetuneConfig(epochs=2, batch=4, accumulate=2, epsilon=1e-3, lm_weight=lm_weight)
    classifier = Classifier(model, Task(kind="choice", columns={}), model.config.dropout, seed=0)
    classifier.to(model.device, next(model.parameters()).dtype)
    before = finetuning.predict(classifier, examples, batch_size=4)
    finetuning.fit(classifier, examples, labels, config, 0, context, folder)
    change = finetuning.predict(classifier, examples, batch_size=4) - before
    return change - change.mean(1, keepdim=True)  # adding the same to every choice changes nothing


def finetuning_error(case: Case, device: torch.device, precision: Precision) -> float:
    ours = _finetune(case.model().to(device), JobContext(ComputeConfig(precision=precision)))
    return relative_error(ours, _finetune(reference_of(case.model()), JobContext()))


def resumed_finetuning_error(device: torch.device, precision: Precision) -> float:
    def stop_half_way(update: ProgressUpdate) -> None:
        if update.step > update.steps // 2:
            raise SystemExit

    def model() -> LanguageModel:
        return CASES["gpt1"].model(dropout=0.1).to(device)

    compute = ComputeConfig(precision=precision, checkpoint_seconds=0)
    with TemporaryDirectory() as folder:
        with suppress(SystemExit):
            _finetune(model(), JobContext(compute, send=stop_half_way), Path(folder))
        if not latest_checkpoint(Path(folder, "checkpoints")):
            return math.inf
        resumed = _finetune(model(), JobContext(compute), Path(folder))
    return relative_error(resumed, _finetune(model(), JobContext(compute)))


def scoring_error(case: Case, device: torch.device) -> float:
    """Score a long text as the model was trained, and several continuations of one passage."""

    def scores(model: LanguageModel) -> np.ndarray:
        text, passage, *continuations = _random_tokens(300, 20, 1, 3, 5)
        protocol = protocol_for(model.config, LENGTH, ScoringConfig(segment=16, stride=32, streams=4))
        of_text = token_losses(model.eval(), np.array(text), np.arange(1, len(text)), protocol)
        of_passage = score_tokens(model, [(passage, continuation) for continuation in continuations], LENGTH)
        return np.concatenate([of_text, *(score.token_log_probabilities for score in of_passage)])

    return worst_relative_error(scores(case.model().to(device)), scores(reference_of(case.model())))


def nested_windows_error(case: Case, device: torch.device) -> float:
    """Score a text at several lengths in shared passes. The reference takes a pass for each length."""
    (tokens,) = _random_tokens(60)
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

    queries = [GapQuery(passage, start=2, end=5) for passage in _random_tokens(5, 17, 40)]
    reference = reference_of(case.model())
    right = [loss for query in queries for loss in losses(reference, [query])]
    return relative_error(losses(case.model().to(device), queries), right)


def generation_error(case: Case, device: torch.device) -> float:
    """The log-probability of each generated text must be what the reference gives it, when it reads it in one go."""
    model, prompts, max_tokens = case.model().to(device).eval(), _random_tokens(3, 11, 20), 12
    ours, requests = [], []
    for batch in batches_of_prompts(model, [len(prompt) for prompt in prompts], max_tokens):
        of_batch = [prompts[index] for index in batch]
        continuations = continue_prompts(model, of_batch, batch, LENGTH, max_tokens, 20, lambda token: token % 8 == 0)
        ours += [continuation.log_probability for continuation in continuations]
        requests += [(prompt, new.tokens) for prompt, new in zip(of_batch, continuations, strict=True)]
    right = score_tokens(reference_of(model), requests, LENGTH)
    return relative_error(ours, [score.log_probability for score in right])
