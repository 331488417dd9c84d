"""Make a study's tables, figures and verdicts from its results."""

from pathlib import Path

from pipeline.common.files import fresh_folder, write_json
from pipeline.config.plans import ReportPlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, ReportPlan)
    fresh_folder(plan.folders.report)
    fresh_folder(plan.folders.plots)
    if not isinstance(plan, ReportPlan):
        write_json(plan.folders.metrics, {})
        return
    from pipeline.reporting.report import write_report  # here, so that a disabled study returns at once

    write_report(plan)


if __name__ == "__main__":
    launch(main)
