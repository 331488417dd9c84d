"""A sweep's points. Each is its run with some changes, checked and planned as any run is."""

import json
import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import ValidationError

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import flatten, nest
from pipeline.common.hashing import digest
from pipeline.config.catalogue.entries import PerplexityColumn
from pipeline.config.checks import check_profile
from pipeline.config.code import code_hash
from pipeline.config.columns import available_columns, column_of, layout_of, perplexity_columns, tasks_of
from pipeline.config.merge import complete, merge
from pipeline.config.params import explain
from pipeline.config.plans import Changes, EvaluatePlan, Plan, PretrainPlan, ReportPlan, SweepPlan
from pipeline.config.plugins import read_plugins
from pipeline.config.settings import Profile, Study, Sweep
from pipeline.config.spaces import choices_of, ends_of, grid_of, space_of
from pipeline.config.stage_plans import report_plan, run_plans
from pipeline.config.tuning import tuned_settings

LENGTH = "perplexity.length"  # of attention in scoring; only a sweep has this setting
GROUPS = ("model", "pretrain", "finetune", "perplexity")
MOST_POINTS = 1000


@dataclass(frozen=True)
class Point:
    pretraining: PretrainPlan
    evaluation: EvaluatePlan
    report: ReportPlan
    column: str
    length: int  # at which a perplexity is read

    @property
    def row(self) -> str:
        return next(iter(self.evaluation.rows))

    @property
    def key(self) -> str:
        """Equal for points that are trained and scored alike."""
        trained = self.pretraining.model_dump(include={"model", "pretrain", "released"})
        return digest(trained, self.evaluation.rows[self.row].model_dump(), self.length)


def point_of(plan: SweepPlan, changes: Changes, wanted: str = "") -> Point:
    """The row is `wanted`, or the run's first in the study. Changes to `finetune` and `perplexity` go over it."""
    run, length = changes["run"], changes.get(LENGTH, 0)
    for name in changes.keys() - {"run"}:
        one_of(name.partition(".")[0], GROUPS, f"The group of {name}", "one that a sweep can change")
        inner = any(other.startswith(f"{name}.") for other in changes)
        require("." in name and not inner, name, "should hold `key: value` pairs.")
    require(LENGTH not in changes or (type(length) is int and length >= 2), LENGTH, "should be a whole number from 2.")
    nested = nest({name: value for name, value in changes.items() if name not in ("run", LENGTH)})
    study = plan.settings["studies"][plan.study]
    name, row = next(
        ((n, row) for n, row in study["rows"].items() if row["run"] == run and wanted in ("", n)), (run, {"run": run})
    )
    row = merge(row, {group: nested.pop(group) for group in GROUPS[2:] if group in nested}) | {"shown": True}
    row = merge(row, {"perplexity": {"lengths": [length]}} if length else {})
    tree = {
        "studies": {plan.study: study | {"rows": {name: row}}},
        "runs": {run: merge(plan.settings["runs"][run], nested)},
    }
    try:
        profile = complete(Profile.model_validate(plan.settings | tree))
    except ValidationError as error:
        raise UserError(explain(error.errors(), Profile)) from None
    check_profile(profile)
    require(not (profile.runs[run].released and nested), run, "is released, so it has no model or pretrain to change.")

    # As a stage reads them from their files, so that equal work has one key.
    texts = [each.model_dump_json() for each in run_plans(plan.profile, profile, run).values()]
    pretraining, evaluation = PretrainPlan.model_validate_json(texts[0]), EvaluatePlan.model_validate_json(texts[1])
    report = report_plan(plan.profile, profile, plan.study)
    column = column_of(plan.sweep.column, report.tasks, report.layout)
    kind, length = evaluation.perplexities.get(column), length or evaluation.trained_length
    for setting in changes:
        require(_read_by(setting, kind, evaluation), setting, f"has no effect on the column {column}.")
    lengths = [] if not kind else [length] if kind.at == "trained" else evaluation.rows[name].lengths
    require(
        not kind or kind.at != "longer" or lengths[-1] > length, column, f"needs perplexity.lengths above {length}."
    )
    rows = {name: evaluation.rows[name].model_copy(update={"lengths": lengths})}
    return Point(pretraining, evaluation.model_copy(update={"rows": rows}), report, column, length)


def _read_by(setting: str, kind: PerplexityColumn | None, plan: EvaluatePlan) -> bool:
    """Or else its curve would be flat, as if the setting did not matter."""
    group, _, name = setting.partition(".")
    if group == "perplexity":
        return kind is not None and name != ("lengths" if kind.at == "trained" else "length")
    read = [task.kind != "cloze" or name in ("transfer", "length") for task in plan.tasks.values() if not task.prompted]
    return group != "finetune" or any(read)


def _tasks_for(profile: Profile, sweep: Sweep, study: Study, key: str) -> list[str]:
    """Those of the study that its column is made from."""
    layout, tasks = layout_of(study), tasks_of(profile, study, study.tasks)
    perplexities = [name for name, column in perplexity_columns(layout).items() if column.unit != "length"]
    one_of(
        sweep.column,
        [*tasks, *available_columns(tasks, layout), *perplexities],
        f"{key}.column",
        "a column of the study",
    )
    if sweep.paper_column:
        one_of(sweep.paper_column, layout.tables[layout.ablation].columns, f"{key}.paper_column", "one of the paper's")
    columns = {column_of(sweep.column, tasks, layout)}
    for average, parts in reversed(layout.averages.items()):
        columns |= set(parts) if average in columns else set()
    return [name for name, task in tasks.items() if columns & set(task.columns)]


