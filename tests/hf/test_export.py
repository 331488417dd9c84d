"""An exported model computes the same function in transformers, and what an export cannot carry is refused."""

import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config import registry
from pipeline.config.settings import ModelConfig
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.hf.architectures import ARCHITECTURES, family_of
from pipeline.hf.export_tokenizer import to_hf_tokenizer
from pipeline.hf.layouts import to_hf_config
from pipeline.models.encoder import EncoderInput
from tests.helpers import ENCODERS
from tests.seeds import TOKENIZERS, run, seed_folder

TEXT = "The old  dog follows\nthe ﬁne river, <unk> 한국 a▁b."


def export_and_open(folder, family, tokenizer_kind="bpe", **changes):
    """Export a random model, and return it together with the model and the tokenizer that transformers reads."""
    run("export", seed_folder(folder / "seed", family, tokenizer_kind, **changes), folder / "out")
    model_class = getattr(transformers, read_json(folder / "out/config.json")["architectures"][0])
    hf_model, loading_problems = model_class.from_pretrained(folder / "out", output_loading_info=True)
    assert not any(loading_problems.values()), loading_problems
    return api.load(folder / "seed"), hf_model, transformers.AutoTokenizer.from_pretrained(folder / "out")


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("tokenizer_kind", TOKENIZERS)
def test_exported_gpt_gives_the_same_ids_and_logits_in_transformers_and_when_reloaded(tmp_path, family, tokenizer_kind):
    model, hf_model, hf_tokenizer = export_and_open(tmp_path, family, tokenizer_kind, length=128)
    text = f"{TEXT} </s> <|endoftext|>"
    ids = model.tokenizer.encode(text)
    assert hf_tokenizer(text).input_ids == ids
    assert hf_tokenizer.decode(ids) == model.tokenizer.decode(ids)
    logits = model.network.logits(model.network(torch.tensor([ids])))
    torch.testing.assert_close(hf_model(**hf_tokenizer(text, return_tensors="pt")).logits, logits, atol=1e-5, rtol=0)
    assert api.load(tmp_path / "out").score(text).nll == pytest.approx(model.score(text).nll, rel=1e-6)


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize("tokenizer_kind", ["lower", "byte-bpe", "word"])
def test_exported_encoder_gives_the_same_ids_and_logits_on_padded_pairs(tmp_path, family, tokenizer_kind):
    model, hf_model, hf_tokenizer = export_and_open(tmp_path, family, tokenizer_kind, length=128)
    sep, cls, mask = model.network.specials
    first = model.tokenizer.encode(TEXT)
    second = model.tokenizer.encode("the law")
    tokens = torch.tensor([[*first, sep, *second, sep, cls]])
    hf_inputs = hf_tokenizer([TEXT, TEXT * 2], ["the law"] * 2, padding=True, return_tensors="pt")
    not_padding = hf_inputs.attention_mask[0].bool()
    shift = -1 if family == "bert" else 0  # transformers' BERT has CLS first, and this project's has it last.
    assert torch.equal(hf_inputs.input_ids[0, not_padding].roll(shift), tokens[0])
    assert hf_tokenizer.mask_token_id == mask
    logits = model.network.logits(model.network.encode(EncoderInput(tokens))[0])[0]
    torch.testing.assert_close(hf_model(**hf_inputs)[0][0, not_padding].roll(shift, 0), logits, atol=1e-5, rtol=0)

    reloaded = api.load(tmp_path / "out")
    assert reloaded.tokenizer.size == model.tokenizer.size
    assert reloaded.tokenizer.encode(TEXT) == first
    torch.testing.assert_close(reloaded.network.logits(reloaded.network(tokens))[0], logits, atol=1e-6, rtol=0)
    if family == "bert":
        assert torch.equal(reloaded.network.next_sentence.weight, model.network.next_sentence.weight)


def test_greedy_generation_matches_transformers(tmp_path):
    model, hf_model, hf_tokenizer = export_and_open(tmp_path, "gpt2", "byte-bpe", length=128)
    prompt_ids = torch.tensor([[model.tokenizer.end_of_text, *model.tokenizer.encode("The old")]])
    expected_ids = hf_model.generate(prompt_ids, max_new_tokens=20, do_sample=False)[0]
    expected = hf_tokenizer.decode(expected_ids, skip_special_tokens=True)
    assert "The old" + run("generate", tmp_path / "seed", "The old", "--tokens", 20)["text"] == expected
    assert model.generate("The old ", 20) == model.generate("The old", 20).removeprefix(" ")


