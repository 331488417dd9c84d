"""Generation with a KV cache equals generation without one, and top-k sampling draws as it should."""

from collections import Counter

import pytest
import torch

from pipeline.evaluation.inference import generation
from pipeline.evaluation.inference.generation import batches_of_prompts, continue_prompts
from pipeline.evaluation.inference.scoring import score_tokens
from pipeline.models.attention_inputs import KVCache, SegmentOptions
from pipeline.models.base import build_model
from pipeline.models.gpt2.model import GPT2
from tests.helpers import MODELS, randomise

WINDOW = 9
CAUSAL_MODELS = [
    ("gpt1", {}),
    ("gpt2", {}),
    ("lstm", {}),
    ("lstm", {"memory": 1}),
    ("txl", {}),
    ("txl", {"memory": 4}),
    ("txl", {"positions": "shaw"}),
    ("txl", {"positions": "vaswani"}),
    ("txl", {"positions": "al-rfou"}),
]


def random_model(family, **changes):
    return randomise(build_model(MODELS[family].model_copy(update=changes), 30, 0)).eval()


def uncached_state(model, tokens):
    """Return the last state from one window, or with a memory from the whole text at that attention length."""
    if model.config.memory:
        states, _ = model.forward_segment(tokens, [], SegmentOptions(WINDOW, same_length=True))
        return states[:, -1]
    return model(tokens[:, -WINDOW:])[:, -1]


@pytest.mark.parametrize(("family", "changes"), CAUSAL_MODELS)
@pytest.mark.parametrize("prompt_length", [1, 4, 12])
@torch.no_grad()
def test_cached_generation_equals_uncached(family, changes, prompt_length):
    model = random_model(family, **changes)
    tokens = torch.randint(30, (2, 24))
    cache = KVCache()
    for end in range(prompt_length, 24):
        cached = model.next_state(tokens[:, :end], cache, WINDOW)
        torch.testing.assert_close(cached, uncached_state(model, tokens[:, :end]), atol=1e-5, rtol=0)

    text, log_probability = tokens[0, :prompt_length].tolist(), 0.0
    (continuation,) = continue_prompts(model, [text], [0], WINDOW, max_tokens=12)
    for _ in range(12):
        best = model.logits(uncached_state(model, torch.tensor([text])))[0].log_softmax(0).max(0)
        text, log_probability = [*text, best.indices.item()], log_probability + best.values.item()
    assert continuation.tokens == text[prompt_length:]
    assert continuation.log_probability == pytest.approx(log_probability, abs=1e-4)


@pytest.mark.parametrize("family", ["gpt1", "gpt2"])
@pytest.mark.parametrize("top_k", [1, 5])
def test_a_prompt_is_continued_in_a_batch_as_it_is_alone(family, top_k):
    """The texts end at different times, and the longest outgrows the window."""
    model = random_model(family)
    prompts = [torch.randint(30, (length,)).tolist() for length in (1, 2, 2, 3, 5, 6)]
    seeds = list(range(len(prompts)))
    settings = WINDOW, 8, top_k, lambda token: token % 5 == 0
    together = continue_prompts(model, prompts, seeds, *settings)
    for prompt, seed, continuation in zip(prompts, seeds, together, strict=True):
        (alone,) = continue_prompts(model, [prompt], [seed], *settings)
        assert continuation.tokens == alone.tokens
        assert continuation.log_probability == pytest.approx(alone.log_probability, abs=1e-4)


def test_prompts_of_similar_length_share_a_batch_if_the_model_is_a_gpt(monkeypatch):
    monkeypatch.setattr(generation, "BATCH_TOKENS", 30)
    lengths = [20, 3, 9, 4, 40]
    assert batches_of_prompts(random_model("gpt2"), lengths, max_tokens=5) == [[1, 3], [2], [0], [4]]
    assert batches_of_prompts(random_model("txl"), lengths, max_tokens=5) == [[1], [3], [2], [0], [4]]


def test_a_subclass_of_gpt_is_scored_and_generates_by_its_own_forward_pass():
    class Negated(GPT2):
        def forward(self, tokens, **options):
            return -super().forward(tokens, **options)

    model = randomise(Negated(MODELS["gpt2"], 30)).eval()
    (continuation,) = continue_prompts(model, [[1, 2, 3]], [0], WINDOW, max_tokens=3)
    text = torch.tensor([[1, 2, 3, *continuation.tokens]])
    expected = -model.losses(model(text[:, :-1])[0, 2:], text[0, 3:]).sum().item()
    score, _ = score_tokens(model, [([1, 2, 3], continuation.tokens), ([1, 2, 3], [4, 5])], WINDOW)
    assert [continuation.log_probability, score.log_probability] == pytest.approx([expected] * 2, abs=1e-4)


def test_gpt_reads_each_token_once_until_its_window_is_full():
    model = random_model("gpt2")
    input_lengths = []
    model.embedding.register_forward_pre_hook(lambda module, inputs: input_lengths.append(inputs[0].size(1)))
    continue_prompts(model, [[1, 2, 3, 4]], [0], length=7, max_tokens=6)
    assert input_lengths == [4, 1, 1, 1, 7, 7]


def test_top_k_samples_the_likeliest_tokens_in_proportion_and_follows_the_seed():
    model = random_model("gpt2")
    model.embedding.weight.data *= 5
    top_logits, top_tokens = model.logits(model(torch.tensor([[5]])))[0, -1].topk(3)
    samples = continue_prompts(model, [[5]] * 600, list(range(600)), WINDOW, max_tokens=1, top_k=3)
    counts = Counter(sample.tokens[0] for sample in samples)
    assert set(counts) <= set(top_tokens.tolist())
    frequencies = [counts[token] / 600 for token in top_tokens.tolist()]
    assert frequencies == pytest.approx(top_logits.softmax(0).tolist(), abs=0.06)

    def sample_with(seed):
        return continue_prompts(model, [[5]], [seed], WINDOW, max_tokens=20, top_k=100)

    assert sample_with(1) == sample_with(1)
    assert sample_with(1) != sample_with(2)
