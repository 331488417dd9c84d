"""A continuation is scored exactly as it is written. No tokenizer adds a space before it."""

import pytest
import torch

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import PromptingConfig
from pipeline.data.corpora.held_out import excerpt
from pipeline.data.tasks.examples import Example
from pipeline.evaluation.inference.resuming import plain_map
from pipeline.evaluation.inference.token_losses import score_excerpts
from pipeline.evaluation.prompted.likelihood_tasks import score_blanks
from tests.hugging_face import edit_json, save_model, tiny_tokenizer
from tests.seeds import run, seed_folder

SUBWORD_KINDS = ["bpe", "lower", "byte-bpe", "character", "byte", "exported", "prefix-space", "wordpiece", "unigram"]


def load_with_tokenizer(folder, kind):
    """Return a random causal model with this kind of tokenizer."""
    if kind == "exported":
        run("export", seed_folder(folder / "seed", tokenizer="lower", length=64), folder / "out")
        return api.load(folder / "out")
    if kind == "prefix-space":
        edit_json(save_model(folder, "gpt2") / "tokenizer_config.json", {"add_prefix_space": True})
    elif kind in ("wordpiece", "unigram"):
        tiny_tokenizer("bert" if kind == "wordpiece" else "xlnet").save_pretrained(save_model(folder, "gpt2"))
    elif kind == "word-ends":
        save_model(folder, "openai-gpt")
    else:
        seed_folder(folder, tokenizer=kind, length=64)
    return api.load(folder)


def reference_log_probability(model, context_ids, target_ids):
    states = model.network(torch.tensor([context_ids + target_ids[:-1]]))[0, -len(target_ids) :]
    return -model.network.losses(states, torch.tensor(target_ids)).sum().item()


@pytest.mark.parametrize("kind", SUBWORD_KINDS)
def test_a_continuation_gets_the_tokens_that_it_has_in_the_joined_text(tmp_path, kind):
    model = load_with_tokenizer(tmp_path, kind)
    context = "the govern"
    context_ids = model.tokenizer.encode(context)
    for continuation in ("ment", " ment", "ment of the law"):
        joined = model.tokenizer.encode(context + continuation)
        assert joined[: len(context_ids)] == context_ids
        expected = reference_log_probability(model, context_ids, joined[len(context_ids) :])
        assert model.score_continuation(context, continuation) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["lower", "exported", "prefix-space", "unigram"])
def test_a_continuation_may_start_inside_a_token_of_the_joined_text(tmp_path, kind):
    tokenizer = load_with_tokenizer(tmp_path, kind).tokenizer
    ids = tokenizer.encode("and th") + tokenizer.encode_continuation("and th", "e old")
    assert ids != tokenizer.encode("and the old")
    assert tokenizer.decode(ids).strip() == "and the old"


@pytest.mark.parametrize("kind", ["word", "word-ends"])
def test_tokenizer_that_marks_word_ends_refuses_a_continuation_inside_a_word(tmp_path, kind):
    model = load_with_tokenizer(tmp_path, kind)
    with pytest.raises(UserError, match="starts inside a word"):
        model.score_continuation("the govern", "ment of")
    expected = reference_log_probability(model, model.tokenizer.encode("the old"), model.tokenizer.encode("dog"))
    assert model.score_continuation("the old", " dog") == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["lower", "prefix-space"])
def test_no_space_is_added_after_a_blank_or_between_excerpts(tmp_path, kind):
    model = load_with_tokenizer(tmp_path, kind)
    example = Example("the old ", 0, "'s law", ("dog", "ship"))
    (record,) = score_blanks(model, catalogue().tasks["wsc273"], [example], PromptingConfig(), plain_map)
    expected = [model.score_continuation("the old", f" {choice}'s law") for choice in example.choices]
    assert record["full log-probabilities"] == pytest.approx(expected, abs=1e-4)

    excerpts = [excerpt("the govern"), excerpt("ment", continues=True)]
    losses = score_excerpts(model.network, model.tokenizer, excerpts, model.scoring_protocol(32)).loss
    assert losses.sum() == pytest.approx(model.score("the government").nll, abs=1e-3)
