"""Helpers that write tiny Hugging Face models with transformers, and compare our reading of them with its own."""

import json
import string

import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import pre_tokenizers

from tests.helpers import randomise

TEXT = "The old Dog follows the café's ``law''."
GPT_SHAPE = {"n_layer": 1, "n_embd": 16, "n_head": 2, "n_positions": 64}
SHAPES = {
    "gpt2": GPT_SHAPE,
    "openai-gpt": GPT_SHAPE,
    "bert": {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24},
    "xlnet": {"n_layer": 1, "d_model": 16, "n_head": 2, "d_inner": 24},
}
LANGUAGE_MODELS = {
    "gpt2": "GPT2LMHeadModel",
    "openai-gpt": "OpenAIGPTLMHeadModel",
    "bert": "BertForMaskedLM",
    "xlnet": "XLNetLMHeadModel",
}
LETTERS = list(string.ascii_letters + ".'\"")


def token_ids(tokens):
    return {token: index for index, token in enumerate(tokens)}


def tiny_tokenizer(model_type):
    if model_type == "gpt2":
        tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "he", "Ġt", "<|endoftext|>"]
        return transformers.GPT2Tokenizer(token_ids(tokens), [("h", "e"), ("Ġ", "t")])
    if model_type == "openai-gpt":
        tokens = ["<unk>", "\n</w>", *LETTERS, *(f"{letter}</w>" for letter in LETTERS), "th"]
        return transformers.OpenAIGPTTokenizer(token_ids(tokens), [("t", "h")])
    if model_type == "bert":
        specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
        return transformers.BertTokenizer(token_ids([*specials, *LETTERS, *(f"##{c}" for c in LETTERS), "the"]))
    specials = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
    return transformers.XLNetTokenizer([(piece, -1.0) for piece in [*specials, "▁", *LETTERS, "▁the"]])


def save_model(folder, model_type, architecture=None, spare_rows=0, dtype=torch.float32, shard="1GB", **config):
    """Save a random model and its tokenizer. The embeddings have `spare_rows` more rows than there are tokens."""
    tokenizer = tiny_tokenizer(model_type)
    tokenizer.save_pretrained(folder)
    size = len(tokenizer) + spare_rows
    config = transformers.AutoConfig.for_model(model_type, vocab_size=size, **SHAPES[model_type] | config)
    model = randomise(getattr(transformers, architecture or LANGUAGE_MODELS[model_type])(config))
    for parameter in model.parameters():  # larger weights let a test tell the two forms of GELU apart
        parameter.data *= 3
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    return folder


def edit_json(path, changes, drop=()):
    """Set the keys `changes` in a JSON file, and remove the keys `drop`."""
    content = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
    path.write_text(json.dumps({key: value for key, value in (content | changes).items() if key not in drop}))


def edit_tensors(folder, edit):
    """Rewrite a model's weights with `edit`, which changes the dict of tensors in place."""
    tensors = load_file(folder / "model.safetensors")
    edit(tensors)
    save_file({key: tensor.clone() for key, tensor in tensors.items()}, folder / "model.safetensors", {"format": "pt"})


def our_tokens(ours, text):
    """Return `text` as a batch of one row for our model, followed by SEP and CLS if that is an encoder."""
    separators = list(ours.network.specials[:2]) if hasattr(ours.network, "specials") else []
    return torch.tensor([ours.tokenizer.encode(text) + separators])


@torch.no_grad()
def assert_same_function(ours, folder, text=TEXT):
    """Assert that our model gives the token ids and log-probabilities that transformers gives, in float32."""
    model_type = json.loads((folder / "config.json").read_text())["model_type"]
    model = getattr(transformers, LANGUAGE_MODELS[model_type]).from_pretrained(folder, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert ours.tokenizer.encode(text) == tokenizer(text, add_special_tokens=False).input_ids
    inputs = tokenizer(text, return_tensors="pt", return_token_type_ids=model_type in ("bert", "xlnet"))
    expected = model(**inputs).logits[0].log_softmax(-1)
    actual = ours.network.logits(ours.network(our_tokens(ours, text)))[0].log_softmax(-1)
    if model_type == "bert":  # our BERT has CLS last, and that of transformers has it first
        actual = actual.roll(1, 0)
    torch.testing.assert_close(actual[:, : expected.size(1)], expected, atol=5e-5, rtol=0)
