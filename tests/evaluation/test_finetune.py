"""Fine-tuning a causal model: its inputs, its loss, the transfer of weights, and the whole job."""

from random import Random

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import FinetuneConfig
from pipeline.data.tasks.examples import Example, write_examples
from pipeline.evaluation.finetuning.classifier import Classifier, transfer_weights
from pipeline.evaluation.finetuning.inputs import EncodedExample, encode_for_causal_model, truncate_longest_first
from pipeline.evaluation.finetuning.job import accumulate_gradients, finetune, predict, shuffled_batches
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from tests.helpers import MODELS, NOUNS, randomise

TASKS = catalogue().tasks


def random_classifier(task="sst2", family="gpt1", dropout=0.0):
    return randomise(Classifier(build_model(MODELS[family], 50, 0), TASKS[task], dropout, seed=0)).eval()


def random_input(*lengths):
    """Return an encoded example that has one random sequence of each of the lengths."""
    return EncodedExample([torch.randint(50, (length,)).tolist() for length in lengths], False)


def test_each_kind_of_task_gets_its_input_transformation(tokenizer):
    start, delimiter, end = range(tokenizer.size, tokenizer.size + 3)
    dog, river, old, ship = map(tokenizer.encode_words, ("the dog", "a river", "old", "green ship"))

    def sequences(kind, **fields):
        return encode_for_causal_model(Example("the dog ", 0, **fields), kind, tokenizer, 64).sequences

    assert sequences("classification") == [[start, *dog, end]]
    assert sequences("entailment", second="a river") == [[start, *dog, delimiter, *river, end]]
    assert sequences("similarity", second="a river") == [
        [start, *dog, delimiter, *river, end],
        [start, *river, delimiter, *dog, end],
    ]
    assert sequences("choice", second="a river", choices=("old", "green ship")) == [
        [start, *dog, *river, delimiter, *old, end],
        [start, *dog, *river, delimiter, *ship, end],
    ]


def test_truncation_keeps_the_question_the_answer_and_the_end_token(tokenizer):
    _, delimiter, end = range(tokenizer.size, tokenizer.size + 3)
    example = Example("the old dog " * 50, 0, "the law", ("ship", "the green garden"))
    encoded = encode_for_causal_model(example, "choice", tokenizer, 20)
    assert encoded.truncated
    assert encoded.length == 20
    passages = set()
    for sequence, choice in zip(encoded.sequences, example.choices, strict=True):
        ending = [*tokenizer.encode_words("the law"), delimiter, *tokenizer.encode_words(choice), end]
        assert sequence[-len(ending) :] == ending
        passages.add(tuple(sequence[: -len(ending)]))
    assert len(passages) == 1
    assert not encode_for_causal_model(example, "choice", tokenizer, 200).truncated


@pytest.mark.parametrize(
    ("lengths", "budget", "kept"),
    [([3, 4, 0], 7, [3, 4, 0]), ([30, 4, 0], 10, [6, 4, 0]), ([30, 20, 2], 12, [5, 5, 2]), ([9, 9, 9], 5, [1, 1, 1])],
)
def test_the_longest_parts_are_cut_first(lengths, budget, kept):
    assert truncate_longest_first(lengths, budget) == kept


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(("task", "num_sequences"), [("sst2", 1), ("mrpc", 2), ("race", 4)])
def test_padding_does_not_change_the_outputs_or_the_lm_loss(family, task, num_sequences):
    classifier = random_classifier(task, family)
    short = random_input(*[3] * num_sequences)
    long = random_input(*[20] * num_sequences)
    outputs, lm_losses = classifier([short], with_lm=True)
    padded_outputs, padded_lm_losses = classifier([long, short], with_lm=True)
    torch.testing.assert_close(outputs, padded_outputs[1:], atol=1e-5, rtol=0)
    torch.testing.assert_close(lm_losses, padded_lm_losses[1:], atol=1e-5, rtol=0)


def test_predictions_are_in_the_order_of_the_examples():
    classifier = random_classifier()
    inputs = [random_input(length) for length in (9, 3, 12, 5, 4)]
    expected = torch.cat([classifier([example])[0] for example in inputs])
    torch.testing.assert_close(predict(classifier, inputs, 2), expected)


def test_similarity_adds_the_features_of_both_orders():
    classifier = random_classifier("mrpc")
    example = random_input(6, 6)
    first_order, second_order = (classifier.model(torch.tensor([sequence]))[:, -1] for sequence in example.sequences)
    torch.testing.assert_close(classifier([example])[0], classifier.head(first_order + second_order))


def test_choices_of_an_example_share_one_dropout_mask():
    sequence = random_input(5).sequences[0]
    classifier = random_classifier("race", dropout=0.5).train()
    logits, _ = classifier([EncodedExample([sequence] * 4, False)] * 2)
    torch.testing.assert_close(logits, logits[:, :1].expand(2, 4))
    assert logits[0, 0] != logits[1, 0]


