"""The trivial baselines, against plain references and on data whose cues are planted."""

from collections import Counter
from itertools import pairwise
from random import Random

import numpy as np
import pandas as pd
import pytest

from pipeline.config.catalogue import catalogue
from pipeline.config.catalogue.entries import Column
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import PretrainConfig
from pipeline.data.tasks.examples import Example
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.base import evaluator
from pipeline.evaluation.baselines import two_sided
from pipeline.evaluation.baselines.bigram import ALPHAS, fit_and_score, text_read
from pipeline.evaluation.baselines.quoting import column_of_scores, quotes_by_overlap
from pipeline.evaluation.baselines.tasks import baseline_predictions
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.objectives.base import build_objective
from tests.helpers import ENCODERS, MODELS

TASKS = catalogue().tasks


def whole(tokens):
    return TextStream(np.array(tokens), np.arange(1, len(tokens)), np.zeros(len(tokens) - 1, int))


def pairs_in(runs):
    return Counter(pair for run in runs for row in run.tolist() for pair in pairwise(row))


def test_the_bigram_is_the_plain_formula_at_the_alpha_that_is_best_on_validation_text():
    rng = np.random.default_rng(0)
    train, valid, test = (np.cumsum(rng.choice([1, 2, 5], size, p=[0.7, 0.2, 0.1])) % 30 for size in (200, 80, 80))
    runs = [train[:100].reshape(2, 50), train[None, 100:]]
    pairs = pairs_in(runs)
    firsts, seconds = (Counter(pair[side] for pair in pairs.elements()) for side in (0, 1))

    def losses(text, alpha):
        unigram = {token: (seconds[token] + 1) / (pairs.total() + 31) for token in range(31)}
        return [-np.log((pairs[a, b] + alpha * unigram[b]) / (firsts[a] + alpha)) for a, b in pairwise(text)]

    best = min(ALPHAS, key=lambda alpha: sum(losses(valid, alpha)))
    assert fit_and_score(runs, 31, whole(valid), whole(test)) == pytest.approx(losses(test, best))


def record_of(model, **pretrain):
    config = PretrainConfig(batch=4, length=16, **pretrain)
    return Pretrained(model=model, pretrain=config, parameters=1, vocabulary=1, weights={}, history=[])


@pytest.mark.parametrize("objective", ["causal", "segments"])
def test_the_bigram_is_fitted_on_the_pairs_that_the_seed_was_trained_on(prepared, objective):
    store, record = TokenStore(prepared / "tokens", "train"), record_of(MODELS["txl"], objective=objective, steps=5)
    batches = map(build_objective(store, record.pretrain, 3).batch, range(5))
    trained_on = Counter()
    for batch in batches:
        trained_on.update(zip(batch["tokens"].flatten().tolist(), batch["targets"].flatten().tolist(), strict=True))
    assert pairs_in(text_read(store, record, 3)) == trained_on != pairs_in(text_read(store, record, 4))


def test_an_encoder_counts_as_having_read_the_first_halves_of_its_forward_rows(prepared):
    store, record = (
        TokenStore(prepared / "tokens", "train"),
        record_of(ENCODERS["xlnet"], objective="permutation", steps=5),
    )
    objective = build_objective(store, record.pretrain, 3)
    for step, run in enumerate(text_read(store, record, 3)):
        assert run[:, :8].tolist() == objective.batch(step)["tokens"][:2, :8].tolist()
    assert step == 4


def test_after_a_whole_epoch_each_pair_counts_once(prepared):
    store = TokenStore(prepared / "tokens", "train")
    assert pairs_in(text_read(store, record_of(MODELS["gpt1"], steps=10**6), 1)) == pairs_in([store.tokens[None]])


def planted(task, make):
    """Return each baseline's predictions on examples from `make(rng, words)`, and the right labels."""
    rng = Random(0)
    examples = [make(rng, lambda count: " ".join(f"w{rng.randrange(300)}" for _ in range(count))) for _ in range(900)]
    predictions = baseline_predictions(TASKS[task], examples[:600], examples[600:])
    labels = np.array([example.label for example in examples[600:]])
    return {name.removeprefix("baseline: "): values for name, values in predictions.items()}, labels


def solvers(task, make):
    predictions, labels = planted(task, make)
    accuracies = {name: (values == labels).mean() for name, values in predictions.items()}
    assert not any(0.6 < accuracy < 0.95 for accuracy in accuracies.values())
    return {name for name, accuracy in accuracies.items() if accuracy >= 0.95}


def test_a_bag_of_words_finds_a_telling_word_and_is_blind_to_order():
    def with_word(rng, words):
        label = rng.randrange(2)
        return Example(f"{words(5)} {['Dull!', 'great'][label]}", label)

    def with_order(rng, words):
        label = rng.randrange(2)
        return Example(f"{words(5)} {['dog bites', 'bites dog'][label]}", label)

    assert solvers("sst2", with_word) == {"bag of words"} and solvers("sst2", with_order) == set()


