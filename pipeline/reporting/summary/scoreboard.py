"""The scoreboard, which is the table of every claim, and the headline that counts their verdicts.

`claims` is always the frame `Gathered.claims`, and `claim` is one of its rows.
"""

import math
from typing import Any

import pandas as pd

from pipeline.evaluation.statistics import ALPHA
from pipeline.reporting.claims import NOT_TESTABLE, holm, judged_on
from pipeline.reporting.render.table import Entry, Grid, Line, Table
from pipeline.reporting.verdict_text import (
    NO_BASELINES_NOTE,
    SEEDS_NOTE,
    TIE_NOTE,
    UNIT_NOTES,
    margin_in_words,
    our_gap,
    paper_gap,
    seeds_in_words,
)

RESOLVED = ("holds", "reversed")
# The headline's verb for each verdict, in the singular and in the plural.
VERDICT_VERBS = {
    "holds": ("holds", "hold"),
    "reversed": ("is reversed", "are reversed"),
    "unresolved": ("is unresolved", "are unresolved"),
    "withheld": ("has its verdict withheld", "have their verdicts withheld"),
    NOT_TESTABLE: ("is not testable at this scale", "are not testable at this scale"),
    "stale": ("is stale", "are stale"),
    "not run": ("has not been run", "have not been run"),
}
# What the claims of each kind are called, in the singular and in the plural. The controls have their own grid.
KIND_NOUNS = {
    "paper": ("claim of the papers", "claims of the papers"),
    "mechanism": ("claim on a measurement of ours", "claims on measurements of ours"),
    "own": ("other claim", "other claims"),
}
KIND_HEADINGS = {"paper": "", "mechanism": ", on measurements of ours", "own": ", other claims"}
RESULT_HEADERS = ["Our gap [95% interval]", "Verdict", "Our figures"]
MARK_MEANINGS = {
    "p": "one of this project's probes, built from held-out text: the paper has no such column.",
    "s": "made from files that differ from the published data set: not comparable with the paper.",
    "b": NO_BASELINES_NOTE,
    "h": "not resolved after Holm's correction over its study's claims.",
}


def printed_verdict(claim: Any) -> str:
    """Return the verdict as it is printed. The verdict of a stale report no longer stands."""
    return f"stale (was {claim.verdict})" if claim.stale else claim.verdict


def fails_holm(claim: Any) -> bool:
    """Return whether a claim is resolved on its own, but not after Holm's correction over its study's claims."""
    return not claim.stale and claim.verdict in RESOLVED and claim.p_adjusted >= ALPHA


def group_headings(claims: pd.DataFrame) -> pd.Series:
    """Return the heading under which each claim is shown: its paper's, and its kind if that needs to be told."""
    is_all_own = (claims.kind.isin(["own", "control"])).groupby(claims.paper).transform("all")
    headings = claims.paper + claims.kind.map(KIND_HEADINGS).mask(is_all_own, "")
    return headings.mask(claims.kind == "control", "Controls")


def with_studies(claims: pd.DataFrame) -> pd.DataFrame:
    """Return the claims, with its study's name after the words of each one that several studies make."""
    is_shared = claims.groupby(["paper", "says"]).study.transform("nunique") > 1
    return claims.assign(says=claims.says.mask(is_shared, claims.says + ", in " + claims.study))


