from random import Random

import pandas as pd
import pytest
import torch
import torch.nn.functional as F

from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Finetune
from pipeline.data.examples import Example, write_examples
from pipeline.evaluation.classifier import Classifier, transferred
from pipeline.evaluation.finetune import backward, batches, finetune, predict
from pipeline.evaluation.inputs import Encoded, share_out, transform
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from pipeline.training.jobs import Context
from tests.helpers import MODELS, NOUNS, randomise

TASKS = catalogue().tasks


def classifier(task="sst2", family="gpt1", dropout=0.0):
    return randomise(Classifier(build_model(MODELS[family], 50, 0), TASKS[task], dropout, seed=0)).eval()


def encoded(*lengths):
    return Encoded([torch.randint(50, (length,)).tolist() for length in lengths], False)


def test_the_four_input_transformations(tokenizer):
    s, d, e = range(tokenizer.size, tokenizer.size + 3)
    a, b, x, y = (tokenizer.encode_words(text) for text in ("the dog", "a river", "old", "green ship"))

    def sequences(kind, **fields):
        return transform(Example("the dog ", 0, **fields), kind, tokenizer, 64).sequences

    assert sequences("classification") == [[s, *a, e]]
    assert sequences("entailment", second="a river") == [[s, *a, d, *b, e]]
    assert sequences("similarity", second="a river") == [[s, *a, d, *b, e], [s, *b, d, *a, e]]
    assert sequences("choice", second="a river", choices=("old", "green ship")) == [
        [s, *a, *b, d, *x, e],
        [s, *a, *b, d, *y, e],
    ]


def test_cutting_keeps_the_question_the_answer_and_the_end_token(tokenizer):
    example = Example("the old dog " * 50, 0, "the law", ("ship", "the green garden"))
    cut = transform(example, "choice", tokenizer, 20)
    assert cut.truncated and cut.length == 20
    contexts = set()
    for sequence, choice in zip(cut.sequences, example.choices, strict=True):
        tail = [*tokenizer.encode_words("the law"), tokenizer.size + 1, *tokenizer.encode_words(choice)]
        assert sequence[-len(tail) - 1 :] == [*tail, tokenizer.size + 2]
        contexts.add(tuple(sequence[: -len(tail) - 1]))
    assert len(contexts) == 1
    assert not transform(example, "choice", tokenizer, 200).truncated


@pytest.mark.parametrize(
    ("sizes", "room", "kept"),
    [([3, 4, 0], 7, [3, 4, 0]), ([30, 4, 0], 10, [6, 4, 0]), ([30, 20, 2], 12, [5, 5, 2]), ([9, 9, 9], 5, [1, 1, 1])],
)
def test_the_longest_parts_are_cut_first(sizes, room, kept):
    assert share_out(sizes, room) == kept


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(("task", "count"), [("sst2", 1), ("mrpc", 2), ("race", 4)])
def test_padding_moves_no_output_and_no_loss(family, task, count):
    model, short, long = classifier(task, family), encoded(*[3] * count), encoded(*[20] * count)
    alone, together = model([short], with_lm=True), model([long, short], with_lm=True)
    torch.testing.assert_close(alone, tuple(part[1:] for part in together), atol=1e-5, rtol=0)


def test_predictions_come_back_in_the_examples_order():
    model, inputs = classifier(), [encoded(length) for length in (9, 3, 12, 5, 4)]
    torch.testing.assert_close(predict(model, inputs, 2), torch.cat([model([each])[0] for each in inputs]))


def test_similarity_adds_the_features_of_both_orders():
    model, example = classifier("mrpc"), encoded(6, 6)
    one, other = (model.model(torch.tensor([sequence]))[:, -1] for sequence in example.sequences)
    torch.testing.assert_close(model([example])[0], model.head(one + other))


def test_choices_share_one_dropout_mask():
    sequence = encoded(5).sequences[0]
    scores = classifier("race", dropout=0.5).train()([Encoded([sequence] * 4, False)] * 2)[0]
    torch.testing.assert_close(scores, scores[:, :1].expand(2, 4))
    assert scores[0, 0] != scores[1, 0]


def test_the_loss_is_the_tasks_plus_half_the_mean_of_each_sequences_mean():
    model, example = classifier("story-cloze"), encoded(4, 17)
    tokens = [torch.tensor(sequence) for sequence in example.sequences]
    states = [model.model(sequence[None])[0] for sequence in tokens]
    task = F.cross_entropy(torch.cat([model.head(state[-1]) for state in states]), torch.tensor(1))
    lm = [F.cross_entropy(model.model.logits(s[:-1]), t[1:]) for s, t in zip(states, tokens, strict=True)]
    torch.testing.assert_close(model.loss([example], torch.ones(1), 0.5), task + 0.5 * sum(lm) / 2)
    torch.testing.assert_close(model.loss([example], torch.ones(1), 0), task)


