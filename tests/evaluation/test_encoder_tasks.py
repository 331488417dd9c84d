"""Classification, layer-wise learning rate decay and the cloze set, for XLNet and BERT."""

import math

import pandas as pd
import pytest
import torch

from pipeline.config.catalogue import catalogue
from pipeline.config.settings import FinetuneConfig
from pipeline.data.tasks.examples import Example, write_examples
from pipeline.evaluation.cloze.job import GapQuery, cloze, sample_gaps, score_gaps
from pipeline.evaluation.finetuning.classifier import Classifier, transfer_weights
from pipeline.evaluation.finetuning.inputs import EncodedExample, encode_for_encoder
from pipeline.evaluation.finetuning.job import fit, predict
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from tests.helpers import ENCODERS, made_up_text, randomise

TASKS = catalogue().tasks
SEP = 47  # In a vocabulary of 50, the last three ids are SEP, CLS and MASK.
CLS = 48
FAMILIES_AND_OBJECTIVES = [("xlnet", "permutation"), ("xlnet", "masked"), ("bert", "masked")]


def random_classifier(family, task="sst2", **changes):
    network = build_model(ENCODERS[family].model_copy(update=changes), 50, 0)
    return randomise(Classifier(network, TASKS[task], 0, 0)).eval()


def random_input(length, num_sequences=1):
    return EncodedExample(
        [[*torch.randint(SEP, (length - 2,)).tolist(), SEP, CLS] for _ in range(num_sequences)], False
    )


def test_inputs_end_with_cls_and_an_option_fills_the_blank_of_the_question(tokenizer):
    sep = tokenizer.size
    cls = tokenizer.size + 1
    encode = tokenizer.encode_words

    def sequences(kind, **fields):
        encoded = encode_for_encoder(Example("the dog", 0, **fields), kind, tokenizer, 64)
        assert not encoded.truncated
        return encoded.sequences

    def pair(second_text):
        return [*encode("the dog"), sep, *encode(second_text), sep, cls]

    assert sequences("classification") == [[*encode("the dog"), sep, cls]]
    assert sequences("entailment", second="a river") == [pair("a river")]
    assert sequences("similarity", second="a river") == [pair("a river")]
    assert sequences("choice", second="who?", choices=("old", "ship")) == [pair("who? old"), pair("who? ship")]
    assert sequences("choice", second="the __ law", choices=("old", r"\1")) == [
        pair("the old law"),
        pair(r"the \1 law"),
    ]


def test_truncation_cuts_the_end_of_the_passage_and_the_start_of_the_question(tokenizer):
    example = Example("river " + "dog " * 50, 0, "law " * 50, ("ship", "garden"))
    encoded = encode_for_encoder(example, "choice", tokenizer, 20)
    for sequence, option in zip(encoded.sequences, example.choices, strict=True):
        assert sequence[:7] == tokenizer.encode_words(example.first)[:7]
        assert sequence[8:-2] == tokenizer.encode_words(f"{example.second}{option}")[-10:]
    for kind in ("choice", "entailment", "classification"):
        encoded = encode_for_encoder(example, kind, tokenizer, 20)
        assert encoded.truncated
        assert encoded.length == 20


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize(("task", "num_sequences"), [("sst2", 1), ("race", 4)])
@pytest.mark.parametrize("summary", ["last", "mean"])
def test_padding_does_not_change_the_class_logits(family, task, num_sequences, summary):
    classifier = random_classifier(family, task)
    classifier.summary = summary
    short = random_input(3, num_sequences)
    long = random_input(20, num_sequences)
    states = classifier.model(torch.tensor(short.sequences))
    expected = classifier.head(classifier.model.pooler(states[:, -1] if summary == "last" else states.mean(1)))
    alone, _ = classifier([short])
    padded, _ = classifier([long, short])
    torch.testing.assert_close(alone, expected.view(1, -1), atol=1e-5, rtol=0)
    torch.testing.assert_close(alone, padded[1:], atol=1e-5, rtol=0)


def test_predictions_do_not_depend_on_batching_even_if_pretraining_used_a_memory():
    classifier = random_classifier("xlnet", memory=8)
    inputs = [random_input(9) for _ in range(5)]
    outputs = predict(classifier, inputs, 2)
    torch.testing.assert_close(outputs, predict(classifier, inputs[::-1], 2).flip(0), atol=1e-6, rtol=0)
    torch.testing.assert_close(outputs, predict(random_classifier("xlnet"), inputs, 5), atol=1e-6, rtol=0)


