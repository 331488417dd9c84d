"""Train and score the points of a sweep that the store lacks, and report them."""

from pathlib import Path

from pipeline.common.files import fresh_folder
from pipeline.config.plans import SweepPlan
from stages._run import launch, read_plan


def main(path: Path) -> None:
    plan, name = read_plan(path, SweepPlan), path.name.partition(".")[0]
    results, report = fresh_folder(plan.folders / "sweeps" / name), fresh_folder(plan.folders.sweep_report(name))
    if isinstance(plan, SweepPlan):
        from pipeline.reporting.sweeps import write_sweep_report  # here, so that a disabled sweep returns at once
        from pipeline.tuning.sweep import collect, search

        record = search(plan)
        write_sweep_report(plan, record, collect(plan, record, results), report)


if __name__ == "__main__":
    launch(main)
