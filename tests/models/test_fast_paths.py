"""Every fast path against the plain formula, gradients included."""

import pytest
import torch
import torch.nn.functional as F

from pipeline.config.settings import Adaptive
from pipeline.models import block, blockwise, softmax
from pipeline.models.base import build_model
from pipeline.models.dropout import Dropout, draw_mask
from pipeline.models.mixing import Factors, mix, plain_weights
from tests.helpers import ENCODERS, MODELS, randomise

B, H, T, K, d = 3, 4, 5, 7, 6


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same(fast, plain, leaves, **tolerance):
    towards = torch.randn_like(plain)
    found = [(each, *torch.autograd.grad(each, leaves, towards, allow_unused=True)) for each in (fast, plain)]
    torch.testing.assert_close(*found, **tolerance)


@pytest.mark.parametrize("cached", [1, 2 * T * K, 8 * T * K, 2**17])  # a head, two heads, two rows, all
@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("kind", ["causal", "masked", "scores", "shared scores", "factors"])
def test_attention_in_blocks_is_the_formula(monkeypatch, cached, dropout, kind):
    monkeypatch.setattr(blockwise, "CACHED", cached)
    torch.manual_seed(0)
    keys = T if kind == "causal" else K
    q, k, v = leaves = [leaf(B, H, T, d), leaf(B, H, keys, d), leaf(B, H, keys, d)]
    visible = (
        torch.ones(T, T).tril() > 0 if kind == "causal" else F.pad(torch.rand(B, 1, T, K - 1) < 0.6, (1, 0), value=1)
    )
    hidden, by_position = torch.where(visible, 0.0, -torch.inf).double(), None
    if kind.endswith("scores"):
        leaves.append(by_position := leaf(B, H, T, K) if kind == "scores" else leaf(H, 1, K))
    if kind == "factors":
        leaves += [leaf(B, H, T, d), leaf(2, H, K + T, d), leaf(B, H, T, 3)]
        which, first = torch.tensor([1, 1, 0]), torch.randint(T + 1, (B, T))
        by_position = Factors(*leaves[3:5], which, first, leaves[5], leaf(B, H, K, 3).detach())
    torch.manual_seed(1)
    fast = mix(q, k, v, by_position, None if kind == "causal" else hidden, dropout)
    torch.manual_seed(1)
    mask, scale = draw_mask((B, H, T, keys), dropout)
    assert_same(fast, plain_weights(q, k, by_position, hidden) * mask * scale @ v, leaves)


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.9])
def test_dropout_drops_its_share_at_random_and_keeps_the_mean(rate):
    layer, x = Dropout(rate), torch.ones(1001, 999, requires_grad=True)
    torch.manual_seed(0)
    first, second = layer(x), layer(x)
    dropped = first == 0
    assert dropped.float().mean() == pytest.approx(rate, abs=1e-3) and first.mean().item() == pytest.approx(1, abs=0.01)
    for other in (second == 0, dropped.roll(1, 1), dropped.roll(4, 1)):  # neighbours share a draw
        assert (dropped & other).float().mean() == pytest.approx(rate**2, abs=1e-3)
    assert torch.equal(torch.autograd.grad(first.sum(), x)[0], first) and layer.eval()(x) is x
    torch.manual_seed(0)
    assert torch.equal(layer.train()(x), first)


def test_a_wide_block_that_works_out_its_activation_again_has_the_same_gradients(monkeypatch):
    layer, x = build_model(MODELS["gpt2"], 9, 0).layers[0].double(), leaf(2, 5, 16)
    layer.activation, found = torch.nn.Sequential(layer.activation, Dropout(0.3)), []
    for wide in (16, 17):
        monkeypatch.setattr(block, "WIDE", wide)
        torch.manual_seed(0)
        found.append(layer(x))
    assert_same(*found, [x, *layer.parameters()])


ADAPTIVE = MODELS["txl"].model_copy(update={"adaptive": Adaptive(cutoffs=[10, 30, 45], shrink=2)})


@pytest.mark.parametrize("config", [*(MODELS | ENCODERS).values(), ADAPTIVE], ids=[*MODELS, *ENCODERS, "adaptive"])
@pytest.mark.parametrize("as_on_a_gpu", [False, True])  # which pads the 50 entries, and a bin's 4 columns
def test_the_loss_in_chunks_is_the_sum_of_the_plain_losses(monkeypatch, config, as_on_a_gpu):
    monkeypatch.setattr(softmax, "by_hand", lambda x: not as_on_a_gpu)
    monkeypatch.setattr(softmax, "ON_CPU", 1)
    model = randomise(build_model(config, 50, 0)).double()
    states, targets = leaf(300, model.state_width), torch.randint(45, (300,))  # the last bin has none
    targets[::7] = -100
    plain = F.cross_entropy(model.logits(states), targets, reduction="sum")
    assert_same(model.total_loss(states, targets), plain, [states, *model.parameters()])
    with torch.no_grad():
        torch.testing.assert_close(model.total_loss(states, targets), plain)
        torch.testing.assert_close(model.total_loss(1e4 * states, targets), model.losses(1e4 * states, targets).sum())
    torch.testing.assert_close(model.total_loss(1e4 * states, targets), model.losses(1e4 * states, targets).sum())