def test_loss_is_the_task_loss_plus_the_weighted_mean_lm_loss_of_the_sequences():
    classifier = random_classifier("story-cloze")
    example = random_input(4, 17)
    logits = []
    lm_losses = []
    for tokens in map(torch.tensor, example.sequences):
        states = classifier.model(tokens[None])[0]
        logits.append(classifier.head(states[-1]))
        lm_losses.append(F.cross_entropy(classifier.model.logits(states[:-1]), tokens[1:]))
    task_loss = F.cross_entropy(torch.cat(logits), torch.tensor(1))
    torch.testing.assert_close(classifier.loss([example], torch.ones(1), 0.5), task_loss + 0.5 * sum(lm_losses) / 2)
    torch.testing.assert_close(classifier.loss([example], torch.ones(1), 0), task_loss)


def test_gradient_accumulation_gives_the_gradient_of_the_whole_batch():
    batch = [random_input(11), random_input(101), random_input(30)]
    gradients = []
    for accumulate in (1, 2):  # With 2, the micro-batches hold two examples and one example.
        classifier = random_classifier()
        accumulate_gradients(
            classifier, batch, torch.tensor([0.0, 1, 1]), FinetuneConfig(batch=4, accumulate=accumulate)
        )
        gradients.append([parameter.grad for parameter in classifier.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("transfer", "copied_prefixes"),
    [("none", []), (0, ["embedding", "positions"]), (1, ["embedding", "positions", "layers.0"]), ("all", [""])],
)
def test_transfer_copies_the_lowest_layers_and_leaves_the_rest_fresh_and_trainable(transfer, copied_prefixes):
    pretrained = randomise(build_model(MODELS["gpt1"], 50, 1))
    model = transfer_weights(pretrained, transfer, seed=1)
    initial_weights = build_model(MODELS["gpt1"], 53, 1).state_dict()
    assert len(model.layers) == 2
    assert all(parameter.requires_grad for parameter in model.parameters())
    for name, tensor in pretrained.state_dict().items():
        expected = tensor if name.startswith(tuple(copied_prefixes)) else initial_weights[name][: len(tensor)]
        assert torch.equal(model.state_dict()[name][: len(tensor)], expected), name
    assert torch.equal(model.embedding.weight[50:], initial_weights["embedding.weight"][50:])


def test_seed_decides_the_order_of_the_batches():
    inputs = [random_input(3 + index % 7) for index in range(50)]

    def order(seed):
        return list(shuffled_batches(inputs, FinetuneConfig(batch=4, epochs=2), seed))

    assert order(1) == order(1)
    assert order(1) != order(2)
    assert len(order(1)) == 26
    first_epoch = order(1)[:13]
    assert sorted(index for batch in first_epoch for index in batch) == list(range(50))


def test_seed_decides_the_initial_head():
    def head_weight(seed):
        return Classifier(build_model(MODELS["gpt1"], 50, 0), TASKS["sst2"], 0, seed).head.weight

    assert torch.equal(head_weight(1), head_weight(1))
    assert not torch.equal(head_weight(1), head_weight(2))


def easy_example(task, rng):
    """Return an example whose label says whether, or in which choice, the word "brave" occurs."""
    label = rng.randrange(2)
    phrases = [f"{word} {rng.choice(NOUNS)}" for word in ("quiet", "brave")]
    if TASKS[task].kind == "choice":
        return Example(rng.choice(NOUNS), label, choices=tuple(phrases if label else phrases[::-1]))
    if TASKS[task].kind == "classification":
        return Example(phrases[label], label)
    return Example(rng.choice(NOUNS), 1 + 3 * label if TASKS[task].regression else label, phrases[label])


def run_finetuning(folder, prepared, tokenizer, task, seed=1, **changes):
    """Fine-tune an untrained GPT-1 on easy examples, and return its predictions."""
    rng = Random(0)
    if not folder.exists():
        save_weights(build_model(MODELS["gpt1"], tokenizer.size, 0), folder / "model.safetensors")
        (folder / "tokenizer").symlink_to(prepared / "tokenizer")
    for split, count in (("train", 160), ("test", 30)):
        write_examples([easy_example(task, rng) for _ in range(count)], folder / f"{split}.parquet")
    config = FinetuneConfig(**{"batch": 16, "epochs": 6, "lr": 1e-2} | changes)
    arguments = {"model": MODELS["gpt1"], "config": config, "task": TASKS[task], "seed": seed, "threads": 1}
    finetune(folder, JobContext(), **arguments, pretrained=folder, data=folder)
    return pd.read_parquet(folder / "predictions.parquet")


@pytest.mark.parametrize("task", ["sst2", "rte", "mrpc", "stsb", "story-cloze"])
def test_every_kind_of_task_is_learnt(tmp_path, prepared, tokenizer, task):
    table = run_finetuning(tmp_path / "job", prepared, tokenizer, task)
    assert (table.prediction - table.label).abs().max() < 0.5


def test_fine_tuning_is_reproducible_from_its_seed(tmp_path, prepared, tokenizer):
    first, repeat, other_seed = (
        run_finetuning(tmp_path / "job", prepared, tokenizer, "stsb", seed, epochs=1) for seed in (1, 1, 2)
    )
    assert first.equals(repeat)
    assert not first.equals(other_seed)


def test_diverged_fine_tuning_fails_with_advice(tmp_path, prepared, tokenizer):
    with pytest.raises(UserError, match=r"Lower finetune\.lr"):
        run_finetuning(tmp_path / "job", prepared, tokenizer, "sst2", lr=1e30)