def test_layer_decay_gives_each_layer_its_learning_rate():
    """Adam's first update is as large as the learning rate, so scaling the gradients instead would fail this test."""
    classifier = random_classifier("xlnet")
    initial_weights = {name: tensor.clone() for name, tensor in classifier.state_dict().items()}
    config = FinetuneConfig(epochs=1, lr=0.01, warmup=0, weight_decay=0, layer_decay=0.5, lm_weight=0)
    fit(classifier, [random_input(9), random_input(6)], torch.tensor([0.0, 1]), config, 1, JobContext())
    expected_updates = {
        "model.embedding.weight": 0.0025,
        "model.layers.0.up.weight": 0.005,
        "model.layers.1.up.weight": 0.01,
        "model.pooler.0.weight": 0.01,
        "head.weight": 0.01,
        "model.query": 0,  # Fine-tuning does not use the query stream.
    }
    weights = classifier.state_dict()
    updates = {name: float((weights[name] - initial_weights[name]).abs().max()) for name in expected_updates}
    assert updates == pytest.approx(expected_updates, rel=1e-2)


@pytest.mark.parametrize("family", ENCODERS)
def test_an_encoder_keeps_its_pretrained_special_tokens(family):
    pretrained = randomise(build_model(ENCODERS[family], 50, 1))
    torch.testing.assert_close(
        transfer_weights(pretrained, "all", 2).state_dict(), pretrained.state_dict(), atol=0, rtol=0
    )


@pytest.mark.parametrize(("family", "objective"), FAMILIES_AND_OBJECTIVES)
def test_gap_prediction_sees_every_token_outside_the_gap_and_none_inside(family, objective):
    model = randomise(build_model(ENCODERS[family], 50, 0))
    text = list(range(8))

    def probability(replacements):
        """Return the probability of the token at position 3, in a batch with a longer text."""
        tokens = [replacements.get(position, token) for position, token in enumerate(text)]
        loss, _ = score_gaps(model, objective, [GapQuery(tokens, 3, 6), GapQuery(text * 2, 0, 1)])[0]
        return math.exp(-loss)

    unseen_positions = [position for position in range(8) if probability({position: 20}) == probability({})]
    assert unseen_positions == [4, 5]
    # The special tokens have the rest of the probability. A model that saw the target could sum to more than 1.
    assert 0.8 < sum(probability({3: token}) for token in range(SEP)) < 1
    unpadded_loss, _ = score_gaps(model, objective, [GapQuery(text, 3, 6)])[0]
    assert math.exp(-unpadded_loss) == pytest.approx(probability({}), rel=1e-5)


@pytest.mark.parametrize(("family", "objective"), FAMILIES_AND_OBJECTIVES)
def test_cloze_loss_of_a_unigram_model_is_the_mean_over_the_gaps(prepared, tokenizer, tmp_path, family, objective):
    model = build_model(ENCODERS[family], tokenizer.size + 3, 0)
    model.embedding.weight.data.zero_()
    model.output_bias.data = torch.linspace(0, 5, tokenizer.size + 3)
    save_weights(model, tmp_path / "model.safetensors")
    (tmp_path / "tokenizer").symlink_to(prepared / "tokenizer")
    examples = [Example(made_up_text(n, 1), 0, subset=["token", "span"][n % 2]) for n in range(6)]
    write_examples(examples, tmp_path / "test.parquet")
    arguments = {"transfer": "all", "length": 100, "seed": 1, "threads": 1, "pretrained": tmp_path, "data": tmp_path}
    cloze(tmp_path, JobContext(), model=ENCODERS[family], objective=objective, **arguments)
    unigram_losses = -model.output_bias.data.log_softmax(0)
    expected = []
    for example in examples:
        text = tokenizer.encode_words(example.first)
        gaps = sample_gaps(example, len(text))
        assert all((len(gap) == 1) == (example.subset == "token") for gap in gaps)
        expected.append(float(unigram_losses[[text[position] for gap in gaps for position in gap]].mean()))
    assert pd.read_parquet(tmp_path / "predictions.parquet").loss.tolist() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("family", "objective"), FAMILIES_AND_OBJECTIVES)
def test_cloze_gives_each_passage_the_row_that_it_gets_alone(prepared, tokenizer, tmp_path, family, objective):
    save_weights(randomise(build_model(ENCODERS[family], tokenizer.size + 3, 0)), tmp_path / "model.safetensors")
    (tmp_path / "tokenizer").symlink_to(prepared / "tokenizer")
    arguments = {"transfer": "all", "length": 40, "seed": 1, "threads": 1, "pretrained": tmp_path, "data": tmp_path}

    def table_of(examples):
        write_examples(examples, tmp_path / "test.parquet")
        cloze(tmp_path, JobContext(), model=ENCODERS[family], objective=objective, **arguments)
        return pd.read_parquet(tmp_path / "predictions.parquet")

    examples = [Example(made_up_text(n, sentences), 0, subset="span") for n, sentences in enumerate([4, 1, 2, 3, 1])]
    together = table_of(examples)
    assert together.truncated[0] and not together.truncated[1]  # so the passages are not in the order of their lengths
    alone = pd.concat([table_of([example]) for example in examples], ignore_index=True)
    pd.testing.assert_frame_equal(together, alone, rtol=1e-4)
