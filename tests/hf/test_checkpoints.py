"""A Hugging Face checkpoint computes what it computes in transformers, or is refused with the cause."""

import shutil

import huggingface_hub
import pytest
import torch
import transformers
from safetensors.torch import save_file

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.config.settings import ComputeConfig
from pipeline.data.tasks.examples import Example, write_examples
from pipeline.evaluation.cloze.job import cloze
from pipeline.evaluation.finetuning.classifier import transfer_weights
from pipeline.hf.released import released
from pipeline.jobs.store import JobContext
from tests.helpers import ROOT
from tests.hugging_face import SHAPES, TEXT, assert_same_function, edit_json, edit_tensors, our_tokens, save_model
from tests.seeds import run

FIXTURES = ROOT / "tests/fixtures/faults"
SAILOR = "A sailor drops warm bread."
CONTEXT = JobContext(ComputeConfig(device="cpu"), 0, lambda update: None)
# The keys of the embeddings and of the output matrix.
MATRIX_KEYS = {
    "gpt2": ("transformer.wte.weight", "lm_head.weight"),
    "openai-gpt": ("transformer.tokens_embed.weight", "lm_head.weight"),
    "bert": ("bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"),
    "xlnet": ("transformer.word_embedding.weight", "lm_loss.weight"),
}
for_every_model_type = pytest.mark.parametrize("model_type", SHAPES)


def store_and_load(source, folder):
    """Store a model as the `pretrain` stage does for a released row, and open it from there."""
    released(folder, CONTEXT, name=str(source), family=api.load(source).network.config.family)
    write_json(folder / "job.json", {"identity": {"released": str(source)}})
    return api.load(folder)


@pytest.mark.parametrize(
    ("name", "text", "nll"),
    [
        ("own-head", SAILOR, 4.1207),
        ("stale-shards", SAILOR, 4.1107),
        ("eos-ordinary", SAILOR, 4.1107),
        ("special-token", "A sailor<|reply|> a blue kite.", 0.9582),
        ("eos-default", SAILOR, 4.1107),
        ("head-name-only", SAILOR, 4.1107),
    ],
)
def test_saved_gpt2_scores_as_in_transformers_when_loaded_stored_or_exported(tmp_path, name, text, nll):
    (tmp_path / "text.txt").write_text(text)
    score = run("score", FIXTURES / name, tmp_path / "text.txt")
    assert score["nll"] == pytest.approx(nll, abs=1e-3)
    assert score["lossless"]
    assert store_and_load(FIXTURES / name, tmp_path / "stored").score(text).nll == pytest.approx(nll, abs=1e-3)
    run("export", tmp_path / "stored", tmp_path / "exported")
    assert api.load(tmp_path / "exported").score(text).nll == pytest.approx(nll, abs=1e-3)
    assert_same_function(api.load(FIXTURES / name), tmp_path / "exported", text)


def test_model_stored_without_tokenizer_options_splits_special_tokens_into_characters(tmp_path):
    store_and_load(FIXTURES / "special-token", tmp_path)
    edit_json(tmp_path / "tokenizer/released.json", {}, drop=["options"])
    score = api.load(tmp_path).score("A sailor<|reply|> a blue kite.")
    assert score.nll == pytest.approx(104.03, abs=0.01)
    assert score.tokens == 15


@for_every_model_type
@pytest.mark.parametrize(
    "save_options",
    [
        {},
        {"dtype": torch.float16, "spare_rows": 5},
        {"dtype": torch.bfloat16, "shard": "4KB"},
        {"tie_word_embeddings": False, "spare_rows": 5},
    ],
    ids=["plain", "float16-padded", "bfloat16-sharded", "untied-padded"],
)
def test_every_checkpoint_format_gives_the_same_logits_when_loaded_stored_and_transferred(
    tmp_path, model_type, save_options
):
    folder = save_model(tmp_path / "model", model_type, **save_options)
    assert_same_function(api.load(folder), folder)
    model = store_and_load(folder, tmp_path / "stored")
    assert_same_function(model, folder)
    tokens = our_tokens(model, TEXT)
    copy = transfer_weights(model.network, "all", seed=1).eval()
    expected = model.network.logits(model.network(tokens))
    torch.testing.assert_close(copy.logits(copy(tokens))[..., : expected.size(-1)], expected)


