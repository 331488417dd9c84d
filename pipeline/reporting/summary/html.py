"""The summary as one page that loads nothing else and runs no script."""

from base64 import b64encode
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.reporting.summary.accounts import compute_table, origins_table
from pipeline.reporting.summary.gather import Gathered, Report
from pipeline.reporting.summary.scoreboard import headline, scoreboard
from pipeline.reporting.verdicts import meaning


def _embedded(path: Path) -> str:
    return f"data:image/png;base64,{b64encode(path.read_bytes()).decode()}"


def _trace(report: Report, file: str, line: dict[str, Any], title: str, facts: dict[str, str]) -> dict[str, Any]:
    """What lies behind a cell or a gap."""
    jobs = list(filter(None, line["jobs"].split(";")))
    made = (report.origins()[job] for job in jobs)
    facts |= {
        "By seed": ", ".join(each.replace(":", ": ") for each in line["by_seed"].split(";")),
        "Made": "; ".join(dict.fromkeys(f"{m['date']}, commit {m['commit']}, {m['machine']}" for m in made)),
        "Jobs": " ".join(jobs),
    }
    return {"title": title, "facts": facts, "folder": report.path, "file": file, "line": line["line"]}


def _cell(report: Report, stem: str, row: str, column: str) -> dict[str, Any]:
    line = report.records(stem)[row, column]
    facts = {"Run": line["run"], "Unit": line["unit"].replace("_pct", ", %").replace("_", " ")}
    facts |= {"Protocol": line["protocol"], "Examples": f"{line['examples']:,}", "Flags": line["flags"]}
    return _trace(report, f"{stem}.csv", line, f"{row}: {column}", facts)


def _gap(report: Report, claim: Any) -> dict[str, Any]:
    p_values = {"p": claim.p_value, "Holm p": claim.p_adjusted}
    facts = {"Claim": meaning(claim), "Table": claim.table, "Runs": claim.runs.replace(";", ", ")}
    facts |= {name: f"{p:.2g}" for name, p in p_values.items() if p >= 0} | {"Scale": report.page.scale}
    return _trace(report, "verdicts.csv", claim._asdict(), claim.says, facts)


def as_html(found: Gathered, folder: Path) -> str:
    studies = {report.path: report for report in found.reports}
    gaps = {(c.study, c.claim): _gap(studies[c.study], c) for c in found.claims.itertuples() if c.line}
    options: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, **options
    )
    return environment.get_template("index.html.jinja").render(
        found=found,
        headline=headline(found.claims),
        scoreboard=scoreboard(found.claims),
        forest=folder / "scoreboard.png",
        accounts=[origins_table(found.reports), compute_table(found.reports)] if found.reports else [],
        gaps=gaps,
        cell=_cell,
        embedded=_embedded,
        number=count(1).__next__,
    )
