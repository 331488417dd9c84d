"""Released models in this project's code, against transformers and the figures that others have measured."""

import pytest
import torch
import torch.nn.functional as F
import transformers

from pipeline import api
from pipeline.common.errors import UserError
from tests.helpers import REAL_DATA, needs_data
from tests.seeds import run

GPT2, FOX = "openai-community/gpt2", "The quick brown fox jumps over the lazy dog."
TEXT = f"{FOX} The old  dog follows\nthe ﬁne river, 한국."


def from_hub(kind, name):
    try:
        return kind.from_pretrained(name), transformers.AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip("the model hub cannot be reached")


@torch.no_grad()
def test_the_released_gpt2_gives_the_logits_and_the_loss_of_transformers():
    reference, tokenizer = from_hub(transformers.GPT2LMHeadModel, GPT2)
    ours, ids = api.load(GPT2), tokenizer(TEXT).input_ids
    assert ours.tokenizer.encode(TEXT) == ids and (ours.tokenizer.end_of_text, ours.length) == (50256, 1024)
    logits, tokens = ours.network.logits(ours.network(torch.tensor([ids]))), torch.tensor([[50256, *ids]])
    print("largest difference:", float((logits - reference(tokens[:, 1:]).logits).abs().max()))
    torch.testing.assert_close(logits, reference(tokens[:, 1:]).logits, atol=1e-3, rtol=0)
    assert F.cross_entropy(logits[0, :9], tokens[0, 2:11]) == pytest.approx(5.0905, abs=1e-3)
    assert ours.score(TEXT).nll / len(ids) == pytest.approx(float(reference(tokens, labels=tokens).loss), abs=1e-4)


@pytest.mark.slow
@torch.no_grad()
def test_the_released_gpt1_gives_the_logits_of_transformers():
    reference, tokenizer = from_hub(transformers.OpenAIGPTLMHeadModel, name := "openai-community/openai-gpt")
    ours, ids = api.load(name), tokenizer(FOX, return_tensors="pt").input_ids
    assert ours.tokenizer.encode(FOX) == ids[0].tolist()
    torch.testing.assert_close(ours.network.logits(ours.network(ids)), reference(ids).logits, atol=1e-3, rtol=0)


@pytest.mark.slow
@torch.no_grad()
def test_the_released_bert_gives_the_logits_of_transformers(tmp_path):
    reference, tokenizer = from_hub(transformers.BertForPreTraining, name := "google-bert/bert-base-uncased")
    ours, expected = api.load(name), reference(**tokenizer(FOX, "It fell.", return_tensors="pt"))
    (sep, cls, _), (a, b) = ours.network.specials, map(ours.tokenizer.encode, (FOX, "It fell."))
    states = ours.network(torch.tensor([[*a, sep, *b, sep, cls]]))[0]
    logits = ours.network.logits(states).roll(1, 0)[:, : ours.tokenizer.size]
    torch.testing.assert_close(logits, expected.prediction_logits[0], atol=1e-3, rtol=0)
    follows = ours.network.next_sentence(ours.network.pooler(states[-1])).flip(0)
    torch.testing.assert_close(follows, expected.seq_relationship_logits[0], atol=1e-3, rtol=0)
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
def test_the_released_gpt2_gives_on_the_whole_sets_what_others_have_measured(monkeypatch, task, figures):
    from_hub(transformers.GPT2LMHeadModel, GPT2)
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    metrics = run("evaluate", GPT2, task)["metrics"]
    assert {name: metrics[name] for name in figures} == {n: pytest.approx(x, abs=d) for n, (x, d) in figures.items()}
