import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, OpenAIGPTConfig, OpenAIGPTLMHeadModel

from pipeline.config.settings import Model, Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.exchange.layouts import views
from pipeline.models.base import build_model, count_parameters
from pipeline.models.gpt1 import GPT1
from pipeline.models.gpt2 import GPT2
from pipeline.models.weights import load_model, save_weights
from pipeline.objectives.causal import Causal
from tests.helpers import MODELS, randomise


@pytest.mark.parametrize(
    ("family", "theirs", "their_config"),
    [("gpt1", OpenAIGPTLMHeadModel, OpenAIGPTConfig), ("gpt2", GPT2LMHeadModel, GPT2Config)],
)
def test_a_gpts_logits_and_gradients_match_the_reference(prepared, tokenizer, family, theirs, their_config):
    config = Model(family=family, layers=3, width=24, heads=4, inner=96, context=16, dropout=0.0)
    ours = randomise(build_model(config, tokenizer.size, seed=0))
    reference = theirs(their_config(vocab_size=tokenizer.size, n_positions=16, n_embd=24, n_layer=3, n_head=4)).eval()
    theirs = dict(reference.named_parameters())
    assert len(theirs) == len(list(ours.parameters()))
    for name, tensor in (views(config, *item).popitem() for item in ours.named_parameters()):
        theirs[name].data.copy_(tensor)

    objective = Causal(TokenStore(prepared / "tokens", "train"), Pretrain(batch=3, length=15), seed=0)
    batch = objective.batch(0)
    window = torch.cat([batch["tokens"], batch["targets"][:, -1:]], 1)
    expected = reference(window, labels=window)  # it shifts the labels itself
    loss = objective.loss(ours, batch, [])[0] / batch["targets"].numel()
    (loss + expected.loss).backward()

    torch.testing.assert_close(ours.logits(ours(window)), expected.logits, atol=1e-5, rtol=0)
    torch.testing.assert_close(loss, expected.loss, atol=1e-5, rtol=0)
    for name, gradient in (views(config, name, p.grad).popitem() for name, p in ours.named_parameters()):
        assert gradient.abs().max() > 1e-4, name
        torch.testing.assert_close(gradient, theirs[name].grad, atol=1e-5, rtol=0)


def test_gpt1_at_the_papers_size_has_the_papers_parameters():
    with torch.device("meta"):
        model = GPT1(Model(layers=12, width=768, heads=12, inner=3072, context=512), 40478)
    assert count_parameters(model) == 116_534_784


@pytest.mark.parametrize(("layers", "width", "count"), [(12, 768, 124_439_808), (48, 1600, 1_557_611_200)])
def test_gpt2_has_the_parameters_of_the_released_models(layers, width, count):
    with torch.device("meta"):
        config = Model(family="gpt2", layers=layers, width=width, heads=width // 64, inner=4 * width, context=1024)
        assert count_parameters(GPT2(config, 50257)) == count


def test_gpt2_starts_its_residual_layers_and_positions_smaller():
    weights = build_model(Model(family="gpt2", layers=8, width=64, inner=256), 500, 0).state_dict()
    names = [
        "embedding",
        "positions",
        "layers.3.up",
        "layers.3.down",
        "layers.3.attention.qkv",
        "layers.3.attention.out",
    ]
    expected = [0.02, 0.01, 0.02, 0.005, 0.02, 0.005]
    assert [float(weights[f"{name}.weight"].std()) for name in names] == pytest.approx(expected, rel=0.05)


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
