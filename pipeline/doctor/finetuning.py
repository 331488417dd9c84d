"""The doctor's checks of fine-tuning: a few whole steps, and resuming."""

import math
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import ComputeConfig, FinetuneConfig, Precision
from pipeline.doctor.cases import CASES, Case, choice_examples
from pipeline.doctor.errors import relative_error
from pipeline.doctor.reference import reference_of
from pipeline.evaluation.finetuning import job as finetuning
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.base import LanguageModel
from pipeline.training.checkpoint_files import latest_checkpoint


def _finetune(model: LanguageModel, context: JobContext, folder: Path | None = None) -> Tensor:
    """Fine-tune for four steps on a multiple-choice task, and return the change in its outputs."""
    examples = choice_examples()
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