def _cut_down(stated: Profile, sweep: Sweep, runs: list[str], key: str) -> dict[str, Any]:
    """So that an edit to anything else reruns nothing."""
    study = stated.studies[sweep.study]
    kept = {"paper", "table", "corpus", "tokenizer", "model", "pretrain", "finetune", "perplexity", "tuning"}
    own = study.model_dump(exclude_unset=True, include=kept) | {"tasks": _tasks_for(stated, sweep, study, key)}
    first = {task: count for task, count in study.prompting.first.items() if task in own["tasks"]}
    own["prompting"] = {"stride": study.prompting.stride, "first": first}
    own["rows"] = {
        n: row.model_dump(exclude_unset=True) for n, row in study.rows.items() if row.run in runs and row.enabled
    }
    top = stated.model_dump(include={"seeds", "pilot", "threads"})
    top["studies"] = {sweep.study: own}
    top["runs"] = {n: stated.runs[n].model_dump(exclude_unset=True) for n in runs}
    top["tasks"] = {n: task.model_dump(exclude_unset=True) for n, task in stated.tasks.items() if n in own["tasks"]}
    said = json.dumps([top, sweep.model_dump()])
    added = {entry: [n for table in vars(read_plugins([entry])).values() for n in table] for entry in stated.plugins}
    return top | {"plugins": [entry for entry, names in added.items() if any(json.dumps(n) in said for n in names)]}


def _grid_points(sweep: Sweep, runs: list[str], key: str) -> list[Changes]:
    grid, listed = grid_of(sweep.grid, f"{key}.grid"), [flatten(point) for point in sweep.points] or [{}]
    require(runs or all("run" in point for point in listed), f"{key}.run", "is missing; it names the run to change.")
    lines = [{"run": run} | point for point in listed for run in ([point["run"]] if "run" in point else runs)]
    for name in sorted(grid.keys() & {name for line in lines for name in line}):
        raise UserError(f"{key}.grid has {name}, which `points` or `run` sets too. State it once.")
    count = len(lines) * math.prod(map(len, grid.values()))
    require(count <= MOST_POINTS, key, f"has {count:,} points, and at most {MOST_POINTS:,} are allowed. Use a `space`.")
    return [line | dict(zip(grid, values, strict=True)) for line in lines for values in product(*grid.values())]


def sweep_plan(profile_name: str, stated: Profile, name: str) -> Plan:
    """`stated` is the profile before its runs are made complete."""
    sweep, key = stated.sweeps[name], f"sweeps.{name}"
    study = stated.studies[sweep.study]
    if not (sweep.enabled and study.enabled):
        return Plan(enabled=False, profile=profile_name, study=sweep.study)
    runs = choices_of(sweep.run, f"{key}.run") if isinstance(sweep.run, list) else [sweep.run] * bool(sweep.run)
    searched, listed = bool(sweep.space or sweep.trials), bool(sweep.grid or sweep.points)
    require(searched != listed, key, "needs either a `grid` or `points`, or else a `space` and `trials`.")
    space = space_of(sweep.space, f"{key}.space")
    require(listed or (space and sweep.trials and len(runs) == 1), key, "needs a `space`, `trials` and one `run`.")
    points = _grid_points(sweep, runs, key) if listed else []
    tried = points or [{"run": runs[0]} | end for end in ends_of(space)]
    enabled = [n for n, run in stated.runs.items() if run.study == sweep.study and run.enabled]
    for point in tried:
        one_of(str(point["run"]), enabled, f"{key}.run", f"an enabled run of {sweep.study}")

    common: dict[str, Any] = {"profile": profile_name, "study": sweep.study, "name": name, "sweep": sweep}
    settings = _cut_down(stated, sweep, list(dict.fromkeys(point["run"] for point in tried)), key)
    plan = SweepPlan(**common, settings=settings, points=points, space=space, papers={})
    resolved = []
    for point in tried:
        try:
            resolved.append(point_of(plan, point))
        except UserError as error:
            raise UserError(f"{key}, at {describe(point)}: {error}") from None

    keys = [(point["run"], each.key) for point, each in zip(points, resolved, strict=False)]
    for n in (n for n, each in enumerate(keys) if each in keys[:n]):
        raise UserError(f"{key} has one point twice: {describe(points[n])}.")

    shown = {n: row for n, row in study.rows.items() if row.shown and row.enabled}
    whole = plan.model_copy(update={"settings": _cut_down(stated, sweep, [row.run for row in shown.values()], key)})
    rows = {point_of(whole, {"run": row.run}, n).key: row.label or n for n, row in reversed(shown.items())}
    tuned = tuned_settings(study)  # a row does not have the stated values of these
    papers = {n: rows[each] for n, (_, each) in enumerate(keys) if each in rows and not tuned & points[n].keys()}
    made = {(p.pretraining.code, p.pretraining.fingerprint, p.evaluation.code, p.report.published) for p in resolved}
    return plan.model_copy(update={"papers": papers, "code": digest(code_hash("stages.sweep"), sorted(made))})


def describe(changes: Changes) -> str:
    def text(value: Any) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    return ", ".join(text(value) if name == "run" else f"{name} {text(value)}" for name, value in changes.items())
