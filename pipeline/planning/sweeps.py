"""Plan a sweep. Each of its points is a run with some changes, and is checked and planned as any run is."""

import json
import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import ValidationError

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import flatten, nest
from pipeline.common.hashing import digest
from pipeline.config.columns import (
    column_metrics,
    column_of,
    comparable_columns,
    has_papers_perplexity,
    layout_of,
    tasks_of,
    with_parts_of_averages,
)
from pipeline.config.layers import merge
from pipeline.config.merge import complete
from pipeline.config.papers import PerplexityColumn
from pipeline.config.params import explain
from pipeline.config.plans import Changes, EvaluatePlan, Plan, PretrainPlan, ReportPlan, SweepPlan
from pipeline.config.plugins import RECORD_TABLES, read_plugins
from pipeline.config.search_spaces import choices_of, describe, extreme_settings, parse_grid, space_of
from pipeline.config.settings import Profile, Sweep
from pipeline.evaluation.metrics import metric
from pipeline.planning.code_hash import code_hash
from pipeline.planning.stage_plans import evaluate_plan, pretrain_plan, report_plan, scoring_modules
from pipeline.planning.tuning import tuned_settings
from pipeline.planning.validation import check_profile

ATTENTION_LENGTH = "perplexity.length"  # in scoring; only a sweep has this setting
GROUPS = ("model", "pretrain", "finetune", "perplexity", "tasks")  # of the settings that a sweep can change
MOST_POINTS = 1000


@dataclass(frozen=True)
class Point:
    """One point of a sweep, planned as a study with one run and one row."""

    pretraining: PretrainPlan
    evaluation: EvaluatePlan
    report: ReportPlan
    column: str
    length: int  # the attention length at which a perplexity is read

    @property
    def row(self) -> str:
        return next(iter(self.evaluation.rows))

    @property
    def key(self) -> str:
        """Points that are trained and scored alike have the same key."""
        trained = self.pretraining.model_dump(include={"model", "pretrain", "released"})
        metrics = self.evaluation.model_dump(include={"own_data": True, "tasks": {"__all__": {"columns"}}})
        return digest(trained, self.evaluation.rows[self.row].model_dump(), self.length, metrics)


def point_of(plan: SweepPlan, changes: Changes, row_name: str = "") -> Point:
    """Plan the run that `changes` names, with its other changes. It is scored as `row_name`, or as its first row."""
    run = changes["run"]
    profile = _changed_profile(plan, changes, row_name)
    # Through JSON, as a stage reads its plan, so that 6 and 6.0 become one value.
    pretraining = PretrainPlan.model_validate_json(pretrain_plan(plan.profile, profile, run).model_dump_json())
    evaluation = EvaluatePlan.model_validate_json(evaluate_plan(plan.profile, profile, run).model_dump_json())
    report = report_plan(plan.profile, profile, plan.study)
    column = column_of(plan.sweep.column, report.tasks, report.layout)
    perplexity = evaluation.perplexities.get(column)
    for setting in changes:
        require(_can_affect(setting, perplexity, evaluation), setting, f"has no effect on the column {column}.")

    ((row_name, row),) = evaluation.rows.items()
    length = changes.get(ATTENTION_LENGTH) or evaluation.trained_length
    lengths: list[int] = []  # only those that the column reads are scored
    if perplexity:
        lengths = [length] if perplexity.at == "trained" else row.lengths
        require(perplexity.at != "longer" or lengths[-1] > length, column, f"needs perplexity.lengths above {length}.")
    evaluation = evaluation.model_copy(update={"rows": {row_name: row.model_copy(update={"lengths": lengths})}})
    return Point(pretraining, evaluation, report, column, length)


def _changed_profile(plan: SweepPlan, changes: Changes, row_name: str) -> Profile:
    """Changes to `model` and `pretrain` go over the run, and those to `finetune` and `perplexity` over the row."""
    run = changes["run"]
    for name in changes.keys() - {"run"}:
        one_of(name.partition(".")[0], GROUPS, f"The group of {name}", "one that a sweep can change")
        is_group = "." not in name or any(other.startswith(f"{name}.") for other in changes)
        require(not is_group, name, "should hold `key: value` pairs.")
        group, task, *rest = name.split(".")
        if group == "tasks":
            problem = "cannot be swept. Of a task, only the `options` of the metric of the sweep's column can."
            require(task in plan.settings["tasks"] and len(rest) == 2 and rest[0] == "options", name, problem)
    nested = nest({name: value for name, value in changes.items() if name not in ("run", ATTENTION_LENGTH)})
    of_row: dict[str, Any] = {group: nested.pop(group) for group in ("finetune", "perplexity") if group in nested}
    tasks = merge(plan.settings["tasks"], nested.pop("tasks", {}))
    if ATTENTION_LENGTH in changes:
        length = changes[ATTENTION_LENGTH]
        require(type(length) is int and length >= 2, ATTENTION_LENGTH, "should be a whole number from 2.")
        of_row = merge(of_row, {"perplexity": {"lengths": [length]}})

    study = plan.settings["studies"][plan.study]
    row_name = row_name or next((name for name, row in study["rows"].items() if row["run"] == run), run)
    row = merge(study["rows"].get(row_name, {"run": run}), of_row) | {"shown": True}
    changed = {
        "studies": {plan.study: study | {"rows": {row_name: row}}},
        "runs": {run: merge(plan.settings["runs"][run], nested)},
        "tasks": tasks,
    }
    try:
        profile = complete(Profile.model_validate(plan.settings | changed))
    except ValidationError as error:
        raise UserError(explain(error.errors(), Profile)) from None
    check_profile(profile)
    require(not (profile.runs[run].released and nested), run, "is released, so it has no model or pretrain to change.")
    return profile


