"""A verdict on each claim that a study declares."""

import math
from dataclasses import asdict
from typing import Any

import pandas as pd
from statsmodels.stats.multitest import multipletests

from pipeline.config.catalogue import catalogue
from pipeline.config.columns import column_of
from pipeline.config.plans import ReportPlan
from pipeline.config.settings import Claim
from pipeline.reporting.measurement import Form, Measurement
from pipeline.reporting.perplexity import UNITS
from pipeline.reporting.published import published
from pipeline.reporting.results import FORMS, Results
from pipeline.reporting.statistics import combine, judge, seeds_needed

FIELDS = [
    *("claim", "table", "column", "better", "worse", "difference", "low", "high"),
    *("p_value", "p_adjusted", "verdict", "published_difference"),
]
# For print and for the summary
MORE = [
    *("says", "control", "reason", "form", "paper_column", "paper_gap", "paper_form", "stand_in", "probe"),
    *("seeds_needed", "runs", "by_seed", "jobs"),
]
REASONS = {
    "not-learnt": "a run did not clearly beat the unigram model",
    "missing-seed": "a seed is missing",
}


def holm(p_values: pd.Series) -> pd.Series:
    """A claim with no p-value still counts towards the correction."""
    return pd.Series(multipletests(p_values.fillna(1), method="holm")[1], p_values.index).where(p_values.notna())


def judge_claims(results: Results) -> pd.DataFrame:
    """A control is no claim of the paper's, and stays out of Holm's correction."""
    lines = [{"claim": name} | judge_claim(results, claim) for name, claim in results.plan.claims.items()]
    claims = pd.DataFrame(lines, columns=FIELDS + MORE).astype({"p_adjusted": float})
    if len(p_values := claims.p_value[claims.control == ""]):
        claims["p_adjusted"] = holm(p_values)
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


def unlike_tokens(results: Results, column: str, by_run: dict[str, Measurement]) -> bool:
    """Whether these runs' tokenizers make their figures unlike."""
    by_token = any(m.unit.endswith("per_token") or "simplified" in m.flags for m in by_run.values())
    return len({results.runs[run].released for run in by_run}) > 1 and (by_token or _metric(column) == "last-token")


def _form(plan: ReportPlan, column: str) -> Form:
    if perplexity := plan.layout.perplexities.get(column):
        return "length" if perplexity.unit == "length" else UNITS[perplexity.unit][1]
    return FORMS.get(_metric(column), "score")


def _place(plan: ReportPlan, claim: Claim) -> tuple[str, list[str]]:
    """The table that shows both rows, and their names in it."""
    rows = [claim.better, claim.worse]
    for name, table in plan.layout.tables.items() if not all(plan.rows[row].shown for row in rows) else []:
        if claim.column in table.columns and set(rows) <= set(table.rows):
            return name, [table.rows[row] for row in rows]
    return plan.layout.ablation, [plan.rows[row].label for row in rows]


def stated(plan: ReportPlan, claim: Claim) -> dict[str, Any]:
    """What is known of a claim before any run: its rows, its column and the paper's nearest gap."""
    (table, labels), column = _place(plan, claim), column_of(claim.column, plan.tasks, plan.layout)

    def gap(name: str) -> float:
        places = (plan.layout.place(table, each) for each in (name, claim.worse_column or name))
        a, b = (published(plan.paper, where, row, spelt) for row, (where, spelt) in zip(labels, places, strict=True))
        return math.log(b / a) if _form(plan, name) == "perplexity" else b - a if _form(plan, name) == "bits" else a - b

    paper_column = claim.paper_column if math.isnan(gap(column)) else column
    return {
        "table": table,
        "column": f"{column} against {claim.worse_column}" if claim.worse_column else column,
        "better": labels[0],
        "worse": labels[1],
        "says": claim.says,
        "control": claim.control,
        "form": _form(plan, column),
        "published_difference": gap(column),
        "paper_column": paper_column,
        "paper_gap": gap(paper_column),
        "paper_form": _form(plan, paper_column),
    }


def judge_claim(results: Results, claim: Claim) -> dict[str, Any]:
    """A positive gap favours the claim. Between perplexities it is the logarithm of their ratio."""
    plan = results.plan
    column = column_of(claim.column, plan.tasks, plan.layout)
    sides = [(claim.better, column), (claim.worse, claim.worse_column or column)]
    shared = set.intersection(*(set(results.row(*side).seeds) for side in sides))
    better, worse = (results.row(*side, tuple(sorted(shared))) for side in sides)
    gaps = combine([better.scores, worse.scores], [better.direction, -better.direction])
    runs = dict(zip((plan.rows[row].run for row, _ in sides), (better, worse), strict=True))
    unlike = unlike_tokens(results, column, runs)
    reason = "the rows' tokenizers make their figures unlike" if unlike else why_withheld(better, worse)
    found = stated(plan, claim) | asdict(judge(gaps)) | ({"verdict": "withheld"} if reason else {})
    return found | {
        "reason": reason,
        "form": better.form,
        "stand_in": "stand-in" in better.flags | worse.flags,
        "probe": "probe" in better.flags,
        "seeds_needed": seeds_needed(gaps) if found["verdict"] == "unresolved" else math.nan,
        "runs": ";".join(runs),
        "by_seed": ";".join(f"{seed}:{gap:.5g}" for seed, gap in zip(better.seeds, gaps.seeds, strict=True)),
        "jobs": ";".join(dict.fromkeys(better.jobs + worse.jobs)),
    }
