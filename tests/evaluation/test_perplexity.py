from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.config import settings
from pipeline.config.settings import Scoring
from pipeline.data.held_out import excerpt
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.evaluation.perplexity import score_excerpts, totals
from pipeline.evaluation.token_losses import by_memory, by_window, protocol_for, token_losses
from pipeline.models.base import build_model
from pipeline.models.span import Reach
from pipeline.reporting.perplexity import UNITS, in_unit
from tests.helpers import MODELS, randomise

STREAM = np.random.default_rng(0).integers(50, size=104)
EVERY = np.arange(1, 104)  # 103 tokens


def tiny(family="txl", vocabulary=50, **changes):
    return randomise(build_model(MODELS[family].model_copy(update=changes), vocabulary, seed=0)).eval()


@pytest.fixture
def byte_tokenizer(tmp_path):
    train_tokenizer([], settings.Tokenizer(kind="byte"), tmp_path)
    return Tokenizer(tmp_path)


def test_each_unit_has_its_own_denominator_and_name(byte_tokenizer):
    uniform = tiny(vocabulary=256)
    for parameter in uniform.words.parameters():
        parameter.data.zero_()

    def score(text):
        sums = totals(score_excerpts(uniform, byte_tokenizer, [text], by_memory(4, Scoring())), [text])
        return {UNITS[unit][0]: in_unit(sums, unit) for unit in UNITS}

    expected = {"perplexity_per_token": 256, "perplexity_per_word": 1_048_576, "bits_per_byte": 8}
    assert score(excerpt("ab cd")) == pytest.approx(expected, rel=1e-5)
    detokenised = replace(excerpt("ab cd"), text="abcd")  # four tokens, but still two words and five bytes
    expected |= {"perplexity_per_word": 65_536, "bits_per_byte": 6.4}
    assert score(detokenised) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("same_length", [True, False])
@pytest.mark.parametrize("length", [6, 13])
def test_any_number_of_streams_scores_every_token_alike(length, same_length):
    model, found = tiny(), []
    for streams in (1, 4, 10):
        scoring = Scoring(streams=streams, segment=3, same_length=same_length, clamp=5)
        found.append(token_losses(model, STREAM, EVERY, by_memory(length, scoring)))
    assert [np.isfinite(losses).sum() for losses in found] == [103] * 3
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("segment", [1, 7, 200])
def test_same_length_is_one_long_pass_in_which_each_token_sees_so_many_keys(segment):
    model, tokens = tiny(), torch.tensor(STREAM)
    states, _ = model.read(tokens[None, :-1], [], Reach(6, same_length=True))
    expected = model.losses(states[0], tokens[1:]).detach()
    np.testing.assert_allclose(
        token_losses(model, STREAM, EVERY, by_memory(6, Scoring(segment=segment))), expected, atol=1e-5
    )


@pytest.mark.parametrize(
    ("family", "changes"), [("txl", {}), ("txl", {"positions": "al-rfou"}), ("gpt1", {}), ("lstm", {})]
)
@pytest.mark.parametrize("stride", [1, 4])
def test_a_sliding_window_equals_a_pass_for_each_token(family, changes, stride):
    model, tokens, some = tiny(family, **changes), torch.tensor(STREAM), EVERY[EVERY % 9 < 5]
    expected = []
    for place in some:
        end = min(-(-place // stride) * stride, 103)
        start = max(0, end - 10)
        expected.append(model.losses(model(tokens[None, start:end])[:, place - 1 - start], tokens[[place]]).item())
    found = token_losses(model, STREAM, some, by_window(10, Scoring(stride=stride, streams=1)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_only_a_transformer_that_was_trained_with_a_memory_gets_one():
    models = [("txl", 8), ("txl", 0), ("lstm", 8)]
    methods = [protocol_for(MODELS[f].model_copy(update={"memory": m}), 16, Scoring()).method for f, m in models]
    assert methods == ["memory", "window", "window"]


def test_context_is_read_but_not_scored_and_a_running_text_is_not_broken(byte_tokenizer):
    model, protocol = tiny(vocabulary=256), by_memory(8, Scoring())

    def score(*excerpts):
        return score_excerpts(model, byte_tokenizer, list(excerpts), protocol)

    whole = score(excerpt("one two three")).loss
    np.testing.assert_allclose(score(excerpt(" three", before="one two")).loss, whole[7:], atol=1e-5)
    parts = score(excerpt("one two"), excerpt(" three", continues=True))
    np.testing.assert_allclose(parts.loss, whole, atol=1e-5)
    assert parts.group.tolist() == [0] * 7 + [1] * 6
    assert abs(score(excerpt("one two"), excerpt(" three")).loss[7] - whole[7]) > 1e-3