def _can_affect(setting: str, perplexity: PerplexityColumn | None, plan: EvaluatePlan) -> bool:
    """Return whether a swept setting can affect the column. If not, the curve would be flat for no real reason."""
    group, _, name = setting.partition(".")
    if group == "perplexity" and plan.slices:
        (chosen,) = plan.slices.values()  # a point has only the sweep's column
        return name in ("clamp", "clamp_ratio", "same_length") and not (chosen.gap or chosen.position)
    if group == "perplexity":
        return perplexity is not None and name != ("lengths" if perplexity.at == "trained" else "length")
    if group == "finetune":
        tasks = [task for task in plan.tasks.values() if not task.prompted]
        return any(task.kind != "cloze" or name in ("transfer", "length") for task in tasks)
    return True


def _tasks_behind_column(profile: Profile, sweep: Sweep, key: str) -> list[str]:
    study = profile.studies[sweep.study]
    layout, tasks = layout_of(study), tasks_of(profile, study, study.tasks)
    one_of(sweep.column, comparable_columns(tasks, layout), f"{key}.column", "a column of the study")
    if sweep.paper_column:
        one_of(sweep.paper_column, layout.tables[layout.ablation].columns, f"{key}.paper_column", "one of the paper's")
    columns = with_parts_of_averages([column_of(sweep.column, tasks, layout)], layout)
    return [name for name, task in tasks.items() if columns & task.columns.keys()]


def _settings_used(stated: Profile, sweep: Sweep, runs: list[str], key: str) -> dict[str, Any]:
    """Return only the settings that the points are made from, so that an edit to any other reruns nothing."""
    study, tasks = stated.studies[sweep.study], _tasks_behind_column(stated, sweep, key)
    kept = {"paper", "table", "corpus", "tokenizer", "model", "pretrain", "finetune", "perplexity", "tuning"}
    rows = {name: row for name, row in study.rows.items() if row.run in runs and row.enabled}
    first_examples = {task: count for task, count in study.prompting.first.items() if task in tasks}
    of_study = study.model_dump(exclude_unset=True, include=kept) | {
        "tasks": tasks,
        "prompting": {"stride": study.prompting.stride, "first": first_examples},
        "rows": {name: row.model_dump(exclude_unset=True) for name, row in rows.items()},
    }
    if sweep.column in study.columns:
        of_study["columns"] = [sweep.column]
    if sweep.column in study.slices:
        of_study["slices"] = {sweep.column: study.slices[sweep.column].model_dump(exclude_unset=True, exclude={"runs"})}
    elif study.slices and not (of_study.get("columns") or has_papers_perplexity(study)):
        of_study.pop("perplexity", None)  # only the slices read it
    settings = stated.model_dump(include={"seeds", "pilot", "threads"}) | {
        "compute": {"precision": stated.compute.precision},
        "studies": {sweep.study: of_study},
        "runs": {name: stated.runs[name].model_dump(exclude_unset=True) for name in runs},
        "tasks": {name: task.model_dump(exclude_unset=True) for name, task in stated.tasks.items() if name in tasks},
    }
    text = json.dumps([settings, sweep.model_dump()])
    return settings | {"plugins": [entry for entry in stated.plugins if _is_named_in(text, entry)]}


def _is_named_in(settings_as_json: str, plugin: str) -> bool:
    """Records are looked up in the whole workspace, so only a plugin's other entries decide whether it is needed."""
    tables = read_plugins([plugin])
    names = [name for table, added in tables.items() if table not in RECORD_TABLES for name in added]
    return any(json.dumps(name) in settings_as_json for name in names)


