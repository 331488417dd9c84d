"""The papers' own figures, from the published.csv in each paper's folder."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.common.errors import UserError
from pipeline.config.papers import paper_folders

FIELDS = ["table", "row", "column", "value"]


def _figures(paper: str) -> pd.DataFrame:
    path = paper_folders()[paper].published
    return _read(path, path.stat().st_mtime_ns) if path.exists() else pd.DataFrame(columns=FIELDS)


@cache
def _read(path: Path, version: int) -> pd.DataFrame:
    """`version` is only the key of the cache."""
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")
        table = table[FIELDS].astype({"value": float}).assign(unit=table.get("unit", ""))
    except (ValueError, KeyError) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Save it as UTF-8 with commas, and with the columns {', '.join(FIELDS)}."
        ) from None
    if table.duplicated(FIELDS[:3]).any():
        raise UserError(f"{path} gives one cell twice. Keep one line for each table, row and column.")
    return table


def _lines(paper: str, table: str, row: str, column: str) -> pd.DataFrame:
    figures = _figures(paper)
    return figures[(figures["table"] == table) & (figures["row"] == row) & (figures["column"] == column)]


def published(paper: str, table: str, row: str, column: str) -> float:
    """Return a figure of the paper's, or NaN if it has no such cell."""
    lines = _lines(paper, table, row, column)
    return float(lines.value.iloc[0]) if len(lines) else math.nan


def in_print(figure: float, digits: int = 1) -> str:
    """Return a figure with at least so many decimals, and never fewer than the paper has."""
    return "" if math.isnan(figure) else np.format_float_positional(figure, min_digits=digits).removesuffix(".")


def published_parameters(paper: str, table: str, row: str) -> str:
    """Return a row's size, such as "151 million", or "" if the paper gives none."""
    lines = _lines(paper, table, row, "Params")
    return f"{lines.value.iloc[0]:g} {lines.unit.iloc[0].removesuffix('_parameters')}".strip() if len(lines) else ""


def published_rows(paper: str, table: str) -> list[str]:
    figures = _figures(paper)
    return list(dict.fromkeys(figures["row"][figures["table"] == table]))


def published_columns(paper: str, table: str) -> set[str]:
    figures = _figures(paper)
    return set(figures["column"][figures["table"] == table])
