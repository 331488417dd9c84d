"""The choices of norm, activation and positions, against transformers and against the plain formulas."""

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.bloom.modeling_bloom import build_alibi_tensor

from pipeline.config import registry
from pipeline.config.parts import STATED_RELATIVE
from pipeline.models.attention_inputs import AttentionMask, KVCache, SegmentOptions
from pipeline.models.base import build_model, count_parameters
from pipeline.models.causality import require_causal
from pipeline.models.positions.alibi import slopes
from tests.helpers import ENCODERS, MODELS, randomise

POSITIONS = [STATED_RELATIVE, *(name for name in registry.POSITIONS if name != "relative")]
OPTIONS = [{"norm": "rmsnorm"}, *({"activation": name} for name in ("gelu", "relu", "swiglu"))]


def random_model(family, **changes):
    return randomise(build_model((MODELS | ENCODERS)[family].model_copy(update=changes), 30, 0)).eval()


def as_llama(model):
    config = LlamaConfig(
        vocab_size=30,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        rms_norm_eps=1e-5,
        attention_bias=True,
        mlp_bias=True,
        tie_word_embeddings=True,
    )
    weights = {"embed_tokens.weight": model.embedding.weight, "norm.weight": model.final_norm.weight}
    for n, block in enumerate(model.layers):
        weights[f"layers.{n}.input_layernorm.weight"] = block.attention_norm.weight
        weights[f"layers.{n}.post_attention_layernorm.weight"] = block.feed_forward_norm.weight
        for kind in ("weight", "bias"):
            tensors = [*getattr(block.attention.qkv, kind).chunk(3), getattr(block.attention.out, kind)]
            weights |= {f"layers.{n}.self_attn.{name}_proj.{kind}": t for name, t in zip("qkvo", tensors, strict=True)}
            for name in ("gate", "up", "down"):
                weights[f"layers.{n}.mlp.{name}_proj.{kind}"] = getattr(getattr(block, name), kind)
    llama = LlamaForCausalLM(config).eval()
    llama.model.load_state_dict(weights)
    return llama


def test_rope_rmsnorm_and_swiglu_together_are_llama():
    model = random_model("gpt2", positions="rope", norm="rmsnorm", activation="swiglu")
    llama, tokens = as_llama(model), torch.randint(30, (3, 40))
    ours, theirs = model.logits(model(tokens)), llama(tokens).logits
    assert count_parameters(model) == count_parameters(llama)
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)
    ours.square().mean().backward()
    theirs.square().mean().backward()
    torch.testing.assert_close(model.embedding.weight.grad, llama.model.embed_tokens.weight.grad, atol=1e-5, rtol=0)


@pytest.mark.parametrize("heads", [1, 2, 3, 6, 8, 12, 25])
def test_alibis_slopes_are_those_of_bloom(heads):
    bloom = build_alibi_tensor(torch.ones(1, 2), heads, torch.float32)[:, 0, 1]
    torch.testing.assert_close(torch.tensor(slopes(heads)), bloom, atol=0, rtol=1e-5)


@pytest.mark.parametrize("queries", [10, 4])
def test_alibis_attention_is_that_of_bloom(queries):
    """Bloom adds the slope times the key's position, which differs by a constant for each query."""
    attention = random_model("gpt2", positions="alibi", width=24, heads=6).layers[0].attention
    context = torch.randn(2, 10, 24)
    q, k, v = (part.unflatten(-1, (6, 4)).transpose(1, 2) for part in attention.qkv(context).chunk(3, -1))
    scores = q @ k.mT / 2 + build_alibi_tensor(torch.ones(2, 10), 6, torch.float32).view(2, 6, 1, 10)
    weights = scores.masked_fill(torch.ones(10, 10).triu(1).bool(), -torch.inf).softmax(-1)[:, :, -queries:]
    mask, x = AttentionMask.causal(queries, 10, SegmentOptions(), context.device), context[:, -queries:]
    torch.testing.assert_close(attention.weights(x, context, mask), weights, atol=1e-6, rtol=0)
    expected = attention.out((weights @ v).transpose(1, 2).flatten(2))
    torch.testing.assert_close(attention(x, context, mask), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "txl"])
@pytest.mark.parametrize("changes", [*({"positions": name} for name in POSITIONS), *OPTIONS], ids=str)
@torch.no_grad()
def test_every_option_is_causal_and_generates_alike_with_a_cache(family, changes):
    model, tokens, cache = random_model(family, **changes), torch.randint(30, (2, 14)), KVCache()
    require_causal(model, 9)
    for end in range(3, 14):
        uncached = model(tokens[:, :end][:, -9:])[:, -1]
        torch.testing.assert_close(model.next_state(tokens[:, :end], cache, 9), uncached, atol=1e-5, rtol=0)


@pytest.mark.parametrize("positions", ["rope", "alibi", "none"])
@torch.no_grad()
def test_a_text_read_with_a_memory_gives_the_states_of_one_pass(positions):
    model, tokens = random_model("txl", positions=positions, memory=8), torch.randint(30, (2, 12))
    _, memory = model.forward_segment(tokens[:, :8], [], SegmentOptions(memory=8))
    states, _ = model.forward_segment(tokens[:, 8:], memory, SegmentOptions(memory=8))
    torch.testing.assert_close(states, model(tokens)[:, 8:], atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "txl"])
@pytest.mark.parametrize("positions", POSITIONS)
@torch.no_grad()
def test_a_layer_knows_the_order_of_earlier_tokens_unless_it_has_no_positions(family, positions):
    model = random_model(family, positions=positions, layers=1)
    first, swapped = model(torch.tensor([[1, 2, 3, 4], [3, 2, 1, 4]]))[:, -1]
    assert torch.allclose(first, swapped, atol=1e-6) == (positions == "none")


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "txl", "xlnet", "bert"])
def test_the_options_reach_every_transformer_and_leave_its_other_weights_alone(family):
    config = (MODELS | ENCODERS)[family]
    usual = build_model(config, 30, 1).state_dict()
    model = build_model(config.model_copy(update={"norm": "rmsnorm", "activation": "swiglu"}), 30, 1)
    assert not any(isinstance(module, torch.nn.LayerNorm) for module in model.modules())
    weights = model.state_dict()
    assert {name.split(".")[2] for name in weights.keys() - usual.keys()} == {"gate"}
    assert all(torch.equal(weights[name], usual[name]) for name in weights.keys() & usual.keys())
