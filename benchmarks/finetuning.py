"""Times an epoch of our real fine-tuning loop against transformers' Trainer, which also groups by length."""

from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from transformers.trainer_pt_utils import LengthGroupedSampler

from benchmarks.shapes import prepare_corpus
from benchmarks.timing import Comparison, Setup, Stopwatch
from pipeline.config.settings import ComputeConfig, FinetuneConfig
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.tasks.examples import sample
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.doctor.peer import peer_config
from pipeline.doctor.shapes import Shape
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample, encode_for_causal_model, encode_for_encoder
from pipeline.evaluation.finetuning.job import fit
from pipeline.hf.benchmark import Benchmark
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.training.devices import precision_name

SHAPE = Shape(dropout=0.1, length=512)
BATCH_SIZE = {"sst2": 32, "race": 4}
EXAMPLES_PER_REPEAT = {"sst2": 320, "race": 8}
PEER_CLASSES = {
    ("gpt2", "sst2"): "GPT2ForSequenceClassification",
    # This class always computes the language model's logits, so both sides use that loss.
    ("gpt2", "race"): "GPT2DoubleHeadsModel",
    ("xlnet", "sst2"): "XLNetForSequenceClassification",
    ("xlnet", "race"): "XLNetForMultipleChoice",
}


class GroupingTrainer(transformers.Trainer):
    """A Trainer with the sampler of `group_by_length`, which cannot find the lengths of our examples by itself."""

    def _get_train_sampler(self, train_dataset: Any = None) -> LengthGroupedSampler:
        lengths = [example.length for example, _ in train_dataset]
        return LengthGroupedSampler(self.args.train_batch_size, lengths=lengths)


class DoubleHeadsTrainer(GroupingTrainer):
    """A Trainer whose loss is GPT-1's: that of the task, plus half that of the language model."""

    def compute_loss(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        output = model(**inputs)
        return output.mc_loss + 0.5 * output.loss


class TimingCallback(transformers.TrainerCallback):
    """Times only the training loop, and not the Trainer's start-up."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.stopwatch.start()

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        self.stopwatch.stop()


def _collate(batch: list[tuple[EncodedExample, int]], family: str, task: str) -> dict[str, torch.Tensor]:
    """Pad a batch of examples and labels into the arguments of the peer's forward pass."""
    sequences = [torch.tensor(sequence) for example, _ in batch for sequence in example.sequences]
    pad = partial(pad_sequence, batch_first=True, padding_side="left" if family == "xlnet" else "right")
    input_ids = pad(sequences)
    attention_mask = pad([torch.ones_like(sequence) for sequence in sequences])
    inputs = {"input_ids": input_ids}
    label_key = "labels"
    if family == "xlnet":  # GPT-2 gets no mask: it needs none for padding on the right, and is faster without
        is_sep = input_ids == SHAPE.vocabulary
        inputs["attention_mask"] = attention_mask.float()
        inputs["token_type_ids"] = (is_sep.cumsum(1) > is_sep).long()
    elif task == "race":
        inputs["labels"] = input_ids.masked_fill(attention_mask == 0, -100)
        inputs["mc_token_ids"] = attention_mask.sum(1) - 1
        label_key = "mc_labels"
    if task == "race":  # the peer wants an axis for the choices
        inputs = {name: tensor.unflatten(0, (len(batch), -1)) for name, tensor in inputs.items()}
    inputs[label_key] = torch.tensor([label for _, label in batch])
    return inputs


def compare(setup: Setup, scratch: Path, family: str, task: str) -> Comparison:
    data = Benchmark.read(task)
    tokenizer = Tokenizer(prepare_corpus(scratch, SHAPE.vocabulary) / "tokenizer")
    examples = sample(data.splits["train"], EXAMPLES_PER_REPEAT[task], 1)
    encode = encode_for_encoder if family == "xlnet" else encode_for_causal_model
    inputs = [encode(example, data.task.kind, tokenizer, SHAPE.length) for example in examples]
    labels = [int(example.label) for example in examples]

    peer_class = PEER_CLASSES[family, task]
    has_lm_loss = peer_class == "GPT2DoubleHeadsModel"
    lm_weight = 0.5 if has_lm_loss else 0.0
    config = FinetuneConfig(epochs=1, batch=BATCH_SIZE[task], length=SHAPE.length, lr=1e-4, lm_weight=lm_weight)
    model_config = SHAPE.model_config(family).model_copy(update={"memory": 0})
    vocabulary = tokenizer.size + NUM_SPECIAL_TOKENS
    model = build_model(model_config, vocabulary, 1)
    classifier = Classifier(model, data.task, config.head_dropout, 1).to(setup.device)
    peer_model = getattr(transformers, peer_class)(peer_config(model_config, vocabulary))
    arguments = transformers.TrainingArguments(
        output_dir=str(scratch / "trainer"),
        per_device_train_batch_size=config.batch,
        num_train_epochs=1,
        learning_rate=config.lr,
        weight_decay=config.weight_decay,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
        remove_unused_columns=False,
        use_cpu=setup.device.type == "cpu",
        bf16=precision_name(setup.device, ComputeConfig()) == "bfloat16",
        fp16=precision_name(setup.device, ComputeConfig()) == "float16",
    )

    def run_ours(stopwatch: Stopwatch) -> None:
        with stopwatch.repeat():
            fit(classifier, inputs, torch.tensor(labels, device=setup.device).float(), config, 1, JobContext())

    def run_peer(stopwatch: Stopwatch) -> None:
        trainer_class = DoubleHeadsTrainer if has_lm_loss else GroupingTrainer
        collate = partial(_collate, family=family, task=task)
        dataset = list(zip(inputs, labels, strict=True))
        with redirect_stdout(StringIO()):
            trainer_class(peer_model, arguments, collate, dataset, callbacks=[TimingCallback(stopwatch)]).train()

    tokens = sum(len(sequence) for example in inputs for sequence in example.sequences)
    return Comparison(setup, f"Trainer, {peer_class}", tokens).run(run_ours, run_peer)
