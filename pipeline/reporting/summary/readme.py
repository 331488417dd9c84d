"""Render the summary as Markdown. It links only to the pages, CSV files and PNG figures, which a clone has."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pipeline.reporting.render.pages import OTHER_FORMS, Exhibit, generated_by
from pipeline.reporting.render.table import Entry, markdown, markdown_text
from pipeline.reporting.summary.accounts import compute_table, origins_table
from pipeline.reporting.summary.gather import Gathered, Report
from pipeline.reporting.summary.question_figures import ALL_QUESTIONS
from pipeline.reporting.summary.questions import PILOTS_NOTE, Answer, Finding, basis_in_words
from pipeline.reporting.summary.released import RELEASED_NOTE
from pipeline.reporting.summary.scoreboard import headline, scoreboard


def as_markdown(gathered: Gathered, answers: list[Answer], released: list[Report], folder: Path) -> str:
    """Return README.md. `folder` holds the summary's own figures."""
    blocks = [f"# Language-model ablations, profile `{gathered.profile}`\n"]
    if answers:
        blocks += _question_blocks(answers, has_figure=(folder / f"{ALL_QUESTIONS}.png").exists())
    blocks.append(f"**{headline(gathered.claims)}**\n")
    blocks.append(
        f"{generated_by()}. Each score and gap links to its line in a CSV file, with its seeds and jobs. "
        f"[index.html](index.html) is the same as one file for a browser. {OTHER_FORMS}\n"
    )
    if answers:
        blocks += _limit_blocks(answers)
    if released:
        blocks += ["## The released models, at full size\n", f"{RELEASED_NOTE}\n"]
        for report in released:
            blocks += [_heading(report), *_exhibit_blocks(report, report.page.exhibits[0])]
    if not gathered.claims.empty:
        blocks += _scoreboard_blocks(gathered)
    if gathered.missing:
        blocks += ["## What is missing\n", _bullets(gathered.missing)]
    blocks += _section_blocks(gathered)
    if gathered.reports:
        blocks += _methods_blocks(gathered.reports)
    return "\n".join(blocks)


def _bullets(lines: list[str]) -> str:
    return "".join(f"- {markdown_text(line)}\n" for line in lines)


def _heading(report: Report) -> str:
    return f"### [{markdown_text(report.title)}]({report.path}/README.md)\n"


def _question_blocks(answers: list[Answer], has_figure: bool) -> Iterator[str]:
    if basis := basis_in_words(answers):
        yield f"{markdown_text(basis)}\n"
    if has_figure:
        yield f"![Each question's gap against compute](summary/{ALL_QUESTIONS}.png)\n"
    for answer in answers:
        yield f"## {answer.question.title}\n"
        lines = [
            f"- The paper: {answer.question.paper}",
            "- We found:",
            *(f"  - {_finding(finding)}" for finding in answer.found + answer.also_found),
            f"- How far to trust it: {markdown_text(answer.trust)}",
        ]
        yield "".join(f"{line}\n" for line in lines)


def _finding(finding: Finding) -> str:
    opening = f"[{finding.opening}]({finding.report.path}/README.md)" if finding.report else finding.opening
    return f"**{opening}:** {markdown_text(finding.text)}"


def _limit_blocks(answers: list[Answer]) -> Iterator[str]:
    yield "## What is left open, and what the papers' size would cost\n"
    yield _bullets([" ".join([a.question.title, *a.open_points, a.question.full_size]) for a in answers])
    if pilots := [f"{answer.question.title} {answer.pilots}" for answer in answers if answer.pilots]:
        yield from ("### The pilots\n", f"{PILOTS_NOTE}\n", _bullets(pilots))


def _section_blocks(gathered: Gathered) -> Iterator[str]:
    for section, exhibits_by_report in gathered.sections.items():
        yield f"## {section}\n"
        for report, exhibits in exhibits_by_report:
            yield _heading(report)
            if report.stale:
                yield f"**Stale.** {markdown_text(report.stale)}\n"
            for exhibit in exhibits:
                yield from _exhibit_blocks(report, exhibit)


def _methods_blocks(reports: list[Report]) -> Iterator[str]:
    yield "## Methods\n"
    for report in reports:
        if report.page.methods:
            yield f"**{markdown_text(report.title)}.** {markdown_text(report.page.methods)}\n"
    yield markdown(origins_table(reports))
    yield markdown(compute_table(reports))


def _scoreboard_blocks(gathered: Gathered) -> Iterator[str]:
    line_numbers = {(claim.study, claim.claim): claim.line for claim in gathered.claims.itertuples()}

    def link_to_verdict(gap: Entry) -> str:
        study = gap.row
        claim = gap.column
        return f"{study}/verdicts.csv#L{line_numbers[study, claim]}"

    yield "## Scoreboard\n"
    yield markdown(scoreboard(gathered.claims), level=0, link=link_to_verdict)
    yield "![The scoreboard as a forest plot](summary/scoreboard.png)\n"
    yield "As [.csv](summary/scoreboard.csv).\n"


def _exhibit_blocks(report: Report, exhibit: Exhibit) -> Iterator[str]:
    if exhibit.figure:
        yield f"![{markdown_text(exhibit.title)}]({report.path}/{exhibit.figure}.png)\n"
    table = exhibit.table
    if table:
        if exhibit.folded:
            yield "<details><summary>The numbers</summary>\n"
        yield markdown(table, level=4, link=partial(_link_to_cell, report, table.stem))
        if report.has_csv(table.stem):
            yield f"As [.csv]({report.path}/{table.stem}.csv).\n"
        if exhibit.folded:
            yield "</details>\n"


def _link_to_cell(report: Report, stem: str, entry: Entry) -> str:
    line_number = report.records(stem)[entry.row, entry.column]["line"]
    return f"{report.path}/{stem}.csv#L{line_number}"
