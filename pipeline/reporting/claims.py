"""Decide the verdict on each claim.

A claim says that one row beats another in one column. `judge_claim` pairs the two rows seed by seed and example by
example. The claim holds if the 95% interval of their gap lies above 0, is reversed if it lies below 0, and is
otherwise unresolved; `statistics.judge` computes that interval. A claim gets no verdict in the cases of
`why_no_evidence` and `why_at_floor`, or if one of its preconditions is not met.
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
from pipeline.config.settings import Claim, Gap, Precondition
from pipeline.evaluation.measurement import CHANCE, Measurement, shared_seeds
from pipeline.evaluation.metrics import Metric, metric
from pipeline.evaluation.results import NotMeasured, Results
from pipeline.evaluation.statistics import MAX_SEEDS, Scores, combine, judge, judge_tie, seeds_needed
from pipeline.reporting.names import printed_name
from pipeline.reporting.published import published

# The columns of claims.csv. verdicts.csv has every field of a ClaimResult.
FIELDS = [
    *("claim", "table", "column", "better", "worse", "difference", "low", "high"),
    *("p_value", "p_adjusted", "verdict", "published_difference", "kind", "question"),
]
NOT_TESTABLE = "not testable"  # the verdict on a claim whose precondition is not met
WITHOUT_VERDICT = ("not run", "withheld", NOT_TESTABLE)
NO_GAP = Scores(np.array([math.nan]), {})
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
    reason: str = ""  # why the verdict is withheld, or the claim is not testable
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
    kind: str  # "paper", "mechanism", "own" or "control"
    question: str = ""
    minus: str = ""  # in words, the gap that is subtracted, if the claim is a contrast
    margin: float = math.nan  # if the claim is that the rows tie, the widest gap that counts as none
    preconditions: str = ""  # each in words, with its gap and whether it is met
    lacks_baselines: bool = False  # its results were stored without fitted baselines, so its floor is only chance
    better_name: str = ""  # the rows' names with their real sizes, once they have results
    worse_name: str = ""


def names_of(claim: ClaimResult) -> tuple[str, str]:
    """Return what a sentence calls a claim's two rows."""
    return claim.better_name or claim.better, claim.worse_name or claim.worse


def judged_on(claim: ClaimResult) -> str:
    """Return a claim's column, and what is subtracted from the gap there."""
    return f"{claim.column}, less {claim.minus}" if claim.minus else claim.column


def statement(claim: ClaimResult, with_column: bool = False) -> str:
    """Return what a claim says. One that has no `says` goes by its rows, or by its name if those do not describe it."""
    if claim.says:
        return claim.says
    if claim.minus or not math.isnan(claim.margin):
        return claim.claim
    better, worse = names_of(claim)
    if claim.better == claim.worse:
        return f"{better} does better in {claim.column}"
    return f"{better} beats {worse}" + (f" in {claim.column}" if with_column else "")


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
    """Compare a claim's rows on the seeds that they all have, and give a verdict unless one would mislead."""
    plan = results.plan
    figures_by_gap = [" vs ".join(side.figure() for side in measure_sides(results, gap)) for gap in claim.gaps]
    figures = ", against ".join(figures_by_gap)
    pairs = measure_paired(results, claim.gaps)
    sides = [side for pair in pairs for side in pair]
    better = sides[0]
    gaps = gaps_of_claim(results, claim)
    comparison = judge_tie(gaps, claim.margin) if claim.margin else judge(gaps)

    preconditions = [judge_precondition(results, precondition) for precondition in claim.preconditions]
    unmet = [judged.says for judged in preconditions if judged.verdict != "holds"]
    # Where the claim's own rows are compared again as a control, they need not be good.
    has_other_rows = len({(gap.better, gap.worse) for gap in claim.gaps}) > 1
    reasons = [
        why_no_evidence(results, claim.gaps),
        *(why_at_floor(*pair) for pair in (pairs if has_other_rows else pairs[:1])),
        *(why_no_evidence(results, [precondition]) for precondition in claim.preconditions),
    ]
    reason = next(filter(None, reasons), "")
    verdict: str = "withheld" if reason else comparison.verdict
    if unmet and not reason:
        verdict, reason = NOT_TESTABLE, f'at this scale, its precondition "{unmet[0]}" is not shown to be met'
    low, high = clip_interval(comparison.low, comparison.high, better.metric, len(pairs))
    declared = claim_without_results(plan, claim)
    return replace(
        declared,
        better_name=printed_name(results, plan.rows[claim.better].run, declared.better),
        worse_name=printed_name(results, plan.rows[claim.worse].run, declared.worse),
        difference=comparison.difference,
        low=low,
        high=high,
        p_value=comparison.p_value,
        verdict=verdict,
        reason=reason,
        form=better.metric.form,
        higher_is_better=better.metric.higher_is_better,
        stand_in=any("stand-in" in side.flags for side in sides),
        probe="probe" in better.flags,
        seeds_needed=seeds_needed(gaps) if verdict == "unresolved" and not claim.margin else math.nan,
        runs=";".join(dict.fromkeys(_runs_of(plan, claim.gaps))),
        by_seed=";".join(f"{seed}:{gap:.5g}" for seed, gap in zip(shared_seeds(sides), gaps.seeds, strict=False)),
        jobs=";".join(dict.fromkeys(job for side in sides for job in side.jobs)),
        figures=figures,
        subset_note=next((side.subset_note for side in sides if side.subset_note), ""),
        lacks_baselines=any(side.lacks_baselines for side in sides),
        preconditions="; ".join(map(_precondition_in_words, preconditions)),
    )


