"""Each claim's gap at every scale, and whether it grows, lasts or fades.

The trend compares the largest scale with the smallest that has a verdict. Both use the same seeds and examples, so the
change of the gap is itself a paired difference, and is judged by the same interval as any claim.
"""

import math
from dataclasses import dataclass

import pandas as pd

from pipeline.config.settings import Claim
from pipeline.evaluation.results import NotMeasured, Results
from pipeline.evaluation.statistics import Comparison, judge
from pipeline.reporting.claims import ClaimResult, claim_without_results, gaps_of_claim, judge_claim
from pipeline.reporting.render.table import Grid, Table
from pipeline.reporting.sizes import Size, size_of
from pipeline.reporting.tables import paper_table
from pipeline.reporting.verdict_text import TIE_NOTE, our_gap

FIELDS = ["claim", "scale", "parameters", "tokens", "flops", "difference", "low", "high", "verdict"]
TABLE = "Scales"
RESOLVED = ("holds", "reversed")
# The trends. A gap against the claim is called a deficit, so that an idea that harms more and more does not "grow".
TREND_SENTENCES = {
    "grows": "The gap grows with scale",
    "lasts": "The gap lasts, with no clear change",
    "fades": "The gap fades with scale",
    "deficit grows": "The gap is against the claim, and grows with scale",
    "deficit lasts": "The gap is against the claim, and lasts with no clear change",
    "deficit fades": "The gap is against the claim, and fades with scale",
    "reverses": "The gap reverses with scale",
    "rises": "The gap rises with scale, but is resolved at neither end",
    "falls": "The gap falls with scale, but is resolved at neither end",
    "tie lasts": "The gap stays within its margin",
    "no lasting tie": "The gap is not shown to stay within its margin",
    "unresolved": "Whether the gap changes with scale is unresolved",
}


@dataclass(frozen=True)
class AcrossScales:
    """One claim at every scale. The sizes are those of its row `better`."""

    claim: str
    verdicts: dict[str, ClaimResult]
    sizes: dict[str, Size]
    change: Comparison | None  # the gap at the last of `judged` less that at the first

    @property
    def trend(self) -> str:
        if not self.change:
            return "withheld"
        verdicts = [self.verdicts[scale] for scale in judged(self.verdicts)]
        if not math.isnan(verdicts[0].margin):
            return "tie lasts" if all(verdict.verdict == "holds" for verdict in verdicts) else "no lasting tie"
        return trend_of([verdict.verdict for verdict in verdicts], self.change.verdict)

    def in_words(self) -> str:
        scales = judged(self.verdicts)
        lacking = " or ".join(scale for scale in self.verdicts if scale not in scales)
        if not self.change:
            return f"Nothing can be said of a trend, because there is no verdict at {lacking}."
        last = self.verdicts[scales[-1]]
        style = "+.1f" if last.form == "score" else "+.3f"
        gaps = ", ".join(
            f"{self.verdicts[scale].difference:{style}} at {scale} ({self.verdicts[scale].verdict})" for scale in scales
        )
        change = f"{self.change.difference:{style}} [{self.change.low:{style}}, {self.change.high:{style}}]"
        opening = TREND_SENTENCES[self.trend]
        if self.trend in ("fades", "deficit fades") and last.verdict in RESOLVED:
            opening += f", though it is still resolved at {scales[-1]}"
        text = f"{opening}. It is {gaps}: a change of {change}."
        return f"{text} There is no verdict at {lacking}." if lacking else text


def judged(verdicts: dict[str, ClaimResult]) -> list[str]:
    """Return the scales at which a claim has a verdict. Its rows then have every seed."""
    return [scale for scale, verdict in verdicts.items() if verdict.verdict in (*RESOLVED, "unresolved")]


