"""GPT-1 and GPT-2 match transformers, and every causal family is causal, seeded by name, and can be saved."""

import errno
import sys

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel, OpenAIGPTConfig, OpenAIGPTLMHeadModel

from pipeline.config.settings import ModelConfig, PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.hf.layouts import hf_tensor_views
from pipeline.models.base import build_model, count_parameters
from pipeline.models.gpt1.model import GPT1
from pipeline.models.gpt2.model import GPT2
from pipeline.models.weights import load_model, save_weights
from pipeline.objectives.causal import Causal
from tests.helpers import MODELS, randomise


@pytest.mark.parametrize(
    ("family", "reference_class", "reference_config_class"),
    [("gpt1", OpenAIGPTLMHeadModel, OpenAIGPTConfig), ("gpt2", GPT2LMHeadModel, GPT2Config)],
)
def test_gpt_logits_and_gradients_match_the_reference(
    prepared, tokenizer, family, reference_class, reference_config_class
):
    config = ModelConfig(family=family, layers=3, width=24, heads=4, inner=96, context=16, dropout=0.0)
    model = randomise(build_model(config, tokenizer.size, seed=0))
    reference_config = reference_config_class(vocab_size=tokenizer.size, n_positions=16, n_embd=24, n_layer=3, n_head=4)
    reference = reference_class(reference_config).eval()
    reference_parameters = dict(reference.named_parameters())
    assert len(reference_parameters) == len(list(model.parameters()))
    for name, parameter in model.named_parameters():
        reference_name, weight = hf_tensor_views(config, name, parameter).popitem()
        reference_parameters[reference_name].data.copy_(weight)

    objective = Causal(TokenStore(prepared / "tokens", "train"), PretrainConfig(batch=3, length=15), seed=0)
    batch = objective.batch(0)
    window = torch.cat([batch["tokens"], batch["targets"][:, -1:]], 1)
    expected = reference(window, labels=window)  # the reference shifts the labels itself
    summed_loss, _ = objective.loss(model, batch, [])
    loss = summed_loss / batch["targets"].numel()
    (loss + expected.loss).backward()

    torch.testing.assert_close(model.logits(model(window)), expected.logits, atol=1e-5, rtol=0)
    torch.testing.assert_close(loss, expected.loss, atol=1e-5, rtol=0)
    for name, parameter in model.named_parameters():
        reference_name, gradient = hf_tensor_views(config, name, parameter.grad).popitem()
        assert gradient.abs().max() > 1e-4, name
        torch.testing.assert_close(gradient, reference_parameters[reference_name].grad, atol=1e-5, rtol=0)


def test_gpt1_at_the_size_of_the_paper_has_117_million_parameters():
    with torch.device("meta"):
        model = GPT1(ModelConfig(layers=12, width=768, heads=12, inner=3072, context=512), 40478)
    assert count_parameters(model) == 116_534_784


@pytest.mark.parametrize(("layers", "width", "count"), [(12, 768, 124_439_808), (48, 1600, 1_557_611_200)])
def test_gpt2_has_as_many_parameters_as_the_released_models(layers, width, count):
    with torch.device("meta"):
        config = ModelConfig(
            family="gpt2", layers=layers, width=width, heads=width // 64, inner=4 * width, context=1024
        )
        assert count_parameters(GPT2(config, 50257)) == count


def test_gpt2_initialises_residual_layers_and_positions_with_smaller_weights():
    weights = build_model(ModelConfig(family="gpt2", layers=8, width=64, inner=256), 500, 0).state_dict()
    expected_std = {
        "embedding": 0.02,
        "positions": 0.01,
        "layers.3.up": 0.02,
        "layers.3.down": 0.005,
        "layers.3.attention.qkv": 0.02,
        "layers.3.attention.out": 0.005,
    }
    std = {name: float(weights[f"{name}.weight"].std()) for name in expected_std}
    assert std == pytest.approx(expected_std, rel=0.05)


@pytest.mark.parametrize("family", MODELS)
def test_states_do_not_depend_on_later_tokens(family):
    model = randomise(build_model(MODELS[family], 50, seed=0))
    tokens = torch.randint(49, (2, 12))
    changed = torch.cat([tokens[:, :7], tokens[:, 7:] + 1], 1)
    assert torch.equal(model(tokens)[:, :7], model(changed)[:, :7])
    assert not torch.equal(model(tokens)[:, 7], model(changed)[:, 7])


def test_one_seed_gives_two_models_the_same_initial_weights_where_their_shapes_agree():
    two_layers = build_model(MODELS["gpt1"], 50, seed=1).state_dict()
    three_layers = build_model(MODELS["gpt1"].model_copy(update={"layers": 3}), 50, seed=1).state_dict()
    assert all(torch.equal(tensor, three_layers[name]) for name, tensor in two_layers.items())
    assert torch.equal(build_model(MODELS["lstm"], 50, seed=1).embedding.weight, two_layers["embedding.weight"])
    assert not torch.equal(two_layers["layers.0.up.weight"], two_layers["layers.1.up.weight"])


@pytest.mark.parametrize("family", MODELS)
def test_saved_weights_give_the_same_logits(tmp_path, family):
    model = randomise(build_model(MODELS[family], 50, seed=3))
    tokens = torch.randint(50, (2, 9))
    save_weights(model, tmp_path / "weights")
    loaded = load_model(MODELS[family], tmp_path / "weights")
    assert torch.equal(loaded.logits(loaded(tokens)), model.logits(model(tokens)))


def test_saved_weights_have_the_permissions_of_any_other_file(tmp_path):
    save_weights(build_model(MODELS["gpt2"], 50, seed=3), tmp_path / "weights")
    (tmp_path / "other").touch()
    assert (tmp_path / "weights").stat().st_mode == (tmp_path / "other").stat().st_mode


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_weights_that_do_not_fit_the_disk_raise_its_error_and_leave_no_file(tmp_path):
    import resource

    model, limits = build_model(MODELS["gpt2"], 50, seed=3), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            save_weights(model, tmp_path / "weights")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG and not any(tmp_path.iterdir())
