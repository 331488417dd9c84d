"""Confidence intervals and verdicts that cover both sources of noise: the seeds and the test examples.

docs/evidence.md has the formula. Examples that depend on each other, such as the tokens of one document, form a group,
and groups are independent. In shapes, S counts the seeds, N the examples and G the groups.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import scipy  # It imports scipy.special on first use, which most stages never reach.
from numpy.typing import ArrayLike

ALPHA = 0.05
POWER = 0.8  # `seeds_needed` plans for this probability of resolving a gap.
MAX_SEEDS = 1000  # `seeds_needed` searches no further than this.
SMALLEST_P_VALUE = 1e-30  # A smaller p-value is reported as 0.
Verdict = Literal["holds", "reversed", "unresolved", "withheld"]


@dataclass(frozen=True)
class Scores:
    """The values of a metric, by seed and by group."""

    seeds: np.ndarray  # [S]
    groups: dict[str, np.ndarray]  # For each named set of examples behind the metric, its groups' values [S, G].

    @property
    def mean(self) -> float:
        return float(self.seeds.mean())

    def __sub__(self, other: "Scores") -> "Scores":
        return combine([self, other], [1, -1])

    def __mul__(self, factor: float) -> "Scores":
        return combine([self], [factor])


@dataclass(frozen=True)
class Comparison:
    """A mean difference, with its 95% interval, its two-sided p-value and the verdict on whether it is positive."""

    difference: float
    low: float
    high: float
    p_value: float
    verdict: Verdict


def combine(parts: Sequence[Scores], weights: Sequence[float]) -> Scores:
    """Return a weighted sum. Sets of examples that share a name are paired, and the others count as independent."""
    groups: dict[str, np.ndarray] = {}
    for part, weight in zip(parts, weights, strict=True):
        for name, values in part.groups.items():
            groups[name] = groups.get(name, 0) + weight * values
    return Scores(np.dot(weights, [part.seeds for part in parts]), groups)


def measure(
    values: np.ndarray, group_ids: ArrayLike | None, metric: Callable[[np.ndarray], float] | None, name: str = ""
) -> Scores:
    """Apply a metric to each seed's examples in `values` [S, N, ...]. With no metric, take their mean.

    `group_ids` [N] gives each example's group, and `name` names the set of examples. A group's value is its jackknife
    pseudo-value. For a mean over groups of equal size, that is simply the group's own mean.
    """
    group_of_example = np.arange(values.shape[1]) if group_ids is None else np.unique(group_ids, return_inverse=True)[1]
    group_sizes = np.bincount(group_of_example)
    num_groups = len(group_sizes)
    if num_groups < 2:
        raise ValueError("An interval needs at least two independent examples or groups.")
    if metric is None:
        by_seed = values.mean(1)
        group_sums = np.stack([np.bincount(group_of_example, seed_values) for seed_values in values])
        leave_one_out = (values.sum(1, keepdims=True) - group_sums) / (len(group_of_example) - group_sizes)
    else:
        group_indices = np.split(np.argsort(group_of_example, kind="stable"), np.cumsum(group_sizes)[:-1])
        by_seed = np.array([metric(seed_values) for seed_values in values], float)
        leave_one_out = np.array([_leave_one_out(seed_values, group_indices, metric) for seed_values in values])
    pseudo_values = num_groups * by_seed[:, None] - (num_groups - 1) * leave_one_out  # [S, G]
    return Scores(by_seed, {name: pseudo_values})


def _leave_one_out(
    values: np.ndarray, group_indices: list[np.ndarray], metric: Callable[[np.ndarray], float]
) -> list[float]:
    """Return the metric of one seed's examples with each group left out in turn.

    Groups with equal contents give equal results, so the metric is called once for each distinct content. The
    thousands of examples of a binary classifier then cost only four calls.
    """
    indices_by_content = {values[indices].tobytes(): indices for indices in group_indices}
    result_by_content = {
        content: metric(np.delete(values, indices, axis=0)) for content, indices in indices_by_content.items()
    }
    return [result_by_content[values[indices].tobytes()] for indices in group_indices]


def _variance_components(scores: Scores) -> tuple[list[float], list[int]]:
    """Return the components of the mean's variance, and their degrees of freedom.

    The first component is that of the seeds. One for each set of examples follows it.
    """
    num_seeds = len(scores.seeds)
    variances = [scores.seeds.var(ddof=1) / num_seeds]
    degrees_of_freedom = [num_seeds - 1]
    for values in scores.groups.values():  # [S, G]
        num_groups = values.shape[1]
        residuals = values - values.mean(1, keepdims=True) - values.mean(0) + values.mean()
        residual_variance = (residuals**2).sum() / ((num_seeds - 1) * (num_groups - 1))
        # The interaction of seeds and groups is already part of the seeds' component, so it is taken out of this one.
        variance = values.mean(0).var(ddof=1) / num_groups - residual_variance / (num_seeds * num_groups)
        variances.append(max(0, variance))
        degrees_of_freedom.append(num_groups - 1)
    return variances, degrees_of_freedom


def _half_width(variances: Sequence[float], degrees_of_freedom: Sequence[int], alpha: float) -> float:
    """Return half the width of an interval. Each variance is weighted by the square of its own t quantile."""
    return math.sqrt(np.dot(scipy.special.stdtrit(degrees_of_freedom, alpha / 2) ** 2, variances))


def seeds_needed(difference: Scores) -> float:
    """Return how many seeds a fresh experiment on the same examples needs to resolve this gap four times in five.

    The result is infinite if the noise of the examples alone covers the gap. It is MAX_SEEDS + 1 if more than
    MAX_SEEDS seeds are needed.
    """
    variances, degrees_of_freedom = _variance_components(difference)
    example_variances = variances[1:]
    example_degrees = degrees_of_freedom[1:]
    gap = abs(difference.mean)
    example_half_width = _half_width(example_variances, example_degrees, ALPHA)
    if example_half_width > 0 and example_half_width >= gap:
        return math.inf
    seed_variance = difference.seeds.var(ddof=1)
    for num_seeds in range(2, MAX_SEEDS + 1):
        variance_of_mean = seed_variance / num_seeds
        half_width = _half_width([variance_of_mean, *example_variances], [num_seeds - 1, *example_degrees], ALPHA)
        if gap > half_width + scipy.special.ndtri(POWER) * math.sqrt(variance_of_mean):
            return num_seeds
    return MAX_SEEDS + 1


def interval(scores: Scores) -> tuple[float, float]:
    """Return the 95% interval of the mean. Its ends are NaN with one seed, which says nothing of the seeds' noise."""
    if len(scores.seeds) < 2:
        return math.nan, math.nan
    variances, degrees_of_freedom = _variance_components(scores)
    half_width = _half_width(variances, degrees_of_freedom, ALPHA)
    return scores.mean - half_width, scores.mean + half_width


