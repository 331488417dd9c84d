"""Render the summary as one HTML page that loads no other file and runs no script."""

import io
import math
from base64 import b64encode
from itertools import count
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from pipeline.reporting.render.pages import OTHER_FORMS, generated_by
from pipeline.reporting.render.scale_figure import KEY
from pipeline.reporting.summary.accounts import compute_table, origins_table
from pipeline.reporting.summary.gather import Gathered, Report
from pipeline.reporting.summary.question_figures import figure_of
from pipeline.reporting.summary.questions import PILOTS_NOTE, Answer, basis_in_words
from pipeline.reporting.summary.released import RELEASED_NOTE
from pipeline.reporting.summary.scoreboard import headline, scoreboard
from pipeline.reporting.verdict_text import claim_sentence, p_value_in_words


def as_html(gathered: Gathered, answers: list[Answer], released: list[Report], folder: Path) -> str:
    """Return index.html. `folder` holds the summary's own figures, which are embedded like all others."""
    report_by_path = {report.path: report for report in gathered.reports}
    gap_popovers = {}
    for claim in gathered.claims.itertuples():
        if claim.line:  # A claim that has not been run has no line in verdicts.csv.
            gap_popovers[claim.study, claim.claim] = _gap_popover(report_by_path[claim.study], claim)
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("index.html.jinja").render(
        gathered=gathered,
        answers=answers,
        answer_figures={a.name: folder / figure_of(a) for a in answers if (folder / figure_of(a)).exists()},
        basis=basis_in_words(answers),
        figure_key=KEY,
        pilots_note=PILOTS_NOTE,
        released=released,
        released_note=RELEASED_NOTE,
        generated_by=generated_by(),
        other_forms=OTHER_FORMS.replace("`", ""),
        headline=headline(gathered.claims),
        scoreboard=scoreboard(gathered.claims),
        forest_plot=folder / "scoreboard.png",
        origins_table=origins_table(gathered.reports) if gathered.reports else None,
        compute_table=compute_table(gathered.reports) if gathered.reports else None,
        gap_popovers=gap_popovers,
        cell_popover=_cell_popover,
        data_uri=_data_uri,
        next_popover_number=count(1).__next__,
    )


def _data_uri(path: Path) -> str:
    """Lossless WebP has the same pixels as the PNG file, in three quarters of the space."""
    webp = io.BytesIO()
    with Image.open(path) as image:
        image.save(webp, "webp", lossless=True)
    return f"data:image/webp;base64,{b64encode(webp.getvalue()).decode()}"


def _cell_popover(report: Report, stem: str, row: str, column: str) -> dict[str, Any]:
    """Return what the page shows when the reader selects a cell of a table."""
    record = report.records(stem)[row, column]
    facts = {
        "Run": record["run"],
        "Unit": record["unit"].replace("_pct", ", %").replace("_", " "),
        "Protocol": record["protocol"],
        "Examples": f"{record['examples']:,}",
        "Flags": record["flags"],
    }
    return _popover(report, f"{stem}.csv", record, f"{row}: {column}", facts)


def _gap_popover(report: Report, claim: Any) -> dict[str, Any]:
    """Return what the page shows when the reader selects a gap on the scoreboard."""
    facts = {"Claim": claim_sentence(claim), "Table": claim.table, "Runs": claim.runs.replace(";", ", ")}
    for name, p_value in (("p", claim.p_value), ("Holm p", claim.p_adjusted)):
        if not math.isnan(p_value):
            facts[name] = p_value_in_words(p_value)
    if claim.preconditions:
        facts["Preconditions"] = claim.preconditions
    facts["Scale"] = report.page.scale
    return _popover(report, "verdicts.csv", claim._asdict(), claim.says, facts)


def _popover(report: Report, file: str, record: dict[str, Any], title: str, facts: dict[str, str]) -> dict[str, Any]:
    """Add the seeds and jobs of a CSV file's record to `facts`, and say where in that file the record is."""
    jobs = [job for job in record["jobs"].split(";") if job]
    origins = [origin for job in jobs for origin in report.origins_by_job()[job]]
    origin_phrases = [f"{origin['date']}, commit {origin['commit']}, {origin['machine']}" for origin in origins]
    facts = facts | {
        "By seed": record["by_seed"].replace(":", ": ").replace(";", ", "),
        "Made": "; ".join(dict.fromkeys(origin_phrases)),
        "Jobs": " ".join(jobs),
    }
    return {"title": title, "facts": facts, "folder": report.path, "file": file, "line": record["line"]}