@pytest.fixture(scope="module", params=TOKENIZERS)
def converted_tokenizer(request, tmp_path_factory):
    tokenizer = Tokenizer(seed_folder(tmp_path_factory.mktemp("seed"), tokenizer=request.param) / "tokenizer")
    hf_tokenizer, _ = to_hf_tokenizer(tokenizer, "gpt2")
    return request.param, tokenizer, hf_tokenizer


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(), st.text("the dog river TH  \n\t\x1c.,ﬁ▁é한"))
def test_exported_tokenizer_gives_the_same_ids(converted_tokenizer, arbitrary_text, familiar_text):
    kind, tokenizer, hf_tokenizer = converted_tokenizer
    assert hf_tokenizer.encode(familiar_text).ids == tokenizer.encode(familiar_text)
    if kind != "lower":  # The two libraries may normalise combining marks differently; see docs/models.md.
        assert hf_tokenizer.encode(arbitrary_text).ids == tokenizer.encode(arbitrary_text)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("txl", {}, "txl has no counterpart in transformers. These have: gpt1, gpt2, xlnet, bert"),
        ("gpt1", {"inner": 32}, "model.inner is 32"),
        ("gpt1", {"inner": ModelConfig().inner}, "model.inner is"),
        ("gpt1", {"positions": "shaw"}, "model.positions is shaw"),
        ("gpt2", {"positions": "rope"}, "model.positions is rope"),
        ("gpt2", {"norm": "rmsnorm"}, "model.norm is rmsnorm"),
        ("gpt2", {"activation": "swiglu"}, "model.activation is swiglu"),
        ("bert", {"activation": "relu"}, "model.activation is relu"),
        ("gpt2", {"head_width": 4}, "model.head_width"),
        ("xlnet", {"pre_norm": True}, "model.pre_norm"),
        ("xlnet", {"attention_dropout": 0.3}, "model.attention_dropout is 0.3"),
    ],
)
def test_export_refuses_a_model_that_transformers_cannot_express(tmp_path, family, changes, message):
    with pytest.raises(UserError, match=message):
        run("export", seed_folder(tmp_path / "seed", family, **changes), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["seed"]


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        ("gpt1", {"init_std": 0.5, "attention_dropout": 0.3, "head_width": 24}),
        ("gpt2", {"pre_norm": True, "inner": 100}),
        ("xlnet", {"memory": 8, "dropout": 0.3, "attention_dropout": 0.3}),
        ("bert", {"init_waves": True, "context": 100}),
    ],
)
def test_export_accepts_settings_that_it_carries(family, changes):
    hf_config = to_hf_config(ModelConfig(family=family, **changes), vocabulary_size=50, end_of_text=0)
    assert hf_config["model_type"] == registry.family(family).exports_as


class ConfigWithNewSetting(ModelConfig):
    new_setting: str = "off"


@pytest.mark.parametrize("model_type", ARCHITECTURES)
def test_export_refuses_a_setting_that_is_added_later_unless_it_is_at_its_default(model_type):
    family = family_of(model_type)
    assert to_hf_config(ConfigWithNewSetting(family=family), 50, 0) == to_hf_config(ModelConfig(family=family), 50, 0)
    with pytest.raises(UserError, match=r"model\.new_setting is on, which \w+ cannot express"):
        to_hf_config(ConfigWithNewSetting(family=family, new_setting="on"), 50, 0)


@pytest.mark.parametrize("architecture", ARCHITECTURES.values(), ids=ARCHITECTURES)
def test_architectures_name_only_settings_that_exist(architecture):
    named_settings = {*architecture.config_keys, *architecture.other_carried_settings, *architecture.derived_settings}
    assert named_settings <= set(ModelConfig.model_fields)


def test_export_does_not_overwrite_a_folder(tmp_path):
    with pytest.raises(UserError, match="exists already"):
        run("export", seed_folder(tmp_path), tmp_path)
