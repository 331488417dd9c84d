"""A folder's tokenizer gives the ids that AutoTokenizer gives, and the right end-of-text token."""

import pytest
import transformers

from pipeline import api
from pipeline.common.errors import UserError
from tests.helpers import ROOT
from tests.hugging_face import SHAPES, TEXT, assert_same_function, edit_json, save_model
from tests.seeds import run, seed_folder

TEXT_WITH_SPECIAL_TOKENS = f"{TEXT} <a> x<b>y <B> <|endoftext|> [SEP] [MASK] <mask><eod> <unk> 中文"
CONFIG = "tokenizer_config.json"
TOKEN_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
STRIPPING_TOKEN = {"content": "<a>", "lstrip": True, "rstrip": True, "normalized": False}
# Each entry maps file names to the JSON entries that are changed in them.
EDITS = {
    "as-saved": {},
    "named": {CONFIG: {"sep_token": "<b>", "pad_token": STRIPPING_TOKEN | {"__type": "AddedToken"}}},
    "extra": {CONFIG: {"extra_special_tokens": ["<b>", "<a>"]}},
    "custom-roles": {CONFIG: {"extra_special_tokens": {"image_token": "<b>"}, "audio_token": "<a>"}},
    "additional": {CONFIG: {"additional_special_tokens": ["<b>"], "extra_special_tokens": {}}},
    "listed": {
        CONFIG: {"added_tokens_decoder": {"901": STRIPPING_TOKEN, "900": {"content": "<b>"}}},
        ADDED_TOKENS: {"Dog": 902},
    },
    "map": {TOKEN_MAP: {"pad_token": STRIPPING_TOKEN, "additional_special_tokens": ["<b>"]}},
    "added": {ADDED_TOKENS: {"<a>": 901, "<b>": 900}},
    "split": {CONFIG: {"split_special_tokens": True, "pad_token": "<a>"}, ADDED_TOKENS: {"<b>": 900}},
    "prefix-and-case": {CONFIG: {"add_prefix_space": True, "do_lower_case": False, "strip_accents": True}},
    "lower": {CONFIG: {"do_lower_case": True, "strip_accents": False, "tokenize_chinese_chars": False}},
    "custom-normalizer": {"tokenizer.json": {"normalizer": {"type": "Lowercase"}}},
}


@pytest.mark.parametrize("model_type", SHAPES)
@pytest.mark.parametrize("use_generic_class", [False, True], ids=["family-class", "generic-class"])
def test_every_tokenizer_file_is_read_as_transformers_reads_it(tmp_path, model_type, use_generic_class):
    save_model(tmp_path, model_type, spare_rows=8)
    if use_generic_class:
        edit_json(tmp_path / CONFIG, {"tokenizer_class": "PreTrainedTokenizerFast"})
    originals = {path: path.read_bytes() for path in tmp_path.glob("tokenizer*")}
    for name, edits in EDITS.items():
        for file, changes in edits.items():
            edit_json(tmp_path / file, changes)
        hf_tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
        expected = hf_tokenizer(TEXT_WITH_SPECIAL_TOKENS, add_special_tokens=False).input_ids
        assert api.load(tmp_path).tokenizer.encode(TEXT_WITH_SPECIAL_TOKENS) == expected, name
        for file in edits:
            (tmp_path / file).unlink()
        for path, content in originals.items():
            path.write_bytes(content)


@pytest.mark.parametrize("model_type", SHAPES)
def test_special_tokens_in_a_text_match_transformers_without_a_tokenizer_config(tmp_path, model_type):
    (save_model(tmp_path, model_type) / CONFIG).unlink()
    assert_same_function(api.load(tmp_path), tmp_path, "a <|endoftext|> [SEP] <sep> [CLS] <cls> b")


def test_an_encoder_uses_the_separator_that_its_tokenizer_names(tmp_path):
    edit_json(save_model(tmp_path, "bert", spare_rows=2) / CONFIG, {"sep_token": "<end>", "cls_token": "<start>"})
    assert_same_function(api.load(tmp_path), tmp_path)


def test_token_without_an_embedding_is_refused_only_when_a_text_contains_it(tmp_path):
    edit_json(save_model(tmp_path, "gpt2") / CONFIG, {"pad_token": "[PAD]"})
    assert_same_function(api.load(tmp_path), tmp_path)
    with pytest.raises(UserError, match=r"token \[PAD\], whose id is 259"):
        api.load(tmp_path).score("a [PAD]")


def test_task_text_that_spells_a_special_token_of_an_exported_encoder_is_refused(tmp_path):
    run("export", seed_folder(tmp_path / "seed", "bert"), tmp_path / "out")
    with pytest.raises(UserError, match="has <cls>, which this encoder reserves"):
        api.load(tmp_path / "out").tokenizer.encode_words("a <cls> b")


@pytest.mark.parametrize(
    ("tokenizer_class", "message"),
    [("RobertaTokenizer", "tokenizer_class is RobertaTokenizer"), ("BertTokenizer", "holds a BPE model")],
)
def test_unsupported_or_mismatched_tokenizer_class_is_refused(tmp_path, tokenizer_class, message):
    edit_json(save_model(tmp_path, "gpt2") / CONFIG, {"tokenizer_class": tokenizer_class})
    with pytest.raises(UserError, match=message):
        api.load(tmp_path)


@pytest.mark.parametrize("eos_token_id", [None, 5, 50256, [5, 258], [50256, 7], []])
@pytest.mark.parametrize("tokenizer_names_eos", [True, False])
def test_end_of_text_comes_from_the_tokenizer_whatever_the_config_says(tmp_path, eos_token_id, tokenizer_names_eos):
    edit_json(save_model(tmp_path, "gpt2") / "config.json", {"eos_token_id": eos_token_id})
    if not tokenizer_names_eos:
        edit_json(tmp_path / CONFIG, {"tokenizer_class": "TokenizersBackend"}, drop=["eos_token"])
    assert api.load(tmp_path).tokenizer.end_of_text == 258


def test_a_model_with_no_end_of_text_is_refused(tmp_path):
    run("export", seed_folder(tmp_path / "seed", tokenizer="byte"), tmp_path / "out")
    edit_json(tmp_path / "out/config.json", {"eos_token_id": 9999})
    with pytest.raises(UserError, match="eos_token_id must be one of its tokens"):
        api.load(tmp_path / "out")


def test_generation_ends_at_the_tokenizers_end_of_text():
    folder = ROOT / "tests/fixtures/faults/eos-ordinary"
    hf_tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    hf_model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    prompt = hf_tokenizer("<|endoftext|>A sailor", return_tensors="pt").input_ids
    ids = hf_model.generate(prompt, max_new_tokens=40, eos_token_id=hf_tokenizer.eos_token_id)[0, prompt.size(1) :]
    assert ids[-1] == hf_tokenizer.eos_token_id
    assert api.load(folder).generate("A sailor", 40) == hf_tokenizer.decode(ids[:-1])


def test_generation_ends_at_every_listed_eos_id_before_and_after_an_export(tmp_path):
    folder = save_model(tmp_path / "model", "gpt2")
    model = api.load(folder)
    assert model.generate("The", 5) != ""
    prompt = transformers.AutoTokenizer.from_pretrained(folder)("<|endoftext|>The", return_tensors="pt").input_ids
    first_generated_token = int(model.network.logits(model.network(prompt))[0, -1].argmax())
    edit_json(folder / "generation_config.json", {"eos_token_id": [258, first_generated_token]})
    run("export", folder, tmp_path / "out")
    assert api.load(folder).generate("The", 5) == ""
    assert api.load(tmp_path / "out").generate("The", 5) == ""
