"""Transformer-XL: agreement with the authors' code, relative positions, the memory and the adaptive softmax."""

import json
from itertools import product

import pytest
import torch
from hypothesis import given, settings, strategies
from safetensors import safe_open

from pipeline.common.errors import UserError
from pipeline.config.registry import ABSOLUTE_POSITIONS, POSITIONS
from pipeline.config.settings import AdaptiveConfig, ModelConfig
from pipeline.models.attention_inputs import AttentionMask, SegmentOptions
from pipeline.models.base import build_model, count_parameters
from pipeline.models.positions.base import sinusoid
from pipeline.models.txl.model import TransformerXL
from pipeline.models.txl_import import import_transformer_xl
from pipeline.models.weights import load_model, save_weights
from tests.helpers import MODELS, ROOT, randomise

FIXTURES = ROOT / "tests/fixtures/transformer-xl"
CPU = torch.device("cpu")
ADAPTIVE = AdaptiveConfig(cutoffs=[10, 30], shrink=2)
forty_examples = settings(max_examples=40, derandomize=True, deadline=None, database=None)
small_integers = strategies.integers(1, 7)


def tiny_model(**changes):
    config = MODELS["txl"].model_copy(update={"layers": 3} | changes)
    return randomise(build_model(config, 50, seed=0)).eval()


def states_in_segments(model, tokens, segment_length, options):
    states = []
    memory = []
    for segment in tokens.split(segment_length, 1):
        segment_states, memory = model.forward_segment(segment, memory, options)
        states.append(segment_states)
    return torch.cat(states, 1)


