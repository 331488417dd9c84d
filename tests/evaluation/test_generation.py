from collections import Counter
from itertools import islice

import pytest
import torch

from pipeline.evaluation.generation import continuation
from pipeline.models.base import build_model
from pipeline.models.span import Cache, Reach
from tests.helpers import MODELS, randomise

CASES = [("gpt1", {}), ("gpt2", {}), ("lstm", {}), ("lstm", {"memory": 1}), ("txl", {}), ("txl", {"memory": 4})]
CASES += [("txl", {"positions": name}) for name in ("shaw", "vaswani", "al-rfou")]


def model_of(family, changes):
    return randomise(build_model(MODELS[family].model_copy(update=changes), 30, 0)).eval()


def plain_state(model, tokens):
    """With no cache: a window of nine; or with a memory the whole text, of which a token sees nine in each layer."""
    if model.config.memory:
        return model.read(tokens, [], Reach(9, same_length=True))[0][:, -1]
    return model(tokens[:, -9:])[:, -1]


@pytest.mark.parametrize(("family", "changes"), CASES)
@pytest.mark.parametrize("prompt", [1, 4, 12])
@torch.no_grad()
def test_cached_generation_equals_uncached(family, changes, prompt):
    model, tokens, cache = model_of(family, changes), torch.randint(30, (2, 24)), Cache()
    for end in range(prompt, 24):
        cached = model.next_state(tokens[:, :end], cache, 9)
        torch.testing.assert_close(cached, plain_state(model, tokens[:, :end]), atol=1e-5, rtol=0)
    text = tokens[:1, :prompt]
    for token, log_probability in islice(continuation(model, text[0].tolist(), 9, top_k=1, seed=0), 12):
        best = model.logits(plain_state(model, text))[0].log_softmax(0).max(0)
        assert (token, log_probability) == (best.indices, pytest.approx(best.values.item(), abs=1e-5))
        text = torch.cat([text, torch.tensor([[token]])], 1)


def test_within_its_window_a_gpt_reads_each_token_once():
    model, read = model_of("gpt2", {}), []
    model.embedding.register_forward_pre_hook(lambda module, inputs: read.append(inputs[0].size(1)))
    list(islice(continuation(model, [1, 2, 3, 4], 7, 1, 0), 6))
    assert read == [4, 1, 1, 1, 7, 7]


def test_top_k_draws_the_likeliest_tokens_in_proportion_and_follows_the_seed():
    model = model_of("gpt2", {})
    model.embedding.weight.data *= 5
    logits, ids = model.logits(model(torch.tensor([[5]])))[0, -1].topk(3)
    counts = Counter(next(continuation(model, [5], 9, 3, seed))[0] for seed in range(600))
    assert set(counts) <= set(ids.tolist())
    assert [counts[n] / 600 for n in ids.tolist()] == pytest.approx(logits.softmax(0).tolist(), abs=0.06)
    one, same, other = (list(islice(continuation(model, [5], 9, 100, seed), 20)) for seed in (1, 1, 2))
    assert one == same != other