def test_each_baseline_of_a_pair_finds_its_own_cue():
    def cue_in(side):
        def make(rng, words):
            label, texts = rng.randrange(3), [words(5), words(5)]
            texts[side] += f" cue{label}"
            return Example(texts[0], label, texts[1])

        return make

    def with_overlap(rng, words):
        label, premise = rng.randrange(2), words(6)
        return Example(premise, label, premise if label else words(6))

    assert solvers("snli", cue_in(0)) == {"bag of words"}
    assert solvers("snli", cue_in(1)) == {"bag of words", "hypothesis only"}
    assert solvers("rte", with_overlap) == {"word overlap"}


def test_word_overlap_predicts_a_score():
    def make(rng, words):
        first, shared = words(5).split(), rng.randrange(6)
        return Example(" ".join(first), shared, f"{' '.join(first[:shared])} {words(5 - shared)}")

    predictions, labels = planted("stsb", make)
    assert np.abs(predictions["word overlap"] - labels).mean() < 0.2


@pytest.mark.parametrize("baseline", ["longest option", "word overlap", "bag of words"])
def test_each_baseline_of_a_choice_finds_its_own_cue(baseline):
    def make(rng, words):
        choices = [words(5).ljust(40) for _ in range(rng.choice([3, 4]))]
        label, passage = rng.randrange(len(choices)), words(8)
        right = {
            "longest option": words(5).ljust(41),
            "word overlap": " ".join(passage.split()[:5]),
            "bag of words": f"{words(4)} cue",
        }
        choices[label] = right[baseline].ljust(40)
        return Example(passage, label, choices=tuple(choices))

    assert solvers("race", make) == {baseline}


def test_texts_without_a_word_and_a_single_class_give_a_constant_answer():
    examples = [Example("?!", 1), Example("", 1)]
    assert baseline_predictions(TASKS["sst2"], examples, examples)["baseline: bag of words"].tolist() == [1, 1]


def question(passage, words, answer):
    return Example(passage, passage.find(answer), second=words, answers=(answer,))


def test_the_quote_is_the_span_that_the_questions_words_surround_and_is_as_long_as_the_training_answers():
    filler = " ".join(f"w{n}" for n in range(20))
    passage = f"{filler} Ada first wrote down her long notes in May 1843 while she lived near London {filler}"
    test = [question(passage, "When did Ada write down her long notes in, while she lived near London?", "May 1843")]
    train = [question("a b c d", "", answer) for answer in ("b", "b c", "b c", "b c d")]
    assert quotes_by_overlap(train, test) == ["may 1843"]
    assert quotes_by_overlap(train, [question("Short.", "What?", "Short")]) == ["short"]


@pytest.mark.parametrize(("name", "expected"), [("answer-f1", 50), ("exact", 25), ("exact-on-test", 25)])
def test_an_extraction_column_gets_the_quotes_score_in_its_own_metric(name, expected):
    stored = {column_of_scores("answer-f1"): [100, 50, 50, 0], column_of_scores("exact"): [100, 0, 0, 0]}
    table = pd.DataFrame(stored | {name: 100, "group": range(4)}, dtype=float)
    baselines = evaluator("extraction").baselines(Column(metric=name), [table, table], "questions")
    assert {name: scores.mean for name, scores in baselines.items()} == {"word overlap": expected}
    assert evaluator("extraction").baselines(Column(metric=name), [table, table.drop(columns=list(stored))], "") == {}


def test_the_quote_is_withheld_where_training_shows_that_little_overlap_means_no_answer():
    passage = "one two three four five six seven eight"
    answerable, unanswerable = question(passage, "three five", "four"), Example(passage, -1, second="nine ten")
    assert quotes_by_overlap([answerable, unanswerable, answerable], [answerable, unanswerable]) == ["four", ""]
    assert quotes_by_overlap([answerable], [unanswerable]) != [""]


@pytest.mark.parametrize("pairs_at_once", [50, 10**6])
def test_the_two_sided_bigram_is_the_posterior_of_the_plain_one(monkeypatch, pairs_at_once):
    monkeypatch.setattr(two_sided, "PAIRS_AT_ONCE", pairs_at_once)
    rng, vocabulary = np.random.default_rng(0), 7
    text = rng.integers(1, 3, 1500).cumsum() % vocabulary
    runs, valid, test = list(text[:800].reshape(-1, 2, 20)), whole(text[800:1100]), text[1100:]
    bigram, pairs = two_sided.TwoSidedBigram(runs, vocabulary, valid), pairs_in(runs)

    def following(a, b):
        unigram = (sum(pairs[x, b] for x in range(vocabulary)) + 1) / (pairs.total() + vocabulary)
        return (pairs[a, b] + bigram.alpha * unigram) / (sum(pairs[a, x] for x in range(vocabulary)) + bigram.alpha)

    positions = np.arange(1, len(test) - 1)
    sees_next, expected = positions % 2 == 0, []
    for at, sees in zip(positions, sees_next, strict=True):
        weights = [following(test[at - 1], x) * (following(x, test[at + 1]) if sees else 1) for x in range(vocabulary)]
        expected.append(-np.log(weights[test[at]] / sum(weights)))
    losses = bigram.losses(test, positions, sees_next)
    assert losses == pytest.approx(expected)
    assert losses[sees_next].mean() < 0.6 * losses[~sees_next].mean()