def read_fixture(path):
    """Return a fixture's constructor arguments, and its tensors: the weights, `tokens` and the expected `nll`."""
    with safe_open(path, "pt") as file:
        tensors = {name.removeprefix("weights."): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["config"]), tensors


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.safetensors")), ids=lambda path: path.stem)
def test_imported_weights_give_the_losses_of_the_reference(path):
    config, tensors = read_fixture(path)
    model, options = import_transformer_xl(config, tensors)
    tokens = tensors["tokens"].long()
    targets = tokens[:, 1:]
    states = states_in_segments(model, tokens[:, :-1], config["tgt_len"], options)
    losses = model.losses(states.flatten(0, 1), targets.flatten()).view_as(targets)
    torch.testing.assert_close(losses, tensors["nll"], atol=1e-4, rtol=0)
    losses_from_logits = -model.logits(states).gather(-1, targets[..., None])[..., 0]
    torch.testing.assert_close(losses_from_logits, tensors["nll"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("tie_projs", [[False], [False, True, False], None])
def test_an_untied_projection_is_imported_whatever_tie_projs_says(tie_projs):
    config, tensors = read_fixture(FIXTURES / "relative-adaptive.safetensors")
    tensors["crit.out_projs.2"] = torch.ones(16, 4)
    model, _ = import_transformer_xl(config | {"tie_projs": tie_projs}, tensors)
    torch.testing.assert_close(model.words.tails[1].project(torch.ones(16)), torch.full([4], 16.0))


@pytest.mark.parametrize(
    ("changes", "message"), [({"n_layer": 4}, "layers.3"), ({"d_inner": 8}, "should be"), ({"mem_len": 4}, "second")]
)
def test_importing_weights_that_do_not_fit_their_settings_is_an_error(changes, message):
    config, tensors = read_fixture(FIXTURES / "vaswani.safetensors")
    with pytest.raises(UserError, match=message):
        import_transformer_xl(config | changes, tensors)


@forty_examples
@given(T=small_integers, M=strategies.integers(0, 7), clamp=strategies.none() | small_integers)
def test_relative_scores_match_a_direct_lookup_of_each_distance(T, M, clamp):
    scheme = tiny_model().schemes[0]
    q = torch.randn(2, 2, T, 8)
    mask = AttentionMask.causal(T, M + T, SegmentOptions(clamp=clamp), CPU)
    scores = scheme.scores(q, mask)
    for i, j in product(range(T), range(M + T)):
        distance = M + i - j
        assert mask.visible[i, j] == (distance >= 0)
        if mask.visible[i, j]:
            r = scheme.w_r(sinusoid(torch.tensor([distance]).clamp(0, clamp), 16)).view(2, 8)
            torch.testing.assert_close(scores[..., i, j], ((q[:, :, i] + scheme.v[:, 0]) * r).sum(-1))


def test_rel_shift_aligns_the_distances_of_three_queries_with_a_memory_of_two():
    mask = AttentionMask.causal(3, 5, SegmentOptions(), CPU)
    expected = torch.tensor([[2, 1, 0, -1, -2], [3, 2, 1, 0, -1], [4, 3, 2, 1, 0]])
    assert torch.equal(mask.visible, expected >= 0)
    shifted = mask.rel_shift(mask.distances.repeat(3, 1))
    assert torch.equal(shifted[mask.visible], expected[mask.visible])


@forty_examples
@given(
    positions=strategies.sampled_from(list(POSITIONS)),
    segment_length=small_integers,
    memory=small_integers,
    first_changed=strategies.integers(1, 11),
)
def test_logits_do_not_depend_on_later_tokens(positions, segment_length, memory, first_changed):
    model = tiny_model(positions=positions, adaptive=ADAPTIVE)
    options = SegmentOptions(memory=0 if positions in ABSOLUTE_POSITIONS else memory, same_length=positions == "shaw")
    tokens = torch.randint(49, (2, 12))
    changed_tokens = torch.cat([tokens[:, :first_changed], tokens[:, first_changed:] + 1], 1)
    logits = model.logits(states_in_segments(model, tokens, segment_length, options))
    changed_logits = model.logits(states_in_segments(model, changed_tokens, segment_length, options))
    torch.testing.assert_close(logits[:, :first_changed], changed_logits[:, :first_changed], atol=1e-6, rtol=0)
    assert (logits[:, first_changed] - changed_logits[:, first_changed]).abs().max() > 1e-3


@forty_examples
@given(
    positions=strategies.sampled_from(["relative", "shaw"]),
    segment_length=small_integers,
    pre_norm=strategies.booleans(),
)
def test_segments_with_enough_memory_equal_one_long_pass(positions, segment_length, pre_norm):
    model = tiny_model(positions=positions, pre_norm=pre_norm)
    tokens = torch.randint(50, (2, 12))
    states = states_in_segments(model, tokens, segment_length, SegmentOptions(memory=11))
    torch.testing.assert_close(model.logits(states), model.logits(model(tokens)), atol=1e-5, rtol=0)


def test_the_memory_holds_exactly_the_latest_layer_inputs_and_is_detached():
    model = tiny_model()
    tokens = torch.randint(50, (2, 12))
    one_pass = model.logits(model(tokens))
    just_enough = model.logits(states_in_segments(model, tokens, 4, SegmentOptions(memory=8)))
    one_too_short = model.logits(states_in_segments(model, tokens, 4, SegmentOptions(memory=7)))
    torch.testing.assert_close(just_enough, one_pass, atol=1e-5, rtol=0)
    assert (one_too_short - one_pass).abs().max() > 1e-4

    _, memory = model.forward_segment(tokens, [], SegmentOptions(memory=5))
    assert [layer.shape for layer in memory] == [(2, 5, 16)] * 3
    assert not any(layer.requires_grad for layer in memory)
    torch.testing.assert_close(memory[0], 16**0.5 * model.words.embed(tokens[:, -5:]))
    _, memory = model.forward_segment(tokens, memory, SegmentOptions(memory=0))
    assert memory == []


def test_the_memory_omits_the_last_ext_len_positions():
    model = tiny_model()
    tokens = torch.randint(50, (2, 12))
    _, memory = model.forward_segment(tokens[:, :7], [], SegmentOptions(memory=11, ext_len=2))
    states, _ = model.forward_segment(tokens[:, 5:], memory, SegmentOptions())
    torch.testing.assert_close(states, model(tokens)[:, 5:])


def test_the_lstm_carries_its_state_across_segments_only_with_a_memory():
    model = randomise(build_model(MODELS["lstm"], 50, seed=0))
    tokens = torch.randint(50, (2, 12))
    with_memory = states_in_segments(model, tokens, 5, SegmentOptions(memory=1))
    without_memory = states_in_segments(model, tokens, 6, SegmentOptions(memory=0))
    torch.testing.assert_close(with_memory, model(tokens))
    torch.testing.assert_close(without_memory[:, 6:], model(tokens[:, 6:]))


@pytest.mark.parametrize("positions", POSITIONS)
def test_logits_to_keep_returns_the_final_states_unchanged(positions):
    model = tiny_model(positions=positions)
    tokens = torch.randint(50, (2, 9))
    states, _ = model.forward_segment(tokens, [], SegmentOptions(logits_to_keep=4))
    torch.testing.assert_close(states, model(tokens)[:, -4:])


@pytest.mark.parametrize(
    "adaptive", [ADAPTIVE, AdaptiveConfig(cutoffs=[7], width=8, tie_tables=False, tie_projections=False)]
)
def test_the_adaptive_softmax_is_normalised_trains_every_weight_and_survives_saving(tmp_path, adaptive):
    model = tiny_model(adaptive=adaptive)
    states = torch.randn(50, 16)
    targets = torch.randperm(50)
    torch.testing.assert_close(model.logits(states).exp().sum(-1), torch.ones(50))
    torch.testing.assert_close(model.losses(states, targets), -model.logits(states)[range(50), targets])

    tokens = targets[None]
    model.losses(model(tokens)[0], targets).sum().backward()
    assert all(parameter.grad.any() for parameter in model.words.parameters())

    save_weights(model, tmp_path / "weights")
    loaded = load_model(model.config, tmp_path / "weights")
    assert torch.equal(loaded.logits(loaded(tokens)), model.logits(model(tokens)))


def test_the_standard_model_of_the_paper_has_151_million_parameters():
    adaptive = AdaptiveConfig(cutoffs=[20000, 40000, 200000])
    config = ModelConfig(family="txl", layers=16, width=410, heads=10, inner=2100, adaptive=adaptive)
    with torch.device("meta"):
        model = TransformerXL(config, 267_735)
    assert round(count_parameters(model) / 1e6) == 151
