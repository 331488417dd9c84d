"""Print a study's report in the terminal: either its table and verdicts in full, or its findings on one screen."""

import json
import math
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rich.console import Console
from rich.markdown import Markdown
from tabulate import tabulate

from pipeline.common.errors import UserError, nearest, require
from pipeline.config.folders import Folders
from pipeline.config.plans import Basis
from pipeline.planning.planner import resolve
from pipeline.planning.staleness import BASIS, why_study_is_stale
from pipeline.reporting import scales
from pipeline.reporting.claims import ClaimResult, judged_on, names_of
from pipeline.reporting.render.pages import Page
from pipeline.reporting.render.table import markdown, markdown_text, read_csv
from pipeline.reporting.verdict_text import NO_BASELINES_NOTE, UNIT_NOTES, our_gap, read_verdicts, verdict_sentence

BRIEF_WIDTH = 80  # The line width of `in_brief`.
PIPED_WIDTH = 130  # The line width of `print_in_full` when the output is not a terminal.


@dataclass(frozen=True)
class Report:
    """A study's finished report, as it is stored under reports/."""

    study: str
    folder: Path
    page: Page
    stale: list[str]  # The reasons why its figures are out of date.

    @classmethod
    def of(cls, study: str) -> Self:
        """Return the report of a study, under the profile that params.yaml chooses. "" is the first that was run."""
        profile_name, profile = resolve()
        if not study:
            enabled = [name for name, settings in profile.studies.items() if settings.enabled]
            require(enabled, "params.yaml", f"enables no study under profile {profile_name}.")
            with_results = [name for name in enabled if (Folders(profile_name, name).work / "results").exists()]
            study = (with_results or enabled)[0]
        if study not in profile.studies:
            raise UserError(f"params.yaml has no study '{study}'. {nearest(study, profile.studies)}")
        if not profile.studies[study].enabled:
            raise UserError(f"studies.{study}.enabled is false under profile {profile_name}, so it has no report.")
        folder = Folders(profile_name, study).report
        if not all((folder / file).exists() for file in ("page.json", "results.csv")):
            advice = f"`dvc repro report@{study}` makes it, and so does `lm-ablate report` if it has been measured."
            raise UserError(f"{folder} holds no report yet. {advice}")
        return cls(study, folder, Page.read(folder), why_study_is_stale(profile_name, study) or [])

    @property
    def is_from_measurements(self) -> bool:
        """If so, other people may have made them."""
        return (self.folder / BASIS).exists() and Basis.read(self.folder / BASIS).from_measurements

    @property
    def warning(self) -> str:
        return f"These figures are stale. {' '.join(self.stale)} `dvc repro report@{self.study}` renews them."

    def record(self) -> dict[str, Any]:
        """Return the report's results and claims as JSON-compatible values."""
        record: dict[str, Any] = {"folder": str(self.folder), "stale": self.stale}
        record["from_measurements"] = self.is_from_measurements
        for name in ("results", "claims", "scales"):
            if not (self.folder / f"{name}.csv").exists():
                continue
            table = read_csv(self.folder / f"{name}.csv")
            record[name] = json.loads(table.to_json(orient="records"))  # pandas turns NaN into null.
        return record


def print_in_full(report: Report) -> None:
    """Print the main table and the verdicts.

    A stale report's warning is printed both before and after them, since a long table scrolls the first out of view.
    """
    page = report.page
    claim_exhibits = [exhibit for exhibit in page.exhibits if exhibit.section == "Claims"]
    scale_exhibits = [exhibit for exhibit in page.exhibits if exhibit.table and exhibit.table.name == scales.TABLE]
    exhibits = [page.exhibits[0], *claim_exhibits, *scale_exhibits]
    warning = [f"**{markdown_text(report.warning)}**\n"] if report.stale else []
    source = "the measurements under reports/, which were" if report.is_from_measurements else "runs"
    blocks = [
        f"# {markdown_text(page.title)}\n",
        *warning,
        f"Study `{report.study}`, from {source} made {page.origins}.\n",
    ]
    blocks += [markdown(exhibit.table) for exhibit in exhibits if exhibit.table]
    if page.findings:  # last, so that they stay on the screen
        blocks += ["## Findings\n", "".join(f"- {markdown_text(finding)}\n" for finding in page.findings)]
    console = Console(width=None if sys.stdout.isatty() else PIPED_WIDTH)
    console.print(Markdown("\n".join(blocks + warning)))
    console.print(f"\nThe whole report, with its figures, is {report.folder / 'README.md'}", highlight=False)


def in_brief(report: Report) -> str:
    """Return one table of the claims and a sentence for each. The footnotes stay in the report."""
    claims = read_verdicts(report.folder)
    blocks = [_wrapped(f"Study {report.study}: {report.page.scale}")]
    if report.stale:
        blocks.append(_wrapped(report.warning))
    if report.is_from_measurements:
        blocks.append(_wrapped(f"It is made from the measurements under reports/, made {report.page.origins}."))
    if claims:
        notes = [note for form, note in UNIT_NOTES.items() if any(claim.form == form for claim in claims)]
        notes += dict.fromkeys(f"{claim.column}: {claim.subset_note}." for claim in claims if claim.subset_note)
        if any(claim.lacks_baselines for claim in claims):
            notes.append(NO_BASELINES_NOTE)
        if stand_ins := dict.fromkeys(claim.column for claim in claims if claim.stand_in):
            notes.append(f"Measured on other data than the paper's: {', '.join(stand_ins)}.")
        blocks.append("\n".join([_table_of_claims(claims), *map(_wrapped, notes)]))
        findings = [
            f"{number}. {verdict_sentence(claim)}" + (f" Trend across scales: {claim.trend}." if claim.trend else "")
            for number, claim in enumerate(claims, 1)
        ]
        blocks.append("\n".join(_wrapped(sentence, indent="   ") for sentence in findings))
    else:
        blocks.append(f"It declares no claim. `lm-ablate show {report.study}` prints its table.")
    blocks.append(f"A verdict applies only at this scale. The report: {report.folder / 'README.md'}")
    return "\n\n".join(blocks)


def _table_of_claims(claims: list[ClaimResult]) -> str:
    columns = {judged_on(claim) for claim in claims}
    lines = []
    for claim in claims:
        figures = claim.figures
        if len(columns) > 1:
            figures += f" ({judged_on(claim)})"
        digits = 1 if claim.form == "score" else 3
        paper_gap = "" if math.isnan(claim.published_difference) else f"{claim.published_difference:+.{digits}f}"
        lines.append([" vs ".join(names_of(claim)), figures, our_gap(claim, most_digits=3), paper_gap])
    headers = ["", judged_on(claims[0]) if len(columns) == 1 else "Figures", "Gap [95% interval]", "Paper"]
    return tabulate(lines, headers, disable_numparse=True)


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, BRIEF_WIDTH, subsequent_indent=indent)
