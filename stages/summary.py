"""Combine the profile's finished reports into one summary, with a scoreboard of all claims."""

from pathlib import Path

from pipeline.config.plans import SummaryPlan
from pipeline.launch.stage import launch
from pipeline.launch.views import build_summary, is_summary_current


def main(path: Path) -> None:
    plan = SummaryPlan.read(path)
    if not is_summary_current(plan):
        build_summary(plan)
    print(f"The summary is {Path('reports', plan.profile, 'index.html')}")


if __name__ == "__main__":
    launch(main)