@for_every_model_type
@pytest.mark.parametrize("output_matrix", ["equal", "different", "alone"])
def test_tied_checkpoint_that_stores_its_output_matrix_matches_transformers(tmp_path, model_type, output_matrix):
    embedding_key, output_key = MATRIX_KEYS[model_type]

    def edit(tensors):
        tensors[output_key] = tensors[embedding_key].flip(0) if output_matrix == "different" else tensors[embedding_key]
        if output_matrix == "alone":
            del tensors[embedding_key]

    edit_tensors(save_model(tmp_path, model_type), edit)
    assert_same_function(api.load(tmp_path), tmp_path)


@pytest.mark.parametrize("keep_head_bias", [True, False])
def test_bert_prefers_the_decoder_bias_as_transformers_does(tmp_path, keep_head_bias):
    def edit(tensors):
        tensors["cls.predictions.decoder.bias"] = tensors["cls.predictions.bias"].flip(0)
        if not keep_head_bias:
            del tensors["cls.predictions.bias"]

    edit_tensors(save_model(tmp_path, "bert"), edit)
    assert_same_function(api.load(tmp_path), tmp_path)


@for_every_model_type
def test_only_indexed_shards_are_read_and_a_single_weights_file_takes_precedence(tmp_path, model_type):
    folder = save_model(tmp_path / "model", model_type, shard="4KB")
    save_file({MATRIX_KEYS[model_type][0]: torch.zeros(1)}, folder / "model-00099-of-00099.safetensors")
    assert_same_function(api.load(folder), folder)
    shard = min(folder.glob("model-00001-*"))
    shard.unlink()
    with pytest.raises(UserError, match=f"lacks {shard.name}"):
        api.load(folder)
    shutil.copy(save_model(tmp_path / "other", model_type, dtype=torch.bfloat16) / "model.safetensors", folder)
    assert_same_function(api.load(folder), folder)


@pytest.mark.parametrize(
    ("model_type", "architecture"),
    [
        ("gpt2", "GPT2Model"),
        ("gpt2", "GPT2ForSequenceClassification"),
        ("gpt2", "GPT2ForQuestionAnswering"),
        ("gpt2", "GPT2DoubleHeadsModel"),
        ("openai-gpt", "OpenAIGPTModel"),
        ("openai-gpt", "OpenAIGPTDoubleHeadsModel"),
        ("bert", "BertForPreTraining"),
    ],
)
def test_task_heads_are_ignored_and_a_tied_gpt_needs_no_stored_lm_head(tmp_path, model_type, architecture):
    assert_same_function(api.load(save_model(tmp_path, model_type, architecture)), tmp_path)


