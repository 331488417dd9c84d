"""Find the tables of the papers' released models, which every other profile's summary shows beside its own."""

from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.config.plans import ReportPlan
from pipeline.config.profiles import RELEASED_PROFILE
from pipeline.planning.planner import study_graph
from pipeline.planning.staleness import why_report_is_stale
from pipeline.reporting.render.pages import Page
from pipeline.reporting.summary.gather import Report

RELEASED_NOTE = (
    f"These tables are those of reports/{RELEASED_PROFILE}, whose pages say where they were measured. "
    "Running this profile does not measure them."
)


def released_reports(profile: str) -> list[Report]:
    """Return those of reports/released that are current."""
    if profile == RELEASED_PROFILE:
        return []
    reports = []
    for path in sorted(Path("reports", RELEASED_PROFILE).glob("*/page.json")):
        folder, study = path.parent, path.parent.name
        try:
            plan = study_graph(RELEASED_PROFILE, study).plans.get(f"report@{study}")
        except UserError:  # params.yaml cannot be planned under that profile
            continue
        if isinstance(plan, ReportPlan) and not why_report_is_stale(folder, plan.basis):
            title = plan.layout.short_title or study
            reports.append(Report(f"../{RELEASED_PROFILE}/{study}", folder, title, Page.read(folder), stale=""))
    return reports
