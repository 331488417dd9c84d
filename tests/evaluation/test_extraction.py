"""Extractive question answering: its scores, its sliding windows, its loss, and the whole job."""

import math
from dataclasses import replace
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
from pipeline.config.catalogue import catalogue
from pipeline.config.data_folder import files_in_data_folder
from pipeline.config.settings import FinetuneConfig, TokenizerConfig
from pipeline.data.tasks.answers import answer_scores, best_threshold
from pipeline.data.tasks.examples import NO_ANSWER, Example, write_examples
from pipeline.data.tasks.squad import read_squad
from pipeline.data.tokenizers.tokenizer import Tokenizer, train_tokenizer
from pipeline.evaluation.extraction.head import SpanExtractor
from pipeline.evaluation.extraction.job import apply_threshold, decode_spans, extraction
from pipeline.evaluation.extraction.windows import sliding_windows
from pipeline.evaluation.finetuning.job import predict
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.models.weights import save_weights
from tests.helpers import ENCODERS, MODELS, NOUNS, REAL_DATA, VERBS, made_up_text, needs_data, randomise

TASKS = catalogue().tasks
TOKENIZER_SETTINGS = [
    {"vocabulary": 420},
    {"vocabulary": 420, "normalise": "nfkc-lowercase"},
    {"kind": "byte"},
    {"kind": "byte-bpe", "vocabulary": 400},
    {"kind": "character"},
]


def trained_tokenizer(folder, texts, **fields):
    train_tokenizer(texts, TokenizerConfig(**fields), folder)
    return Tokenizer(folder)


@pytest.fixture(scope="module", params=TOKENIZER_SETTINGS)
def any_tokenizer(request, tmp_path_factory):
    return trained_tokenizer(tmp_path_factory.mktemp("tokenizer"), [made_up_text(0)], **request.param)


def reference_scores(predictions, answers):
    """Return the F1 and the exact match of each prediction, computed by torchmetrics.

    As in SQuAD 2.0, gold answers that normalise to nothing are dropped, and if none is left the empty answer is right.
    """

    def scores(prediction, golds):
        target = {"id": "", "answers": {"text": golds, "answer_start": [0] * len(golds)}}
        result = squad({"id": "", "prediction_text": prediction}, target)
        return [float(result["f1"]), float(result["exact_match"])]

    def normalises_to_nothing(gold):
        _, exact = scores("", [gold])
        return exact > 0

    kept_answers = [[gold for gold in golds if not normalises_to_nothing(gold)] or [""] for golds in answers]
    return np.array(list(map(scores, predictions, kept_answers)))


PHRASES = st.lists(
    st.sampled_from(["The", "a", "an", "dog", "Dog,", "river", "U.S.", "thea", "-", "“x”", "é", " ", "\n"])
).map(" ".join)


@settings(max_examples=300, deadline=None)
@given(PHRASES, st.lists(PHRASES, max_size=3))
def test_f1_and_exact_match_equal_those_of_torchmetrics(prediction, answers):
    assert answer_scores(prediction, answers) == pytest.approx(reference_scores([prediction], [answers])[0], abs=1e-4)


def test_scores_at_a_given_and_at_the_best_threshold_match_a_brute_force_search(tokenizer):
    rng = Random(0)
    examples = [
        Example("old dog river", 4, "q", answers=rng.choice([(), ("dog",), ("dog river", "old")])) for _ in range(30)
    ]
    windows = [sliding_windows(example, tokenizer, 32, True) for example in examples]
    # The no-answer logits have ties, and tend to be higher for unanswerable questions.
    logits = [rng.randint(0, 5) + (0.0 if example.answers else 2.0) for example in examples]
    last = len(windows[0][0].offsets) - 1
    table = decode_spans(examples, windows, torch.tensor([[rng.randint(0, last), last, -1, logit] for logit in logits]))

    def mean_scores_at(threshold):
        texts = [span if logit < threshold else "" for span, logit in zip(table.span, logits, strict=True)]
        return reference_scores(texts, [example.answers for example in examples]).mean(0)

    scored = apply_threshold(table, 3, True)
    assert scored[["answer-f1", "exact"]].mean().tolist() == pytest.approx(mean_scores_at(3), abs=1e-4)
    best = np.max([mean_scores_at(threshold) for threshold in range(9)], 0)
    assert scored[["answer-f1-on-test", "exact-on-test"]].mean().tolist() == pytest.approx(best, abs=1e-4)
    assert [best_threshold(np.array([1.0, 2]), np.array([gain] * 2)) for gain in (-1, 1)] == [-math.inf, math.inf]


class OracleExtractor(SpanExtractor):
    """Is certain of each window's gold start and end, so that only the windows and the decoding are tested."""

    def _predict_start(self, batch):
        states, is_candidate, _, _ = super()._predict_start(batch)
        self.gold = torch.tensor([window.gold for window in batch])
        no_answer_logits = torch.tensor([-1.0 if window.has_answer else 1.0 for window in batch])
        return states, is_candidate, self._certain_of(self.gold[:, 0], is_candidate), no_answer_logits

    def _predict_end(self, states, is_candidate, starts):
        return self._certain_of(self.gold[:, 1], is_candidate)[:, None].expand(-1, starts.size(1), -1)

    def _certain_of(self, positions, is_candidate):
        logits = 20.0 * F.one_hot(positions, is_candidate.size(1))
        return logits.masked_fill(~is_candidate, -math.inf).log_softmax(-1)


