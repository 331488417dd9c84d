"""Simulates how often `pipeline.api.compare` gives a verdict on a true tie, and how often it detects a true gap.

python -m benchmarks.verdicts
"""

from dataclasses import dataclass

import numpy as np
from tabulate import tabulate

from pipeline.api import compare


@dataclass(frozen=True)
class Noise:
    """The variance that each source adds to the mean difference, in any one unit."""

    seeds: float
    examples: float
    both: float  # noise that is independent for each pair of seed and example
    num_examples: int = 200


MIXES = {
    "seeds": Noise(1, 0, 0),
    "examples": Noise(0, 1, 0),
    "seed x example": Noise(0, 0, 1),
    "seeds 9 : examples 1": Noise(9, 1, 0),
    "seeds 1 : examples 1": Noise(1, 1, 0),
    "seeds 1 : examples 9": Noise(1, 9, 0),
    "all three alike": Noise(1, 1, 1),
    "all three, 30 examples": Noise(1, 1, 1, 30),
    "examples, 30 of them": Noise(0, 1, 0, 30),
    "seed x example, 30 examples": Noise(0, 0, 1, 30),
}


def rates(noise: Noise, seeds: int, repetitions: int = 10_000) -> tuple[float, float]:
    """Return the false-positive rate on ties, and the power to detect a gap of five true standard errors."""
    rng = np.random.default_rng(seeds)
    examples = noise.num_examples
    gap = 5 * np.sqrt(noise.seeds + noise.examples + noise.both)
    false_positives = 0
    detections = 0
    for _ in range(repetitions):
        baseline = rng.normal(size=examples) + np.zeros((seeds, 1))
        tied = (
            baseline
            + rng.normal(0, np.sqrt(noise.seeds * seeds), (seeds, 1))
            + rng.normal(0, np.sqrt(noise.examples * examples), examples)
            + rng.normal(0, np.sqrt(noise.both * seeds * examples), (seeds, examples))
        )
        if compare(tied, baseline).verdict != "unresolved":
            false_positives += 1
        if compare(tied + gap, baseline).verdict == "holds":
            detections += 1
    return false_positives / repetitions, detections / repetitions


def main() -> None:
    rows = []
    for name, noise in MIXES.items():
        measured = [*rates(noise, seeds=3), *rates(noise, seeds=5)]
        rows.append([name, *(f"{rate:.1%}" for rate in measured)])
    headers = ["Noise", "Ties, 3 seeds", "Gaps, 3 seeds", "Ties, 5 seeds", "Gaps, 5 seeds"]
    print(tabulate(rows, headers, tablefmt="github"))


if __name__ == "__main__":
    main()
