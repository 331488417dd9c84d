"""Scoring a long text with a memory, a recurrent state or a sliding window equals a simple computation."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from pipeline.config.papers import PerplexityColumn
from pipeline.config.settings import ModelConfig, ScoringConfig, TokenizerConfig
from pipeline.data.corpora.held_out import excerpt
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.evaluation.inference import nested_windows
from pipeline.evaluation.inference.token_losses import (
    memory_protocol,
    protocol_for,
    score_excerpts,
    token_losses,
    totals_by_excerpt,
    window_protocol,
    windows_at_once,
)
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.perplexity.evaluator import figure_of
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.base import build_model, model_without_weights
from tests.helpers import MODELS, randomise

STREAM = np.random.default_rng(0).integers(50, size=104)
ALL_POSITIONS = np.arange(1, 104)  # The first token has no loss, which leaves 103.


def random_model(family="txl", vocabulary=50, **changes):
    return randomise(build_model(MODELS[family].model_copy(update=changes), vocabulary, seed=0)).eval()


@pytest.fixture
def byte_tokenizer(tmp_path):
    train_tokenizer([], TokenizerConfig(kind="byte"), tmp_path)
    return Tokenizer(tmp_path)


def test_only_a_narrow_model_with_stride_1_takes_more_windows_than_its_streams():
    def growth(width, stride):
        protocol = window_protocol(16, ScoringConfig(stride=stride))
        model = model_without_weights(ModelConfig(family="gpt2", width=width, heads=2), 50)
        return windows_at_once(model, protocol) / protocol.streams

    assert [growth(width, 1) for width in (16, 128, 768)] == [4, 2, 1]
    assert growth(16, 2) == 1


def test_each_unit_has_its_own_denominator_and_name(byte_tokenizer):
    uniform_model = random_model(vocabulary=256)
    for parameter in uniform_model.words.parameters():
        parameter.data.zero_()

    def score(text):
        losses = score_excerpts(uniform_model, byte_tokenizer, [text], memory_protocol(4, ScoringConfig()))
        totals = totals_by_excerpt(losses, [text])
        columns = [PerplexityColumn(at="trained", unit=unit) for unit in ("token", "word", "byte")]
        return {metric(column.metric).unit: figure_of(totals, column) for column in columns}

    expected = {"perplexity_per_token": 256, "perplexity_per_word": 1_048_576, "bits_per_byte": 8}
    assert score(excerpt("ab cd")) == pytest.approx(expected, rel=1e-5)
    # The de-tokenised text has four tokens, but still counts as two words and five bytes.
    detokenised = replace(excerpt("ab cd"), text="abcd")
    expected |= {"perplexity_per_word": 65_536, "bits_per_byte": 6.4}
    assert score(detokenised) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("same_length", [True, False])
@pytest.mark.parametrize("length", [6, 13])
def test_token_losses_do_not_depend_on_the_number_of_streams(length, same_length):
    model = random_model()
    losses_by_streams = []
    for streams in (1, 4, 10):
        scoring = ScoringConfig(streams=streams, segment=3, same_length=same_length, clamp=5)
        losses_by_streams.append(token_losses(model, STREAM, ALL_POSITIONS, memory_protocol(length, scoring)))
    assert [np.isfinite(losses).sum() for losses in losses_by_streams] == [103] * 3
    np.testing.assert_allclose(losses_by_streams[1:], [losses_by_streams[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("segment", [1, 7, 200])
def test_same_length_equals_one_long_pass_with_that_attention_length(segment):
    model = random_model()
    tokens = torch.tensor(STREAM)
    states, _ = model.forward_segment(tokens[None, :-1], [], SegmentOptions(6, same_length=True))
    expected = model.losses(states[0], tokens[1:]).detach()
    np.testing.assert_allclose(
        token_losses(model, STREAM, ALL_POSITIONS, memory_protocol(6, ScoringConfig(segment=segment))),
        expected,
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("family", "changes"), [("txl", {}), ("txl", {"positions": "al-rfou"}), ("gpt1", {}), ("lstm", {})]
)
@pytest.mark.parametrize("stride", [1, 4])
def test_a_sliding_window_equals_a_pass_for_each_token(family, changes, stride):
    model = random_model(family, **changes)
    tokens = torch.tensor(STREAM)
    positions = ALL_POSITIONS[ALL_POSITIONS % 9 < 5]
    expected = []
    for position in positions:
        end = min(math.ceil(position / stride) * stride, 103)
        start = max(0, end - 10)
        state = model(tokens[None, start:end])[:, position - 1 - start]
        expected.append(model.losses(state, tokens[[position]]).item())
    losses = token_losses(model, STREAM, positions, window_protocol(10, ScoringConfig(stride=stride, streams=1)))
    np.testing.assert_allclose(losses, expected, atol=1e-5)


@pytest.mark.parametrize(("stride", "tokens"), [(1, 104), (2, 104), (2, 103), (1, 20)])
@pytest.mark.parametrize(
    ("family", "positions", "is_nested"),
    [
        *[("txl", positions, True) for positions in ("relative", "shaw", "rope", "alibi")],
        *[("txl", positions, False) for positions in ("vaswani", "al-rfou")],
        ("gpt2", None, True),
        ("lstm", None, True),
    ],
)
def test_nested_windows_equal_a_pass_for_each_length(family, positions, is_nested, stride, tokens):
    model = random_model(family, **({"positions": positions} if positions else {}))
    stream, scored = STREAM[:tokens], ALL_POSITIONS[(ALL_POSITIONS % 9 < 5) & (tokens > ALL_POSITIONS)]
    scoring = ScoringConfig(stride=stride, streams=1, clamp=7)
    protocols = [window_protocol(length, scoring) for length in (4, 8, 10, 12)]
    assert nested_windows._are_worth_nesting(model, protocols) == is_nested
    expected = [token_losses(model, stream, scored, protocol) for protocol in protocols]
    losses = list(nested_windows.losses_by_protocol(model, stream, scored, protocols))
    np.testing.assert_allclose(losses, expected, atol=1e-5)


@pytest.mark.parametrize("segment", [1, 7, 200])
def test_an_lstm_that_was_trained_with_its_state_is_scored_in_one_unbroken_pass(segment):
    model = random_model("lstm", memory=8)
    tokens = torch.tensor(STREAM)
    expected = model.losses(model(tokens[None, :-1])[0], tokens[1:]).detach()
    protocol = protocol_for(model.config, 4, ScoringConfig(segment=segment, streams=1))
    np.testing.assert_allclose(token_losses(model, STREAM, ALL_POSITIONS, protocol), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("family", "memory", "method"),
    [("txl", 8, "memory"), ("txl", 0, "window"), ("lstm", 8, "state"), ("lstm", 0, "window")],
)
def test_protocol_matches_how_the_model_was_trained(family, memory, method):
    config = MODELS[family].model_copy(update={"memory": memory})
    assert protocol_for(config, 16, ScoringConfig()).method == method


def test_context_is_read_but_not_scored_and_continuing_excerpts_form_one_text(byte_tokenizer):
    model = random_model(vocabulary=256)
    protocol = memory_protocol(8, ScoringConfig())

    def score(*excerpts):
        return score_excerpts(model, byte_tokenizer, list(excerpts), protocol)

    whole = score(excerpt("one two three")).loss
    np.testing.assert_allclose(score(excerpt(" three", before="one two")).loss, whole[7:], atol=1e-5)
    parts = score(excerpt("one two"), excerpt(" three", continues=True))
    np.testing.assert_allclose(parts.loss, whole, atol=1e-5)
    assert parts.group.tolist() == [0] * 7 + [1] * 6
    assert abs(score(excerpt("one two"), excerpt(" three")).loss[7] - whole[7]) > 1e-3
