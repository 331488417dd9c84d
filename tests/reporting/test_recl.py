import numpy as np
import pytest

from pipeline.papers.transformer_xl.recl import gains, recl

LENGTHS = [10, 20, 30]
# [model, context, token]
LOSSES = np.array(
    [
        [[4.0, 3.0, 1.0, 1.0], [3.0, 3.0, 1.0, 1.0], [3.0, 3.0, 0.5, 1.0]],
        [[5.0, 2.0, 2.0, 0.5], [5.0, 2.0, 2.0, 0.5], [5.0, 2.0, 2.0, 0.5]],  # it ignores its context
    ]
)


def test_the_gains_and_lengths_equal_an_example_worked_by_hand():
    """At 10 the baseline is (4, 2, 1, .5). The first model at 20 lowers it to (3, 2, 1, .5): by 1/2 on average over
    the hardest two tokens, and by 1/4 over all four. At 20 the baseline is (3, 2, 1, .5). That model at 30 lowers
    only the third token, by .5: nothing on the hardest two, and 1/8 over all four.
    """
    assert gains(LOSSES, 0.5) == pytest.approx(np.array([[1 - np.exp(-1 / 2), 0], [0, 0]]))
    assert gains(LOSSES, 1.0) == pytest.approx(np.array([[1 - np.exp(-1 / 4), 1 - np.exp(-1 / 8)], [0, 0]]))
    assert recl(LOSSES, LENGTHS, 0.5) == [20, 10]
    assert recl(LOSSES, LENGTHS, 1.0) == [30, 10]  # the end of the grid


def test_the_search_stops_at_the_first_gain_under_one_percent():
    assert recl(np.array([[[3.0], [2.9901], [1.0]]]), LENGTHS, 1.0) == [10]
    assert recl(np.array([[[3.0], [2.9899], [2.9899]]]), LENGTHS, 1.0) == [20]


def test_a_gain_is_never_negative_and_a_better_rival_takes_it_away():
    losses = np.random.default_rng(0).exponential(size=(3, 5, 100))
    assert (gains(losses, 0.1) >= 0).all()
    losses[0] = 0
    assert not gains(losses, 0.1).any()
