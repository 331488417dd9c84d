"""Each fast kernel gives the values and the gradients of the plain formula."""

import pytest
import torch
import torch.nn.functional as F

from pipeline.config.settings import AdaptiveConfig
from pipeline.models import encoder_attention
from pipeline.models.attention import plain_weights
from pipeline.models.base import build_model
from pipeline.models.encoder import EncoderInput
from pipeline.models.kernels import cpu_attention, cross_entropy, projections
from pipeline.models.kernels.absorbed_attention import absorbed_attention
from pipeline.models.kernels.dropout import Dropout, draw_mask
from pipeline.models.kernels.gelu import TanhGELU
from pipeline.models.kernels.position_bias import FactoredBias
from pipeline.models.kernels.sdpa import attention
from pipeline.models.positions.rope import Rope
from tests.helpers import ENCODERS, MODELS, randomise

B, H, T, K, d = 3, 4, 5, 7, 6
ADAPTIVE_TXL = MODELS["txl"].model_copy(update={"adaptive": AdaptiveConfig(cutoffs=[10, 30, 45], shrink=2)})
CONFIGS = MODELS | ENCODERS | {"adaptive": ADAPTIVE_TXL}


def random_input(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def assert_same_values_and_gradients(fast, plain, inputs):
    torch.testing.assert_close(fast, plain)
    grad_output = torch.randn_like(plain)
    fast_gradients = torch.autograd.grad(fast, inputs, grad_output, allow_unused=True)
    plain_gradients = torch.autograd.grad(plain, inputs, grad_output, allow_unused=True)
    torch.testing.assert_close(fast_gradients, plain_gradients)


def random_position_bias(kind):
    """Return a position bias, and those of its tensors that get a gradient."""
    if kind == "dense bias":
        bias = random_input(B, H, T, K)
        return bias, [bias]
    if kind == "broadcast bias":
        bias = random_input(H, 1, K)
        return bias, [bias]
    if kind == "factored bias":
        bias = FactoredBias(
            queries=random_input(B, H, T, d),
            table=random_input(2, H, K + T, d),
            direction=torch.tensor([1, 1, 0]),
            offsets=torch.randint(T + 1, (B, T)),
            query_features=random_input(B, H, T, 3),
            key_features=random_input(B, H, K, 3).detach(),
        )
        return bias, [bias.queries, bias.table, bias.query_features]
    return None, []


@pytest.mark.parametrize(
    "scores_per_block", [1, 2 * T * K, 8 * T * K, 2**17], ids=["one head", "two heads", "two rows", "whole batch"]
)
@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("kind", ["causal", "masked", "dense bias", "broadcast bias", "factored bias"])
def test_attention_matches_the_plain_formula(monkeypatch, scores_per_block, dropout, kind):
    monkeypatch.setattr(cpu_attention, "SCORES_PER_BLOCK", scores_per_block)
    torch.manual_seed(0)
    causal = kind == "causal"
    keys = T if causal else K
    q = random_input(B, H, T, d)
    k = random_input(B, H, keys, d)
    v = random_input(B, H, keys, d)
    if causal:
        visible = torch.ones(T, T, dtype=torch.bool).tril()
    else:
        visible = torch.rand(B, 1, T, K) < 0.6
        visible[..., 0] = True  # every query must see a key
    additive_mask = torch.where(visible, 0.0, -torch.inf).double()
    bias, bias_inputs = random_position_bias(kind)

    torch.manual_seed(1)
    fast = attention(q, k, v, bias, None if causal else additive_mask, dropout)
    torch.manual_seed(1)
    dropout_mask, dropout_scale = draw_mask((B, H, T, keys), dropout)
    plain = (plain_weights(q, k, bias, additive_mask) * dropout_mask * dropout_scale) @ v
    assert_same_values_and_gradients(fast, plain, [q, k, v, *bias_inputs])


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("kind", ["masked", "dense bias", "factored bias"])
def test_absorbed_attention_matches_the_plain_formula(kind, dropout, has_bias):
    torch.manual_seed(0)
    width = 10
    qkv = torch.nn.Linear(width, 3 * H * d, has_bias).double()
    q, context = random_input(B, H, T, d), random_input(B, K, width)
    visible = (torch.rand(B, 1, T, K) < 0.6) | (torch.arange(K) == 0)
    additive_mask = torch.where(visible, 0.0, -torch.inf).double()
    bias, bias_inputs = random_position_bias(kind)

    torch.manual_seed(1)
    fast = absorbed_attention(q, context, qkv, bias, additive_mask, dropout)
    torch.manual_seed(1)
    dropout_mask, dropout_scale = draw_mask((B, H, T, K), dropout)
    _, k, v = qkv(context).view(B, K, 3, H, d).permute(2, 0, 3, 1, 4)
    plain = (plain_weights(q, k, bias, additive_mask) * dropout_mask * dropout_scale) @ v
    assert_same_values_and_gradients(fast, plain, [q, context, *qkv.parameters(), *bias_inputs])


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("pre_norm", [False, True])
@pytest.mark.parametrize(("family", "memory"), [("bert", 0), ("xlnet", 0), ("xlnet", 5)])
def test_an_encoder_computes_the_same_whether_it_absorbs_or_not(monkeypatch, family, memory, pre_norm, dropout):
    settings = {"pre_norm": pre_norm, "dropout": dropout}
    model = randomise(build_model(ENCODERS[family].model_copy(update=settings), 40, 0)).double().train()
    torch.manual_seed(0)
    order = torch.stack([torch.randperm(12), torch.arange(12)])  # only a memory gives the last row's first query a key
    text = EncoderInput(torch.randint(40, (2, 12)), torch.tensor([12, 9]), order, torch.tensor([False, True]))
    places = torch.tensor([[3, 11], [0, 8]])
    asked_for = {"content": places}
    if family == "xlnet":
        memories = [random_input(2, memory, model.config.width).detach() for _ in model.layers] if memory else []
        asked_for |= {"query": places, "memory": memories}

    def states(absorbs):
        asked = []
        monkeypatch.setattr(encoder_attention, "absorbing_pays", lambda *_: asked.append(1) or absorbs)
        torch.manual_seed(1)
        result, _ = model.encode(text, **asked_for)
        assert asked
        return result

    assert_same_values_and_gradients(states(True), states(False), list(model.parameters()))


def test_an_encoder_keeps_the_keys_that_another_position_scheme_changes(monkeypatch):
    model = randomise(build_model(ENCODERS["bert"], 40, 0)).eval()
    model.layers[-1].attention.positions = Rope(model.config)
    monkeypatch.setattr(encoder_attention, "absorbing_pays", lambda *_: True)
    tokens = torch.arange(24).view(2, 12)
    last_states, _ = model.encode(EncoderInput(tokens), content=torch.tensor([[11], [11]]))
    torch.testing.assert_close(last_states, model(tokens)[:, -1:])


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.9])
def test_dropout_drops_entries_independently_at_its_rate_and_keeps_the_mean(rate):
    layer = Dropout(rate)
    x = torch.ones(1001, 999, requires_grad=True)
    torch.manual_seed(0)
    first = layer(x)
    second = layer(x)
    dropped = first == 0
    assert dropped.float().mean() == pytest.approx(rate, abs=1e-3)
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    # Four neighbouring entries share one 64-bit draw, and must still be independent.
    for other_dropped in (second == 0, dropped.roll(1, 1), dropped.roll(4, 1)):
        assert (dropped & other_dropped).float().mean() == pytest.approx(rate**2, abs=1e-3)
    (grad_x,) = torch.autograd.grad(first.sum(), x)
    assert torch.equal(grad_x, first)
    assert layer.eval()(x) is x
    torch.manual_seed(0)
    assert torch.equal(layer.train()(x), first)


