"""Classification, layer-wise rates and the cloze set, for the models that read both ways."""

import math

import pandas as pd
import pytest
import torch

from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Finetune
from pipeline.data.examples import Example, write_examples
from pipeline.evaluation.classifier import Classifier, transferred
from pipeline.evaluation.cloze import cloze, gaps_of, score_gaps
from pipeline.evaluation.finetune import fit, predict
from pipeline.evaluation.inputs import Encoded, join
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from pipeline.training.jobs import Context
from tests.helpers import ENCODERS, made_up_text, randomise

TASKS, SEP, CLS = catalogue().tasks, 47, 48
ROWS = [("xlnet", "permutation"), ("xlnet", "masked"), ("bert", "masked")]


def classifier(family, task="sst2", **changes):
    return randomise(
        Classifier(build_model(ENCODERS[family].model_copy(update=changes), 50, 0), TASKS[task], 0, 0)
    ).eval()


def encoded(length, count=1):
    return Encoded([[*torch.randint(SEP, (length - 2,)).tolist(), SEP, CLS] for _ in range(count)], False)


def test_the_inputs_end_with_cls_and_an_option_fills_the_questions_blank(tokenizer):
    sep, cls, words = tokenizer.size, tokenizer.size + 1, tokenizer.encode_words

    def seconds(kind, **fields):
        found = join(Example("the dog", 0, **fields), kind, tokenizer, 64)
        assert not found.truncated
        return found.sequences

    def pair(text):
        return [*words("the dog"), sep, *words(text), sep, cls]

    assert seconds("classification") == [[*words("the dog"), sep, cls]]
    assert seconds("entailment", second="a river") == seconds("similarity", second="a river") == [pair("a river")]
    assert seconds("choice", second="who?", choices=("old", "ship")) == [pair("who? old"), pair("who? ship")]
    assert seconds("choice", second="the __ law", choices=("old", r"\1")) == [pair("the old law"), pair(r"the \1 law")]


def test_the_passage_loses_its_end_and_the_question_its_start(tokenizer):
    example = Example("river " + "dog " * 50, 0, "law " * 50, ("ship", "garden"))
    cut, words = join(example, "choice", tokenizer, 20), tokenizer.encode_words
    for sequence, option in zip(cut.sequences, example.choices, strict=True):
        assert sequence[:7] == words(example.first)[:7] and sequence[8:-2] == words(f"{example.second}{option}")[-10:]
    for kind in ("choice", "entailment", "classification"):
        cut = join(example, kind, tokenizer, 20)
        assert cut.truncated and cut.length == 20


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize(("task", "count"), [("sst2", 1), ("race", 4)])
@pytest.mark.parametrize("summary", ["last", "mean"])
def test_padding_moves_no_class_logit(family, task, count, summary):
    model, short, long = classifier(family, task), encoded(3, count), encoded(20, count)
    model.summary, states = summary, model.model(torch.tensor(short.sequences))
    expected = model.head(model.model.pooler(states[:, -1] if summary == "last" else states.mean(1)))
    torch.testing.assert_close(model([short])[0], expected.view(1, -1), atol=1e-5, rtol=0)
    torch.testing.assert_close(model([short])[0], model([long, short])[0][1:], atol=1e-5, rtol=0)


def test_a_short_last_batch_and_the_order_of_examples_change_nothing_though_pretraining_had_a_memory():
    model, inputs = classifier("xlnet", memory=8), [encoded(9) for _ in range(5)]
    torch.testing.assert_close(predict(model, inputs, 2), predict(model, inputs[::-1], 2).flip(0), atol=1e-6, rtol=0)
    torch.testing.assert_close(predict(model, inputs, 2), predict(classifier("xlnet"), inputs, 5), atol=1e-6, rtol=0)


def test_each_layer_moves_at_its_own_rate():
    """Adam's first step is the rate itself, so a factor on the gradient would not show."""
    model = classifier("xlnet")
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    config = Finetune(epochs=1, lr=0.01, warmup=0, weight_decay=0, layer_decay=0.5, lm_weight=0)
    fit(model, [encoded(9), encoded(6)], torch.tensor([0.0, 1]), config, 1, Context())
    moved = {name: float((tensor - before[name]).abs().max()) for name, tensor in model.state_dict().items()}
    rates = {"model.embedding.weight": 0.0025, "model.layers.0.up.weight": 0.005, "model.layers.1.up.weight": 0.01}
    rates |= {"model.pooler.0.weight": 0.01, "head.weight": 0.01, "model.query": 0}
    assert {name: moved[name] for name in rates} == pytest.approx(rates, rel=1e-2)


@pytest.mark.parametrize("family", ENCODERS)
def test_an_encoder_keeps_its_pretrained_special_tokens(family):
    pretrained = randomise(build_model(ENCODERS[family], 50, 1))
    torch.testing.assert_close(transferred(pretrained, "all", 2).state_dict(), pretrained.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(("family", "objective"), ROWS)
def test_a_gap_is_scored_from_all_that_is_outside_it_and_nothing_inside(family, objective):
    model, text = randomise(build_model(ENCODERS[family], 50, 0)), list(range(8))

    def probability(changes):
        asked = [changes.get(place, token) for place, token in enumerate(text)]
        return math.exp(-score_gaps(model, objective, [(asked, 3, 6), (text * 2, 0, 1)])[0][0])

    assert [place for place in range(8) if probability({place: 20}) == probability({})] == [4, 5]
    total = sum(probability({3: token}) for token in range(SEP))
    assert 0.8 < total < 1  # the rest is the special tokens'; a model that saw the token could go above 1
    alone = math.exp(-score_gaps(model, objective, [(text, 3, 6)])[0][0])
    assert alone == pytest.approx(probability({}), rel=1e-5)


@pytest.mark.parametrize(("family", "objective"), ROWS)
def test_a_model_that_knows_only_frequencies_scores_them_on_the_same_gaps(
    prepared, tokenizer, tmp_path, family, objective
):
    model = build_model(ENCODERS[family], tokenizer.size + 3, 0)
    model.embedding.weight.data.zero_()
    model.output_bias.data = torch.linspace(0, 5, tokenizer.size + 3)
    save_weights(model, tmp_path / "model.safetensors")
    (tmp_path / "tokenizer").symlink_to(prepared / "tokenizer")
    examples = [Example(made_up_text(n, 1), 0, subset=["token", "span"][n % 2]) for n in range(6)]
    write_examples(examples, tmp_path / "test.parquet")
    arguments = {"transfer": "all", "length": 100, "seed": 1, "threads": 1, "pretrained": tmp_path, "data": tmp_path}
    cloze(tmp_path, Context(), model=ENCODERS[family], objective=objective, **arguments)
    nats, expected = -model.output_bias.data.log_softmax(0), []
    for example in examples:
        text = tokenizer.encode_words(example.first)
        gaps = gaps_of(example, len(text))
        assert all((len(gap) == 1) == (example.subset == "token") for gap in gaps)
        expected.append(float(nats[[text[place] for gap in gaps for place in gap]].mean()))
    assert pd.read_parquet(tmp_path / "predictions.parquet").loss.tolist() == pytest.approx(expected, rel=1e-5)
