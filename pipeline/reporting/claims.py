"""Decide the verdict on each claim.

A claim says that one row beats another in one column. `judge_claim` pairs the two rows seed by seed and example by
example. The claim holds if the 95% interval of their gap lies above 0, is reversed if it lies below 0, and is
otherwise unresolved; `statistics.judge` computes that interval. A claim gets no verdict in the cases of
`why_withheld`, or if the rows' tokenizers differ.
"""

import math
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from statsmodels.stats.multitest import multipletests

from pipeline.config.catalogue import catalogue
from pipeline.config.columns import column_metrics, column_of
from pipeline.config.papers import paper
from pipeline.config.plans import ReportPlan
from pipeline.config.settings import Claim
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import Metric, metric
from pipeline.evaluation.results import NotMeasured, Results
from pipeline.evaluation.statistics import Scores, combine, judge, seeds_needed
from pipeline.reporting.published import published

# The columns of claims.csv. verdicts.csv has every field of a ClaimResult.
FIELDS = [
    *("claim", "table", "column", "better", "worse", "difference", "low", "high"),
    *("p_value", "p_adjusted", "verdict", "published_difference"),
]
WITHHOLDING_FLAGS = {
    "diverged": "a seed diverged",
    "not-learnt": "a run did not clearly beat the unigram model, so it needs more steps or another learning rate",
    "missing-seed": "a seed is missing",
}


@dataclass(frozen=True, kw_only=True)
class ClaimResult:
    """One line of verdicts.csv. A gap above 0 favours the claim. Between perplexities it is ln(worse / better)."""

    claim: str = ""
    table: str
    column: str
    better: str  # the rows' labels
    worse: str
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    p_adjusted: float = math.nan  # by Holm's method, over the study's claims
    verdict: str = "not run"
    published_difference: float  # the paper's gap in the same column, if it has one
    says: str
    control: str  # the verdict that is known to be right, if the claim is a control
    reason: str = ""  # why the verdict is withheld
    form: str  # the kind of metric, such as "score" or "perplexity"
    paper_column: str  # the nearest column in which the paper gives a gap
    paper_gap: float  # the paper's gap in `paper_column`
    paper_form: str
    stand_in: bool = False
    probe: bool = False
    seeds_needed: float = math.nan  # to resolve an unresolved gap
    runs: str = ""
    by_seed: str = ""
    jobs: str = ""
    figures: str = ""  # the two scores that are compared, as the table prints them
    higher_is_better: bool
    subset_note: str = ""  # says so if a setting left some of the task's data out
    trend: str = ""  # if the study has scales, whether the gap grows, lasts or fades


def judge_claims(results: Results) -> list[ClaimResult]:
    """Judge every claim, and apply Holm's correction to all but the controls."""
    verdicts = []
    for name, claim in results.plan.claims.items():
        try:
            verdict = judge_claim(results, claim)
        except NotMeasured:
            verdict = claim_without_results(results.declared, claim)
        verdicts.append(replace(verdict, claim=name))
    p_values = pd.Series({verdict.claim: verdict.p_value for verdict in verdicts if not verdict.control}, dtype=float)
    adjusted = holm(p_values) if len(p_values) else p_values
    return [replace(verdict, p_adjusted=adjusted.get(verdict.claim, math.nan)) for verdict in verdicts]


def judge_claim(results: Results, claim: Claim) -> ClaimResult:
    """Compare a claim's two rows on the seeds that both have, and give a verdict unless one would mislead."""
    plan = results.plan
    better, worse = measure_sides(results, claim)
    figures = f"{better.figure()} vs {worse.figure()}"
    shared_seeds = tuple(seed for seed in better.seeds if seed in worse.seeds)
    if shared_seeds:
        better, worse = measure_sides(results, claim, shared_seeds)

    gaps = paired_gaps(better, worse)
    comparison = judge(gaps)
    by_run = {plan.rows[claim.better].run: better, plan.rows[claim.worse].run: worse}
    if tokenizers_differ(results, by_run):
        reason = "the rows use different tokenizers, so their scores are not comparable"
    else:
        reason = why_withheld(better, worse)
    verdict = "withheld" if reason else comparison.verdict
    low, high = clip_interval(comparison.low, comparison.high, better.metric)
    return replace(
        claim_without_results(plan, claim),
        difference=comparison.difference,
        low=low,
        high=high,
        p_value=comparison.p_value,
        verdict=verdict,
        reason=reason,
        form=better.metric.form,
        higher_is_better=better.metric.higher_is_better,
        stand_in="stand-in" in better.flags | worse.flags,
        probe="probe" in better.flags,
        seeds_needed=seeds_needed(gaps) if verdict == "unresolved" else math.nan,
        runs=";".join(by_run),
        by_seed=";".join(f"{seed}:{gap:.5g}" for seed, gap in zip(shared_seeds, gaps.seeds, strict=False)),
        jobs=";".join(dict.fromkeys(better.jobs + worse.jobs)),
        figures=figures,
        subset_note=better.subset_note or worse.subset_note,
    )


