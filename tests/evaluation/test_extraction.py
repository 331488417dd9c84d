import math
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torchmetrics.functional.text import squad

from pipeline.common.files import read_json
from pipeline.config import settings as config
from pipeline.config.catalogue import catalogue
from pipeline.config.folders import own_files
from pipeline.data.answers import answer_scores, best_threshold
from pipeline.data.examples import Example, write_examples
from pipeline.data.squad import read_squad
from pipeline.data.tokenizer import Tokenizer, train_tokenizer
from pipeline.evaluation.extraction import decode, extraction, with_scores
from pipeline.evaluation.extractor import Extractor
from pipeline.evaluation.finetune import predict
from pipeline.evaluation.windows import windows_of
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from pipeline.training.jobs import Context
from tests.helpers import ENCODERS, MODELS, NOUNS, REAL_DATA, VERBS, made_up_text, needs_data, randomise

TASKS = catalogue().tasks
KINDS = [
    {"vocabulary": 420},
    {"vocabulary": 420, "normalise": "nfkc-lowercase"},
    {"kind": "byte"},
    {"kind": "byte-bpe", "vocabulary": 400},
    {"kind": "character"},
]


def tokenizer_of(folder, texts, **fields):
    train_tokenizer(texts, config.Tokenizer(**fields), folder)
    return Tokenizer(folder)


@pytest.fixture(scope="module", params=KINDS)
def any_tokenizer(request, tmp_path_factory):
    return tokenizer_of(tmp_path_factory.mktemp("tokenizer"), [made_up_text(0)], **request.param)


def reference(predictions, answers):
    """torchmetrics' F1 and EM. SQuAD 2.0 drops gold answers that normalise to nothing; with none, "" is right."""

    def scores(prediction, golds):
        target = {"id": "", "answers": {"text": golds, "answer_start": [0] * len(golds)}}
        result = squad({"id": "", "prediction_text": prediction}, target)
        return [float(result["f1"]), float(result["exact_match"])]

    kept = [[gold for gold in golds if not scores("", [gold])[1]] or [""] for golds in answers]
    return np.array(list(map(scores, predictions, kept)))


PHRASES = st.lists(
    st.sampled_from(["The", "a", "an", "dog", "Dog,", "river", "U.S.", "thea", "-", "“x”", "é", " ", "\n"])
).map(" ".join)


@settings(max_examples=300, deadline=None)
@given(PHRASES, st.lists(PHRASES, max_size=3))
def test_an_answers_scores_are_those_of_an_independent_implementation(prediction, answers):
    assert answer_scores(prediction, answers) == pytest.approx(reference([prediction], [answers])[0], abs=1e-4)


def test_scores_at_a_threshold_and_at_the_best_one_are_those_of_a_plain_search(tokenizer):
    rng = Random(0)
    examples = [
        Example("old dog river", 4, "q", answers=rng.choice([(), ("dog",), ("dog river", "old")])) for _ in range(30)
    ]
    windows = [windows_of(example, tokenizer, 32, True) for example in examples]
    logits = [rng.randint(0, 5) + 2.0 * (not example.answers) for example in examples]  # with ties
    last = len(windows[0][0].characters) - 1
    table = decode(examples, windows, torch.tensor([[rng.randint(0, last), last, -1, logit] for logit in logits]))

    def at(threshold):
        texts = [span if logit < threshold else "" for span, logit in zip(table.span, logits, strict=True)]
        return reference(texts, [example.answers for example in examples]).mean(0)

    scored = with_scores(table, 3, True)
    assert scored[["answer-f1", "exact"]].mean().tolist() == pytest.approx(at(3), abs=1e-4)
    best = np.max([at(threshold) for threshold in range(9)], 0)
    assert scored[["answer-f1-on-test", "exact-on-test"]].mean().tolist() == pytest.approx(best, abs=1e-4)
    assert [best_threshold(np.array([1.0, 2]), np.array([gain] * 2)) for gain in (-1, 1)] == [-math.inf, math.inf]