class ZeroNetwork(torch.nn.Module):
    """Stands in for a language model, and gives a zero state for every token."""

    state_width = 1
    config = MODELS["gpt1"]
    device = torch.device("cpu")

    def forward(self, tokens):
        return torch.zeros(*tokens.shape, 1)


def decode_gold_spans(examples, tokenizer, length, for_encoder=True):
    """Return the prediction table of a model that always points at the gold tokens."""
    windows = [sliding_windows(example, tokenizer, length, for_encoder) for example in examples]
    all_windows = [window for example_windows in windows for window in example_windows]
    assert all(window.length <= length for window in all_windows)
    outputs = predict(OracleExtractor(ZeroNetwork(), 0, 0), all_windows, 256)
    return apply_threshold(decode_spans(examples, windows, outputs), 0, True)


TEXT = st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from(" \n\x08\u200b▁ﬁİe\u0301"), max_size=60)


@settings(max_examples=60, deadline=None)
@given(
    TEXT,
    st.sampled_from(["dog", "한국", "😀", "e\u0301t\u00e9", "ﬁn", "İ½", "a▁b", "Old  river", "\uff12"]),
    TEXT,
    st.booleans(),
)
def test_gold_span_decodes_to_the_exact_answer_in_any_text(any_tokenizer, before, answer, after, for_encoder):
    example = Example(f"{before} {answer} {after}", len(before) + 1, "which?", answers=(answer,))
    assert decode_gold_spans([example], any_tokenizer, 64, for_encoder).span.tolist() == [answer]


def test_an_answer_is_found_in_text_without_spaces(any_tokenizer):
    example = Example("首都は東京です。" * 20, 83, "どこ", answers=("東京",))
    table = decode_gold_spans([example], any_tokenizer, 48)
    assert table.span[0] == "東京"
    assert table.prediction[0] == 83


@pytest.mark.parametrize("num_words", [1, 20, 21, 50])
def test_windows_slide_over_the_whole_passage_and_point_at_cls_where_they_miss_the_answer(tmp_path, num_words):
    passage = " ".join(f"w{n:02}" for n in range(num_words))
    tokenizer = trained_tokenizer(tmp_path, [passage], kind="word")
    windows = sliding_windows(Example(passage, 0, "w00", answers=("w00",)), tokenizer, 24, True)
    sep = tokenizer.size
    cls = tokenizer.size + 1
    ids = tokenizer.encode(passage)
    starts = {21: [0, 6], 50: [0, 6, 12, 18, 24, 30]}.get(num_words, [0])
    expected = [[[*ids[start : start + 20], sep, ids[0], sep, cls]] for start in starts]
    assert [window.sequences for window in windows] == expected
    assert windows[0].gold == (0, 0)
    for window in windows[1:]:
        assert window.gold == (window.length - 1, window.length - 1)


@needs_data
@pytest.mark.parametrize("name", ["squad1", "squad2"])
@pytest.mark.parametrize(("length", "normalise"), [(128, "nfkc-lowercase"), (512, "none")])
def test_real_gold_spans_survive_windowing_and_decoding(tmp_path, monkeypatch, name, length, normalise):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    task = TASKS[name]
    files = files_in_data_folder(catalogue().sources[name])
    if not files:
        pytest.skip("LM_ABLATE_DATA has no SQuAD")
    train, dev = (list(read_squad(files[split.file], task, split))[:5000] for split in task.train + task.dev)
    tokenizer = trained_tokenizer(
        tmp_path, sorted({example.first for example in train}), vocabulary=4096, normalise=normalise
    )
    examples = [replace(example, answers=example.answers[:1]) for example in dev + train[:1500]]
    exact = decode_gold_spans(examples, tokenizer, length).exact.mean()
    print(f"{name}, length {length}: {exact:.2f} EM")
    assert exact >= 99


def extractor_and_windows(tokenizer, family):
    """Return a random extractor, and windows of several lengths. The first window has no answer."""
    examples = [
        Example(made_up_text(0, 1), 0, "the dog"),
        Example(made_up_text(1, 2), 0, "the dog", answers=("The",)),
        Example(made_up_text(2, 3), 0, "the dog"),
    ]
    windows = [window for example in examples for window in sliding_windows(example, tokenizer, 64, family in ENCODERS)]
    network = build_model((MODELS | ENCODERS)[family], tokenizer.size + 3, 0)
    return randomise(SpanExtractor(network, 0, 0)).eval(), windows


