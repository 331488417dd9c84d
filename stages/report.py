"""Make a study's tables, figures and verdicts from its results."""

from pathlib import Path

from pipeline.common.files import write_json
from pipeline.config.folders import building
from pipeline.config.plans import ReportPlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, ReportPlan)
    with building(plan.folders.report) as folder, building(plan.folders.plots) as plots:
        metrics = {}
        if isinstance(plan, ReportPlan):
            from pipeline.reporting.report import write_report  # here, so that a disabled study returns at once

            metrics = write_report(plan, folder, plots)
    write_json(plan.folders.metrics, metrics)


if __name__ == "__main__":
    launch(main)
