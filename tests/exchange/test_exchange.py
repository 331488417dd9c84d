"""Models go out to transformers and come in from it; and what a loaded model offers."""

import json
import math
import shutil

import pytest
import torch
import torch.nn.functional as F
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.data.tokenizer import Tokenizer
from pipeline.exchange.vocabulary import their_tokenizer
from pipeline.models.encoder import Text
from tests.helpers import ENCODERS, MODELS, made_up_text
from tests.seeds import TOKENIZERS, run, seed_folder

TEXT = "The old  dog follows\nthe ﬁne river, <unk> 한국 a▁b."


def exported(folder, family, tokenizer="bpe", **changes):
    run("export", seed_folder(folder / "seed", family, tokenizer, **changes), folder / "out")
    kind = getattr(transformers, read_json(folder / "out/config.json")["architectures"][0])
    model, report = kind.from_pretrained(folder / "out", output_loading_info=True)
    assert not any(report.values()), report
    return api.load(folder / "seed"), model, transformers.AutoTokenizer.from_pretrained(folder / "out")


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("kind", TOKENIZERS)
def test_an_exported_gpt_gives_the_same_ids_and_logits_in_transformers_and_when_read_again(tmp_path, family, kind):
    ours, model, tokenizer = exported(tmp_path, family, kind, length=128)
    text = f"{TEXT} </s> <|endoftext|>"
    ids = ours.tokenizer.encode(text)
    assert tokenizer(text).input_ids == ids and tokenizer.decode(ids) == ours.tokenizer.decode(ids)
    logits = ours.network.logits(ours.network(torch.tensor([ids])))
    torch.testing.assert_close(model(**tokenizer(text, return_tensors="pt")).logits, logits, atol=1e-5, rtol=0)
    assert api.load(tmp_path / "out").score(text).nll == pytest.approx(ours.score(text).nll, rel=1e-6)


@pytest.mark.parametrize("family", ENCODERS)
@pytest.mark.parametrize("kind", ["lower", "byte-bpe", "word"])
def test_an_exported_encoder_gives_the_same_ids_and_logits_on_padded_pairs(tmp_path, family, kind):
    ours, model, tokenizer = exported(tmp_path, family, kind, length=128)
    (sep, cls, mask), (a, b) = ours.network.specials, map(ours.tokenizer.encode, (TEXT, "the law"))
    inputs = tokenizer([TEXT, TEXT * 2], ["the law"] * 2, padding=True, return_tensors="pt")
    real, shift = inputs.attention_mask[0].bool(), int(family == "bert")  # whose CLS is first
    tokens = torch.tensor([[*a, sep, *b, sep, cls]])
    assert torch.equal(inputs.input_ids[0, real].roll(-shift), tokens[0]) and tokenizer.mask_token_id == mask
    logits = ours.network.logits(ours.network.encode(Text(tokens))[0])[0]
    torch.testing.assert_close(model(**inputs)[0][0, real].roll(-shift, 0), logits, atol=1e-5, rtol=0)
    again = api.load(tmp_path / "out")
    assert again.tokenizer.size == ours.tokenizer.size and again.tokenizer.encode(TEXT) == a
    torch.testing.assert_close(again.network.logits(again.network(tokens))[0], logits, atol=1e-6, rtol=0)
    if family == "bert":
        assert torch.equal(again.network.next_sentence.weight, ours.network.next_sentence.weight)


@pytest.fixture(scope="module", params=TOKENIZERS)
def both(request, tmp_path_factory):
    ours = Tokenizer(seed_folder(tmp_path_factory.mktemp("seed"), tokenizer=request.param) / "tokenizer")
    return request.param, ours, their_tokenizer(ours, "gpt2")[0]


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(), st.text("the dog river TH  \n\t\x1c.,ﬁ▁é한"))
def test_an_exported_tokenizer_gives_the_same_ids(both, anything, letters):
    kind, ours, theirs = both
    for text in [letters, *[anything] * (kind != "lower")]:  # see docs/models.md on combining marks
        assert theirs.encode(text).ids == ours.encode(text)


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("txl", {}, "txl has no counterpart"),
        ("gpt1", {"inner": 32}, "model.inner is 32"),
        ("xlnet", {"pre_norm": True}, "model.pre_norm"),
        ("gpt2", {"head_width": 4}, "model.head_width"),
    ],
)
def test_what_transformers_cannot_express_is_not_exported(tmp_path, family, changes, message):
    with pytest.raises(UserError, match=message):
        run("export", seed_folder(tmp_path / "seed", family, **changes), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["seed"]


def test_an_export_overwrites_nothing(tmp_path):
    with pytest.raises(UserError, match="exists already"):
        run("export", seed_folder(tmp_path), tmp_path)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"activation_function": "gelu"}, "activation_function is 'gelu'"),
        ("config.json", {"model_type": "llama"}, "Only these can be read"),
        ("config.json", {"n_layer": 3}, "has no transformer.h.2"),
        ("config.json", {"n_layer": 1}, "h.1.* which its config.json does not"),
        ("config.json", {"n_positions": 5}, "has no transformer.wpe.weight of the shape"),
        ("config.json", {"eos_token_id": 9999}, "eos_token_id must be one of its tokens"),
        ("config.json", "{", "cannot be read"),
        ("config.json", "[]", "cannot be read"),
        ("config.json", None, "neither pretraining.json nor config.json"),
        ("model.safetensors", None, "Pickled weights are never read"),
        ("model.safetensors", "cut", "cannot be read"),
        ("tokenizer.json", "{}", "tokenizer.json cannot be read"),
        ("tokenizer.json", None, "has no tokenizer.json"),
    ],
)
def test_a_folder_that_is_not_our_model_is_refused(tmp_path, file, change, message):
    run("export", seed_folder(tmp_path / "seed"), tmp_path / "out")
    path = tmp_path / "out" / file
    if change is None:
        shutil.move(path, path.with_name("pytorch_model.bin"))
    else:
        path.write_text(change if isinstance(change, str) else json.dumps(read_json(path) | change))
    with pytest.raises(UserError, match=message):
        api.load(tmp_path / "out")