@pytest.mark.parametrize("family", [*ENCODERS, "gpt1"])
def test_padding_does_not_change_the_spans_or_the_loss(tokenizer, family):
    extractor, windows = extractor_and_windows(tokenizer, family)
    assert len({window.length for window in windows}) > 1
    torch.testing.assert_close(predict(extractor, windows, 4), predict(extractor, windows, 1), atol=1e-5, rtol=0)
    labels = torch.tensor([window.gold for window in windows])
    separate_losses = [extractor.loss([window], torch.tensor([window.gold]), 0) for window in windows]
    torch.testing.assert_close(extractor.loss(windows, labels, 0), sum(separate_losses))


def test_loss_follows_the_formula_of_xlnets_authors(tokenizer):
    extractor, windows = extractor_and_windows(tokenizer, "xlnet")
    window = windows[0]  # It has no answer, so its gold start and end are CLS.
    states = extractor.model(torch.tensor(window.sequences))[0]
    cls_state = states[-1]
    candidates = torch.cat([states[: len(window.offsets)], cls_state[None]])
    start_logits = extractor.start(candidates)[:, 0]
    end_logits = extractor.end(torch.cat([candidates, cls_state.expand_as(candidates)], 1))[:, 0]
    no_answer_logit = extractor.no_answer(torch.cat([start_logits.softmax(0) @ candidates, cls_state]))[0]
    span_log_probability = start_logits.log_softmax(0)[-1] + end_logits.log_softmax(0)[-1]
    expected = -0.5 * span_log_probability - 0.5 * F.logsigmoid(no_answer_logit)
    torch.testing.assert_close(extractor.loss([window], torch.tensor([window.gold]), 0), expected)


def test_the_ends_of_several_starts_are_those_of_the_joined_states(tokenizer):
    extractor, _ = extractor_and_windows(tokenizer, "xlnet")
    states = torch.randn(2, 7, extractor.model.state_width, generator=torch.Generator().manual_seed(0))
    starts = torch.tensor([[5, 0, 3], [1, 6, 1]])
    end_log_probs = extractor._predict_end(states, torch.ones(2, 7, dtype=torch.bool), starts)
    for row_states, row_starts, row_log_probs in zip(states, starts, end_log_probs, strict=True):
        for start, log_probs in zip(row_starts, row_log_probs, strict=True):
            joined = torch.cat([row_states, row_states[start].expand_as(row_states)], 1)
            torch.testing.assert_close(log_probs, extractor.end(joined)[:, 0].log_softmax(0))


def test_causal_model_adds_its_language_model_loss(tokenizer):
    extractor, windows = extractor_and_windows(tokenizer, "gpt1")
    window = windows[0]
    tokens = torch.tensor(window.sequences)
    labels = torch.tensor([window.gold])
    lm_loss = F.cross_entropy(extractor.model.logits(extractor.model(tokens))[0, :-1], tokens[0, 1:])
    torch.testing.assert_close(
        extractor.loss([window], labels, 0.5) - extractor.loss([window], labels, 0), 0.5 * lm_loss
    )


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16])
def test_the_loss_and_its_gradients_are_finite_in_half_precision(tokenizer, precision):
    extractor, windows = extractor_and_windows(tokenizer, "xlnet")
    with torch.autocast("cpu", precision):
        loss = extractor.loss(windows, torch.tensor([window.gold for window in windows]), 0)
    loss.backward()
    assert loss.isfinite()
    assert all(parameter.grad.isfinite().all() for parameter in extractor.parameters() if parameter.grad is not None)


@pytest.mark.parametrize("family", ENCODERS)
def test_model_learns_to_extract_answers_and_to_abstain(prepared, tokenizer, tmp_path, family):
    """The answer is the passage's one verb, if it has one. It may lie in any window."""
    rng = Random(0)

    def make_example(number):
        before, after = (" ".join(rng.choices(NOUNS, k=rng.randint(1, 10))) for _ in range(2))
        if number % 3 == 0:
            return Example(f"{before}  {after}", NO_ANSWER, "the", group=str(number))
        verb = rng.choice(VERBS)
        return Example(f"{before} {verb} {after}", len(before) + 1, "the", group=str(number), answers=(verb,))

    for split, size in (("train", 500), ("test", 60)):
        write_examples([make_example(number) for number in range(size)], tmp_path / f"{split}.parquet")
    save_weights(build_model(ENCODERS[family], tokenizer.size + 3, 0), tmp_path / "model.safetensors")
    (tmp_path / "tokenizer").symlink_to(prepared / "tokenizer")
    arguments = {"task": TASKS["squad2"], "seed": 1, "threads": 1, "pretrained": tmp_path, "data": tmp_path}
    extraction(
        tmp_path,
        JobContext(),
        model=ENCODERS[family],
        config=FinetuneConfig(length=20, lr=1e-2, epochs=4),
        **arguments,
    )
    table = pd.read_parquet(tmp_path / "predictions.parquet")
    assert table["exact-on-test"].mean() >= table.exact.mean() > 90

    window_limit = FinetuneConfig(length=20, epochs=1, batch=8, windows=40)
    extraction(tmp_path, JobContext(), model=ENCODERS[family], config=window_limit, **arguments)
    summary = read_json(tmp_path / "finetuning.json")
    assert (summary["examples"], summary["windows"], summary["history"][-1]["step"]) == (450, 40, 5)
