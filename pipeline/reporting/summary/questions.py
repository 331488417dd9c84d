"""Answer the five questions in words, from the verdicts on the claims that name them.

A question is answered by its studies that have scales, or else by those that have been run. The first claim that such
a study declares on the question is its leading one. `claim` is always a row of the frame `Gathered.claims`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import RootModel

from pipeline.config.papers import read
from pipeline.config.settings import Frozen
from pipeline.reporting.claims import NOT_TESTABLE, WITHOUT_VERDICT
from pipeline.reporting.render.table import read_csv
from pipeline.reporting.scales import TREND_SENTENCES
from pipeline.reporting.summary.gather import Gathered, Report
from pipeline.reporting.summary.scoreboard import fails_holm, printed_verdict
from pipeline.reporting.verdict_text import NO_BASELINES_NOTE, VERDICT_VERBS, gap_in_words, our_gap, seeds_in_words

QUESTIONS = Path(__file__).with_name("questions.yaml")
PILOTED_PROFILE = "small"
PILOTS_NOTE = (
    "Before the packaged design was frozen, one pilot seed was trained without tuning and scored on validation text. "
    "Its gaps are in nats, and at the largest scale unless another is named. They chose the design, and are no "
    "verdicts."
)
CHOSEN_AFTERWARDS_NOTE = "These claims were declared beforehand, but which of them comes first was chosen afterwards."
OPENING_WORDS = {
    "holds": "Holds",
    "reversed": "Reversed",
    "unresolved": "Unresolved",
    "withheld": "No verdict",
    NOT_TESTABLE: "Not testable at this scale",
    "not run": "Not run",
    "stale": "Stale",
}


class Question(Frozen):
    title: str
    paper: str  # what the papers found
    full_size: str  # what it would take to repeat that
    pilots: dict[str, str]  # by study, what the pilots of PILOTED_PROFILE found
    chosen_afterwards: bool = False  # whether its leading claim was chosen once that profile's results were known


class Questions(RootModel[dict[str, Question]]):
    """The content of questions.yaml, by the name that a claim gives as its `question`."""


@dataclass(frozen=True)
class Finding:
    """One claim's verdict as a sentence."""

    verdict: str
    text: str
    report: Report | None

    @property
    def opening(self) -> str:
        return OPENING_WORDS[self.verdict]


@dataclass(frozen=True)
class Answer:
    name: str
    question: Question
    leading: pd.DataFrame  # the leading claim of each study that answers it
    found: list[Finding]  # those of `leading`
    also_found: list[Finding]  # those of the same studies' other claims
    trust: str
    open_points: list[str]  # for each claim that has no resolved verdict, why not
    pilots: str


def answers(gathered: Gathered) -> list[Answer]:
    """Return an answer to each question that a claim of this profile names."""
    claims = gathered.claims[gathered.claims.control == ""].sort_values("position")
    reports = {report.path: report for report in gathered.reports}
    answered = []
    for name, question in read(QUESTIONS, Questions).root.items():
        named = claims[claims.question == name]
        if named.empty:
            continue
        main = _answering(named)
        leading = main.drop_duplicates("study")
        others, elsewhere = main.drop(leading.index), named.drop(main.index)
        trust = [_trust(claim, elsewhere) for claim in leading.itertuples()] + _reversals(elsewhere, leading)
        piloted = [study for study in leading.study if study in question.pilots and gathered.profile == PILOTED_PROFILE]
        if piloted and question.chosen_afterwards:
            trust.append(CHOSEN_AFTERWARDS_NOTE)
        answered.append(
            Answer(
                name=name,
                question=question,
                leading=leading,
                found=[_finding(claim, reports) for claim in leading.itertuples()],
                also_found=[_finding(claim, reports, _caveats(claim, elsewhere)) for claim in others.itertuples()],
                trust=" ".join(filter(None, trust)) or "Nothing has been measured yet.",
                open_points=list(filter(None, map(_open_point, main.itertuples()))),
                pilots=" ".join(question.pilots[study] for study in piloted),
            )
        )
    return answered


def basis_in_words(answered: list[Answer]) -> str:
    """Return a sentence on the size of each study that gives an answer."""
    leading = [claim for answer in answered for claim in answer.leading.itertuples() if claim.evidence]
    sentences = [f"The study {claim.study} has {claim.evidence}." for claim in leading if not claim.stale]
    if any(claim.has_scales for claim in leading):
        sentences.append("A verdict is that of the largest scale.")
    return " ".join(dict.fromkeys(sentences))


