import pytest
import torch
from transformers import OpenAIGPTConfig, OpenAIGPTLMHeadModel

from pipeline.config.settings import Model, Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model, count_parameters
from pipeline.models.gpt1 import GPT1
from pipeline.models.weights import load_model, save_weights
from pipeline.objectives.causal import Causal
from tests.helpers import MODELS, randomise

NAMES = {
    "embedding": "tokens_embed",
    "positions": "positions_embed",
    "layers": "h",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "attention_norm": "ln_1",
    "up": "mlp.c_fc",
    "down": "mlp.c_proj",
    "feed_forward_norm": "ln_2",
}


def as_theirs(name, tensor):
    for ours, theirs in NAMES.items():
        name = name.replace(ours, theirs)
    return f"transformer.{name}", tensor.T if ".c_" in name and tensor.dim() == 2 else tensor


def test_gpt1_logits_and_gradients_match_the_reference(prepared, tokenizer):
    config = Model(layers=3, width=24, heads=4, inner=96, context=16, dropout=0.0)
    ours = randomise(build_model(config, tokenizer.size, seed=0))
    reference = OpenAIGPTLMHeadModel(
        OpenAIGPTConfig(vocab_size=tokenizer.size, n_positions=16, n_embd=24, n_layer=3, n_head=4)
    ).eval()
    theirs = dict(reference.named_parameters())
    assert len(theirs) == len(list(ours.parameters()))
    for name, tensor in (as_theirs(*item) for item in ours.named_parameters()):
        theirs[name].data.copy_(tensor)

    objective = Causal(TokenStore(prepared / "tokens", "train"), Pretrain(batch=3, length=15), seed=0)
    batch = objective.batch(0)
    window = torch.cat([batch["tokens"], batch["targets"][:, -1:]], 1)
    expected = reference(window, labels=window)  # it shifts the labels itself
    loss = objective.loss(ours, batch, [])[0] / batch["targets"].numel()
    (loss + expected.loss).backward()

    torch.testing.assert_close(ours.logits(ours(window)), expected.logits, atol=1e-5, rtol=0)
    torch.testing.assert_close(loss, expected.loss, atol=1e-5, rtol=0)
    for name, gradient in (as_theirs(name, parameter.grad) for name, parameter in ours.named_parameters()):
        assert gradient.abs().max() > 1e-4, name
        torch.testing.assert_close(gradient, theirs[name].grad, atol=1e-5, rtol=0)


def test_gpt1_at_the_papers_size_has_the_papers_parameters():
    with torch.device("meta"):
        model = GPT1(Model(layers=12, width=768, heads=12, inner=3072, context=512), 40478)
    assert count_parameters(model) == 116_534_784


@pytest.mark.parametrize("family", MODELS)
def test_no_later_token_moves_a_state(family):
    model = randomise(build_model(MODELS[family], 50, seed=0))
    tokens = torch.randint(49, (2, 12))
    changed = torch.cat([tokens[:, :7], tokens[:, 7:] + 1], 1)
    assert torch.equal(model(tokens)[:, :7], model(changed)[:, :7])
    assert not torch.equal(model(tokens)[:, 7], model(changed)[:, 7])


def test_one_seed_starts_two_models_alike_where_their_shapes_agree():
    two = build_model(MODELS["gpt1"], 50, seed=1).state_dict()
    three = build_model(MODELS["gpt1"].model_copy(update={"layers": 3}), 50, seed=1).state_dict()
    assert all(torch.equal(tensor, three[name]) for name, tensor in two.items())
    assert torch.equal(build_model(MODELS["lstm"], 50, seed=1).embedding.weight, two["embedding.weight"])
    assert not torch.equal(two["layers.0.up.weight"], two["layers.1.up.weight"])


@pytest.mark.parametrize("family", MODELS)
def test_saved_weights_give_the_same_logits(tmp_path, family):
    model, tokens = randomise(build_model(MODELS[family], 50, seed=3)), torch.randint(50, (2, 9))
    save_weights(model, tmp_path / "weights")
    loaded = load_model(MODELS[family], tmp_path / "weights")
    assert torch.equal(loaded.logits(loaded(tokens)), model.logits(model(tokens)))
