"""Scoring and generating text with the model that `api.load` returns."""

import json
import math

import pytest
import torch
import torch.nn.functional as F

from pipeline import api
from pipeline.common.errors import UserError
from tests.helpers import MODELS, made_up_text
from tests.seeds import run, seed_folder

TEXT = "The old  dog follows\nthe ﬁne river, <unk> 한국 a▁b."


def reference_nll(model, text, stride):
    """Score the text token by token, each in the window that the stride gives it."""
    ids = [model.tokenizer.end_of_text, *model.tokenizer.encode(text)]
    nll = 0
    for position in range(1, len(ids)):
        window_end = min(len(ids) - 1, math.ceil(position / stride) * stride)
        window_start = max(0, window_end - model.length)
        state = model.network(torch.tensor([ids[window_start:position]]))[:, -1]
        nll += F.cross_entropy(model.network.logits(state), torch.tensor([ids[position]])).item()
    return nll


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize("stride", [None, 1, 16])
def test_each_document_is_read_alone_and_each_token_is_scored_once(tmp_path, family, stride):
    model = api.load(seed_folder(tmp_path / "seed", family))
    texts = [made_up_text(1, 3), "", "a", TEXT]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    options = ["--stride", stride] if stride else []
    result = run("score", tmp_path / "seed", tmp_path / "a.jsonl", *options)
    assert result["nll"] == pytest.approx(sum(reference_nll(model, text, stride or 8) for text in texts), rel=1e-5)
    assert result["nll"] == pytest.approx(model.score(texts[::-1], stride).nll, rel=1e-9)
    assert result["tokens"] == sum(len(model.tokenizer.encode(text)) for text in texts)
    assert result["words"] == sum(len(text.split()) for text in texts)
    assert result["bytes"] == sum(len(text.encode()) for text in texts)
    assert result["lossless"]


def test_uniform_model_has_the_known_perplexity_in_each_unit(tmp_path):
    model = api.load(seed_folder(tmp_path, tokenizer="byte"))
    model.network.embedding.weight.data.zero_()
    record = model.score("ab cd").record()
    units = ["perplexity_per_token", "perplexity_per_word", "perplexity_per_byte", "bits_per_byte"]
    assert [record[unit] for unit in units] == pytest.approx([256, 1_048_576, 256, 8], rel=1e-5)
    assert model.score("a" * 200).record()["perplexity_per_word"] is None
    assert model.score(" ").perplexity("word") == math.inf


def test_text_with_an_unknown_word_is_marked_as_lossy(tmp_path):
    score = api.load(seed_folder(tmp_path, tokenizer="word")).score("the zebra")
    assert not score.lossless
    assert score.unknown == 1


def test_model_with_a_memory_uses_it_and_refuses_a_stride(tmp_path):
    model = api.load(seed_folder(tmp_path, "txl", memory=8))
    assert model.score(TEXT).protocol.method == "memory"
    assert model.length == 24
    with pytest.raises(UserError, match="no effect on a model with a memory"):
        model.score(TEXT, stride=2)


def test_empty_text_invalid_unicode_and_too_long_a_stride_are_refused(tmp_path):
    model = api.load(seed_folder(tmp_path))
    with pytest.raises(UserError, match="empty"):
        model.score("")
    with pytest.raises(UserError, match="not valid Unicode"):
        model.generate("a\ud800")
    with pytest.raises(UserError, match="from 1 to 16"):
        model.score(TEXT, stride=17)


def test_encoder_cannot_generate(tmp_path):
    with pytest.raises(UserError, match="reads both ways"):
        api.load(seed_folder(tmp_path, "bert")).generate("a")


def test_generation_stops_at_the_end_of_text_token(tmp_path):
    model = api.load(seed_folder(tmp_path))
    # Every final state becomes the norm's bias, and the end-of-text token matches that state best.
    model.network.final_norm.weight.data.zero_()
    model.network.embedding.weight.data[model.tokenizer.end_of_text] = 100 * model.network.final_norm.bias.data
    assert model.generate("The old", 5) == ""


def test_continuation_without_context_is_scored_like_a_document(tmp_path):
    model = api.load(seed_folder(tmp_path, length=128))
    log_probability = model.score_continuation("", "The old dog follows")
    assert log_probability == pytest.approx(-model.score("The old dog follows").nll, abs=1e-4)
    assert log_probability < model.score_continuation("", "The old")


def test_space_may_end_the_context_or_start_the_continuation(tmp_path):
    model = api.load(seed_folder(tmp_path, length=128))
    targets = model.tokenizer.encode(" dog follows")
    states = model.network(torch.tensor([model.tokenizer.encode("The old") + targets[:-1]]))[0, -len(targets) :]
    expected = -model.network.losses(states, torch.tensor(targets)).sum().item()
    assert model.score_continuation("The old", " dog follows") == pytest.approx(expected, abs=1e-4)
    assert model.score_continuation("The old ", "dog follows") == pytest.approx(expected, abs=1e-4)


def test_continuation_longer_than_the_window_is_refused(tmp_path):
    with pytest.raises(UserError, match="window only 128"):
        api.load(seed_folder(tmp_path, length=128)).score_continuation("a", " dog" * 200)
