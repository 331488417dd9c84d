"""Format verdicts as text. `pipeline.reporting.claims` decides them."""

import math
from pathlib import Path

from pipeline.evaluation.results import Results
from pipeline.evaluation.statistics import MAX_SEEDS
from pipeline.reporting.captions import scale
from pipeline.reporting.claims import NOT_TESTABLE, ClaimResult, judged_on, kind_of, names_of, statement
from pipeline.reporting.notes import fresh_seed_notes
from pipeline.reporting.render.table import Grid, Table, read_csv

LEAST_P_SHOWN = 0.0001
UNIT_NOTES = {
    "perplexity": "A gap in perplexity is ln(worse / better): +0.01 is about 1% in the claim's favour.",
    "nats": "A gap in nats is a difference of two losses: above 0 it favours the claim.",
}
NO_BASELINES_NOTE = "No trivial baseline was fitted when this was measured, so one may do as well."
TIE_NOTE = "A claim with a margin is favoured by a gap near 0, and not by one above 0."
VERDICT_VERBS = {"holds": "holds", "reversed": "is reversed", "unresolved": "is unresolved"}
SEEDS_NOTE = (
    "The number of seeds is what a new experiment on the same examples needs for 80% power. It is rough, because the "
    "size of the gap is itself uncertain. More seeds cannot help if the noise of the test set exceeds the gap."
)


def read_verdicts(report: Path) -> list[ClaimResult]:
    lines = read_csv(report / "verdicts.csv").to_dict("records")
    for line in lines:  # A report of release 0.1.0 lacks these. In all of its scores, higher is better.
        line.setdefault("higher_is_better", line["form"] == "score")
        line.setdefault("kind", kind_of(line["control"], "", line["published_difference"], line["paper_gap"]))
    return [ClaimResult(**line) for line in lines]


def our_gap(claim: ClaimResult, most_digits: int = 4) -> str:
    if math.isnan(claim.difference):
        return ""
    digits = {"score": 1, "nats": 3, "bits": 3}.get(claim.form, most_digits)
    if math.isnan(claim.low):
        return f"{claim.difference:+.{digits}f}"
    if claim.form == "score" and min(abs(claim.low), abs(claim.high)) < 0.1:  # a bound would round to 0.0
        digits += 1
    return f"{claim.difference:+.{digits}f} [{claim.low:+.{digits}f}, {claim.high:+.{digits}f}]"


def gap_in_words(claim: ClaimResult) -> str:
    """Return a gap with its unit and its interval. Between perplexities it is given in percent."""
    if claim.form != "perplexity" or claim.minus:
        unit = {"score": "points", "perplexity": "in ln(perplexity)"}.get(claim.form, claim.form)
        return f"{our_gap(claim, most_digits=3)} {unit}"
    direction, sign = ("lower", -1) if claim.difference >= 0 else ("higher", 1)
    change, *ends = (sign * 100 * math.expm1(-gap) for gap in (claim.difference, claim.low, claim.high))
    low, high = sorted(ends)
    digits = 2 if abs(low) < 0.1 else 1
    return f"perplexity {direction} by {change:.{digits}f}% [{low:.{digits}f}, {high:.{digits}f}]"


def paper_gap(claim: ClaimResult) -> str:
    if math.isnan(claim.paper_gap):
        return ""
    figure = f"{claim.paper_gap:+.2f}".removesuffix("0") if claim.paper_form == "score" else f"{claim.paper_gap:+.4f}"
    return figure if claim.paper_column == claim.column else f"{figure} on {claim.paper_column}"


def p_value_in_words(p: float) -> str:
    """The far tail of a test's distribution is only approximate, so a tiny value is shown as a bound."""
    if math.isnan(p):
        return ""
    return f"under {LEAST_P_SHOWN}" if p < LEAST_P_SHOWN else f"{p:.2g}"


def seeds_in_words(claim: ClaimResult) -> str:
    """Return how many seeds an unresolved claim would need."""
    needed = claim.seeds_needed
    if math.isnan(needed) or claim.control:
        return ""
    if math.isinf(needed):
        return "needs more test examples, since more seeds cannot resolve so small a gap"
    if needed > MAX_SEEDS:
        return f"needs over {MAX_SEEDS:,} seeds"
    return f"needs about {float(f'{needed:.2g}'):,.0f} seeds"


def margin_in_words(claim: ClaimResult) -> str:
    """A margin has the unit of the gap, which between perplexities is a logarithm."""
    if claim.form == "perplexity":
        return f"±{claim.margin:g} (a perplexity up to {100 * math.expm1(claim.margin):.2g}% higher)"
    return f"±{claim.margin:g}"


