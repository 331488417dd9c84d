"""The papers' own figures."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


@cache
def _figures(field: str = "value") -> dict[tuple[str, str, str, str], Any]:
    table = pd.read_csv(Path(__file__).with_suffix(".csv"))
    return table.set_index(["paper", "table", "row", "column"])[field].to_dict()


def published(paper: str, table: str, row: str, column: str) -> float:
    """NaN where the paper has no such cell."""
    return _figures().get((paper, table, row, column), math.nan)


def in_print(figure: float, digits: int = 1) -> str:
    """With at least so many decimals, and never fewer than the paper has."""
    return "" if math.isnan(figure) else np.format_float_positional(figure, min_digits=digits).removesuffix(".")


def published_parameters(paper: str, table: str, row: str) -> str:
    """Such as "151 million"; empty where the paper gives none."""
    key = (paper, table, row, "Params")
    return f"{published(*key):g} {_figures('unit')[key].removesuffix('_parameters')}" if key in _figures() else ""


def published_rows(paper: str, table: str) -> list[str]:
    return list(dict.fromkeys(key[2] for key in _figures() if key[:2] == (paper, table)))


def published_columns(paper: str, table: str) -> set[str]:
    return {key[3] for key in _figures() if key[:2] == (paper, table)}