def test_recomputing_gelu_changes_no_value_or_gradient(monkeypatch):
    block = build_model(MODELS["gpt2"], 9, 0).layers[0].double()
    block.activation = torch.nn.Sequential(block.activation, Dropout(0.3))
    width = MODELS["gpt2"].width
    x = random_input(2, 5, width)

    def forward(recompute_from_width):
        monkeypatch.setattr(projections, "RECOMPUTE_GELU_FROM_WIDTH", recompute_from_width)
        torch.manual_seed(0)
        return block(x)

    assert_same_values_and_gradients(forward(width), forward(width + 1), [x, *block.parameters()])


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize("gpu_path", [False, True])  # it pads the vocabulary of 50, and an adaptive bin's width of 4
def test_the_chunked_loss_matches_plain_cross_entropy(monkeypatch, name, gpu_path):
    monkeypatch.setattr(cross_entropy, "use_cpu_kernels", lambda x: not gpu_path)
    monkeypatch.setattr(cross_entropy, "CPU_LOGITS_PER_CHUNK", 1)
    model = randomise(build_model(CONFIGS[name], 50, 0)).double()
    states = random_input(300, model.state_width)
    targets = torch.randint(45, (300,))  # the last adaptive bin gets no target
    targets[::7] = -100

    plain = F.cross_entropy(model.logits(states), targets, reduction="sum")
    assert_same_values_and_gradients(model.total_loss(states, targets), plain, [states, *model.parameters()])
    with torch.no_grad():
        torch.testing.assert_close(model.total_loss(states, targets), plain)

    huge_states = 1e4 * states  # their logits would overflow a naive softmax
    for grad_enabled in (False, True):
        with torch.set_grad_enabled(grad_enabled):
            expected = model.losses(huge_states, targets).sum()
            torch.testing.assert_close(model.total_loss(huge_states, targets), expected)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-6), (torch.float64, 1e-14)])
def test_gelu_by_a_sigmoid_has_the_values_and_the_gradient_of_gelu_by_tanh(dtype, tolerance):
    x = torch.cat([torch.linspace(-12, 12, 2001), torch.tensor([-1e6, 1e6])]).to(dtype).requires_grad_()
    upstream = torch.linspace(-1, 1, len(x), dtype=dtype)
    ours, plain = TanhGELU()(x), torch.nn.GELU("tanh")(x)
    gradients = [torch.autograd.grad(y, x, upstream)[0] for y in (ours, plain)]
    torch.testing.assert_close(ours, plain, atol=tolerance, rtol=tolerance)
    torch.testing.assert_close(*gradients, atol=tolerance, rtol=tolerance)
    assert torch.equal(TanhGELU()(x.detach()), ours)