class Oracle(Extractor):
    """Certain of each window's gold start and end; all else is the product's own decoding."""

    def _read(self, batch):
        h, candidates, *_ = super()._read(batch)
        self.gold = torch.tensor([window.gold for window in batch])
        absent = torch.tensor([window.gold[0] == window.length - 1 for window in batch])
        return h, candidates, self._certain(0, candidates), 2.0 * absent - 1

    def _certain(self, which, candidates):
        return (
            (20.0 * F.one_hot(self.gold[:, which], candidates.size(1)))
            .masked_fill(~candidates, -math.inf)
            .log_softmax(-1)
        )

    def _ends(self, h, candidates, starts):
        return self._certain(1, candidates)[:, None].expand(-1, starts.size(1), -1)


class Blank(torch.nn.Module):
    state_width, config, device = 1, MODELS["gpt1"], torch.device("cpu")

    def forward(self, tokens):
        return torch.zeros(*tokens.shape, 1)


def through_windows(examples, tokenizer, length, two_way=True):
    windows = [windows_of(example, tokenizer, length, two_way) for example in examples]
    assert all(window.length <= length for each in windows for window in each)
    outputs = predict(Oracle(Blank(), 0, 0), [window for each in windows for window in each], 256)
    return with_scores(decode(examples, windows, outputs), 0, True)


TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from(" \n\x08\u200b▁ﬁİe\u0301"), max_size=60)


@settings(max_examples=60, deadline=None)
@given(
    TEXT,
    st.sampled_from(["dog", "한국", "😀", "e\u0301t\u00e9", "ﬁn", "İ½", "a▁b", "Old  river", "\uff12"]),
    TEXT,
    st.booleans(),
)
def test_an_answer_comes_back_character_for_character_from_any_text(any_tokenizer, before, answer, after, two_way):
    example = Example(f"{before} {answer} {after}", len(before) + 1, "which?", answers=(answer,))
    assert through_windows([example], any_tokenizer, 64, two_way).span.tolist() == [answer]


def test_an_answer_is_found_in_text_without_spaces(any_tokenizer):
    example = Example("首都は東京です。" * 20, 83, "どこ", answers=("東京",))
    table = through_windows([example], any_tokenizer, 48)
    assert (table.span[0], table.prediction[0]) == ("東京", 83)


@pytest.mark.parametrize("words", [1, 20, 21, 50])
def test_windows_slide_over_the_whole_passage_and_point_at_cls_where_they_miss_the_answer(tmp_path, words):
    passage = " ".join(f"w{n:02}" for n in range(words))
    tokenizer = tokenizer_of(tmp_path, [passage], kind="word")
    windows = windows_of(Example(passage, 0, "w00", answers=("w00",)), tokenizer, 24, True)
    sep, ids = tokenizer.size, tokenizer.encode(passage)
    starts = {21: [0, 6], 50: [0, 6, 12, 18, 24, 30]}.get(words, [0])
    assert [w.sequences for w in windows] == [[[*ids[at : at + 20], sep, ids[0], sep, sep + 1]] for at in starts]
    assert [w.gold for w in windows] == [(0, 0), *[(w.length - 1,) * 2 for w in windows[1:]]]


@needs_data
@pytest.mark.parametrize("name", ["squad1", "squad2"])
@pytest.mark.parametrize(("length", "normalise"), [(128, "nfkc-lowercase"), (512, "none")])
def test_real_gold_spans_survive_windowing_and_decoding(tmp_path, monkeypatch, name, length, normalise):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    task = TASKS[name]
    if not (files := own_files(catalogue().sources[name])):
        pytest.skip("LM_ABLATE_DATA has no SQuAD")
    train, dev = (list(read_squad(files[split.file], task, split))[:5000] for split in task.train + task.dev)
    tokenizer = tokenizer_of(tmp_path, sorted({e.first for e in train}), vocabulary=4096, normalise=normalise)
    exact = through_windows(
        [replace(e, answers=e.answers[:1]) for e in dev + train[:1500]], tokenizer, length
    ).exact.mean()
    print(f"{name}, length {length}: {exact:.2f} EM")
    assert exact >= 99


def extractor_and_windows(tokenizer, family):
    examples = [Example(made_up_text(n, n + 1), 0, "the dog", answers=("The",) * (n % 2)) for n in range(3)]
    windows = [w for example in examples for w in windows_of(example, tokenizer, 64, family in ENCODERS)]
    return randomise(Extractor(build_model((MODELS | ENCODERS)[family], tokenizer.size + 3, 0), 0, 0)).eval(), windows