def trend_of(verdicts: list[str], change: str) -> str:
    """`verdicts` are those at each scale, and `change` is the verdict on "the gap is higher at the last scale"."""
    first, last = verdicts[0], verdicts[-1]
    if {first, last} == set(RESOLVED):
        return "reverses"
    side = first if first in RESOLVED else last
    if side not in RESOLVED:
        return {"holds": "rises", "reversed": "falls"}.get(change, "unresolved")
    if change in RESOLVED:
        trend = "grows" if change == side else "fades"
    elif set(verdicts) == {side}:
        trend = "lasts"
    else:
        return "unresolved"
    return trend if side == "holds" else f"deficit {trend}"


def across_scales(results: Results) -> list[AcrossScales]:
    if not results.plan.scales:
        return []
    return [_one_claim(results, name, claim) for name, claim in results.plan.claims.items()]


def _one_claim(results: Results, name: str, claim: Claim) -> AcrossScales:
    verdicts, sizes = {}, {}
    for scale, of_scale in results.by_scale.items():
        try:
            verdicts[scale] = judge_claim(of_scale, claim)
            sizes[scale] = size_of(of_scale, of_scale.plan.rows[claim.better].run)
        except NotMeasured:
            verdicts[scale] = claim_without_results(results.declared, claim)
    scales, change = judged(verdicts), None
    if len(scales) > 1 and scales[-1] == results.scale:
        smallest, largest = (gaps_of_claim(results.by_scale[scales[n]], claim) for n in (0, -1))
        change = judge(largest - smallest)
    return AcrossScales(name, verdicts, sizes, change)


def as_frame(claims: list[AcrossScales]) -> pd.DataFrame:
    """Return the content of scales.csv."""
    lines = []
    for across in claims:
        for scale, verdict in across.verdicts.items():
            size = across.sizes.get(scale, [None] * 3)
            lines.append([across.claim, scale, *size, verdict.difference, verdict.low, verdict.high, verdict.verdict])
    return pd.DataFrame(lines, columns=FIELDS).astype({"parameters": "Int64", "tokens": "Int64", "flops": float})


def cells_by_scale(results: Results) -> pd.DataFrame:
    """Return the content of results-by-scale.csv: the cells of the study's own table at every scale."""
    lines = []
    for scale, of_scale in results.by_scale.items():
        table = paper_table(of_scale, results.plan.layout.ablation)
        assert table
        lines += [{"scale": scale, **cell.record(), "printed": cell.measurement.text()} for cell in table.cells]
    return pd.DataFrame(lines) if lines else pd.DataFrame(columns=["scale", "row", "column", "printed"])


def scales_table(claims: list[AcrossScales], cells: pd.DataFrame) -> Table:
    gaps: Grid = [["Claim", "Scale", "Parameters", "Tokens", "FLOPs", "Gap [95% interval]", "Verdict"]]
    for across in claims:
        for scale, verdict in across.verdicts.items():
            size = across.sizes.get(scale)
            sizes = [f"{size.parameters:,}", f"{size.tokens:,}", f"{size.flops:.1e}"] if size else [""] * 3
            outcome = f"{verdict.verdict}: {verdict.reason}" if verdict.reason else verdict.verdict
            gaps.append([across.claim, scale, *sizes, our_gap(verdict), outcome])
    grids = [gaps] if claims else []
    for column, of_column in cells.groupby("column", sort=False):
        printed = of_column.set_index(["row", "scale"]).printed
        scales = list(cells.scale.unique())
        lines: Grid = [[row, *(printed.get((row, scale), "") for scale in scales)] for row in of_column.row.unique()]
        grids.append([[column, *scales], *lines])
    caption = (
        "A gap above 0 favours its claim. The sizes are those of one seed of the row that is claimed to be better."
    )
    notes = [f"{across.claim}: {across.in_words()}" for across in claims]
    if any(not math.isnan(verdict.margin) for across in claims for verdict in across.verdicts.values()):
        notes.append(TIE_NOTE)
    return Table(TABLE, "Every scale", caption, grids, notes)
