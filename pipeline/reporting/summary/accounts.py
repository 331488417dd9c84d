"""Where, when and at what cost the runs were made."""

import pandas as pd

from pipeline.reporting.compute import KINDS
from pipeline.reporting.render import Grid, Table, read_csv
from pipeline.reporting.summary.gather import Report


def origins_table(reports: list[Report]) -> Table:
    grid: Grid = [["Report", "Scale", "Date", "Commit", "Machine"]]
    for report in reports:
        made = ("; ".join(dict.fromkeys(m[key] for m in report.page.made)) for key in ("date", "commit", "machine"))
        scale = "OTHER SETTINGS than params.yaml has now. " * (not report.current) + report.page.scale
        grid.append([report.title, scale, *made])
    caption = (
        "Each report's provenance.json has every job's commit, machine and library versions, the settings, and the "
        'checksums of the data. "+changes" marks code or settings that had been edited since that commit.'
    )
    return Table("Runs", "Where and when they were made", caption, [grid])


def compute_table(reports: list[Report]) -> Table:
    each = [read_csv(report.folder / "compute.csv").assign(report=report.title) for report in reports]
    jobs = pd.concat(each).drop_duplicates("job")

    def line(name: str, own: pd.DataFrame) -> list[str]:
        seconds = [*(own.seconds[own.kind == kind].sum() for kind in KINDS), own.seconds.sum()]
        sizes = [f"{len(own):,}", f"{own.tokens.sum() / 1e6:,.1f}", f"{own.flops.sum():.1e}" * bool(own.flops.any())]
        return [name, *sizes, *(f"{each / 60:,.1f}" for each in seconds)]

    header = ["Report", "Jobs", "Million tokens", "FLOPs", *(f"{kind.capitalize()}, min" for kind in [*KINDS, "all"])]
    lines = [header, *(line(r.title, jobs[jobs.report == r.title]) for r in reports), line("Total", jobs)]
    caption = (
        "Minutes are summed over jobs, so two workers spend two in one. Tokens and FLOPs are those of the reported "
        "seeds' pretraining, and FLOPs are estimated. A job that several reports share counts in the first."
    )
    notes = [
        "Not counted: pilots, preparing the data, pruned trials, and a resumed job's time before its last start.",
        "Each report's compute.csv lists its jobs.",
    ]
    return Table("Compute", "What was spent", caption, [[list(each) for each in lines]], notes)
