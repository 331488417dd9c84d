"""Say in a finished report's own files that it is stale or was accepted, and take that back when it no longer is."""

import re
from pathlib import Path

from pipeline.common.files import read_json, write_json, write_text
from pipeline.config.folders import Folders
from pipeline.config.plans import Basis, ReportPlan, SweepPlan
from pipeline.planning.graph import plan_file
from pipeline.planning.staleness import BASIS, why_report_is_stale
from pipeline.reporting.render.pages import acceptance_in_words
from pipeline.reporting.render.table import markdown_text

MARK = re.compile(r"\*\*(Stale|Accepted)\.\*\* .*\n\n")
GONE = "params.yaml no longer enables it."


def mark_study(profile: str, study: str) -> bool:
    """Mark the README, and the metrics that `dvc metrics show` prints. Returns whether a mark has changed."""
    folders, path = Folders(profile, study), plan_file(profile, f"report@{study}")
    reasons = why_report_is_stale(folders.report, ReportPlan.read(path).basis) if _is_enabled(path) else [GONE]
    changed = mark_readme(folders.report, reasons)
    if changed and folders.metrics.exists():
        metrics = {key: value for key, value in read_json(folders.metrics).items() if key != "stale"}
        write_json(folders.metrics, metrics | {"stale": True} if reasons else metrics)
    return changed


def mark_sweep(profile: str, name: str) -> None:
    folder, path = Folders(profile, "").sweep_report(name), plan_file(profile, f"sweep@{name}")
    mark_readme(folder, why_report_is_stale(folder, SweepPlan.read(path).basis) if _is_enabled(path) else [GONE])


def _is_enabled(plan: Path) -> bool:
    return plan.exists() and read_json(plan)["enabled"]


def mark_readme(folder: Path, reasons: list[str]) -> bool:
    """The mark is the first paragraph after the title. Without it the file is, byte for byte, what its stage wrote."""
    path = folder / "README.md"
    before = path.read_text(encoding="utf-8")
    title, _, rest = before.partition("\n\n")
    if old_mark := MARK.match(rest):
        rest = rest[old_mark.end() :]
    if reasons:
        rest = f"**Stale.** {markdown_text(' '.join(reasons))}\n\n{rest}"
    elif accepted := Basis.read(folder / BASIS).accepted:
        rest = f"**Accepted.** {acceptance_in_words(accepted)}\n\n{rest}"
    after = f"{title}\n\n{rest}"
    if after != before:
        write_text(path, after)
    return after != before