def claim_sentence(claim: ClaimResult) -> str:
    better, worse = names_of(claim)
    beaten = f"itself, {claim.column}" if claim.better == claim.worse else f'"{worse}"'
    text = f'"{better}" beats {beaten}.'
    if not math.isnan(claim.margin):
        text = f'the gap between "{better}" and {beaten} is within {margin_in_words(claim)} of {claim.minus or 0}.'
    elif claim.minus:
        text = f'the gap of "{better}" over {beaten} is higher than {claim.minus}, whatever their signs.'
    return f"{text} A control, whose verdict should be {claim.control}." if claim.control else text


def verdict_sentence(claim: ClaimResult) -> str:
    """Return the verdict as a sentence that says which row does better, and by how much."""
    says, (better, worse) = statement(claim), names_of(claim)
    if claim.verdict == "not run":
        return f'"{says}" has not been run.'
    if claim.verdict == "withheld":
        return f'No verdict on "{says}": {claim.reason}.'
    if claim.verdict == NOT_TESTABLE:
        return f'"{says}" is not testable: {claim.reason}.'
    if not math.isnan(claim.margin):
        where = {"holds": "lies within", "reversed": "lies beyond"}.get(claim.verdict, "may lie within or beyond")
        return f'"{says}" {VERDICT_VERBS[claim.verdict]}: the gap {where} {margin_in_words(claim)}.'
    if claim.verdict == "unresolved":
        return f'"{says}" is unresolved: the gap may be 0.'
    if claim.minus:
        higher = "higher" if claim.verdict == "holds" else "lower"
        comparison = f"the gap in {claim.column} is {higher} than {claim.minus}"
        return f'"{says}" {VERDICT_VERBS[claim.verdict]}: {comparison} ({claim.figures}).'
    gap, more_or_less = abs(claim.difference), "more" if claim.higher_is_better else "less"
    if claim.form == "perplexity":
        amount = f"{100 * -math.expm1(-gap):.2g}% lower perplexity"
    elif claim.form == "score":
        amount = f"{gap:.1f} points {more_or_less}"
    else:
        amount = f"{gap:.3f} {claim.form} {more_or_less}"
    if claim.better == claim.worse:
        first = "first" if claim.verdict == "holds" else "second"
        return f'"{says}" {VERDICT_VERBS[claim.verdict]}: in {claim.column}, the {first} gives {amount}.'
    if claim.verdict == "holds" and not claim.says:
        return f'"{better}" beats "{worse}", with {amount}.'
    if claim.verdict == "holds":
        return f'{says}: "{better}" gives {amount}.'
    return f'Against the claim "{says}", the row "{worse}" does better, with {amount}.'


def claims_table(results: Results, claims: list[ClaimResult]) -> Table:
    grid: Grid = [["Claim", "Column", "Our gap [95% interval]", "p", "Holm p", "Verdict", "Paper's gap"]]
    for claim in claims:
        column = f"{judged_on(claim)} (stand-in data)" if claim.stand_in else judged_on(claim)
        p_values = [p_value_in_words(claim.p_value), p_value_in_words(claim.p_adjusted)]
        verdict = f"{claim.verdict}: {claim.reason}" if claim.reason else claim.verdict
        grid.append([claim.claim, column, our_gap(claim), *p_values, verdict, paper_gap(claim)])
    if not any(map(paper_gap, claims)):
        grid = [line[:-1] for line in grid]
    notes = [f"{claim.claim} claims that {claim_sentence(claim)}" for claim in claims]
    notes += [f"Preconditions of {claim.claim}: {claim.preconditions}." for claim in claims if claim.preconditions]
    notes += [note for form, note in UNIT_NOTES.items() if any(claim.form == form for claim in claims)]
    if any(not math.isnan(claim.margin) for claim in claims):
        notes.append(TIE_NOTE)
    if unfitted := [claim.claim for claim in claims if claim.lacks_baselines]:
        notes.append(f"{', '.join(unfitted)}: {NO_BASELINES_NOTE}")
    if needed := [f"{claim.claim}: {seeds_in_words(claim)}" for claim in claims if seeds_in_words(claim)]:
        notes += [f"Unresolved. {'; '.join(needed)}.", SEEDS_NOTE]
    notes += fresh_seed_notes(results, results.plan.runs)
    text = "A verdict follows the 95% interval of the paired gap, and applies only at this scale. "
    return Table("Claims", f"Verdicts on {results.plan.layout.ablation}", text + scale(results), [grid], notes)