def test_a_wrong_path_gets_advice(tmp_path):
    seed_folder(tmp_path / "run/seed-1")
    for name, message in (
        (tmp_path / "run", "Name one seed, such as .*seed-1"),
        (tmp_path / "none", "is not a folder"),
    ):
        with pytest.raises(UserError, match=message):
            api.load(name)


def plain_nll(model, text, stride):
    """Token by token, each from the window that the stride gives it."""
    ids, total = [model.tokenizer.end_of_text, *model.tokenizer.encode(text)], 0
    for n in range(1, len(ids)):
        end = min(len(ids) - 1, -(-n // stride) * stride)
        state = model.network(torch.tensor([ids[max(0, end - model.length) : n]]))[:, -1]
        total += F.cross_entropy(model.network.logits(state), torch.tensor([ids[n]])).item()
    return total


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("stride", [None, 1, 16])
def test_each_document_is_read_alone_and_each_token_scored_once(tmp_path, family, stride):
    model, texts = api.load(seed_folder(tmp_path / "seed", family)), [made_up_text(1, 3), "", "a", TEXT]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    found = run("score", tmp_path / "seed", tmp_path / "a.jsonl", *["--stride", stride] * bool(stride))
    assert found["nll"] == pytest.approx(sum(plain_nll(model, text, stride or 8) for text in texts), rel=1e-5)
    assert found["nll"] == pytest.approx(model.score(texts[::-1], stride).nll, rel=1e-9)
    counts = [sum(len(cut(text)) for text in texts) for cut in (model.tokenizer.encode, str.split, str.encode)]
    assert [found[unit] for unit in ("tokens", "words", "bytes")] == counts and found["lossless"]


def test_a_uniform_model_has_the_known_perplexity_in_each_unit(tmp_path):
    model = api.load(seed_folder(tmp_path, tokenizer="byte"))
    model.network.embedding.weight.data.zero_()
    found = model.score("ab cd").record()
    units = ["perplexity_per_token", "perplexity_per_word", "perplexity_per_byte", "bits_per_byte"]
    assert [found[unit] for unit in units] == pytest.approx([256, 1_048_576, 256, 8], rel=1e-5)
    assert (
        model.score("a" * 200).record()["perplexity_per_word"] is None
        and model.score(" ").perplexity("word") == math.inf
    )


def test_a_simplified_text_is_marked_and_what_cannot_be_scored_is_refused(tmp_path):
    found = api.load(seed_folder(tmp_path / "word", tokenizer="word")).score("the zebra")
    assert (found.lossless, found.unknown) == (False, 1)
    recurrent = api.load(seed_folder(tmp_path / "txl", "txl", memory=8))
    assert (recurrent.score(TEXT).protocol.method, recurrent.length) == ("memory", 24)
    for call, message in (
        (lambda: recurrent.score(TEXT, 2), "no effect on a model with a memory"),
        (lambda: recurrent.score(""), "empty"),
        (lambda: recurrent.generate("a\ud800"), "not valid Unicode"),
        (lambda: api.load(tmp_path / "word").score(TEXT, 17), "from 1 to 16"),
        (lambda: api.load(seed_folder(tmp_path / "bert", "bert")).generate("a"), "reads both ways"),
    ):
        with pytest.raises(UserError, match=message):
            call()


def test_greedy_generation_is_that_of_transformers(tmp_path):
    ours, model, tokenizer = exported(tmp_path, "gpt2", "byte-bpe", length=128)
    ids = torch.tensor([[ours.tokenizer.end_of_text, *ours.tokenizer.encode("The old")]])
    expected = tokenizer.decode(model.generate(ids, max_new_tokens=20, do_sample=False)[0], skip_special_tokens=True)
    assert "The old" + run("generate", tmp_path / "seed", "The old", "--tokens", 20)["text"] == expected
    assert ours.generate("The old ", 20) == ours.generate("The old", 20).removeprefix(" ")


def test_generation_ends_with_the_document(tmp_path):
    model = api.load(seed_folder(tmp_path))
    model.network.final_norm.weight.data.zero_()
    model.network.embedding.weight.data[model.tokenizer.end_of_text] = 100 * model.network.final_norm.bias.data
    assert model.generate("The old", 5) == ""


def test_a_continuation_is_scored_as_the_difference_of_two_texts_wherever_its_space_stands(tmp_path):
    model = api.load(seed_folder(tmp_path, length=128))
    whole, part = (model.score_continuation("", text) for text in ("The old dog follows", "The old"))
    assert whole == pytest.approx(-model.score("The old dog follows").nll, abs=1e-4)
    rest = model.tokenizer.encode(" dog follows")
    states = model.network(torch.tensor([model.tokenizer.encode("The old") + rest[:-1]]))[0, -len(rest) :]
    expected = -model.network.losses(states, torch.tensor(rest)).sum().item()
    for pair in (("The old", " dog follows"), ("The old ", "dog follows")):
        assert model.score_continuation(*pair) == pytest.approx(expected, abs=1e-4) and whole < part
    with pytest.raises(UserError, match="window only 128"):
        model.score_continuation("a", " dog" * 200)
