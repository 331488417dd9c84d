"""Read the reports that exist, and list those that do not."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from pipeline.common.files import read_json
from pipeline.config.folders import plan_folder
from pipeline.config.plans import ReportPlan, SummaryPlan, SweepPlan
from pipeline.reporting.claims import FIELDS, MORE, stated
from pipeline.reporting.pages import Exhibit, Page
from pipeline.reporting.render import Entry, read_csv

SECTIONS = ("Tables", "Figures", "Learning curves", "Sweeps")
ADDED = ["figures", "remark", "line"]  # to a line of verdicts.csv
NOT_RUN = {"verdict": "not run", "reason": "", "stand_in": False, "probe": False, "figures": "", "line": 0}


@dataclass(frozen=True, eq=False)
class Report:
    path: str  # below the profile's folder
    folder: Path
    title: str
    page: Page
    current: bool  # made with the settings that params.yaml has now

    def kinds(self, stem: str) -> list[str]:
        return [kind for kind in ("csv", "tex") if (self.folder / f"{stem}.{kind}").exists()]

    @cache  # noqa: B019
    def records(self, stem: str) -> dict[tuple[str, str], dict[str, Any]]:
        """A table's cells by row and column, each with its line in the CSV file."""
        lines = read_csv(self.folder / f"{stem}.csv").to_dict("records")
        return {(each["row"], each["column"]): each | {"line": n} for n, each in enumerate(lines, 2)}

    @cache  # noqa: B019
    def origins(self) -> dict[str, dict[str, Any]]:
        """By the job's key."""
        provenance = read_json(self.folder / "provenance.json")
        made = (pair for run in provenance["runs"].values() for pair in run["jobs_by_index_in_made"].items())
        return {key: provenance["made"][int(index)] for index, keys in made for key in keys.split()}


@dataclass(frozen=True)
class Gathered:
    profile: str
    reports: list[Report]
    claims: pd.DataFrame  # the controls last
    missing: list[str]

    @property
    def sections(self) -> dict[str, list[tuple[Report, list[Exhibit]]]]:
        """Each report's share of each section that has any."""
        found: dict[str, list[tuple[Report, list[Exhibit]]]] = {}
        for section, report in product(SECTIONS, self.reports):
            if exhibits := [each for each in report.page.exhibits if each.section == section]:
                found.setdefault(section, []).append((report, exhibits))
        return found


def _paper(plan: ReportPlan) -> str:
    return plan.study if plan.paper == "own" else plan.layout.title.partition(":")[0]


def _figures(report: Report, claim: dict[str, Any]) -> str:
    """The two cells that a claim compares, as its table first prints them. A gap hides how good they are."""
    tables = [each.table for each in report.page.exhibits if each.table and each.table.name == claim["table"]]
    entries = [each for table in tables for grid in table.grids for line in grid for each in line]
    printed = {(each.row, each.column): each.text for each in reversed(entries) if isinstance(each, Entry)}
    columns = claim["column"].split(" against ")
    sides = [printed.get(side, "") for side in ((claim["better"], columns[0]), (claim["worse"], columns[-1]))]
    return " vs ".join(side.split()[0] for side in sides) if all(sides) else ""


def _claims(plan: ReportPlan, report: Report | None) -> list[dict[str, Any]]:
    """The report's, and then those that only params.yaml has."""
    found = {}
    if report:
        for line, each in enumerate(read_csv(report.folder / "verdicts.csv").to_dict("records"), 2):
            found[each["claim"]] = each | {"figures": _figures(report, each), "remark": "", "line": line}
    for name, claim in plan.claims.items():
        if name not in found:
            found[name] = {"claim": name} | stated(plan, claim) | NOT_RUN | {"remark": claim.remark}
        elif report and report.current:
            found[name] |= {"says": claim.says, "remark": claim.remark}
    about = {"study": plan.study, "paper": _paper(plan)}
    return [each | about | {"says": each["says"] or each["claim"]} for each in found.values()]


def gather(summary: SummaryPlan) -> Gathered:
    root, plans = Path("reports", summary.profile), plan_folder(summary.profile)
    reports, claims, missing = [], [], []

    def read(stage: str, folder: Path, title: str, settings: str) -> Report | None:
        if not (folder / "page.json").exists():
            state = "has a report from an earlier release" if (folder / "README.md").exists() else "has not been run"
            missing.append(f"{title} {state}. dvc repro {stage} adds it.")
            return None
        page = Page.read(folder)
        reports.append(Report(folder.relative_to(root).as_posix(), folder, title, page, page.settings == settings))
        if page.settings != settings:
            missing.append(
                f"{title} was run with other settings than params.yaml has now. dvc repro {stage} renews it."
            )
        missing.extend(f"{title}, {line}" for line in page.lacking)
        return reports[-1]

    for name in (name for name, enabled in summary.studies.items() if enabled):
        plan = ReportPlan.read(plans / f"{name}.report.json")
        title = name if plan.paper == "own" else f"{_paper(plan)} ({name})"
        claims += _claims(plan, read(f"report@{name}", plan.folders.report, title, plan.settings))
    for name in (name for name, enabled in summary.sweeps.items() if enabled):
        sweep = SweepPlan.read(plans / f"{name}.sweep.json")
        read(f"sweep@{name}", sweep.folders.sweep_report(name), f"Sweep {name}", sweep.digest)
    if off := [name for name, enabled in (*summary.studies.items(), *summary.sweeps.items()) if not enabled]:
        missing.append(f"Not enabled in this profile: {', '.join(off)}.")

    papers = list(dict.fromkeys(claim["paper"] for claim in claims))
    claims.sort(key=lambda claim: (bool(claim["control"]), papers.index(claim["paper"])))
    table = pd.DataFrame(claims, columns=["paper", "study", *FIELDS, *MORE, *ADDED])
    return Gathered(summary.profile, reports, table, missing)
