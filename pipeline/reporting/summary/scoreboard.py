"""Every claim in one table, and what they add up to."""

from typing import Any

import pandas as pd

from pipeline.reporting.claims import holm
from pipeline.reporting.render import Entry, Grid, Table
from pipeline.reporting.statistics import ALPHA
from pipeline.reporting.verdicts import SEEDS_NOTE, UNIT_NOTES, our_gap, paper_gap, seeds_in_words

RESOLVED = ("holds", "reversed")
SHARED = ["Our gap [95% interval]", "Verdict", "Our figures"]
MARKS = {
    "p": "one of this project's probes, built from held-out text: the paper has no such column.",
    "s": "made from files that differ from the published data set: not comparable with the paper.",
    "a": "added here: the paper gives no gap for it.",
    "h": "not resolved after Holm's correction over its study's claims.",
}


def fails_holm(claim: Any) -> bool:
    return claim.verdict in RESOLVED and claim.p_adjusted >= ALPHA


def added(claims: pd.DataFrame) -> pd.Series:
    """The claims with no published gap, in a study whose other claims have one."""
    published = claims.paper_gap.notna()
    return ~published & published.groupby(claims.study).transform("any") & (claims.control == "")


def _resolved(claims: pd.DataFrame) -> str:
    ran = claims[claims.verdict != "not run"]
    if not (resolved := ran.verdict.isin(RESOLVED)).any():
        return ""
    kept = f"{resolved.sum() - sum(map(fails_holm, ran.itertuples()))}"
    if ran.study.nunique() > 1:
        kept += f" within each study and {(resolved & (holm(ran.p_value) < ALPHA)).sum()} over all"
    return f" Resolved: {resolved.sum()}; after Holm's correction, {kept}."


def headline(claims: pd.DataFrame) -> str:
    real, controls = claims[claims.control == ""], claims[claims.control != ""]
    if claims.empty:
        return "No enabled study declares a claim."
    counts = real.verdict.value_counts()
    words = {"holds": "holding"} | {each: each for each in ("reversed", "unresolved", "withheld", "not run")}
    parts = [f"{counts[verdict]} {word}" for verdict, word in words.items() if verdict in counts]
    text = f"{len(real)} claim{'s' * (len(real) != 1)}" + f": {', '.join(parts)}" * bool(parts) + "."
    text += _resolved(real)
    if len(own := claims[added(claims)]):
        text += f" Added here, with no published gap: {len(own)} ({own.verdict.isin(RESOLVED).sum()} resolved)."
    if len(controls):
        text += f" Controls with the right verdict: {(controls.verdict == controls.control).sum()} of {len(controls)}."
    return text


def _shared(claim: Any) -> list[str | Entry]:
    """The column, and then what is under SHARED."""
    ran = claim.verdict != "not run"
    return [
        Entry(claim.column, ", ".join(["p"] * claim.probe + ["s"] * claim.stand_in)),
        Entry(our_gap(claim), row=claim.study, column=claim.claim) if ran else "",
        Entry(claim.verdict, "h" * fails_holm(claim), best=claim.verdict in RESOLVED),
        claim.figures,
    ]


def _remark(claim: Any, finding: str) -> str:
    """Why there is no verdict, or else the finding; then the remark of params.yaml."""
    return "; ".join(filter(None, [claim.reason or finding, claim.remark]))


def scoreboard(claims: pd.DataFrame) -> Table:
    """A grid for each paper, and one for the controls. A gap's entry names its study and its claim."""
    grids: list[Grid] = []
    for paper, own in claims.assign(added=added(claims))[claims.control == ""].groupby("paper", sort=False):
        grids.append([[paper, "On", "Paper's gap", *SHARED, "Remark"]])
        for claim in own.itertuples():
            column, gap, *rest = _shared(claim)
            published = Entry("none", "a") if claim.added else paper_gap(claim)
            grids[-1].append([claim.says, column, published, gap, *rest, _remark(claim, seeds_in_words(claim))])
    if len(controls := claims[claims.control != ""]):
        grids.append([["Controls", "On", "Right verdict", *SHARED, "Outcome"]])
        for claim in controls.itertuples():
            column, gap, *rest = _shared(claim)
            outcome = "as it should be" if claim.verdict == claim.control else "NOT as it should be" * bool(gap)
            grids[-1].append([claim.says, column, claim.control, gap, *rest, _remark(claim, outcome)])
    entries = [entry for grid in grids for row in grid for entry in row if isinstance(entry, Entry)]
    notes = [f"[{mark}] {meaning}" for mark, meaning in MARKS.items() if any(mark in each.marks for each in entries)]
    notes += [note for form, note in UNIT_NOTES.items() if (claims.form == form).any()]
    notes += [SEEDS_NOTE] * any(map(seeds_in_words, claims.itertuples()))
    notes += ["A true tie gets a verdict one time in twenty."] * bool((claims.control == "unresolved").any())
    notes += ["These are the claims that params.yaml declares. Other findings have their tables, and no verdict."]
    caption = (
        "A gap above 0 favours the claim. It holds if our interval, over seeds and examples, lies above 0, and is "
        "reversed if it lies below. A verdict speaks of its study's scale alone, and refutes nothing at the paper's."
    )
    return Table("Scoreboard", "Every claim", caption, grids, notes)
