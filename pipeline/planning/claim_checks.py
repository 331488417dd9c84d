"""Refuse a claim that names rows or columns which its study lacks, or compares figures that cannot be compared."""

from pipeline.common.errors import one_of, require
from pipeline.config.columns import (
    column_metrics,
    column_of,
    comparable_columns,
    layout_of,
    perplexity_columns,
    tasks_of,
)
from pipeline.config.merge import row_scoring, slices_of_run
from pipeline.config.papers import paper, paper_folders
from pipeline.config.settings import Claim, Gap, Profile, Study


def check_claim(profile: Profile, study_name: str, name: str, claim: Claim) -> None:
    study, key = profile.studies[study_name], f"studies.{study_name}.claims.{name}"
    advice = ""
    if name in paper_folders()[study.paper].claims.get(study_name, {}):
        advice = " (the paper brings this claim; in params.yaml, give it another `column` or `enabled: false`)"
    _check_gap(profile, study, claim, key, advice)
    if claim.minus:
        subtracted = claim.minus.completed_from(claim)
        _check_gap(profile, study, subtracted, f"{key}.minus")
        problem = "is the claim's own gap. Give it other rows or another column."
        require(_sides(profile, study, subtracted) != _sides(profile, study, claim), f"{key}.minus", problem)
        (_, first), (_, second) = _sides(profile, study, claim)[0], _sides(profile, study, subtracted)[0]
        one_of(second, _with_metric_of(profile, study, first), f"{key}.minus.column", "in the metric of the claim's")
    for number, precondition in enumerate(claim.preconditions):
        _check_gap(profile, study, precondition, f"{key}.needs.{number}")
        is_the_claim = not claim.minus and _sides(profile, study, precondition) == _sides(profile, study, claim)
        problem = "is the claim's own gap, which would decide its verdict. State what lets its effect show."
        require(not is_the_claim, f"{key}.needs.{number}", problem)

    layout = layout_of(study)
    if claim.paper_rows:
        require(len(claim.paper_rows) == 2, f"{key}.paper_rows", "must name the better row and the worse one.")
        layout = paper(study.paper)  # those rows are in the paper's own ablation table
    if claim.paper_column:
        valid = layout.tables[layout.ablation].columns
        one_of(claim.paper_column, valid, f"{key}.paper_column", f"a column of {layout.ablation}")


def _check_gap(profile: Profile, study: Study, gap: Gap, key: str, advice: str = "") -> None:
    layout = layout_of(study)
    one_of(gap.better, study.rows, f"{key}.better", "an enabled row")
    one_of(gap.worse, study.rows, f"{key}.worse", "an enabled row")
    columns = comparable_columns(tasks_of(profile, study, study.tasks), layout)
    one_of(gap.column, columns, f"{key}.column", f"a column that the study fills{advice}")
    sides = _sides(profile, study, gap)
    require(sides[0] != sides[1], key, "compares a row with itself.")

    perplexities = perplexity_columns(layout)
    if gap.worse_column:
        on_text = perplexities.keys() | layout.slices.keys()
        alike = on_text & set(_with_metric_of(profile, study, gap.column)) if gap.column in on_text else set()
        one_of(gap.worse_column, sorted(alike), f"{key}.worse_column", "a perplexity or slice in the unit of `column`")
    for row_name, column in sides:
        if column in study.slices:
            run = study.rows[row_name].run
            remedy = "It is released" if profile.runs[run].released else f"Add {run} to that slice's `runs`"
            problem = f"needs the row {row_name}, which is not scored in {column}{advice}. {remedy}."
            require(column in slices_of_run(profile, run), key, problem)
        if column in perplexities and perplexities[column].at == "longer":
            row = study.rows[row_name]
            trained = profile.runs[row.run].trained_length
            has_longer = max(row_scoring(study, row).lengths, default=0) > trained
            require(has_longer, key, f"needs one of perplexity.lengths above {trained}, for {row_name}.")


def _sides(profile: Profile, study: Study, gap: Gap) -> list[tuple[str, str]]:
    """Return the row and the column of the better side, and those of the worse."""
    column = column_of(gap.column, tasks_of(profile, study, study.tasks), layout_of(study))
    return [(gap.better, column), (gap.worse, gap.worse_column or column)]


def _with_metric_of(profile: Profile, study: Study, column: str) -> list[str]:
    metrics = column_metrics(tasks_of(profile, study, study.tasks), layout_of(study))
    return [name for name, metric in metrics.items() if metric == metrics.get(column)]
