"""Say which of a study's planned results a report lacks."""

from collections import defaultdict

from pipeline.config.columns import column_of
from pipeline.config.plans import EvalUnit
from pipeline.evaluation.base import units_of
from pipeline.evaluation.results import Results
from pipeline.evaluation.task_evaluator import ROWS
from pipeline.reporting.names import printed_name


def missing_results(results: Results) -> list[str]:
    """Return a sentence for each row that lacks something. The flags already cover a seed that diverged alone."""
    rows, seeds = results.declared.rows, results.plan.seeds
    lines = [f"{row.label} has not been run." for row in rows.values() if row.run not in results.runs]
    lacking: dict[str, list[str]] = defaultdict(list)
    for run, plan in results.runs.items():
        for unit in units_of(plan):
            finished, diverged = results.finished(run, unit), results.diverged(run, unit)
            absent = [str(seed) for seed in seeds if seed not in finished and seed not in diverged]
            name = _name_of(results, run, unit)
            label = printed_name(results, run, rows[unit.row].label) if unit.row in rows else run
            if not finished:
                lacking[label].append(name if absent else f"{name} (every seed diverged)")
            elif absent:
                lacking[label].append(f"{name} ({'seed' if len(absent) == 1 else 'seeds'} {', '.join(absent)})")
    return lines + [f"{label} lacks {', '.join(dict.fromkeys(names))}." for label, names in lacking.items()]


def _name_of(results: Results, run: str, unit: EvalUnit) -> str:
    if not unit.task:
        return unit.kind
    column = column_of(unit.task, results.runs[run].tasks, results.plan.layout)
    return column if unit.kind == ROWS else f"{unit.kind} on {column}"
