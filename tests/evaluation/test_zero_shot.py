import pytest
import torch

from pipeline.data.examples import Example
from pipeline.evaluation import zero_shot
from pipeline.evaluation.scoring import Score, score_continuations
from pipeline.models.base import build_model
from tests.helpers import MODELS, randomise


@pytest.mark.parametrize("family", MODELS)
def test_batched_scores_equal_one_token_at_a_time(tokenizer, family):
    model, length = randomise(build_model(MODELS[family], tokenizer.size, 0)).eval(), 8
    requests = [("the old dog", "follows the law"), ("", "the ship"), ("the green city " * 9, "pays"), ("the", "")]
    scores = score_continuations(model, tokenizer, requests, length)
    for (context, continuation), score in zip(requests, scores, strict=True):
        after = tokenizer.encode_words(continuation)
        window = ((tokenizer.encode_words(context) or [tokenizer.end_of_text]) + after)[-length - 1 :]
        expected = sum(
            model.logits(model(torch.tensor([window[:n]])))[0, -1].log_softmax(0)[window[n]].item()
            for n in range(len(window) - len(after), len(window))
        )
        assert (score.log_probability, score.tokens) == (pytest.approx(expected, abs=1e-4), len(after))
    assert [score.truncated for score in scores] == [False, False, True, False]


def test_a_text_longer_than_the_window_is_scored_as_far_as_it_fits(tokenizer):
    model = build_model(MODELS["gpt1"], tokenizer.size, 0).eval()
    (score,) = score_continuations(model, tokenizer, [("", "the old dog " * 99)], length=128)
    assert (score.tokens, score.truncated) == (128, True)


def scorer(table):
    """Stands in for a model: each (context, continuation) has the given log-probability and token count."""
    return lambda requests: [Score([total / max(1, n)] * n, False) for total, n in map(table.get, requests)]


def predictions(heuristic, table, test, train=()):
    return [prediction for prediction, _ in heuristic(scorer(table), test, list(train))]


def test_the_acceptability_threshold_is_set_on_the_training_split_alone():
    means = {"a": -5, "b": -4, "c": -3, "d": -2, "x": -9, "y": -8, "z": -2.5}
    table = {("", text): (mean * (n + 1), n + 1) for n, (text, mean) in enumerate(means.items())}
    train = [Example(text, label) for text, label in zip("abcd", [0, 0, 1, 1], strict=True)]
    test = [Example(text, label) for text, label in zip("xyz", [0, 1, 1], strict=True)]
    assert predictions(zero_shot.acceptability, table, test, train) == [0, 0, 1]


def test_sentiment_compares_whole_cue_words_after_very():
    table = {("fine . very", "positive"): (-3, 1), ("fine . very", "negative"): (-4, 4)}
    assert predictions(zero_shot.sentiment, table, [Example("fine . ", 1)]) == [1]


def test_an_answer_wins_by_its_mean_not_its_sum():
    table = {("P Q", "short"): (-3, 1), ("P Q", "long"): (-8, 4), ("P Q", ""): (0, 0)}
    assert predictions(zero_shot.answer, table, [Example("P", 1, "Q", ("short", "long", ""))]) == [1]


def test_winograd_scores_what_follows_the_substituted_referent():
    table = {("A hit B as A", " fell."): (-6, 2), ("A hit B as B", " fell."): (-4, 2)}
    assert predictions(zero_shot.winograd, table, [Example("A hit B as ", 1, " fell.", ("A", "B"))]) == [1]
