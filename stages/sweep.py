"""Train and score the points of a sweep that the store lacks, and report them."""

from pathlib import Path

from pipeline.config.folders import building
from pipeline.config.plans import SweepPlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan, name = read_plan(path, SweepPlan), path.name.partition(".")[0]
    with building(plan.folders / "sweeps" / name) as results, building(plan.folders.sweep_report(name)) as report:
        if isinstance(plan, SweepPlan):
            from pipeline.reporting.sweeps import write_sweep_report  # here, so that a disabled sweep returns at once
            from pipeline.tuning.sweep import collect, search

            record = search(plan)
            write_sweep_report(plan, record, collect(plan, record, results), report)


if __name__ == "__main__":
    launch(main)
