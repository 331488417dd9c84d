"""Train and score the points of a sweep that the store lacks, and report them."""

from pathlib import Path

from pipeline.config.folders import atomic_folder
from pipeline.config.plans import SweepPlan, read_compute
from pipeline.jobs.pool import Pool
from pipeline.launch.stage import launch, read_plan
from pipeline.launch.views import refresh_sweep
from pipeline.planning.staleness import record_basis
from pipeline.reporting.sweeps import write_sweep_report
from pipeline.tuning.sweep import collect, search


def main(path: Path) -> None:
    plan, name = read_plan(path, SweepPlan), path.name.partition(".")[0]
    with (
        atomic_folder(plan.folders.work / "sweeps" / name) as results,
        atomic_folder(plan.folders.sweep_report(name)) as report,
    ):
        if not isinstance(plan, SweepPlan):
            return
        with Pool(read_compute(plan.profile), plan.settings["threads"]) as pool:
            record = search(plan, pool)
            points = collect(plan, record, results, pool)
        write_sweep_report(plan, record, points, report)
        record_basis(plan, report)
    refresh_sweep(plan.profile, name)


if __name__ == "__main__":
    launch(main)
