"""Scoring continuations, and the four zero-shot heuristics of GPT-1 that are built on it."""

import pytest
import torch

from pipeline.data.tasks.examples import Example
from pipeline.evaluation.inference.scoring import ContinuationScore, score_continuations
from pipeline.evaluation.zero_shot import job as zero_shot
from pipeline.models.base import build_model
from tests.helpers import MODELS, randomise


@pytest.mark.parametrize("family", MODELS)
def test_batched_scores_equal_scoring_one_token_at_a_time(tokenizer, family):
    model = randomise(build_model(MODELS[family], tokenizer.size, 0)).eval()
    length = 8
    requests = [("the old dog", " follows the law"), ("", " the ship"), ("the green city " * 9, " pays"), ("the", "")]
    scores = score_continuations(model, tokenizer, requests, length)
    for (context, continuation), score in zip(requests, scores, strict=True):
        targets = tokenizer.encode_words(continuation)
        window = ((tokenizer.encode_words(context) or [tokenizer.end_of_text]) + targets)[-length - 1 :]
        expected = sum(
            model.logits(model(torch.tensor([window[:position]])))[0, -1].log_softmax(0)[window[position]].item()
            for position in range(len(window) - len(targets), len(window))
        )
        assert score.log_probability == pytest.approx(expected, abs=1e-4)
        assert score.num_tokens == len(targets)
    assert [score.truncated for score in scores] == [False, False, True, False]


def test_a_text_longer_than_the_window_is_scored_as_far_as_it_fits(tokenizer):
    model = build_model(MODELS["gpt1"], tokenizer.size, 0).eval()
    (score,) = score_continuations(model, tokenizer, [("", " the old dog" * 99)], length=128)
    assert score.num_tokens == 128
    assert score.truncated


def test_no_space_is_added_before_a_continuation_that_is_punctuation(tokenizer):
    model = randomise(build_model(MODELS["gpt1"], tokenizer.size, 0)).eval()
    period, word_and_period, word = score_continuations(
        model, tokenizer, [("the dog", "."), ("the", " dog."), ("the", " dog")], 16
    )
    assert period.log_probability == pytest.approx(word_and_period.log_probability - word.log_probability, abs=1e-4)


def predictions(heuristic, scores, test, train=()):
    """Apply a heuristic to a fake model. `scores` maps each request to its log-probability and its number of tokens."""

    def fake_score(request):
        log_probability, num_tokens = scores[request]
        return ContinuationScore([log_probability / num_tokens for _ in range(num_tokens)], truncated=False)

    def fake_scorer(requests):
        return [fake_score(request) for request in requests]

    return [label for label, _ in heuristic(fake_scorer, test, list(train))]


def test_the_acceptability_threshold_is_set_on_the_training_split_alone():
    means = {"a": -5, "b": -4, "c": -3, "d": -2, "x": -9, "y": -8, "z": -2.5}
    scores = {("", f" {text}"): (mean * length, length) for length, (text, mean) in enumerate(means.items(), 1)}
    train = [Example(text, label) for text, label in zip("abcd", [0, 0, 1, 1], strict=True)]
    test = [Example(text, label) for text, label in zip("xyz", [0, 1, 1], strict=True)]
    assert predictions(zero_shot.predict_acceptability, scores, test, train) == [0, 0, 1]


def test_sentiment_compares_whole_cue_words_after_very():
    scores = {("fine . very", " positive"): (-3, 1), ("fine . very", " negative"): (-4, 4)}
    assert predictions(zero_shot.predict_sentiment, scores, [Example("fine . ", 1)]) == [1]


def test_answer_is_chosen_by_its_mean_log_probability_not_its_sum():
    scores = {("P Q", " short"): (-3, 1), ("P Q", " long"): (-8, 4), ("P Q", " "): (0, 0)}
    assert predictions(zero_shot.predict_answer, scores, [Example("P", 1, "Q", ("short", "long", ""))]) == [1]


def test_winograd_scores_what_follows_the_substituted_referent():
    scores = {("A hit B as A", " fell."): (-6, 2), ("A hit B as B", " fell."): (-4, 2)}
    assert predictions(zero_shot.predict_winograd, scores, [Example("A hit B as ", 1, " fell.", ("A", "B"))]) == [1]
