"""Released models give the logits of transformers, and the benchmark figures that others have measured."""

import pytest
import torch
import torch.nn.functional as F
import transformers

from pipeline import api
from pipeline.common.errors import UserError
from tests.helpers import REAL_DATA, needs_data
from tests.seeds import run

GPT2 = "openai-community/gpt2"
FOX = "The quick brown fox jumps over the lazy dog."
TEXT = f"{FOX} The old  dog follows\nthe ﬁne river, 한국."


def from_hub(model_class, name):
    try:
        return model_class.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip("the model hub cannot be reached")


@torch.no_grad()
def test_the_released_gpt2_gives_the_logits_and_the_loss_of_transformers():
    hf_model, hf_tokenizer = from_hub(transformers.GPT2LMHeadModel, GPT2)
    model = api.load(GPT2)
    ids = hf_tokenizer(TEXT).input_ids
    assert model.tokenizer.encode(TEXT) == ids
    assert model.tokenizer.end_of_text == 50256
    assert model.length == 1024
    logits = model.network.logits(model.network(torch.tensor([ids])))
    tokens = torch.tensor([[50256, *ids]])
    print("largest difference:", float((logits - hf_model(tokens[:, 1:]).logits).abs().max()))
    torch.testing.assert_close(logits, hf_model(tokens[:, 1:]).logits, atol=1e-3, rtol=0)
    assert F.cross_entropy(logits[0, :9], tokens[0, 2:11]) == pytest.approx(5.0905, abs=1e-3)
    assert model.score(TEXT).nll / len(ids) == pytest.approx(float(hf_model(tokens, labels=tokens).loss), abs=1e-4)


@pytest.mark.slow
@torch.no_grad()
def test_the_released_gpt1_gives_the_logits_of_transformers():
    name = "openai-community/openai-gpt"
    hf_model, hf_tokenizer = from_hub(transformers.OpenAIGPTLMHeadModel, name)
    model = api.load(name)
    ids = hf_tokenizer(FOX, return_tensors="pt").input_ids
    assert model.tokenizer.encode(FOX) == ids[0].tolist()
    torch.testing.assert_close(model.network.logits(model.network(ids)), hf_model(ids).logits, atol=1e-3, rtol=0)


@pytest.mark.slow
@torch.no_grad()
def test_the_released_bert_gives_the_logits_of_transformers(tmp_path):
    name = "google-bert/bert-base-uncased"
    hf_model, hf_tokenizer = from_hub(transformers.BertForPreTraining, name)
    model = api.load(name)
    expected = hf_model(**hf_tokenizer(FOX, "It fell.", return_tensors="pt"))
    sep, cls, _ = model.network.specials
    first = model.tokenizer.encode(FOX)
    second = model.tokenizer.encode("It fell.")
    states = model.network(torch.tensor([[*first, sep, *second, sep, cls]]))[0]
    logits = model.network.logits(states).roll(1, 0)[:, : model.tokenizer.size]
    torch.testing.assert_close(logits, expected.prediction_logits[0], atol=1e-3, rtol=0)
    next_sentence_logits = model.network.next_sentence(model.network.pooler(states[-1])).flip(0)
    torch.testing.assert_close(next_sentence_logits, expected.seq_relationship_logits[0], atol=1e-3, rtol=0)
    with pytest.raises(UserError, match="Use that folder"):
        run("export", name, tmp_path / "out")


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "figures"),
    [
        (
            "lambada",
            {"LAMBADA last word": (32.56, 0.1), "LAMBADA PPL": (40.06, 0.1), "LAMBADA last token": (46.7, 0.4)},
        ),
        ("wikitext-raw", {"WikiText raw": (37.37, 0.3)}),
    ],
)
def test_the_released_gpt2_matches_what_others_measured_on_the_full_benchmarks(monkeypatch, task, figures):
    from_hub(transformers.GPT2LMHeadModel, GPT2)
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    metrics = run("evaluate", GPT2, task)["metrics"]
    for name, (expected, tolerance) in figures.items():
        assert metrics[name] == pytest.approx(expected, abs=tolerance), name
