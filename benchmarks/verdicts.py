"""How often `pipeline.api.compare` gives a verdict on true ties, and finds true gaps.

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
    both: float  # drawn anew for each seed and example
    count: int = 200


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
    """The share of ties that get a verdict, and of gaps of five true standard errors that are found."""
    rng, examples = np.random.default_rng(seeds), noise.count
    gap = 5 * np.sqrt(noise.seeds + noise.examples + noise.both)
    false = found = 0
    for _ in range(repetitions):
        b = rng.normal(size=examples) + np.zeros((seeds, 1))
        a = (
            b
            + rng.normal(0, np.sqrt(noise.seeds * seeds), (seeds, 1))
            + rng.normal(0, np.sqrt(noise.examples * examples), examples)
            + rng.normal(0, np.sqrt(noise.both * seeds * examples), (seeds, examples))
        )
        false += compare(a, b).verdict != "unresolved"
        found += compare(a + gap, b).verdict == "holds"
    return false / repetitions, found / repetitions


if __name__ == "__main__":
    table = [[name, *(f"{rate:.1%}" for s in (3, 5) for rate in rates(noise, s))] for name, noise in MIXES.items()]
    header = ["Noise", "Ties, 3 seeds", "Gaps, 3 seeds", "Ties, 5 seeds", "Gaps, 5 seeds"]
    print(tabulate(table, header, tablefmt="github"))
