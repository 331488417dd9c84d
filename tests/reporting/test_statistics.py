import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef

from benchmarks.verdicts import MIXES, rates
from pipeline.api import compare
from pipeline.config.catalogue.entries import Column
from pipeline.evaluation.metrics import metric, score
from pipeline.evaluation.statistics import combine, interval, measure, seeds_needed


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_interval_equals_an_example_worked_by_hand():
    # Seed means 2 and 4: Vs = 1. Unit means 1, 2 and 6: variance 7. Residuals 0, 1 and -1: MSr = 2. Ve = 2.
    result = compare([[0, 2, 4], [2, 2, 8]], np.zeros((2, 3)))
    half = math.sqrt(12.7062**2 * 1 + 4.30265**2 * 2)
    assert (result.difference, result.low, result.high) == pytest.approx((3, 3 - half, 3 + half), abs=1e-3)
    assert result.verdict == "unresolved"


@pytest.mark.parametrize("axis", [0, 1])
def test_with_one_source_of_noise_it_is_the_t_test(rng, axis):
    values = rng.normal(0.7, 1, 6)
    differences = np.expand_dims(values, axis) + np.zeros((6, 6))
    result, expected = compare(differences, np.zeros((6, 6))), stats.ttest_1samp(values, 0)
    assert (result.low, result.high, result.p_value) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_a_clear_gap_holds_or_is_reversed_a_tie_is_unresolved_and_one_seed_gets_no_verdict(rng):
    worse = rng.normal(size=(4, 50))
    better = worse + 1 + rng.normal(0, 0.1, worse.shape)
    assert compare(better, worse).verdict == "holds"
    assert compare(worse, better).verdict == "reversed"
    tie = compare(better, better)
    assert (tie.verdict, tie.p_value) == ("unresolved", 1)
    one_seed = compare(better[:1], worse[:1])
    assert one_seed.verdict == "withheld"
    assert math.isnan(one_seed.low)


@pytest.mark.parametrize(("gap", "examples_noise"), [(0.5, 0), (1.2, 0), (0.6, 1.2)])
def test_the_seeds_needed_resolve_a_gap_of_the_size_seen_four_times_in_five(rng, gap, examples_noise):
    examples = examples_noise * stats.zscore(rng.normal(size=40), ddof=1)

    def experiment(seeds):
        return gap + seeds[:, None] + examples

    needed = seeds_needed(measure(experiment(stats.zscore(rng.normal(size=6), ddof=1)), None, None))
    fresh = (experiment(rng.normal(size=needed)) for _ in range(500))
    assert 0.75 < np.mean([compare(gaps, np.zeros_like(gaps)).verdict == "holds" for gaps in fresh]) < 0.9


def test_no_number_of_seeds_resolves_a_gap_within_the_examples_noise(rng):
    values = 0.2 + stats.zscore(rng.normal(size=40)) + np.array([[-0.01], [0], [0.01]])
    assert seeds_needed(measure(values, None, None)) == math.inf
    many = np.tile(values, (300, 1))
    assert compare(many, 0 * many).verdict == "unresolved"


def test_copies_within_a_group_add_no_evidence(rng):
    a, b = rng.normal(size=(2, 3, 20)) + rng.normal(size=(2, 1, 20))
    grouped = compare(a.repeat(5, 1), b.repeat(5, 1), groups=[f"doc {n // 5}" for n in range(100)])
    assert (grouped.low, grouped.p_value) == pytest.approx((compare(a, b).low, compare(a, b).p_value))


def test_the_jackknife_of_a_mean_is_the_default_also_with_unequal_groups(rng):
    a, b = rng.normal(size=(2, 3, 60)) + rng.normal(size=(2, 1, 60))
    groups = rng.integers(12, size=60)
    default, jackknifed = compare(a, b, groups), compare(a, b, groups, np.mean)
    assert (default.difference, default.low) == pytest.approx(((a - b).mean(), jackknifed.low))


def test_the_cached_jackknife_equals_the_plain_one(rng):
    rows = rng.integers(2, size=(1, 25, 2)).astype(float)
    whole = matthews_corrcoef(*rows[0].T)
    plain = [25 * whole - 24 * matthews_corrcoef(*np.delete(rows[0], n, 0).T) for n in range(25)]
    assert measure(rows, None, metric("matthews").aggregate).groups[""][0] == pytest.approx(100 * np.array(plain))


def test_an_average_adds_the_noise_of_separate_examples_and_pairs_that_of_shared_ones(rng):
    values = rng.normal(size=(1, 40)).repeat(3, 0)
    one, same, other = (measure(values, None, None, name) for name in "aab")
    width = np.ptp(interval(one))
    assert np.ptp(interval(combine([one, same], [0.5, 0.5]))) == pytest.approx(width)
    assert np.ptp(interval(combine([one, other], [0.5, 0.5]))) == pytest.approx(width / math.sqrt(2))


@pytest.mark.parametrize(
    ("name", "expected"), [("accuracy", 60), ("f1", 200 / 3), ("matthews", 100 / 6), ("pearson", 100 / 6)]
)
def test_metrics_on_a_small_confusion_matrix(name, expected):
    predictions = pd.DataFrame({"prediction": [1, 1, 1, 0, 0.0], "label": [1, 1, 0, 1, 0.0]})
    assert score(predictions, Column(metric=name)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["matthews", "pearson", "spearman"])
def test_a_constant_prediction_correlates_with_nothing(name):
    assert metric(name).aggregate(np.array([[1, 1], [1, 0], [1, 0.0]])) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 3)), np.ones((2, 4))), "seeds, examples"),
        ((np.ones(3), np.ones(3)), "seeds, examples"),
        ((np.full((2, 3), np.nan), np.ones((2, 3))), "finite"),
        ((np.ones((2, 3)), np.ones((2, 3)), [1, 2]), "one entry"),
        ((np.ones((2, 3)), np.ones((2, 3)), [1, 1, 1]), "two independent"),
        ((np.ones((2, 3)), np.ones((2, 3)), None, lambda row: math.nan), "metric must"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(*arguments)


QUICK_MIXES = ["seeds", "examples", "all three alike"]


@pytest.mark.parametrize("seeds", [3, pytest.param(5, marks=pytest.mark.rounds)])
@pytest.mark.parametrize("mix", [m if m in QUICK_MIXES else pytest.param(m, marks=pytest.mark.slow) for m in MIXES])
def test_ties_seldom_get_a_verdict_and_real_gaps_are_detected(mix, seeds):
    false_positive_rate, power = rates(MIXES[mix], seeds)
    assert false_positive_rate <= 0.06
    assert power >= 0.70
