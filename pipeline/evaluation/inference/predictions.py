"""The table that an evaluation stores. It has one row for each example, and every metric is computed from it."""

from collections.abc import Sequence

import pandas as pd

from pipeline.data.tasks.examples import Example


def prediction_table(examples: list[Example], predictions: Sequence[float]) -> pd.DataFrame:
    """Return the columns that all tasks share. An evaluator may add more."""
    return pd.DataFrame(
        {
            "prediction": pd.Series(predictions, dtype=float),
            "label": [float(example.label) for example in examples],
            "group": [example.group for example in examples],
            "subset": [example.subset for example in examples],
            "choices": [len(example.choices) for example in examples],
        }
    )
