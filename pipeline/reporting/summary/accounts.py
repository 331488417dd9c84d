"""The summary's two tables of where and when the jobs ran, and of the compute that they used."""

import pandas as pd

from pipeline.reporting.provenance import JOB_KINDS
from pipeline.reporting.render.table import Grid, Line, Table, read_csv
from pipeline.reporting.summary.gather import Report


def origins_table(reports: list[Report]) -> Table:
    """Return a table of each report's scale, and the dates, commits and machines of its jobs."""
    grid: Grid = [["Report", "Scale", "Date", "Commit", "Machine"]]
    for report in reports:
        scale = f"STALE. {report.page.scale}" if report.stale else report.page.scale
        line: Line = [report.title, scale]
        for key in ("date", "commit", "machine"):
            distinct_values = dict.fromkeys(origin[key] for origin in report.page.made)
            line.append("; ".join(distinct_values))
        grid.append(line)
    caption = (
        "Each report's provenance.json has every job's commit, machine and library versions, the settings, and the "
        'checksums of the data. "+changes" marks code or settings that had been edited since that commit.'
    )
    return Table("Runs", "Where and when they were made", caption, [grid])


def compute_table(reports: list[Report]) -> Table:
    """Return a table of the jobs, tokens, FLOPs and minutes behind each report."""
    jobs_by_report = [read_csv(report.folder / "compute.csv").assign(report=report.path) for report in reports]
    jobs = pd.concat(jobs_by_report).drop_duplicates("job")
    minutes_headers = [f"{kind.capitalize()}, min" for kind in [*JOB_KINDS, "all"]]
    grid: Grid = [["Report", "Jobs", "Million tokens", "FLOPs", *minutes_headers]]
    for report in reports:
        grid.append(_compute_line(report.title, jobs[jobs.report == report.path]))
    grid.append(_compute_line("Total", jobs))
    caption = (
        "Minutes are summed over jobs, on the machines of the table of runs, so two workers spend two in one. "
        "Tokens and FLOPs are those of the reported seeds' pretraining, and FLOPs are estimated. "
        "A job that several reports share counts in the first."
    )
    notes = [
        "Not counted: pilots, preparing the data, pruned trials, and a resumed job's time before its last start.",
        "Each report's compute.csv lists its jobs.",
    ]
    return Table("Compute", "What was spent", caption, [grid], notes)


def _compute_line(name: str, jobs: pd.DataFrame) -> Line:
    flops = f"{jobs.flops.sum():.1e}" if jobs.flops.any() else ""
    seconds_by_kind = [jobs.seconds[jobs.kind == kind].sum() for kind in JOB_KINDS]
    minutes = [f"{seconds / 60:,.1f}" for seconds in [*seconds_by_kind, jobs.seconds.sum()]]
    return [name, f"{len(jobs):,}", f"{jobs.tokens.sum() / 1e6:,.1f}", flops, *minutes]
