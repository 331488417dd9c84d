"""Fine-tune one model on one task, and predict the reported split."""

import math
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.common.files import write_json
from pipeline.common.hashing import derive_seed
from pipeline.config import registry
from pipeline.config.catalogue.entries import Task
from pipeline.config.settings import FinetuneConfig, ModelConfig
from pipeline.data.tasks.examples import read_examples, sample
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.baselines.tasks import baseline_predictions
from pipeline.evaluation.extraction.head import SpanExtractor
from pipeline.evaluation.finetuning.classifier import Classifier, transfer_weights
from pipeline.evaluation.finetuning.inputs import EncodedExample, encode_for_causal_model, encode_for_encoder
from pipeline.evaluation.finetuning.resuming import TrainingState
from pipeline.evaluation.inference.batching import chunks
from pipeline.evaluation.inference.predictions import prediction_table
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.kernels.devices import to_device
from pipeline.models.weights import load_model
from pipeline.training.checkpoint_files import CheckpointFolder
from pipeline.training.devices import loss_scaler, mixed_precision, precision_name, prepare_device, training_dtype
from pipeline.training.lean_updates import clip_gradients
from pipeline.training.meter import Meter, require_finite
from pipeline.training.optimiser import build_optimiser, linear

# A Classifier takes `EncodedExample` inputs, and a SpanExtractor takes `Window` inputs.
TaskModel = Classifier | SpanExtractor


