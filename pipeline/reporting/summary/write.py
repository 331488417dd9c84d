"""Write the summary: README.md, index.html, and the files of its figures and its own tables."""

from pathlib import Path

from pipeline.common.files import write_text
from pipeline.config.plans import SummaryPlan
from pipeline.reporting.render.pages import write_table
from pipeline.reporting.render.table import write_csv
from pipeline.reporting.summary.accounts import compute_table
from pipeline.reporting.summary.forest import draw_forest
from pipeline.reporting.summary.gather import QUESTION_COLUMNS, gather
from pipeline.reporting.summary.html import as_html
from pipeline.reporting.summary.question_figures import draw_questions
from pipeline.reporting.summary.questions import answers
from pipeline.reporting.summary.readme import as_markdown
from pipeline.reporting.summary.released import released_reports
from pipeline.reporting.summary.scoreboard import scoreboard


def write_summary(plan: SummaryPlan, folder: Path) -> None:
    """Write the two pages into reports/<profile>, and the rest into `folder`, which becomes its summary/ folder."""
    gathered = gather(plan)
    answered, released = answers(gathered), released_reports(plan.profile)
    draw_questions(answered, folder)
    if not gathered.claims.empty:
        write_table(scoreboard(gathered.claims), folder, plan.profile)
        private_columns = ["by_seed", "jobs", "line", "higher_is_better", *QUESTION_COLUMNS]
        write_csv(folder / "scoreboard.csv", gathered.claims.drop(columns=private_columns))
        draw_forest(gathered.claims, plan.profile, folder / "scoreboard")
    if gathered.reports:
        write_table(compute_table(gathered.reports), folder, plan.profile)
    write_text(Path("reports", plan.profile, "README.md"), as_markdown(gathered, answered, released, folder))
    write_text(Path("reports", plan.profile, "index.html"), as_html(gathered, answered, released, folder))
