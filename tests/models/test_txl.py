import json
from itertools import product

import pytest
import torch
from hypothesis import given, settings, strategies
from safetensors import safe_open

from pipeline.common.errors import UserError
from pipeline.config.registry import POSITIONS
from pipeline.config.settings import Adaptive, Model
from pipeline.models.base import build_model, count_parameters
from pipeline.models.positions.base import sinusoid
from pipeline.models.span import Reach, Span
from pipeline.models.txl import TransformerXL
from pipeline.models.txl_import import import_transformer_xl
from pipeline.models.weights import load_model, save_weights
from tests.helpers import MODELS, ROOT, randomise

FIXTURES = ROOT / "tests/fixtures/transformer-xl"
CPU = torch.device("cpu")
ADAPTIVE = Adaptive(cutoffs=[10, 30], shrink=2)
any_case = settings(max_examples=40, derandomize=True, deadline=None, database=None)
small = strategies.integers(1, 7)


def tiny(**changes):
    return randomise(build_model(MODELS["txl"].model_copy(update={"layers": 3} | changes), 50, seed=0)).eval()


def in_segments(model, tokens, segment, reach):
    states, memory = [], []
    for piece in tokens.split(segment, 1):
        new, memory = model.read(piece, memory, reach)
        states.append(new)
    return torch.cat(states, 1)