def test_accumulation_gives_the_whole_batchs_gradient():
    batch, gradients = [encoded(11), encoded(101), encoded(30)], []
    for accumulate in (1, 2):  # the second makes pieces of two examples and of one
        model = classifier()
        backward(model, batch, torch.tensor([0.0, 1, 1]), Finetune(batch=4, accumulate=accumulate))
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("transfer", "copied"),
    [("none", []), (0, ["embedding", "positions"]), (1, ["embedding", "positions", "layers.0"]), ("all", [""])],
)
def test_transfer_copies_the_lowest_layers_and_leaves_the_rest_fresh_and_trainable(transfer, copied):
    pretrained = randomise(build_model(MODELS["gpt1"], 50, 1))
    model, fresh = transferred(pretrained, transfer, seed=1), build_model(MODELS["gpt1"], 53, 1).state_dict()
    assert len(model.layers) == 2 and all(parameter.requires_grad for parameter in model.parameters())
    for name, old in pretrained.state_dict().items():
        expected = old if name.startswith(tuple(copied)) else fresh[name][: len(old)]
        assert torch.equal(model.state_dict()[name][: len(old)], expected), name
    assert torch.equal(model.embedding.weight[50:], fresh["embedding.weight"][50:])


def test_the_seed_decides_the_head_and_the_order():
    inputs, config = [encoded(3 + n % 7) for n in range(50)], Finetune(batch=4, epochs=2)
    orders = [list(batches(inputs, config, seed)) for seed in (1, 1, 2)]
    assert orders[0] == orders[1] != orders[2] and len(orders[0]) == 26
    assert sorted(row for batch in orders[0][:13] for row in batch) == list(range(50))
    heads = [Classifier(build_model(MODELS["gpt1"], 50, 0), TASKS["sst2"], 0, seed).head.weight for seed in (1, 1, 2)]
    assert torch.equal(heads[0], heads[1]) and not torch.equal(heads[0], heads[2])


def easy_example(task, rng):
    """The answer is whether, or where, the word "brave" stands."""
    label, words = rng.randrange(2), [f"{word} {rng.choice(NOUNS)}" for word in ("quiet", "brave")]
    if TASKS[task].kind == "choice":
        return Example(rng.choice(NOUNS), label, choices=tuple(words if label else words[::-1]))
    if TASKS[task].kind == "classification":
        return Example(words[label], label)
    return Example(rng.choice(NOUNS), 1 + 3 * label if TASKS[task].regression else label, words[label])


def run(folder, prepared, tokenizer, task, seed=1, **changes):
    rng = Random(0)
    if not folder.exists():
        save_weights(build_model(MODELS["gpt1"], tokenizer.size, 0), folder / "model.safetensors")
        (folder / "tokenizer").symlink_to(prepared / "tokenizer")
    for split, count in (("train", 160), ("test", 30)):
        write_examples([easy_example(task, rng) for _ in range(count)], folder / f"{split}.parquet")
    config = Finetune(**{"batch": 16, "epochs": 6, "lr": 1e-2} | changes)
    arguments = {"model": MODELS["gpt1"], "config": config, "task": TASKS[task], "seed": seed, "threads": 1}
    finetune(folder, Context(), **arguments, pretrained=folder, data=folder)
    return pd.read_parquet(folder / "predictions.parquet")


@pytest.mark.parametrize("task", ["sst2", "rte", "mrpc", "stsb", "story-cloze"])
def test_every_kind_of_task_is_learnt(tmp_path, prepared, tokenizer, task):
    table = run(tmp_path / "job", prepared, tokenizer, task)
    assert (table.prediction - table.label).abs().max() < 0.5


def test_fine_tuning_repeats_with_its_seed(tmp_path, prepared, tokenizer):
    a, b, c = (run(tmp_path / "job", prepared, tokenizer, "stsb", seed, epochs=1) for seed in (1, 1, 2))
    assert a.equals(b) and not a.equals(c)


def test_a_diverged_fine_tuning_fails(tmp_path, prepared, tokenizer):
    with pytest.raises(UserError, match=r"Lower finetune\.lr"):
        run(tmp_path / "job", prepared, tokenizer, "sst2", lr=1e30)