def measure_sides(results: Results, gap: Gap, seeds: tuple[int, ...] | None = None) -> tuple[Measurement, Measurement]:
    column = column_of(gap.column, results.plan.tasks, results.plan.layout)
    return results.row(gap.better, column, seeds), results.row(gap.worse, gap.worse_column or column, seeds)


def measure_paired(results: Results, gaps: list[Gap]) -> list[tuple[Measurement, Measurement]]:
    """Return both sides of each gap, on the seeds that all of them have. If they share none, each keeps its own."""
    seeds = shared_seeds([side for gap in gaps for side in measure_sides(results, gap)])
    return [measure_sides(results, gap, seeds or None) for gap in gaps]


def gaps_of_claim(results: Results, claim: Claim) -> Scores:
    """Return what a claim is judged on: its paired gaps, less those of its `minus`."""
    pairs = measure_paired(results, claim.gaps)
    if not shared_seeds([side for pair in pairs for side in pair]):
        return NO_GAP
    gaps, *subtracted = (paired_gaps(*pair) for pair in pairs)
    return gaps - subtracted[0] if subtracted else gaps


def judge_precondition(results: Results, precondition: Precondition) -> ClaimResult:
    """Judge a precondition as if it were a claim. It is met if that holds."""
    verdict = judge_claim(results, Claim(**precondition.model_dump()))
    return replace(verdict, says=statement(verdict, with_column=True))


def _precondition_in_words(judged: ClaimResult) -> str:
    outcome = "met" if judged.verdict == "holds" else "not shown to be met"
    evidence = judged.reason or f"its gap is {judged.difference:+.3g} [{judged.low:+.3g}, {judged.high:+.3g}]"
    if judged.seeds_needed <= MAX_SEEDS:
        evidence += f", and a verdict on it needs about {float(f'{judged.seeds_needed:.2g}'):,.0f} seeds"
    return f'"{judged.says}" is {outcome}: {evidence}'


def _runs_of(plan: ReportPlan, gaps: list[Gap]) -> list[str]:
    return [plan.rows[row].run for gap in gaps for row in (gap.better, gap.worse)]


def why_no_evidence(results: Results, gaps: list[Gap]) -> str:
    """Return why these gaps say nothing, at any scale, or "" if their rows can be compared."""
    pairs = measure_paired(results, gaps)
    sides = [side for pair in pairs for side in pair]
    if tokenizers_differ(results, dict(zip(_runs_of(results.plan, gaps), sides, strict=True))):
        return "the rows use different tokenizers, so their scores are not comparable"
    return next(filter(None, (why_failed(*pair) for pair in pairs)), "")


def why_withheld(better: Measurement, worse: Measurement) -> str:
    """Return why a gap between these two would mislead, or "" if it can be judged."""
    return why_failed(better, worse) or why_at_floor(better, worse)