def reference(path):
    with safe_open(path, "pt") as file:
        tensors = {name.removeprefix("weights."): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return json.loads(file.metadata()["config"]), tensors


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.safetensors")), ids=lambda path: path.stem)
def test_the_authors_weights_give_the_losses_of_the_reference(path):
    config, tensors = reference(path)
    model, reach = import_transformer_xl(config, tensors)
    tokens, expected = tensors["tokens"].long(), tensors["nll"]
    states, targets = in_segments(model, tokens[:, :-1], config["tgt_len"], reach), tokens[:, 1:]
    losses = model.losses(states.flatten(0, 1), targets.flatten()).view_as(targets)
    torch.testing.assert_close(losses, expected, atol=1e-4, rtol=0)
    from_logits = -model.logits(states).gather(-1, targets[..., None])[..., 0]
    torch.testing.assert_close(from_logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("stated", [[False], [False, True, False], None])
def test_an_untied_projection_is_imported_whatever_the_settings_say(stated):
    config, tensors = reference(FIXTURES / "relative-adaptive.safetensors")
    tensors["crit.out_projs.2"] = torch.ones(16, 4)
    model, _ = import_transformer_xl(config | {"tie_projs": stated}, tensors)
    torch.testing.assert_close(model.words.tails[1].narrow(torch.ones(16)), torch.full([4], 16.0))


def test_weights_that_do_not_fit_are_refused():
    config, tensors = reference(FIXTURES / "vaswani.safetensors")
    for changes, message in (({"n_layer": 4}, "layers.3"), ({"d_inner": 8}, "should be"), ({"mem_len": 4}, "second")):
        with pytest.raises(UserError, match=message):
            import_transformer_xl(config | changes, tensors)


@any_case
@given(T=small, M=strategies.integers(0, 7), two_way=strategies.booleans(), clamp=strategies.none() | small)
def test_the_shift_equals_a_direct_lookup(T, M, two_way, clamp):
    scheme, q = tiny().schemes[0], torch.randn(2, 2, T, 8)
    span = Span.of(T, M + T, Reach(clamp=clamp), CPU, two_way)
    scores = scheme.scores(q, span)
    for i, j in product(range(T), range(M + T)):
        assert span.visible[i, j] == (two_way or j <= M + i)
        if span.visible[i, j]:
            r = scheme.w_r(sinusoid(torch.tensor([M + i - j]).clamp(-(clamp or 99), clamp), 16)).view(2, 8)
            torch.testing.assert_close(scores[..., i, j], ((q[:, :, i] + scheme.v[:, 0]) * r).sum(-1))


def test_three_queries_on_two_memory_slots_find_every_distance():
    for two_way in (False, True):
        span = Span.of(3, 5, Reach(), CPU, two_way)
        expected = torch.tensor([[2, 1, 0, -1, -2], [3, 2, 1, 0, -1], [4, 3, 2, 1, 0]])
        assert torch.equal(span.shift(span.distances.repeat(3, 1))[span.visible], expected[span.visible])
        assert span.visible.sum() == (15 if two_way else 12)


@any_case
@given(
    positions=strategies.sampled_from(list(POSITIONS)), segment=small, memory=small, place=strategies.integers(1, 11)
)
def test_no_future_token_moves_a_logit(positions, segment, memory, place):
    model, tokens = tiny(positions=positions, adaptive=ADAPTIVE), torch.randint(49, (2, 12))
    reach = Reach(memory * (positions in ("relative", "shaw")), same_length=positions == "shaw")
    changed = torch.cat([tokens[:, :place], tokens[:, place:] + 1], 1)
    before, after = (model.logits(in_segments(model, each, segment, reach)) for each in (tokens, changed))
    torch.testing.assert_close(before[:, :place], after[:, :place], atol=1e-6, rtol=0)
    assert (before[:, place] - after[:, place]).abs().max() > 1e-3


@any_case
@given(positions=strategies.sampled_from(["relative", "shaw"]), segment=small, pre_norm=strategies.booleans())
def test_segments_with_enough_memory_equal_one_long_pass(positions, segment, pre_norm):
    model, tokens = tiny(positions=positions, pre_norm=pre_norm), torch.randint(50, (2, 12))
    whole = model.logits(model(tokens))
    torch.testing.assert_close(model.logits(in_segments(model, tokens, segment, Reach(11))), whole, atol=1e-5, rtol=0)


def test_the_memory_is_trimmed_at_the_right_place_and_detached():
    model, tokens = tiny(), torch.randint(50, (2, 12))
    whole = model.logits(model(tokens))
    torch.testing.assert_close(model.logits(in_segments(model, tokens, 4, Reach(8))), whole, atol=1e-5, rtol=0)
    assert (model.logits(in_segments(model, tokens, 4, Reach(7))) - whole).abs().max() > 1e-4

    _, memory = model.read(tokens, [], Reach(5))
    assert [(each.shape, each.requires_grad) for each in memory] == [((2, 5, 16), False)] * 3
    torch.testing.assert_close(memory[0], 4 * model.words.embed(tokens[:, -5:]))  # the layer's inputs
    assert model.read(tokens, memory, Reach(0))[1] == []


def test_positions_that_are_read_again_are_not_kept():
    model, tokens = tiny(), torch.randint(50, (2, 12))
    _, memory = model.read(tokens[:, :7], [], Reach(11, again=2))
    torch.testing.assert_close(model.read(tokens[:, 5:], memory, Reach())[0], model(tokens)[:, 5:])


def test_the_lstm_carries_its_state():
    model, tokens = randomise(build_model(MODELS["lstm"], 50, seed=0)), torch.randint(50, (2, 12))
    torch.testing.assert_close(in_segments(model, tokens, 5, Reach(1)), model(tokens))
    torch.testing.assert_close(in_segments(model, tokens, 6, Reach(0))[:, 6:], model(tokens[:, 6:]))


@pytest.mark.parametrize("positions", POSITIONS)
def test_asking_for_the_last_states_alone_changes_none_of_them(positions):
    model, tokens = tiny(positions=positions), torch.randint(50, (2, 9))
    torch.testing.assert_close(model.read(tokens, [], Reach(last=4))[0], model(tokens)[:, -4:])


@pytest.mark.parametrize(
    "adaptive", [ADAPTIVE, Adaptive(cutoffs=[7], width=8, tie_tables=False, tie_projections=False)]
)
def test_the_adaptive_softmax_sums_to_one_keeps_the_order_and_is_saved_whole(tmp_path, adaptive):
    model, states, targets = tiny(adaptive=adaptive), torch.randn(50, 16), torch.randperm(50)
    torch.testing.assert_close(model.logits(states).exp().sum(-1), torch.ones(50))
    torch.testing.assert_close(model.losses(states, targets), -model.logits(states)[range(50), targets])
    model.losses(model(targets[None])[0], targets).sum().backward()
    assert all(parameter.grad.any() for parameter in model.words.parameters())
    save_weights(model, tmp_path / "weights")
    loaded = load_model(model.config, tmp_path / "weights")
    assert torch.equal(loaded.logits(loaded(targets[None])), model.logits(model(targets[None])))


def test_at_the_size_of_the_papers_standard_model_it_has_151_million_parameters():
    adaptive = Adaptive(cutoffs=[20000, 40000, 200000])
    with torch.device("meta"):
        model = TransformerXL(
            Model(family="txl", layers=16, width=410, heads=10, inner=2100, adaptive=adaptive), 267_735
        )
    assert round(count_parameters(model) / 1e6) == 151