def _grid_points(sweep: Sweep, runs: list[str], key: str) -> list[Changes]:
    grid = parse_grid(sweep.grid, f"{key}.grid")
    listed = [flatten(point) for point in sweep.points] or [{}]
    require(runs or all("run" in point for point in listed), f"{key}.run", "is missing; it names the run to change.")
    bases = [{"run": run} | point for point in listed for run in ([point["run"]] if "run" in point else runs)]
    if twice := sorted(grid.keys() & {name for base in bases for name in base}):
        raise UserError(f"{key}.grid has {twice[0]}, which `points` or `run` sets too. State it once.")
    count = len(bases) * math.prod(map(len, grid.values()))
    require(count <= MOST_POINTS, key, f"has {count:,} points, and at most {MOST_POINTS:,} are allowed. Use a `space`.")
    return [base | dict(zip(grid, values, strict=True)) for base in bases for values in product(*grid.values())]


def sweep_plan(profile_name: str, stated: Profile, name: str) -> Plan:
    """`stated` is the profile before its runs are made complete."""
    sweep, key = stated.sweeps[name], f"sweeps.{name}"
    if not (sweep.enabled and stated.studies[sweep.study].enabled):
        return Plan(enabled=False, profile=profile_name, study=sweep.study)
    runs: list[Any] = [sweep.run] if sweep.run else []
    if isinstance(sweep.run, list):
        runs = choices_of(sweep.run, f"{key}.run")
    is_search, is_grid = bool(sweep.space or sweep.trials), bool(sweep.grid or sweep.points)
    require(is_search != is_grid, key, "needs either a `grid` or `points`, or else a `space` and `trials`.")
    space = space_of(sweep.space, f"{key}.space")
    require(is_grid or (space and sweep.trials and len(runs) == 1), key, "needs a `space`, `trials` and one `run`.")
    grid = _grid_points(sweep, runs, key) if is_grid else []
    to_check = grid or [{"run": runs[0]} | end for end in extreme_settings(space)]
    enabled = [run_name for run_name, run in stated.runs.items() if run.study == sweep.study and run.enabled]
    for changes in to_check:
        one_of(str(changes["run"]), enabled, f"{key}.run", f"an enabled run of {sweep.study}")

    plan = SweepPlan(
        profile=profile_name,
        study=sweep.study,
        name=name,
        sweep=sweep,
        settings=_settings_used(stated, sweep, list(dict.fromkeys(changes["run"] for changes in to_check)), key),
        points=grid,
        space=space,
        study_rows={},
    )
    points = _checked_points(plan, to_check, key)
    code = sorted({(point.pretraining.code, point.evaluation.code) for point in points})
    files = sorted({(p.pretraining.fingerprint, p.evaluation.fingerprint, p.report.fingerprint) for p in points})
    return plan.model_copy(
        update={
            "study_rows": _study_rows(stated, plan, points) if grid else {},
            "code": digest(code_hash("stages.sweep", *scoring_modules()), code),
            "fingerprint": digest(files),
        }
    )


def _checked_points(plan: SweepPlan, to_check: list[Changes], key: str) -> list[Point]:
    points, seen = [], set()
    for changes in to_check:
        try:
            point = point_of(plan, changes)
        except UserError as error:
            raise UserError(f"{key}, at {describe(changes)}: {error}") from None
        if plan.points and (changes["run"], point.key) in seen:
            raise UserError(f"{key} has one point twice: {describe(changes)}.")
        seen.add((changes["run"], point.key))
        points.append(point)
    first = points[0].evaluation
    is_per_token = metric(column_metrics(first.tasks, points[0].report.layout)[points[0].column]).per_token
    has_own_tokenizer = any(own.tokenizer for point in points for own in point.report.own_data.values())
    is_comparable = not (is_per_token and has_own_tokenizer and len({p.evaluation.own_data for p in points}) > 1)
    require(is_comparable, f"{key}.column", "is per token, but its runs differ in tokenizer. Use `bits per byte`.")
    if any(chosen.position or chosen.gap for chosen in first.slices.values()):
        windows = {(point.pretraining.pretrain.length, point.pretraining.pretrain.reuse) for point in points}
        problem = "would have other tokens at each point, because the points differ in pretrain.length or reuse."
        require(len(windows) == 1, f"{key}.column", problem)
    return points


def _study_rows(stated: Profile, plan: SweepPlan, points: list[Point]) -> dict[int, str]:
    """Return, by a point's number, the label of the study's row that has the same settings."""
    study = stated.studies[plan.study]
    shown = {name: row for name, row in study.rows.items() if row.shown and row.enabled}
    settings = _settings_used(stated, plan.sweep, [row.run for row in shown.values()], f"sweeps.{plan.name}")
    with_all_rows = plan.model_copy(update={"settings": settings})
    labels: dict[str, str] = {}
    for name, row in shown.items():
        labels.setdefault(point_of(with_all_rows, {"run": row.run}, name).key, row.label or name)
    tuned = tuned_settings(study)  # a row does not keep the stated values of these
    return {
        number: labels[point.key]
        for number, point in enumerate(points)
        if point.key in labels and not tuned & plan.points[number].keys()
    }
