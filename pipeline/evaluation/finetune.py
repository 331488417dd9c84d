"""Fine-tune one model on one task, and predict the reported split."""

import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.common.hashing import derive_seed
from pipeline.config.catalogue.entries import Task
from pipeline.config.registry import ENCODERS
from pipeline.config.settings import Finetune, Model
from pipeline.data.examples import read_examples, sample
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.classifier import Classifier, transferred
from pipeline.evaluation.extractor import Extractor
from pipeline.evaluation.inputs import Encoded, join, transform
from pipeline.evaluation.predictions import prediction_table
from pipeline.models.hardware import sent
from pipeline.models.weights import load_model
from pipeline.training.devices import mixed_precision, prepare_device
from pipeline.training.jobs import Context
from pipeline.training.meter import Meter, require_finite
from pipeline.training.optimiser import build_optimiser, linear

Tuned = Classifier | Extractor  # each with its own kind of `Encoded`


def finetune(
    folder: Path,
    context: Context,
    *,
    model: Model,
    config: Finetune,
    task: Task,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    device = prepare_device(context, threads, ragged=model)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    train = sample(read_examples(data / "train.parquet"), config.examples, seed)
    test = read_examples(data / "test.parquet")
    encode = join if model.family in ENCODERS else transform
    inputs, test_inputs = ([encode(e, task.kind, tokenizer, config.length) for e in s] for s in (train, test))
    network = transferred(load_model(model, pretrained / "model.safetensors"), config.transfer, seed)
    classifier = Classifier(network, task, config.head_dropout, seed, config.summary).to(device)

    labels = torch.tensor([example.label for example in train], dtype=torch.float32)
    # Scores are standardised, so that the task's loss has about the weight of a cross-entropy.
    mean, spread = (float(labels.mean()), float(labels.std(correction=0)) or 1) if task.regression else (0, 1)
    history = fit(classifier, inputs, ((labels - mean) / spread).to(device), config, seed, context)
    outputs = predict(classifier, test_inputs, config.batch // config.accumulate)
    require_finite(float(outputs.sum()), int(history[-1]["step"]), "finetune")

    predictions = outputs[:, 0] * spread + mean if task.regression else outputs.argmax(1)
    table = prediction_table(test, predictions.tolist()).assign(truncated=[e.truncated for e in test_inputs])
    table.to_parquet(folder / "predictions.parquet", index=False)
    write_json(folder / "finetuning.json", {"examples": len(train), "history": history})


def rate_share(name: str, layers: int, decay: float) -> float:
    """Layer m of M trains at decay^(M - m) (XLNet, appendix A.4). The embeddings are layer 0; heads have all of it."""
    if found := re.match(r"model\.layers\.(\d+)", name):
        return decay ** (layers - 1 - int(found[1]))
    return decay**layers if name.startswith("model.") and not name.startswith("model.pooler") else 1


def fit(
    classifier: Tuned,
    inputs: list[Any],
    labels: Tensor,
    config: Finetune,
    seed: int,
    context: Context,
) -> list[dict[str, float]]:
    steps = config.epochs * math.ceil(len(inputs) / config.batch)
    share = partial(rate_share, layers=len(classifier.model.layers), decay=config.layer_decay)
    optimiser, schedule = build_optimiser(classifier, config, steps, linear, share)
    meter, history = Meter(steps, "finetune", points=20), []
    torch.manual_seed(derive_seed(seed, "dropout"))
    classifier.train().model.adapt(context.compute.recompute)
    precision = mixed_precision(labels.device, context.compute)
    for step, rows in enumerate(batches(inputs, config, seed), 1):
        batch = [inputs[row] for row in rows]
        optimiser.zero_grad()
        loss = backward(classifier, batch, labels[sent(rows, labels.device)], config, precision)
        torch.nn.utils.clip_grad_norm_(classifier.parameters(), config.clip, foreach=True)
        optimiser.step()
        schedule.step()
        if update := meter.add(step, loss, sum(len(s) for example in batch for s in example.sequences)):
            history.append({"step": step} | update.metrics)
            context.send(update)
    return history


def batches(inputs: list[Encoded], config: Finetune, seed: int) -> Iterator[list[int]]:
    """Shuffled batches. Within a pool of ten, examples of like length go together, which saves padding."""
    for epoch in range(config.epochs):
        rng = np.random.default_rng(derive_seed(seed, "order", epoch))
        order = rng.permutation(len(inputs)).tolist()
        pools = (sorted(pool, key=lambda row: inputs[row].length) for pool in _chunks(order, 10 * config.batch))
        found = [batch for pool in pools for batch in _chunks(pool, config.batch)]
        yield from (found[index] for index in rng.permutation(len(found)))


def _chunks(rows: list[int], size: int) -> list[list[int]]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def backward(
    classifier: Tuned,
    batch: list[Any],
    labels: Tensor,
    config: Finetune,
    precision: AbstractContextManager[Any] | None = None,
) -> Tensor:
    """Add up the gradient of the batch's mean loss, a piece at a time. Every example weighs the same."""
    size, total = config.batch // config.accumulate, torch.zeros((), device=labels.device)
    for start in range(0, len(batch), size):
        piece = slice(start, start + size)
        with precision or nullcontext():
            loss = classifier.loss(batch[piece], labels[piece], config.lm_weight) / len(batch)
        loss.backward()
        total += loss.detach()
    return total


@torch.no_grad()
def predict(classifier: Tuned, inputs: list[Any], batch: int) -> Tensor:
    classifier.eval()
    order = sorted(range(len(inputs)), key=lambda row: inputs[row].length)
    outputs = torch.cat([classifier([inputs[row] for row in rows])[0] for rows in _chunks(order, batch)])
    return outputs.cpu()[torch.tensor(order).argsort()]
