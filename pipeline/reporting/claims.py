"""A verdict on each claim that a study declares."""

import math
from dataclasses import asdict
from typing import Any

import pandas as pd
from statsmodels.stats.multitest import multipletests

from pipeline.config.catalogue import catalogue
from pipeline.config.columns import column_of
from pipeline.config.settings import Claim
from pipeline.reporting.measurement import Measurement
from pipeline.reporting.published import published
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import combine, judge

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
        [{"claim": name} | judge_claim(results, claim) for name, claim in results.plan.claims.items()],
        columns=[*FIELDS, "reason", "paper_column", "paper_gap", "stand_in", "form"],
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


def _metric(column: str) -> str:
    return next((task.columns[column].metric for task in catalogue().tasks.values() if column in task.columns), "")


def judge_claim(results: Results, claim: Claim) -> dict[str, Any]:
    """A positive gap favours the claim. Between perplexities it is the logarithm of their ratio."""
    plan = results.plan
    table, column = plan.layout.ablation, column_of(claim.column, plan.tasks, plan.layout)
    sides = [(claim.better, column), (claim.worse, claim.worse_column or column)]
    shared = set.intersection(*(set(results.row(*side).seeds) for side in sides))
    better, worse = (results.row(*side, tuple(sorted(shared))) for side in sides)
    comparison = judge(combine([better.scores, worse.scores], [better.direction, -better.direction]))
    first, second = (plan.rows[row].label for row, _ in sides)
    tokenizers = {results.runs[plan.rows[row].run].released for row, _ in sides}
    by_token = better.unit.endswith("per_token") or _metric(column) == "last-token"
    unlike = len(tokenizers) > 1 and (by_token or "simplified" in better.flags | worse.flags)
    reason = "the rows' tokenizers make their figures unlike" if unlike else why_withheld(better, worse)

    def gap(name: str) -> float:
        a, b = (
            published(plan.paper, where, row, spelt)
            for row, own in ((first, name), (second, claim.worse_column or name))
            for where, spelt in [plan.layout.place(table, own)]
        )
        if name not in plan.layout.perplexities:
            return math.log(b / a) if _metric(name) == "perplexity" else b - a if _metric(name) == "bits" else a - b
        return better.direction * (math.log(a / b) if better.logarithmic else a - b)

    paper_column = claim.paper_column if math.isnan(gap(column)) else column
    return asdict(comparison) | {
        "table": table,
        "column": f"{column} against {claim.worse_column}" if claim.worse_column else column,
        "better": first,
        "worse": second,
        "verdict": "withheld" if reason else comparison.verdict,
        "published_difference": gap(column),
        "reason": reason,
        "paper_column": paper_column,
        "paper_gap": gap(paper_column),
        "stand_in": "stand-in" in better.flags | worse.flags,
        "form": better.form,
    }