def beats(scores: Scores, seed_indices: np.ndarray, level: float) -> bool:
    """Return whether the interval over some of the seeds lies above a level, such as chance.

    A single seed is judged on the noise of the examples alone.
    """
    if len(seed_indices) == 1:
        seed_indices = np.repeat(seed_indices, 2)  # Two copies of a seed have no variance between them.
    chosen = Scores(scores.seeds[seed_indices], {name: values[seed_indices] for name, values in scores.groups.items()})
    low, _ = interval(chosen)
    return low > level + 1e-9


def judge(difference: Scores) -> Comparison:
    """Return the verdict on the claim that the difference is positive. It is withheld if there is only one seed."""
    if len(difference.seeds) < 2:
        return Comparison(difference.mean, math.nan, math.nan, math.nan, "withheld")
    low, high = interval(difference)
    verdict: Verdict
    if low > 0:
        verdict = "holds"
    elif high < 0:
        verdict = "reversed"
    else:
        verdict = "unresolved"
    return Comparison(difference.mean, low, high, _p_value(difference), verdict)


def judge_tie(difference: Scores, margin: float) -> Comparison:
    """Return the verdict on the claim that the difference lies between -margin and +margin.

    It holds if the whole interval does, and is reversed if none of the interval does.
    """
    comparison = judge(difference)
    if comparison.verdict == "withheld":
        return comparison
    verdict: Verdict
    if -margin < comparison.low and comparison.high < margin:
        verdict = "holds"
    elif comparison.low > margin or comparison.high < -margin:
        verdict = "reversed"
    else:
        verdict = "unresolved"
    return replace(comparison, p_value=_p_value(difference, margin), verdict=verdict)


def _p_value(difference: Scores, margin: float = 0) -> float:
    """Return the alpha at which the interval of the difference just touches zero, or the nearer end of a margin."""
    gap = abs(abs(difference.mean) - margin)
    variances, degrees_of_freedom = _variance_components(difference)
    half_width_at = partial(_half_width, variances, degrees_of_freedom)
    if gap <= half_width_at(1):
        return 1.0
    if gap >= half_width_at(SMALLEST_P_VALUE):
        return 0.0
    from scipy.optimize import brentq  # here, since every stage imports this module and few need a p-value

    log_p = brentq(lambda log_alpha: half_width_at(math.exp(log_alpha)) - gap, math.log(SMALLEST_P_VALUE), 0, xtol=1e-9)
    return math.exp(log_p)
