"""Put the reports that exist under one scoreboard."""

from pathlib import Path

from pipeline.config.folders import building
from pipeline.config.plans import SummaryPlan
from pipeline.reporting.summary.write import write_summary
from stages._run import launch


def main(path: Path) -> None:
    plan = SummaryPlan.read(path)
    with building(Path("reports", plan.profile, "summary")) as folder:
        headline = write_summary(plan, folder)
    print(f"{headline} See {Path('reports', plan.profile, 'index.html')}")


if __name__ == "__main__":
    launch(main)
