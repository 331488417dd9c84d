"""An epoch of the real fine-tuning loop against transformers' Trainer with dynamic padding, on the same token ids."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

from benchmarks.shapes import Shape, peer_config, prepared
from benchmarks.turns import Race, Setup, Side
from pipeline.config.settings import Compute, Finetune
from pipeline.config.window import SPECIALS
from pipeline.data.examples import sample
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.classifier import Classifier
from pipeline.evaluation.finetune import fit
from pipeline.evaluation.inputs import Encoded, join, transform
from pipeline.exchange.evaluating import Benchmark
from pipeline.models.base import build_model
from pipeline.training.devices import uses_bfloat16
from pipeline.training.jobs import Context

SHAPE = Shape(dropout=0.1, length=512)
WORK = {"sst2": (32, 320), "race": (4, 8)}  # a batch, and the examples of a turn
PEERS = {
    ("gpt2", "sst2"): "GPT2ForSequenceClassification",
    ("gpt2", "race"): "GPT2DoubleHeadsModel",  # which always computes the language model's logits, so both use them
    ("xlnet", "sst2"): "XLNetForSequenceClassification",
    ("xlnet", "race"): "XLNetForMultipleChoice",
}


class BothHeads(transformers.Trainer):
    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        output = model(**inputs)
        return output.mc_loss + 0.5 * output.loss


class Timing(transformers.TrainerCallback):
    """Leaves the Trainer's start-up out."""

    def __init__(self, side: Side) -> None:
        self.side = side

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.side.start()

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self.side.stop()


def _collate(batch: list[tuple[Encoded, int]], family: str, task: str) -> dict[str, torch.Tensor]:
    sequences = [torch.tensor(sequence) for example, _ in batch for sequence in example.sequences]
    padded = partial(pad_sequence, batch_first=True, padding_side="left" if family == "xlnet" else "right")
    ids, real = padded(sequences), padded([torch.ones_like(each) for each in sequences])
    inputs, labels = {"input_ids": ids}, torch.tensor([label for _, label in batch])
    if family == "xlnet":  # a causal model needs no mask for padding on the right, and is faster without
        sep = ids == SHAPE.pieces
        inputs |= {"attention_mask": real.float(), "token_type_ids": (sep.cumsum(1) > sep).long()}
    elif task == "race":
        inputs |= {"labels": ids.masked_fill(real == 0, -100), "mc_token_ids": real.sum(1) - 1}
    if task == "race":
        inputs = {name: each.unflatten(0, (len(batch), -1)) for name, each in inputs.items()}
    return inputs | {"mc_labels" if "labels" in inputs else "labels": labels}


def race(setup: Setup, scratch: Path, family: str, task: str) -> Race:
    data, (batch, count) = Benchmark.read(task), WORK[task]
    tokenizer, examples = Tokenizer(prepared(scratch, SHAPE.pieces) / "tokenizer"), data.splits["train"]
    examples, encode = sample(examples, count, 1), join if family == "xlnet" else transform
    inputs = [encode(example, data.task.kind, tokenizer, SHAPE.length) for example in examples]
    labels, both = [int(example.label) for example in examples], PEERS[family, task] == "GPT2DoubleHeadsModel"
    config = Finetune(epochs=1, batch=batch, length=SHAPE.length, lr=1e-4, lm_weight=0.5 * both)
    model, size = SHAPE.model(family).model_copy(update={"memory": 0}), tokenizer.size + SPECIALS
    classifier = Classifier(build_model(model, size, 1), data.task, config.head_dropout, 1).to(setup.device)
    theirs = getattr(transformers, PEERS[family, task])(peer_config(model, size))
    arguments = transformers.TrainingArguments(
        output_dir=str(scratch / "trainer"),
        per_device_train_batch_size=batch,
        num_train_epochs=1,
        learning_rate=config.lr,
        weight_decay=config.weight_decay,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        remove_unused_columns=False,
        use_cpu=setup.device.type == "cpu",
        bf16=uses_bfloat16(setup.device, Compute()),
    )

    def ours(side: Side) -> None:
        with side.turn():
            fit(classifier, inputs, torch.tensor(labels, device=setup.device).float(), config, 1, Context())

    def peer(side: Side) -> None:
        collate, pairs = partial(_collate, family=family, task=task), list(zip(inputs, labels, strict=True))
        with redirect_stdout(StringIO()):
            trainer = BothHeads if both else transformers.Trainer
            trainer(theirs, arguments, collate, pairs, callbacks=[Timing(side)]).train()

    tokens = sum(len(sequence) for example in inputs for sequence in example.sequences)
    return Race(setup, f"Trainer, {PEERS[family, task]}", tokens).run(ours, peer)