@pytest.mark.parametrize(
    ("model_type", "architecture", "missing"),
    [
        ("gpt2", "GPT2ForTokenClassification", "lm_head.weight"),
        ("openai-gpt", "OpenAIGPTForSequenceClassification", "lm_head.weight"),
        ("bert", "BertModel", "cls.predictions"),
        ("bert", "BertForNextSentencePrediction", "cls.predictions"),
        ("bert", "BertForQuestionAnswering", "cls.predictions"),
        ("xlnet", "XLNetModel", "lm_loss.bias"),
        ("xlnet", "XLNetForSequenceClassification", "lm_loss.bias"),
        ("xlnet", "XLNetForQuestionAnswering", "lm_loss.bias"),
    ],
)
def test_model_without_an_lm_head_gives_hidden_states_but_refuses_logits_and_export(
    tmp_path, model_type, architecture, missing
):
    is_encoder = model_type in ("bert", "xlnet")
    folder = save_model(tmp_path / "model", model_type, architecture, tie_word_embeddings=is_encoder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(TEXT, return_tensors="pt", return_token_type_ids=is_encoder)
    expected = transformers.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state
    model = store_and_load(folder, tmp_path / "stored")
    states = model.network(our_tokens(model, TEXT))
    if model_type == "bert":  # transformers' BERT has CLS first, and this project's has it last.
        states = states.roll(1, 1)
    torch.testing.assert_close(states, expected, atol=5e-5, rtol=0)
    with pytest.raises(UserError, match=f"have no {missing}"):
        if is_encoder:
            model.network.logits(states)
        else:
            model.score(TEXT)
    with pytest.raises(UserError, match=f"have no {missing}"):
        run("export", folder, tmp_path / "exported")


def test_bert_classifier_keeps_its_pooler_and_cannot_run_the_cloze_task(tmp_path):
    folder = FIXTURES / "bert-without-mlm-head"
    model = store_and_load(folder, tmp_path)
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(SAILOR, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(folder)(**inputs).pooler_output
    torch.testing.assert_close(model.network.pooler(model.network(our_tokens(model, SAILOR))[:, -1]), expected)
    write_examples([Example(SAILOR, 0, subset="token")], tmp_path / "test.parquet")
    settings = {"objective": "masked", "transfer": "all", "length": 32, "seed": 1, "threads": 1}
    with pytest.raises(UserError, match=r"without its language-model head.*cls\.predictions"):
        cloze(tmp_path, CONTEXT, model=model.network.config, pretrained=tmp_path, data=tmp_path, **settings)


@pytest.mark.parametrize(
    ("model_type", "change"),
    [
        ("gpt2", {"num_attention_heads": 4}),
        ("gpt2", {"reorder_and_upcast_attn": True, "activation_function": "gelu_pytorch_tanh"}),
        ("openai-gpt", {"num_attention_heads": 4}),
        ("xlnet", {"ff_activation": "gelu_new", "mem_len": 4}),
    ],
)
def test_config_aliases_and_harmless_options_are_read_as_in_transformers(tmp_path, model_type, change):
    edit_json(save_model(tmp_path, model_type) / "config.json", change)
    assert_same_function(api.load(tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("model_type", "key", "value"),
    [
        ("gpt2", "is_causal", False),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "quantization_config", {"quant_method": "gptq"}),
        ("gpt2", "transformers_weights", "other.safetensors"),
        ("openai-gpt", "afn", "relu"),
        ("bert", "is_decoder", True),
        ("bert", "type_vocab_size", 1),
        ("xlnet", "bi_data", True),
    ],
)
def test_unsupported_config_value_is_refused_with_its_key(tmp_path, model_type, key, value):
    edit_json(save_model(tmp_path, model_type) / "config.json", {key: value})
    with pytest.raises(UserError, match=f"{key} is"):
        api.load(tmp_path)


def test_download_fetches_the_tokenizer_files_and_only_the_indexed_shards(tmp_path, monkeypatch):
    remote = save_model(tmp_path / "remote", "gpt2", spare_rows=2, shard="4KB")
    snapshot = tmp_path / "abc123"
    edit_json(remote / "added_tokens.json", {"Dog": 259})
    edit_json(remote / "special_tokens_map.json", {"sep_token": "law"})
    needed_files = {path.name for path in remote.iterdir()}
    assert len(set(read_json(remote / "model.safetensors.index.json")["weight_map"].values())) > 1
    (remote / "model-00099-of-00099.safetensors").write_text("stale")

    def fake_download(name, allow_patterns, revision):
        revision = revision or "abc123"
        (tmp_path / revision).mkdir(exist_ok=True)
        for pattern in allow_patterns:
            for path in remote.glob(pattern):
                shutil.copy(path, tmp_path / revision)
        return str(tmp_path / revision)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", fake_download)
    model = api.load("someone/model")
    assert {path.name for path in snapshot.iterdir()} == needed_files
    assert_same_function(model, remote)
