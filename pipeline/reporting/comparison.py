"""The verdict for any two rows of a study, from its stored results."""

import math
from pathlib import Path
from typing import Any

from pipeline.common.errors import one_of, require
from pipeline.config.columns import available_columns, column_of, perplexity_columns
from pipeline.config.planner import resolve
from pipeline.config.settings import Claim
from pipeline.config.stage_plans import report_plan
from pipeline.reporting.claims import judge_claim
from pipeline.reporting.freshness import is_fresh
from pipeline.reporting.results import Results

SHOWN = ("better", "worse", "column", "difference", "low", "high", "p_value", "verdict", "reason", "stand_in", "form")


def compare_rows(study: str, first: str, second: str, column: str) -> dict[str, Any]:
    """ "`first` beats `second`". A row goes by its name or its label."""
    name, profile = resolve(Path("params.yaml"))
    one_of(study, [key for key, each in profile.studies.items() if each.enabled], "STUDY", "an enabled study")
    plan = report_plan(name, profile, study)
    names = {row.label: key for key, row in plan.rows.items()} | {key: key for key in plan.rows}
    for row in (first, second):
        one_of(row, names, "ROW", f"a row of {study}")
    rows = names[first], names[second]
    require(rows[0] != rows[1], "The two rows", "are the same. Name another.")
    perplexities = [key for key, each in perplexity_columns(plan.layout).items() if each.unit != "length"]
    one_of(column, [*plan.tasks, *available_columns(plan.tasks, plan.layout), *perplexities], "--column", "a column")

    runs = list(dict.fromkeys(plan.rows[row].run for row in rows))
    problem = f"are missing, or older than their settings, data or code. `dvc repro report@{study}` makes them."
    require(is_fresh(runs), "The results", problem)
    results = Results(plan.model_copy(update={"runs": runs}))
    for row in rows:
        require(results.fills(row, column), f"The row {row}", f"has no {column}: no length is above its training's.")
    found = judge_claim(results, Claim(better=rows[0], worse=rows[1], column=column))
    asked = (*rows, column_of(column, plan.tasks, plan.layout))
    declared = [(c.better, c.worse, column_of(c.column, plan.tasks, plan.layout)) for c in plan.claims.values()]
    record = {key: None if isinstance(found[key], float) and math.isnan(found[key]) else found[key] for key in SHOWN}
    return record | {"exploratory": asked not in declared}


def in_words(found: dict[str, Any]) -> str:
    form = "+.1f" if found["form"] == "score" else "+.4f"
    gap = f"{found['difference']:{form}}" + " in ln(perplexity)" * (found["form"] == "perplexity")
    if found["low"] is not None:
        gap += f" [{found['low']:{form}}, {found['high']:{form}}], p = {found['p_value']:.2g}"
    verdict = found["verdict"] + f" ({found['reason']})" * bool(found["reason"])
    lines = [f'"{found["better"]}" beats "{found["worse"]}" on {found["column"]}: {verdict}', f"Gap: {gap}"]
    lines += ["The data differs from the published set."] * found["stand_in"]
    lines += ["Exploratory: no claim declares this, and no correction is made for other looks."] * found["exploratory"]
    return "\n".join(lines)
