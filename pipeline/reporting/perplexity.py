"""Perplexities from each excerpt's total loss. A document is the independent unit."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pipeline.common.files import read_json
from pipeline.config.catalogue.entries import PerplexityColumn
from pipeline.reporting.measurement import Form, Measurement, job_keys
from pipeline.reporting.statistics import Scores, measure

# What the loss is divided by: the unit's name, the figure's form, and the nats in one of its steps
UNITS: dict[str, tuple[str, Form, float]] = {
    "token": ("perplexity_per_token", "perplexity", 1),
    "word": ("perplexity_per_word", "perplexity", 1),
    "byte": ("bits_per_byte", "bits", math.log(2)),
}
CHOSEN = {
    "trained": "at the attention length of training",
    "best": "at the attention length that is best on validation text",
    "longer": "at the attention length, of those above training's, that is best on validation text",
    "best-on-test": "at the attention length that is best on the reported text, as the paper chose it",
}


def _rate(totals: list[pd.DataFrame], unit: str) -> Scores:
    """For each seed's totals: nats per token or per word, or bits per byte."""
    values = np.stack([each[["nll", f"{unit}s"]].to_numpy() for each in totals])  # [S, G, 2]
    return measure(values, None, lambda rows: _divide(rows, unit), "held-out text")


def _divide(rows: np.ndarray, unit: str) -> float:
    return float(rows[:, 0].sum() / rows[:, 1].sum() / UNITS[unit][2])


def in_unit(totals: pd.DataFrame, unit: str) -> float:
    """Perplexity per token or per word, or bits per byte."""
    mean = _divide(totals[["nll", f"{unit}s"]].to_numpy(), unit)
    return math.exp(mean) if UNITS[unit][1] == "perplexity" else mean


def choose_length(totals: pd.DataFrame, at: str, trained: int) -> int | None:
    """Of equally good lengths, the shortest. None if there is none to choose from."""
    if at == "trained":
        return trained
    losses = totals[totals.split == ("test" if at == "best-on-test" else "valid")].groupby("length").nll.sum()
    losses = losses[losses.index > trained] if at == "longer" else losses
    return int(losses.index[losses <= losses.min() * (1 + 1e-6)][0]) if len(losses) else None


def reported(totals: pd.DataFrame, length: int | None) -> pd.DataFrame:
    return totals[(totals.split == "test") & (totals.length == length)]


def reading(protocol: dict[str, Any]) -> str:
    if protocol["method"] == "window":
        how = f"sliding window, stride {protocol['segment']}"
    else:
        how = f"memory, same_length {str(protocol['same_length']).lower()}, segment {protocol['segment']}"
    return f"{how}, clamp {protocol['clamp'] or 'none'}"


def measure_perplexity(
    folders: dict[int, Path], column: PerplexityColumn, length: int, text: str, flags: frozenset[str]
) -> Measurement:
    """`length` is that of training; each seed chooses its own where the column asks for a choice."""
    totals = [pd.read_parquet(folder / "totals.parquet") for folder in folders.values()]
    lengths = [choose_length(each, column.at, length) for each in totals]
    tests = list(map(reported, totals, lengths))
    form: Form
    if column.unit == "length":
        unit, form, scores = "tokens", "length", Scores(np.array(lengths, float), {})
    else:
        (unit, form, _), scores = UNITS[column.unit], _rate(tests, column.unit)
    scoring = read_json(next(iter(folders.values())) / "scoring.json")
    flags |= {"simplified"} if scoring["simplified"] and column.unit in ("word", "byte") else set()
    how = reading(next(each for each in scoring["protocols"] if each["length"] == lengths[0]))
    at = f"at attention length {length}" if column.at == "trained" else CHOSEN[column.at]
    return Measurement(
        scores=scores,
        seeds=list(folders),
        examples=int(tests[0]["tokens" if column.unit == "length" else f"{column.unit}s"].sum()),
        unit=unit,
        protocol=f"{how}; {at}; scored on {text}",
        flags=flags,
        jobs=job_keys(folders.values()),
        form=form,
    )
