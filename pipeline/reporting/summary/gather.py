"""Read a profile's finished reports and their claims, and list what is missing or stale."""

from dataclasses import asdict, dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.plans import Basis, ReportPlan, SummaryPlan, SweepPlan
from pipeline.planning.staleness import why_report_is_stale
from pipeline.reporting.claims import ClaimResult, claim_without_results
from pipeline.reporting.render.pages import Exhibit, Page
from pipeline.reporting.render.table import read_csv
from pipeline.reporting.verdict_text import read_verdicts

SECTIONS = ("Tables", "Figures", "Sweeps", "Learning curves")
# The columns of `Gathered.claims`. `line` is the claim's line number in verdicts.csv, or 0 if it has not been run.
CLAIM_COLUMNS = ["paper", "study", *ClaimResult.__dataclass_fields__, "remark", "stale", "line"]
# These are only for the five questions. `position` is the order in which the claims were declared.
QUESTION_COLUMNS = ["position", "has_scales", "corpus", "evidence"]
KINDS = ("paper", "mechanism", "own", "control")  # in the order of the scoreboard
FIRST_DATA_LINE = 2  # Line 1 of a CSV file is its header.


@dataclass(frozen=True, eq=False)
class Report:
    """The finished report of a study or a sweep."""

    path: str  # Its folder, relative to reports/<profile>.
    folder: Path
    title: str
    page: Page
    stale: str  # Why its figures are out of date, or "" if they are current.

    def has_csv(self, stem: str) -> bool:
        return (self.folder / f"{stem}.csv").exists()

    @cache  # noqa: B019
    def records(self, stem: str) -> dict[tuple[str, str], dict[str, Any]]:
        """Return a table's cells by row and column. Each also has its line number in the CSV file, as "line"."""
        records = read_csv(self.folder / f"{stem}.csv").to_dict("records")
        return {
            (record["row"], record["column"]): record | {"line": line_number}
            for line_number, record in enumerate(records, FIRST_DATA_LINE)
        }

    @cache  # noqa: B019
    def origins_by_job(self) -> dict[str, list[dict[str, Any]]]:
        """Return the date, commit and machine of each job, by its key. The shards of one job may have several."""
        provenance = read_json(self.folder / "provenance.json")
        origins: dict[str, list[dict[str, Any]]] = {}
        for run in provenance["runs"].values():
            for index, job_keys in run["jobs_by_index_in_made"].items():
                for key in job_keys.split():
                    origins.setdefault(key, []).append(provenance["made"][int(index)])
        return origins


@dataclass(frozen=True)
class Gathered:
    """Everything that the summary shows."""

    profile: str
    reports: list[Report]
    claims: pd.DataFrame  # One row for each claim, grouped by paper and kind, with the controls last.
    missing: list[str]  # It has one line for each thing that is missing, stale or not enabled.

    @property
    def sections(self) -> dict[str, list[tuple[Report, list[Exhibit]]]]:
        """For each section that is not empty, the reports that have exhibits in it, with those exhibits."""
        sections: dict[str, list[tuple[Report, list[Exhibit]]]] = {}
        for section, report in product(SECTIONS, self.reports):
            exhibits = [exhibit for exhibit in report.page.exhibits if exhibit.section == section]
            if exhibits:
                sections.setdefault(section, []).append((report, exhibits))
        return sections


def gather(summary: SummaryPlan) -> Gathered:
    """Read the report of every enabled study and sweep."""
    reports_folder = Path("reports", summary.profile)
    plans_folder = plan_folder(summary.profile)
    reports: list[Report] = []
    claims: list[dict[str, Any]] = []
    missing: list[str] = []

    def add_report(stage: str, folder: Path, title: str, basis: Basis) -> Report | None:
        """Add a stage's report to `reports` and return it, if there is one. Add what it lacks to `missing`."""
        if not (folder / "page.json").exists():
            state = "has a report from an earlier release" if (folder / "README.md").exists() else "has not been run"
            missing.append(f"{title} {state}. dvc repro {stage} adds it.")
            return None
        page = Page.read(folder)
        stale = " ".join(why_report_is_stale(folder, basis))
        report = Report(folder.relative_to(reports_folder).as_posix(), folder, title, page, stale)
        reports.append(report)
        if stale:
            missing.append(f"{title} is stale. {stale} dvc repro {stage} renews it.")
        missing.extend(f"{title}, {line}" for line in page.lacking)
        return report

    for name, enabled in summary.studies.items():
        if enabled:
            plan = ReportPlan.read(plans_folder / f"{name}.report.json")
            title = f"{plan.layout.short_title} ({name})" if plan.layout.short_title else name
            report = add_report(f"report@{name}", plan.folders.report, title, plan.basis)
            claims += _claims_of_study(plan, report)
    for name, enabled in summary.sweeps.items():
        if enabled:
            sweep = SweepPlan.read(plans_folder / f"{name}.sweep.json")
            add_report(f"sweep@{name}", sweep.folders.sweep_report(name), f"Sweep {name}", sweep.basis)
    disabled = [name for name, enabled in (*summary.studies.items(), *summary.sweeps.items()) if not enabled]
    if disabled:
        missing.append(f"Not enabled in this profile: {', '.join(disabled)}.")

    claims = [claim | {"position": position} for position, claim in enumerate(claims)]
    papers = list(dict.fromkeys(claim["paper"] for claim in claims))
    claims.sort(key=lambda claim: (bool(claim["control"]), papers.index(claim["paper"]), KINDS.index(claim["kind"])))
    frame = pd.DataFrame(claims, columns=CLAIM_COLUMNS + QUESTION_COLUMNS)
    return Gathered(summary.profile, reports, frame.assign(repeat=_repeats(frame)), missing)


def _repeats(claims: pd.DataFrame) -> pd.Series:
    """Return whether each claim repeats another study's. The one that counts has been run, if any has, with scales."""
    ranked = claims.assign(is_run=claims.verdict != "not run")
    ranked = ranked.sort_values(["is_run", "has_scales", "position"], ascending=[False, False, True])
    return ranked.study != ranked.groupby(["paper", "says"]).study.transform("first")


def _claims_of_study(plan: ReportPlan, report: Report | None) -> list[dict[str, Any]]:
    """Return the claims that the study's report has judged, followed by those that it has not judged yet."""
    records = {}
    if report:
        for line_number, verdict in enumerate(read_verdicts(report.folder), FIRST_DATA_LINE):
            records[verdict.claim] = asdict(verdict) | {"remark": "", "stale": bool(report.stale), "line": line_number}
    for name, claim in plan.claims.items():
        declared = asdict(claim_without_results(plan, claim))
        if name not in records:
            records[name] = declared | {"claim": name, "remark": claim.remark, "stale": False, "line": 0}
        elif report and not report.stale:  # Rewording a claim does not make a report stale, so use today's words.
            records[name] |= {key: declared[key] for key in ("says", "kind", "question")} | {"remark": claim.remark}
    for record in records.values():
        record["study"] = plan.study
        record["paper"] = plan.layout.short_title or plan.study
        record["says"] = record["says"] or record["claim"]
        record["has_scales"] = bool(plan.scales)
        record["corpus"] = plan.corpus
        record["evidence"] = report.page.evidence if report else ""
    return list(records.values())
