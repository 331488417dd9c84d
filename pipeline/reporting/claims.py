"""A verdict on each claim that a study declares."""

import math
from dataclasses import asdict
from typing import Any

import pandas as pd
from statsmodels.stats.multitest import multipletests

from pipeline.config.columns import column_of
from pipeline.config.settings import Claim
from pipeline.reporting.published import published
from pipeline.reporting.results import Measurement, Results
from pipeline.reporting.statistics import judge

FIELDS = [
    *("claim", "table", "column", "better", "worse", "difference", "low", "high"),
    *("p_value", "p_adjusted", "verdict", "published_difference"),
]
REASONS = {
    "not-learnt": "a run did not beat the unigram model",
    "missing-seed": "a seed is missing",
}


def judge_claims(results: Results) -> pd.DataFrame:
    """The columns of claims.csv, and for print: why a verdict is withheld, and the paper's nearest gap."""
    claims = pd.DataFrame(
        [{"claim": name} | _judge(results, claim) for name, claim in results.plan.claims.items()],
        columns=[*FIELDS, "reason", "paper_column", "paper_gap", "stand_in"],
    )
    if len(claims):
        adjusted = multipletests(claims.p_value.fillna(1), method="holm")[1]
        claims["p_adjusted"] = pd.Series(adjusted).where(claims.p_value.notna())
    return claims


def why_withheld(better: Measurement, worse: Measurement) -> str:
    for flag, reason in REASONS.items():
        if flag in better.flags | worse.flags:
            return reason
    if collapsed := better.collapsed + worse.collapsed:
        return f"a seed collapsed ({collapsed[0]})"
    if len(better.seeds) < 2:
        return "one seed"
    if better.at_chance and worse.at_chance:
        return "both rows are at chance"
    return "every seed of a pretrained row collapsed" if better.constant or worse.constant else ""


def _judge(results: Results, claim: Claim) -> dict[str, Any]:
    plan, rows = results.plan, (claim.better, claim.worse)
    table, column = plan.layout.ablation, column_of(claim.column, plan.tasks, plan.layout)
    shared = set.intersection(*(set(results.row(row, column).seeds) for row in rows))
    better, worse = (results.row(row, column, tuple(sorted(shared))) for row in rows)
    comparison, reason = judge(better.scores - worse.scores), why_withheld(better, worse)
    first, second = (plan.rows[row].label for row in rows)

    def gap(name: str) -> float:
        return published(plan.paper, table, first, name) - published(plan.paper, table, second, name)

    paper_column = claim.paper_column if math.isnan(gap(column)) else column
    return asdict(comparison) | {
        "table": table,
        "column": column,
        "better": first,
        "worse": second,
        "verdict": "withheld" if reason else comparison.verdict,
        "published_difference": gap(column),
        "reason": reason,
        "paper_column": paper_column,
        "paper_gap": gap(paper_column),
        "stand_in": "stand-in" in better.flags | worse.flags,
    }