def _answering(claims: pd.DataFrame) -> pd.DataFrame:
    """Return those of a question's claims that answer it. One that several studies make counts once."""
    for is_preferred in (claims.has_scales, claims.verdict != "not run"):
        if is_preferred.any():
            return claims[is_preferred].drop_duplicates("says")
    return claims.drop_duplicates("says")


def _finding(claim: Any, reports: dict[str, Report], caveats: Sequence[str] = ()) -> Finding:
    report = reports.get(claim.study)
    if claim.stale:
        return Finding("stale", f'"{claim.says}".', report)
    if claim.verdict in WITHOUT_VERDICT:
        return Finding(claim.verdict, f'"{claim.says}".', report)
    sentences = [f'"{claim.says}" ({_gap(claim)}).']
    if claim.minus:  # Either of its two gaps may be the cause.
        sentences.append(f"The figures are {claim.figures}.")
    if report and claim.has_scales:
        sentences += _at_other_scales(claim, report)
    return Finding(claim.verdict, " ".join([*sentences, *caveats]), report)


def _gap(claim: Any) -> str:
    return gap_in_words(claim) + (f", on the probe {claim.column}" if claim.probe else "")


def _at_other_scales(claim: Any, report: Report) -> list[str]:
    """Name the smaller scales that give a claim another verdict than the largest does, or none."""
    scales = read_csv(report.folder / "scales.csv")
    others = scales[(scales.claim == claim.claim) & (scales.verdict != claim.verdict)]
    verbs = others.verdict.map(lambda verdict: VERDICT_VERBS.get(verdict, "has no verdict"))
    return [f"At {' and '.join(map(str, names))} it {verb}." for verb, names in others.scale.groupby(verbs, sort=False)]


def _caveats(claim: Any, elsewhere: pd.DataFrame) -> list[str]:
    """Return what qualifies a verdict: Holm's correction, its remark, and other studies' verdicts on the same claim."""
    sentences = []
    if fails_holm(claim):
        sentences.append("It does not survive Holm's correction.")
    if claim.lacks_baselines:
        sentences.append(NO_BASELINES_NOTE)
    if claim.remark:
        sentences.append(f"Note that {claim.remark}.")
    for other in elsewhere[(elsewhere.says == claim.says) & (elsewhere.verdict != "not run")].itertuples():
        sentences.append(f"On {other.corpus} ({other.study}): {printed_verdict(other)}.")
    return sentences


def _reversals(elsewhere: pd.DataFrame, leading: pd.DataFrame) -> list[str]:
    """Return a sentence for each claim that another study reverses. Those of a leading claim are among its caveats."""
    is_reversed = (elsewhere.verdict == "reversed") & ~elsewhere.stale & ~elsewhere.says.isin(leading.says)
    claims = elsewhere[is_reversed].itertuples()
    return [f'In {claim.study}, "{claim.says}" is reversed ({_gap(claim)}).' for claim in claims]


def _trust(claim: Any, elsewhere: pd.DataFrame) -> str:
    """Return whatever qualifies the verdict on a leading claim."""
    if claim.verdict == "not run":
        return ""
    if claim.stale:
        return f"The report of {claim.study} is stale."
    if claim.verdict in WITHOUT_VERDICT:
        return f"In {claim.study} there is no verdict: {claim.reason}."
    trend = TREND_SENTENCES.get(claim.trend, "There is a verdict at only one scale")
    sentences = [f"For the first claim of {claim.study}, {trend[0].lower()}{trend[1:]}."]
    if claim.kind != "paper":
        sentences.append("The measurement is not the paper's.")
    if claim.preconditions:
        sentences.append("The precondition is met.")
    return " ".join(sentences + _caveats(claim, elsewhere))


def _open_point(claim: Any) -> str:
    if claim.stale:
        return ""
    if claim.verdict == NOT_TESTABLE:
        return f'"{claim.says}" is not testable at this scale. The precondition {claim.preconditions}.'
    if claim.reason:
        return f'"{claim.says}" has no verdict: {claim.reason}.'
    if seeds_in_words(claim):
        return f'"{claim.says}" is unresolved at {our_gap(claim, most_digits=3)}, and {seeds_in_words(claim)}.'
    return ""
