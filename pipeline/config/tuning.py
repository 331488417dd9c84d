"""The plans of `tune` and `tune-tasks`: one space and one number of trials for every run of a study."""

from typing import Any

from pydantic import ValidationError

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import flatten
from pipeline.common.hashing import digest
from pipeline.config.check_runs import check_batch
from pipeline.config.code import code_hash
from pipeline.config.merge import row_finetune, row_scoring
from pipeline.config.params import explain
from pipeline.config.plans import Changes, EvaluatePlan, Plan, PretrainPlan, RowPlan, Space, TunePlan, TuneTasksPlan
from pipeline.config.settings import Optimisation, Profile, Search, Study, ZeroShot
from pipeline.config.spaces import ends_of, space_of
from pipeline.config.stage_plans import run_plans

SEEDS = [2001, 2002]  # neither reported nor a pilot's. The first pretrains, and both fine-tune
SNAPSHOTS = 4  # the points at which a pretraining trial may be pruned
# Only what leaves the model, and the tokens of pretraining, as they are.
TUNABLE = {
    "pretrain": ["lr", "warmup", "weight_decay", "clip", "epsilon"],
    "finetune": ["lr", "warmup", "weight_decay", "clip", "epsilon", "batch", "epochs", "layer_decay", "head_dropout"],
}
SPACES: dict[str, dict[str, Any]] = {
    "pretrain": {"lr": {"low": 1e-4, "high": 3e-2, "log": True}, "warmup": {"low": 0.01, "high": 0.5}},
    "finetune": {
        "lr": {"low": 1e-5, "high": 2e-2, "log": True},
        "batch": [16, 32, 64],
        "layer_decay": {"low": 0.5, "high": 1.0},
    },
}


def _space(search: Search, group: str, key: str, stated: list[Optimisation]) -> Space:
    space = space_of(search.space or SPACES[group], key := f"{key}.tuning.{group}.space")
    for name in space:
        one_of(name, TUNABLE[group], f"A key of {key}", "a setting that can be tuned")
    for settings in stated if search.trials else []:
        for changes in ends_of(space):
            try:
                check_batch(type(settings).model_validate(settings.model_dump() | changes), key)
            except ValidationError as error:
                raise UserError(f"{key}: {explain(error.errors(), type(settings))}") from None
        whole = settings.accumulate == 1 or isinstance(space.get("batch", []), list)
        require(whole, f"{key}.batch", "must be a list, since `accumulate` has to divide each batch.")
    return space


def tuned_settings(study: Study) -> set[str]:
    """Such as pretrain.lr."""
    searches = {group: search for group in SPACES if (search := getattr(study.tuning, group)).trials}
    return {f"{group}.{name}" for group, search in searches.items() for name in search.space or SPACES[group]}


def check_differences(profile: Profile, name: str) -> None:
    """Two rows that differ only in what is tuned would become one."""
    study = profile.studies[name]
    seen: dict[str, tuple[str, Changes]] = {}
    tuned = tuned_settings(study) if study.enabled else set()
    for key, row in study.rows.items() if tuned else []:
        own = {"finetune": row_finetune(profile, row).model_dump(), "perplexity": row_scoring(study, row).model_dump()}
        stated = flatten(profile.runs[row.run].model_dump() | own)
        first, theirs = seen.setdefault(digest({k: v for k, v in stated.items() if k not in tuned}), (key, stated))
        differing = ", ".join(sorted(setting for setting in tuned if stated[setting] != theirs[setting]))
        problem = f"would erase the difference between the rows {first} and {key}. Take {differing} out of its space."
        require(not differing, f"studies.{name}.tuning", problem)


def tune_plans(profile_name: str, profile: Profile, name: str) -> dict[str, Plan]:
    own = run_plans(profile_name, profile, name)
    pretraining, evaluation = own[f"{name}.pretrain"], own[f"{name}.evaluate"]
    common = pretraining.model_dump(include={"profile", "study", "run"})
    plans: dict[str, Plan] = {f"{name}.{stage}": Plan(enabled=False, **common) for stage in ("tune", "tune-tasks")}
    if not (isinstance(pretraining, PretrainPlan) and isinstance(evaluation, EvaluatePlan)):
        return plans
    tuning, key = profile.studies[pretraining.study].tuning, f"studies.{pretraining.study}"
    config = pretraining.pretrain.model_copy(update={"snapshots": min(SNAPSHOTS, pretraining.pretrain.steps)})
    pretraining = pretraining.model_copy(update={"seeds": SEEDS[:1], "pretrain": config})

    space = _space(tuning.pretrain, "pretrain", key, [config])
    plans[f"{name}.tune"] = TunePlan(
        **common,
        code=code_hash("pipeline.tuning.pretraining") * pretraining.tuned,
        trials=tuning.pretrain.trials * pretraining.tuned,
        space=space,
        pretraining=pretraining.model_copy(update={"tuned": False}),
    )

    tasks = {key: task for key, task in evaluation.tasks.items() if not task.prompted and task.kind != "cloze"}
    for task in set(tuning.tasks) - set(profile.studies[pretraining.study].optional_tasks):
        one_of(task, tasks, f"{key}.tuning.tasks", "a task that the study fine-tunes")
    tasks = {key: task for key, task in tasks.items() if key in (tuning.tasks or tasks)}
    rows = {
        key: RowPlan(finetune=row.finetune, tasks=[task for task in row.tasks if task in tasks])
        for key, row in evaluation.rows.items()
    }
    space = _space(tuning.finetune, "finetune", key, [row.finetune for row in rows.values()])
    changes = {"rows": rows, "tasks": tasks, "zero_shot": ZeroShot(), "seeds": SEEDS, "tuned": []}
    plans[f"{name}.tune-tasks"] = TuneTasksPlan(
        **common,
        code=code_hash("pipeline.tuning.finetuning") * bool(tuning.finetune.trials),
        trials=tuning.finetune.trials,
        space=space,
        pretraining=pretraining,
        evaluation=evaluation.model_copy(update=changes),
    )
    return plans