def finetune(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    config: FinetuneConfig,
    task: Task,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    """Write predictions.parquet, with the trivial baselines' too, and the training history as finetuning.json."""
    device = prepare_device(context, threads, varying_shapes=model, length=config.length)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    train = sample(read_examples(data / "train.parquet"), config.examples, seed)
    test = read_examples(data / "test.parquet")
    encode = encode_for_causal_model if registry.family(model.family).causal else encode_for_encoder
    train_inputs = [encode(example, task.kind, tokenizer, config.length) for example in train]
    test_inputs = [encode(example, task.kind, tokenizer, config.length) for example in test]
    network = transfer_weights(load_model(model, pretrained / "model.safetensors"), config.transfer, seed)
    classifier = Classifier(network, task, config.head_dropout, seed, config.summary).to(device)

    labels = torch.tensor([example.label for example in train], dtype=torch.float32)
    if task.regression:  # The targets are standardised, so that the loss has about the scale of a cross-entropy.
        label_mean = float(labels.mean())
        label_std = float(labels.std(correction=0)) or 1
        labels = (labels - label_mean) / label_std
    history = fit(classifier, train_inputs, labels.to(device), config, seed, context, folder)
    outputs = predict(classifier, test_inputs, micro_batch_size(config))
    require_finite(float(outputs.sum()), int(history[-1]["step"]), "finetune")

    predictions = outputs[:, 0] * label_std + label_mean if task.regression else outputs.argmax(1)
    table = prediction_table(test, predictions.tolist())
    table["truncated"] = [encoded.truncated for encoded in test_inputs]
    table.assign(**baseline_predictions(task, train, test)).to_parquet(folder / "predictions.parquet", index=False)
    summary = {"examples": len(train), "precision": precision_name(device, context.compute), "history": history}
    write_json(folder / "finetuning.json", summary)


def micro_batch_size(config: FinetuneConfig) -> int:
    return config.batch // config.accumulate


def layerwise_lr_factor(parameter_name: str, num_layers: int, decay: float) -> float:
    """Return the factor on a parameter's learning rate: decay^(M - m) in layer m of M (XLNet, appendix A.4).

    The embeddings count as layer 0. The pooler and the task head get the full learning rate.
    """
    layer_match = re.match(r"model\.layers\.(\d+)", parameter_name)
    if layer_match:
        return decay ** (num_layers - 1 - int(layer_match[1]))
    is_embedding = parameter_name.startswith("model.") and not parameter_name.startswith("model.pooler")
    return decay**num_layers if is_embedding else 1


def fit(
    classifier: TaskModel,
    inputs: list[Any],
    labels: Tensor,
    config: FinetuneConfig,
    seed: int,
    context: JobContext,
    folder: Path | None = None,
) -> list[dict[str, float]]:
    """Train the model with its task head, and return the training loss at about 20 evenly spaced steps.

    With the job's `folder`, it writes checkpoints there, and resumes from the last one.
    """
    steps = config.epochs * math.ceil(len(inputs) / config.batch)
    lr_factor = partial(layerwise_lr_factor, num_layers=len(classifier.model.layers), decay=config.layer_decay)
    optimiser, schedule = build_optimiser(classifier, config, steps, linear, lr_factor)
    meter = Meter(steps, "finetune", points=20)
    torch.manual_seed(derive_seed(seed, "dropout"))
    scaler = loss_scaler(labels.device, training_dtype(labels.device, context.compute))
    state = TrainingState(classifier, optimiser, schedule, scaler, meter, labels.device)
    checkpoints = CheckpointFolder(folder, context.compute.checkpoint_seconds) if folder else None
    if checkpoints and (saved := checkpoints.load()):
        state.load_state_dict(saved)
        context.send(ProgressUpdate(state.step, steps, note=f"resumes from step {state.step}"))
        del saved  # it holds a second copy of the weights
    weights = list(classifier.parameters())
    classifier.train()
    classifier.model.configure_blocks(context.compute.recompute)
    precision = mixed_precision(labels.device, context.compute)
    for step, indices in islice(enumerate(shuffled_batches(inputs, config, seed), 1), state.step, None):
        batch = [inputs[index] for index in indices]
        optimiser.zero_grad()
        batch_labels = labels[to_device(indices, labels.device)]
        loss = accumulate_gradients(classifier, batch, batch_labels, config, precision, scaler)
        scaler.unscale_(optimiser)
        clip_gradients(weights, config.clip)
        scaler.step(optimiser)
        scaler.update()
        schedule.step()
        num_tokens = sum(len(sequence) for example in batch for sequence in example.sequences)
        progress = meter.add(step, loss, num_tokens)
        if progress:
            state.history.append({"step": step} | progress.metrics)
            context.send(progress)
        state.step = step
        if checkpoints and checkpoints.is_due:
            checkpoints.save(step, state.state_dict())
    return state.history


def shuffled_batches(inputs: list[EncodedExample], config: FinetuneConfig, seed: int) -> Iterator[list[int]]:
    """Yield the indices of each batch's examples, for all epochs.

    The shuffled examples are sorted by length within pools of ten batches, which saves padding.
    """
    for epoch in range(config.epochs):
        rng = np.random.default_rng(derive_seed(seed, "order", epoch))
        order = rng.permutation(len(inputs)).tolist()
        batches = []
        for pool in chunks(order, 10 * config.batch):
            batches += chunks(sorted(pool, key=lambda index: inputs[index].length), config.batch)
        for batch_index in rng.permutation(len(batches)):
            yield batches[batch_index]


def accumulate_gradients(
    classifier: TaskModel,
    batch: list[Any],
    labels: Tensor,
    config: FinetuneConfig,
    precision: AbstractContextManager[Any] | None = None,
    scaler: torch.amp.GradScaler | None = None,
) -> Tensor:
    """Accumulate the gradient of the batch's mean loss over its micro-batches, and return that loss.

    Every example has the same weight, even if the last micro-batch is smaller than the others.
    """
    size = micro_batch_size(config)
    batch_loss = torch.zeros((), device=labels.device)
    for start in range(0, len(batch), size):
        micro_batch = slice(start, start + size)
        with precision or nullcontext():
            loss = classifier.loss(batch[micro_batch], labels[micro_batch], config.lm_weight) / len(batch)
        (scaler.scale(loss) if scaler else loss).backward()
        batch_loss += loss.detach()
    return batch_loss


@torch.no_grad()
def predict(classifier: TaskModel, inputs: list[Any], batch_size: int) -> Tensor:
    """Return the outputs in the order of `inputs`. Batches are formed by length, which saves padding."""
    classifier.eval()
    order = sorted(range(len(inputs)), key=lambda index: inputs[index].length)
    outputs = [classifier([inputs[index] for index in indices])[0] for indices in chunks(order, batch_size)]
    return torch.cat(outputs).cpu()[torch.tensor(order).argsort()]
