"""`lm-ablate compare`: the verdict on any two rows of a study, from its stored results."""

import math
from dataclasses import asdict
from typing import Any

from pipeline.common.errors import one_of, require
from pipeline.config.columns import column_of, comparable_columns
from pipeline.config.plans import ReportPlan
from pipeline.config.settings import Claim
from pipeline.evaluation.results import Results
from pipeline.planning.planner import make_plans
from pipeline.planning.staleness import stale_stages
from pipeline.reporting.claims import judge_claim

SHOWN = ("better", "worse", "column", "difference", "low", "high", "p_value", "verdict", "reason", "stand_in", "form")


def compare_rows(study: str, first: str, second: str, column: str) -> dict[str, Any]:
    """Judge the claim that `first` beats `second`. A row goes by its name or by its label."""
    graph = make_plans().graph
    plans = {plan.study: plan for plan in graph.plans.values() if isinstance(plan, ReportPlan)}
    one_of(study, plans, "STUDY", "an enabled study")
    plan = plans[study]
    names = {row.label: name for name, row in plan.rows.items()} | {name: name for name in plan.rows}
    for row in (first, second):
        one_of(row, names, "ROW", f"a row of {study}")
    better, worse = names[first], names[second]
    require(better != worse, "The two rows", "are the same. Name another.")
    one_of(column, comparable_columns(plan.tasks, plan.layout), "--column", "a column")
    column = column_of(column, plan.tasks, plan.layout)

    runs = list(dict.fromkeys(plan.rows[row].run for row in (better, worse)))
    problem = f"are missing, or older than their settings, data or code. `dvc repro report@{study}` makes them."
    require(not stale_stages(graph, [f"evaluate@{run}" for run in runs]), "The results", problem)
    results = Results(plan.model_copy(update={"runs": runs}))
    for row in (better, worse):
        require(results.fills(row, column), f"The row {row}", f"has no {column}: no length is above its training's.")
    verdict = asdict(judge_claim(results, Claim(better=better, worse=worse, column=column)))
    record = {
        key: None if isinstance(verdict[key], float) and math.isnan(verdict[key]) else verdict[key] for key in SHOWN
    }
    plain = [c for c in plan.claims.values() if not (c.worse_column or c.minus or c.margin)]
    declared = [(c.better, c.worse, column_of(c.column, plan.tasks, plan.layout)) for c in plain]
    return record | {"exploratory": (better, worse, column) not in declared}


def in_words(record: dict[str, Any]) -> str:
    style = "+.1f" if record["form"] == "score" else "+.4f"
    gap = "none" if record["difference"] is None else f"{record['difference']:{style}}"
    if record["form"] == "perplexity":
        gap += " in ln(perplexity)"
    if record["low"] is not None:
        gap += f" [{record['low']:{style}}, {record['high']:{style}}], p = {record['p_value']:.2g}"
    verdict = f"{record['verdict']} ({record['reason']})" if record["reason"] else record["verdict"]
    lines = [f'"{record["better"]}" beats "{record["worse"]}" on {record["column"]}: {verdict}', f"Gap: {gap}"]
    if record["stand_in"]:
        lines.append("The data differs from the published set.")
    if record["exploratory"]:
        lines.append("Exploratory: no claim declares this, and no correction is made for other looks.")
    return "\n".join(lines)