def why_failed(better: Measurement, worse: Measurement) -> str:
    """Return what is wrong with the runs behind either side, or "" if nothing is."""
    for flag, reason in WITHHOLDING_FLAGS.items():
        if flag in better.flags | worse.flags:
            return reason
    if collapsed := better.collapsed_seeds + worse.collapsed_seeds:
        return f"a seed collapsed ({collapsed[0]})"
    if len(better.seeds) < 2:
        return "one seed"
    if failed := better.seeds_at_chance + worse.seeds_at_chance:
        return f"some seeds learnt and others did not ({failed[0]})"
    for seed, precisions in better.precisions.items():
        others = worse.precisions.get(seed)
        if precisions and others and precisions != others:
            return f"the rows were trained in different precisions (seed {seed}); set compute.precision"
    if better.all_seeds_constant or worse.all_seeds_constant:
        return "every seed of a pretrained row gave a constant answer"
    return ""


def why_at_floor(better: Measurement, worse: Measurement) -> str:
    """Return which trivial baseline the leading side fails to beat, or "" if there is none.

    On the same examples, the other side's counts too. With another tokenizer or text, that may be the stronger one.
    """
    if better.at_chance and worse.at_chance:
        return "both rows are at chance"
    leader = max(better, worse, key=lambda side: side.scores.mean * side.metric.direction)
    for side in (better, worse):
        is_alike = (side.examples, side.seeds) == (leader.examples, leader.seeds)
        if side.floor and is_alike and not leader.beats_floor(side.floor):
            name = "chance" if side.floor.name == CHANCE else f"a trivial baseline ({side.floor.name})"
            return f"the leading row is not shown to beat {name}"
    return ""


def paired_gaps(better: Measurement, worse: Measurement) -> Scores:
    """Return the gaps, which are positive where `better` wins. They are NaN if the rows share no seed."""
    if better.seeds != worse.seeds:
        return NO_GAP
    return combine([better.scores, worse.scores], [better.metric.direction, -better.metric.direction])


def clip_interval(low: float, high: float, measured: Metric, gaps: int = 1) -> tuple[float, float]:
    """Cut the interval of a gap, or of a difference of two `gaps`, to the widest that the metric allows."""
    widest = gaps * (measured.bounds[1] - measured.bounds[0])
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
        if claim.minus:  # the paper's gap between the two rows is not what is judged
            return math.nan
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
    is_in_our_unit = claim.paper_rows and _metric_of(plan, paper_column).form == _metric_of(plan, column).form
    published_difference = paper_gap(paper_column if is_in_our_unit else column)
    return ClaimResult(
        kind=kind_of(claim.control, claim.kind, published_difference, paper_gap(paper_column)),
        question=claim.question,
        minus=_subtracted_in_words(plan, claim),
        margin=claim.margin or math.nan,
        table=table,
        column=f"{column} against {claim.worse_column}" if claim.worse_column else column,
        better=labels[0],
        worse=labels[1],
        says=claim.says,
        control=claim.control,
        form=_metric_of(plan, column).form,
        higher_is_better=_metric_of(plan, column).higher_is_better,
        published_difference=published_difference,
        paper_column=paper_column,
        paper_gap=paper_gap(paper_column),
        paper_form=_metric_of(plan, paper_column).form,
    )


def kind_of(control: str, stated: str, published_difference: float, paper_gap: float) -> str:
    """Return a claim's kind. If it states none, that depends on whether, and in which column, the paper has its gap."""
    if control:
        return "control"
    if stated:
        return stated
    if math.isnan(published_difference):
        return "own" if math.isnan(paper_gap) else "mechanism"
    return "paper"


def _subtracted_in_words(plan: ReportPlan, claim: Claim) -> str:
    """Name only that in which the subtracted gap differs from the claim's own."""
    if not claim.minus:
        return ""
    gap, words = claim.minus.completed_from(claim), "the gap"
    if (gap.better, gap.worse) != (claim.better, claim.worse):
        better, worse = plan.rows[gap.better].label, plan.rows[gap.worse].label
        words += f" of {better}" if better == worse else f" of {better} over {worse}"
    if (gap.column, gap.worse_column) != (claim.column, claim.worse_column):
        column = column_of(gap.column, plan.tasks, plan.layout)
        words += f" in {column} against {gap.worse_column}" if gap.worse_column else f" in {column}"
    return words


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
