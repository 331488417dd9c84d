"""The record of an evaluation: one row an example, from which every score is computed."""

from collections.abc import Sequence

import pandas as pd

from pipeline.data.examples import Example


def prediction_table(examples: list[Example], predictions: Sequence[float]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "prediction": pd.Series(predictions, dtype=float),
            "label": [float(example.label) for example in examples],
            "group": [example.group for example in examples],
            "subset": [example.subset for example in examples],
            "choices": [len(example.choices) for example in examples],
        }
    )