def measure_sides(
    results: Results, claim: Claim, seeds: tuple[int, ...] | None = None
) -> tuple[Measurement, Measurement]:
    column = column_of(claim.column, results.plan.tasks, results.plan.layout)
    return results.row(claim.better, column, seeds), results.row(claim.worse, claim.worse_column or column, seeds)


def why_withheld(better: Measurement, worse: Measurement) -> str:
    """Return why a gap between these two would mislead, or "" if it can be judged."""
    for flag, reason in WITHHOLDING_FLAGS.items():
        if flag in better.flags | worse.flags:
            return reason
    if collapsed := better.collapsed_seeds + worse.collapsed_seeds:
        return f"a seed collapsed ({collapsed[0]})"
    if len(better.seeds) < 2:
        return "one seed"
    if failed := better.seeds_at_chance + worse.seeds_at_chance:
        return f"some seeds learnt and others did not ({failed[0]})"
    if better.at_chance and worse.at_chance:
        return "both rows are at chance"
    for seed, precisions in better.precisions.items():
        others = worse.precisions.get(seed)
        if precisions and others and precisions != others:
            return f"the rows were trained in different precisions (seed {seed}); set compute.precision"
    return (
        "every seed of a pretrained row gave a constant answer"
        if better.all_seeds_constant or worse.all_seeds_constant
        else ""
    )


def paired_gaps(better: Measurement, worse: Measurement) -> Scores:
    """Return the gaps, which are positive where `better` wins. They are NaN if the rows share no seed."""
    if better.seeds != worse.seeds:
        return Scores(np.array([math.nan]), {})
    return combine([better.scores, worse.scores], [better.metric.direction, -better.metric.direction])


def clip_interval(low: float, high: float, measured: Metric) -> tuple[float, float]:
    """Cut the interval of a gap to the widest gap that the metric allows."""
    widest = measured.bounds[1] - measured.bounds[0]
    return float(np.clip(low, -widest, widest)), float(np.clip(high, -widest, widest))


def tokenizers_differ(results: Results, by_run: dict[str, Measurement]) -> bool:
    """Return whether the scores depend on the tokenizer, and the runs differ in it."""
    depends = any(measured.metric.per_token or "simplified" in measured.flags for measured in by_run.values())
    return depends and len(set(map(results.tokenizer_of, by_run))) > 1


def holm(p_values: pd.Series) -> pd.Series:
    """Return p-values after Holm's correction. A claim with no p-value still counts towards it."""
    return pd.Series(multipletests(p_values.fillna(1), method="holm")[1], p_values.index).where(p_values.notna())


def as_frame(verdicts: list[ClaimResult]) -> pd.DataFrame:
    return pd.DataFrame([asdict(verdict) for verdict in verdicts], columns=list(ClaimResult.__dataclass_fields__))


def claim_without_results(plan: ReportPlan, claim: Claim) -> ClaimResult:
    """Return what is known of a claim without results: its rows, its column and the paper's nearest gap."""
    table, labels = _table_with_both_rows(plan, claim)
    column = column_of(claim.column, plan.tasks, plan.layout)
    paper_table = paper(plan.paper).ablation if claim.paper_rows else table

    def paper_gap(name: str) -> float:
        figures = []
        for row, row_column in zip(claim.paper_rows or labels, (name, claim.worse_column or name), strict=True):
            printed_in, printed_as = plan.layout.place(paper_table, row_column)
            figures.append(published(plan.paper, printed_in, row, printed_as))
        better, worse = figures
        measured = _metric_of(plan, name)
        if measured.logarithmic:
            return math.log(better / worse) if measured.higher_is_better else math.log(worse / better)
        return better - worse if measured.higher_is_better else worse - better

    paper_column = claim.paper_column if math.isnan(paper_gap(column)) else column
    return ClaimResult(
        table=table,
        column=f"{column} against {claim.worse_column}" if claim.worse_column else column,
        better=labels[0],
        worse=labels[1],
        says=claim.says,
        control=claim.control,
        form=_metric_of(plan, column).form,
        higher_is_better=_metric_of(plan, column).higher_is_better,
        published_difference=paper_gap(paper_column if claim.paper_rows else column),
        paper_column=paper_column,
        paper_gap=paper_gap(paper_column),
        paper_form=_metric_of(plan, paper_column).form,
    )


def _metric_of(plan: ReportPlan, column: str) -> Metric:
    """Return the metric of one of the study's columns, or of a column of the paper's that the study does not fill."""
    known = column_metrics(catalogue().tasks, plan.layout)
    known |= {name: perplexity.metric for name, perplexity in plan.layout.perplexities.items()}
    known |= column_metrics(plan.tasks, plan.layout)
    return metric(known.get(column, "accuracy"))


def _table_with_both_rows(plan: ReportPlan, claim: Claim) -> tuple[str, list[str]]:
    """Return the table that shows both of a claim's rows, and their names in it."""
    rows = [claim.better, claim.worse]
    if not all(plan.rows[row].shown for row in rows):
        for name, table in plan.layout.tables.items():
            if claim.column in table.columns and set(rows) <= table.rows.keys():
                return name, [table.rows[row] for row in rows]
    return plan.layout.ablation, [plan.rows[row].label for row in rows]