@pytest.mark.parametrize("family", [*ENCODERS, "gpt1"])
def test_padding_moves_no_span_and_no_loss(tokenizer, family):
    model, windows = extractor_and_windows(tokenizer, family)
    assert len({window.length for window in windows}) > 1
    torch.testing.assert_close(predict(model, windows, 4), predict(model, windows, 1), atol=1e-5, rtol=0)
    labels = torch.tensor([window.gold for window in windows])
    torch.testing.assert_close(
        model.loss(windows, labels, 0), sum(model.loss([w], torch.tensor([w.gold]), 0) for w in windows)
    )


def test_the_loss_is_the_authors(tokenizer):
    model, (window, *_) = extractor_and_windows(tokenizer, "xlnet")
    h = model.model(torch.tensor(window.sequences))[0]
    h = torch.cat([h[: len(window.characters)], h[-1:]])  # the candidates; this question has no answer
    starts, ends = model.start(h)[:, 0], model.end(torch.cat([h, h[-1].expand_as(h)], 1))[:, 0]
    absent = model.no_answer(torch.cat([starts.softmax(0) @ h, h[-1]]))[0]
    expected = -0.5 * (starts.log_softmax(0)[-1] + ends.log_softmax(0)[-1]) - 0.5 * F.logsigmoid(absent)
    torch.testing.assert_close(model.loss([window], torch.tensor([window.gold]), 0), expected)


def test_a_causal_model_adds_its_language_model_loss(tokenizer):
    model, (window, *_) = extractor_and_windows(tokenizer, "gpt1")
    tokens, labels = torch.tensor(window.sequences), torch.tensor([window.gold])
    expected = F.cross_entropy(model.model.logits(model.model(tokens))[0, :-1], tokens[0, 1:])
    torch.testing.assert_close(model.loss([window], labels, 0.5) - model.loss([window], labels, 0), 0.5 * expected)


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_the_loss_and_its_gradients_are_finite_in_half_precision(tokenizer, precision):
    model, windows = extractor_and_windows(tokenizer, "xlnet")
    with torch.autocast("cpu", precision):
        loss = model.loss(windows, torch.tensor([window.gold for window in windows]), 0)
    loss.backward()
    assert loss.isfinite() and all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


@pytest.mark.parametrize("family", ENCODERS)
def test_a_model_learns_to_quote_and_to_abstain(prepared, tokenizer, tmp_path, family):
    """The answer is the passage's one verb, if it has one; it may lie in any window."""
    rng = Random(0)

    def example(n):
        before, after = (" ".join(rng.choices(NOUNS, k=rng.randint(1, 10))) for _ in range(2))
        verb = rng.choice(VERBS) if n % 3 else ""
        return Example(
            f"{before} {verb} {after}",
            len(before) + 1 if verb else -1,
            "the",
            group=str(n),
            answers=(verb,) * bool(verb),
        )

    for split, size in (("train", 500), ("test", 60)):
        write_examples([example(n) for n in range(size)], tmp_path / f"{split}.parquet")
    save_weights(build_model(ENCODERS[family], tokenizer.size + 3, 0), tmp_path / "model.safetensors")
    Path(tmp_path / "tokenizer").symlink_to(prepared / "tokenizer")
    arguments = {"task": TASKS["squad2"], "seed": 1, "threads": 1, "pretrained": tmp_path, "data": tmp_path}
    extraction(
        tmp_path, Context(), model=ENCODERS[family], config=config.Finetune(length=20, lr=1e-2, epochs=4), **arguments
    )
    table = pd.read_parquet(tmp_path / "predictions.parquet")
    assert table["exact-on-test"].mean() >= table.exact.mean() > 90

    bounded = config.Finetune(length=20, epochs=1, batch=8, windows=40)
    extraction(tmp_path, Context(), model=ENCODERS[family], config=bounded, **arguments)
    about = read_json(tmp_path / "finetuning.json")
    assert (about["examples"], about["windows"], about["history"][-1]["step"]) == (450, 40, 5)
