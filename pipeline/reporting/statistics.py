"""Intervals that cover both sources of noise, seeds and examples. docs/evidence.md has the formula."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

ALPHA = 0.05
POWER, MOST_SEEDS = 0.8, 1000
Verdict = Literal["holds", "reversed", "unresolved", "withheld"]


@dataclass(frozen=True)
class Scores:
    """A metric for each of S seeds, and for each set of examples behind it, the values of its G units [S, G]."""

    seeds: np.ndarray
    units: dict[str, np.ndarray]

    @property
    def mean(self) -> float:
        return float(self.seeds.mean())

    def __sub__(self, other: "Scores") -> "Scores":
        return combine([self, other], [1, -1])


@dataclass(frozen=True)
class Comparison:
    difference: float
    low: float
    high: float
    p_value: float
    verdict: Verdict


def combine(parts: Sequence[Scores], weights: Sequence[float]) -> Scores:
    """A weighted sum. Sets of examples with the same name are paired; the others are independent."""
    units: dict[str, np.ndarray] = {}
    for part, weight in zip(parts, weights, strict=True):
        units |= {name: units.get(name, 0) + weight * values for name, values in part.units.items()}
    return Scores(np.dot(weights, [part.seeds for part in parts]), units)


def measure(
    values: np.ndarray, groups: ArrayLike | None, metric: Callable[[np.ndarray], float] | None, name: str = ""
) -> Scores:
    """Score values [S, N, ...]. A unit's value is its jackknife pseudo-value.

    For a mean over units of equal size, that is the unit's own mean.
    """
    unit = np.arange(values.shape[1]) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(unit)
    if len(sizes) < 2:
        raise ValueError("An interval needs at least two independent examples or groups.")
    if metric is None:
        whole = values.mean(1)
        sums = np.stack([np.bincount(unit, row) for row in values])
        without = (values.sum(1, keepdims=True) - sums) / (len(unit) - sizes)
    else:
        members = np.split(np.argsort(unit, kind="stable"), np.cumsum(sizes)[:-1])
        whole = np.array([metric(row) for row in values], float)
        without = np.array([_leave_each_out(row, members, metric) for row in values])
    return Scores(whole, {name: len(sizes) * whole[:, None] - (len(sizes) - 1) * without})


def _leave_each_out(row: np.ndarray, members: list[np.ndarray], metric: Callable[[np.ndarray], float]) -> list[float]:
    """Units with equal contents give equal results, so a classifier's thousands of examples cost four calls."""
    examples = {row[indices].tobytes(): indices for indices in members}
    results = {content: metric(np.delete(row, indices, axis=0)) for content, indices in examples.items()}
    return [results[row[indices].tobytes()] for indices in members]


def _noises(scores: Scores) -> tuple[list[float], list[int]]:
    """The variances of the mean and their degrees of freedom: the seeds' first, then each set of examples'."""
    S = len(scores.seeds)
    variances, freedoms = [scores.seeds.var(ddof=1) / S], [S - 1]
    for D in scores.units.values():
        G = D.shape[1]
        residual = ((D - D.mean(1, keepdims=True) - D.mean(0) + D.mean()) ** 2).sum() / ((S - 1) * (G - 1))
        variances.append(max(0, D.mean(0).var(ddof=1) / G - residual / (S * G)))
        freedoms.append(G - 1)
    return variances, freedoms


def _half_width(variances: Sequence[float], freedoms: Sequence[int], alpha: float) -> float:
    return math.sqrt(np.dot(stdtrit(freedoms, alpha / 2) ** 2, variances))


def half_width(scores: Scores) -> Callable[[float], float]:
    """h(alpha). With one seed nothing is known of the seeds' noise, and it is NaN."""
    return partial(_half_width, *_noises(scores)) if len(scores.seeds) > 1 else lambda alpha: math.nan


def seeds_needed(difference: Scores) -> float:
    """For a fresh experiment on the same examples to resolve a gap of this size four times in five.

    Infinite if the examples' noise alone covers the gap. It stops at one more than MOST_SEEDS.
    """
    (_, *variances), (_, *freedoms) = _noises(difference)
    gap, spread = abs(difference.mean), difference.seeds.var(ddof=1)
    if 0 < _half_width(variances, freedoms, ALPHA) >= gap:
        return math.inf
    for n in range(2, MOST_SEEDS + 1):
        h = _half_width([spread / n, *variances], [n - 1, *freedoms], ALPHA)
        if gap > h + ndtri(POWER) * math.sqrt(spread / n):
            return n
    return MOST_SEEDS + 1


def interval(scores: Scores) -> tuple[float, float]:
    h = half_width(scores)(ALPHA)
    return scores.mean - h, scores.mean + h


def lower_end(scores: Scores, seeds: np.ndarray) -> float:
    """Of the interval over these seeds. One seed alone is judged on the examples' noise."""
    seeds = np.repeat(seeds, 2) if len(seeds) == 1 else seeds
    return interval(Scores(scores.seeds[seeds], {name: values[seeds] for name, values in scores.units.items()}))[0]


def judge(difference: Scores) -> Comparison:
    """The verdict on "the difference is positive"."""
    d, h = difference.mean, half_width(difference)
    if len(difference.seeds) < 2:
        return Comparison(d, math.nan, math.nan, math.nan, "withheld")
    low, high = d - h(ALPHA), d + h(ALPHA)
    verdict: Verdict = "holds" if low > 0 else "reversed" if high < 0 else "unresolved"
    return Comparison(d, low, high, _p_value(abs(d), h), verdict)


def _p_value(gap: float, h: Callable[[float], float]) -> float:
    """The alpha at which the interval just touches zero."""
    floor = 1e-30
    if gap <= h(1):
        return 1.0
    if gap >= h(floor):
        return 0.0
    return math.exp(brentq(lambda log_p: h(math.exp(log_p)) - gap, math.log(floor), 0, xtol=1e-9))
