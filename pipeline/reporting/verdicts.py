"""Claims in print. Each function takes a line of `judge_claims`."""

import math
from typing import Any

import pandas as pd

from pipeline.reporting.captions import fresh_notes, scale
from pipeline.reporting.render import Grid, Table
from pipeline.reporting.results import Results
from pipeline.reporting.statistics import MOST_SEEDS

UNIT_NOTES = {
    "perplexity": "A gap in perplexity is ln(worse / better): +0.01 is about 1% in the claim's favour.",
    "nats": "A gap in nats is the worse row's loss less the better row's: above 0 it favours the claim.",
}
SEEDS_NOTE = (
    "Seeds are counted for a fresh experiment on the same examples to resolve a gap of the size seen, four times in "
    "five. That is rough, since that size is itself unsure. More seeds cannot resolve a gap that the examples' "
    "noise alone covers, though they would narrow its interval."
)


def our_gap(claim: Any) -> str:
    digits = {"score": 1, "nats": 3}.get(claim.form, 4)
    ends = [claim.low, claim.high] * (not math.isnan(claim.low))
    digits += claim.form == "score" and any(abs(end) < 0.1 for end in ends)  # or the verdict would not show
    return f"{claim.difference:+.{digits}f}" + (f" [{ends[0]:+.{digits}f}, {ends[1]:+.{digits}f}]" if ends else "")


def paper_gap(claim: Any) -> str:
    if math.isnan(claim.paper_gap):
        return ""
    figure = f"{claim.paper_gap:+.2f}".removesuffix("0") if claim.paper_form == "score" else f"{claim.paper_gap:+.4f}"
    return figure + f" on {claim.paper_column}" * (claim.paper_column != claim.column)


def seeds_in_words(claim: Any) -> str:
    if math.isnan(needed := claim.seeds_needed) or claim.control:
        return ""
    if needed > MOST_SEEDS:
        return "more seeds cannot resolve so small a gap" if math.isinf(needed) else f"needs over {MOST_SEEDS:,} seeds"
    return f"needs about {float(f'{needed:.2g}'):,.0f} seeds"


def meaning(claim: Any) -> str:
    beaten = f"itself, {claim.column}" if claim.better == claim.worse else f'"{claim.worse}"'
    control = f" A control, whose verdict should be {claim.control}." * bool(claim.control)
    return f'"{claim.better}" beats {beaten}.{control}'


def claims_table(results: Results, claims: pd.DataFrame) -> Table:
    grid: Grid = [["Claim", "Column", "Our gap [95% interval]", "p", "Holm p", "Verdict", "Paper's gap"]]
    for c in claims.itertuples():
        column = c.column + " (stand-in data)" * c.stand_in
        p_values = ("" if math.isnan(p) else f"{p:.2g}" for p in (c.p_value, c.p_adjusted))
        grid.append(
            [c.claim, column, our_gap(c), *p_values, c.verdict + f": {c.reason}" * bool(c.reason), paper_gap(c)]
        )
    notes = [f"{c.claim}: {meaning(c)}" for c in claims.itertuples()]
    notes += [note for form, note in UNIT_NOTES.items() if (claims.form == form).any()]
    if needed := [f"{c.claim}: {seeds_in_words(c)}" for c in claims.itertuples() if seeds_in_words(c)]:
        notes += [f"Unresolved. {'; '.join(needed)}.", SEEDS_NOTE]
    text = "A verdict follows the 95% interval of the paired gap, and speaks of this scale alone. "
    notes += fresh_notes(results, results.plan.runs)
    return Table("Claims", f"Verdicts on {results.plan.layout.ablation}", text + scale(results), [grid], notes)