def headline(claims: pd.DataFrame) -> str:
    """Return a few sentences that count the verdicts. Each kind of claim is counted apart."""
    if claims.empty:
        return "No enabled study declares a claim."
    claims = claims.assign(verdict=claims.verdict.mask(claims.stale, "stale"))
    is_control = claims.control != ""
    repeats = _counted(claims.repeat.sum(), "more claim repeats", "more claims repeat")
    num_reversed = (claims.repeat & (claims.verdict == "reversed")).sum()
    of_those = f", and of those {_counted(num_reversed, *VERDICT_VERBS['reversed'])}" if num_reversed else ""
    sentences = [
        _verdicts_sentences(claims[~is_control & ~claims.repeat]),
        f"{repeats} one of these in another study{of_those}." if claims.repeat.any() else "",
        _holm_sentence(claims[~is_control]),
        _controls_sentence(claims[is_control]),
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _counted(count: int, singular: str, plural: str) -> str:
    """Return a count with the form of a noun or verb that agrees with it, as in "1 holds" or "3 claims"."""
    if count == 0:
        return f"none {singular}"
    return f"{count} {singular if count == 1 else plural}"


def _verdicts_sentences(claims: pd.DataFrame) -> str:
    if claims.empty:
        return "The only claims are controls."
    sentences = []
    for kind, nouns in KIND_NOUNS.items():
        counts = claims.verdict[claims.kind == kind].value_counts()
        if counts.empty:
            continue
        clauses = [_counted(counts[verdict], *verbs) for verdict, verbs in VERDICT_VERBS.items() if verdict in counts]
        listed = clauses[0] if len(clauses) == 1 else f"{', '.join(clauses[:-1])} and {clauses[-1]}"
        singular, plural = ("claim", "claims") if (claims.kind == "own").all() else nouns
        sentences.append(f"Of {_counted(counts.sum(), singular, plural)}, {listed}.")
    return " ".join(sentences)


def _holm_sentence(claims: pd.DataFrame) -> str:
    judged = claims[~claims.verdict.isin(["not run", "stale"])]
    is_resolved = judged.verdict.isin(RESOLVED) & ~judged.repeat
    num_resolved = is_resolved.sum()
    if num_resolved == 0:
        return ""
    num_failing = sum(fails_holm(claim) for claim in judged[is_resolved].itertuples())
    resolved = _counted(num_resolved, "claim that holds or is reversed", "claims that hold or are reversed")
    surviving = _counted(num_resolved - num_failing, "survives", "survive")
    sentence = f"Of the {resolved}, {surviving} Holm's correction for multiple comparisons"
    if judged.study.nunique() == 1:
        return f"{sentence}."
    num_surviving_overall = (is_resolved & (holm(judged.p_value) < ALPHA)).sum()
    surviving_overall = _counted(num_surviving_overall, "survives", "survive")
    return f"{sentence} within each study, and {surviving_overall} it across all studies."


def _controls_sentence(controls: pd.DataFrame) -> str:
    judged = controls[~controls.verdict.isin(["not run", "stale"])]
    if judged.empty:
        return ""
    num_right = (judged.verdict == judged.control).sum()
    return f"Of {_counted(len(judged), 'control', 'controls')}, {_counted(num_right, 'has', 'have')} the right verdict."


def scoreboard(claims: pd.DataFrame) -> Table:
    """Return the table of all claims, with one grid for each paper and kind, and one for the controls."""
    claims, is_control = with_studies(claims), claims.control != ""
    groups = claims[~is_control].groupby(group_headings(claims), sort=False)
    grids = [_claims_grid(heading, group) for heading, group in groups]
    if is_control.any():
        grids.append(_controls_grid(claims[is_control]))
    caption = (
        "A gap above 0 favours the claim. It holds if our interval, over seeds and examples, lies above 0, and is "
        "reversed if it lies below. A verdict applies only at its study's scale, and refutes nothing at a larger one. "
        "The paper's gap is from its own models and data. Its perplexities are per word, where ours may be per token."
    )
    return Table("Scoreboard", "Every claim", caption, grids, _notes(claims))


def _claims_grid(heading: str, claims: pd.DataFrame) -> Grid:
    grid: Grid = [[heading, "On", "Paper's gap", *RESULT_HEADERS, "Remark"]]
    for claim in claims.itertuples():
        remark = _remark(claim, seeds_in_words(claim))
        grid.append([claim.says, _column_entry(claim), paper_gap(claim), *_result_entries(claim), remark])
    return grid


def _controls_grid(controls: pd.DataFrame) -> Grid:
    grid: Grid = [["Controls", "On", "Right verdict", *RESULT_HEADERS, "Outcome"]]
    for claim in controls.itertuples():
        if claim.stale or claim.verdict == "not run":
            outcome = ""
        elif claim.verdict == claim.control:
            outcome = "as it should be"
        else:
            outcome = "NOT as it should be"
        grid.append([claim.says, _column_entry(claim), claim.control, *_result_entries(claim), _remark(claim, outcome)])
    return grid


def _column_entry(claim: Any) -> Entry:
    """Return the name of the column that a claim is judged on, with its footnote marks."""
    marks = []
    if claim.probe:
        marks.append("p")
    if claim.stand_in:
        marks.append("s")
    if claim.lacks_baselines:
        marks.append("b")
    return Entry(judged_on(claim), marks=", ".join(marks))


def _result_entries(claim: Any) -> Line:
    """Return the entries under RESULT_HEADERS. The gap's `row` and `column` name its study and claim, for links."""
    gap: Entry | str = ""
    if claim.verdict != "not run":
        gap = Entry(our_gap(claim), row=claim.study, column=claim.claim)
    verdict = Entry(
        printed_verdict(claim),
        marks="h" if fails_holm(claim) else "",
        best=not claim.stale and claim.verdict in RESOLVED,
        css_class="stale" if claim.stale else claim.verdict.replace(" ", "-"),
    )
    return [gap, verdict, claim.figures]


def _remark(claim: Any, finding: str) -> str:
    """Return why the verdict is withheld, or else `finding`, followed by the claim's own remark."""
    margin = "" if math.isnan(claim.margin) else f"a gap within {margin_in_words(claim)} counts as none"
    parts = [claim.reason or finding, margin, claim.remark]
    return "; ".join(part for part in parts if part)


def _notes(claims: pd.DataFrame) -> list[str]:
    """Return the footnotes that apply to these claims."""
    mark_is_used = {
        "p": claims.probe.any(),
        "s": claims.stand_in.any(),
        "b": claims.lacks_baselines.any(),
        "h": any(fails_holm(claim) for claim in claims.itertuples()),
    }
    notes = [f"[{mark}] {meaning}" for mark, meaning in MARK_MEANINGS.items() if mark_is_used[mark]]
    if claims.stale.any():
        notes.append("A stale claim was judged on other settings, data or code than the workspace has now.")
    notes += [note for form, note in UNIT_NOTES.items() if (claims.form == form).any()]
    if (claims.seeds_needed.notna() & (claims.control == "")).any():
        notes.append(SEEDS_NOTE)
    if claims.margin.notna().any():
        notes.append(TIE_NOTE)
    if (claims.control == "unresolved").any():
        notes.append("A true tie gets a verdict one time in twenty.")
    notes.append(
        "These are the claims of the enabled studies, which come from each study's paper or from params.yaml. "
        "Other findings are shown in their tables, and get no verdict."
    )
    return notes
