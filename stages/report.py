"""Make a study's tables, figures and verdicts from its results."""

from pathlib import Path

from pipeline.common.files import write_json
from pipeline.config.folders import atomic_folder
from pipeline.config.plans import ReportPlan
from pipeline.launch.stage import launch, read_plan
from pipeline.launch.views import refresh_study
from pipeline.planning.staleness import record_basis


def main(path: Path) -> None:
    plan = read_plan(path, ReportPlan)
    with atomic_folder(plan.folders.report) as folder, atomic_folder(plan.folders.plots) as plots:
        metrics = {}
        if isinstance(plan, ReportPlan):
            from pipeline.evaluation.results import Results
            from pipeline.reporting.report import write_report

            metrics = write_report(Results(plan), folder, plots)
            record_basis(plan, folder)
    write_json(plan.folders.metrics, metrics)
    if plan.enabled:
        refresh_study(plan.profile, plan.study)


if __name__ == "__main__":
    launch(main)
