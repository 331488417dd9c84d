"""Add tuning to the plans of a run. Every run of a study gets the same search space and rules."""

from typing import Any

from pydantic import ValidationError

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import flatten
from pipeline.common.hashing import digest
from pipeline.config import registry
from pipeline.config.merge import row_finetune, row_scoring
from pipeline.config.params import explain
from pipeline.config.plans import Changes, EvaluatePlan, FinetuneTuningPlan, PretrainPlan, Space, TuningPlan
from pipeline.config.search_spaces import extreme_settings, space_of
from pipeline.config.settings import OptimiserConfig, Profile, Study
from pipeline.config.validation import check_batch
from pipeline.planning.code_hash import code_hash
from pipeline.planning.stage_plans import evaluate_plan, pretrain_plan, scoring_files

TUNING_SEEDS = [2001, 2002]  # no table or pilot has these. The first pretrains, and both fine-tune
PRUNING_POINTS = 4  # the snapshots at which a pretraining trial may be pruned
# Only settings that leave the model, and the tokens of pretraining, as they are
TUNABLE = {
    "pretrain": ["lr", "warmup", "weight_decay", "clip", "epsilon"],
    "finetune": ["lr", "warmup", "weight_decay", "clip", "epsilon", "batch", "epochs", "layer_decay", "head_dropout"],
}
DEFAULT_SPACES: dict[str, dict[str, Any]] = {
    "pretrain": {"lr": {"low": 1e-4, "high": 3e-2, "log": True}, "warmup": {"low": 0.01, "high": 0.5}},
    "finetune": {
        "lr": {"low": 1e-5, "high": 2e-2, "log": True},
        "batch": [16, 32, 64],
        "layer_decay": {"low": 0.5, "high": 1.0},
    },
}


def tuned_run_plans(profile_name: str, profile: Profile, name: str, scale: str) -> tuple[PretrainPlan, EvaluatePlan]:
    """Return the plans of an enabled run's two stages. `profile` is at the scale that `scale` names."""
    run = profile.runs[name]
    named = {"scale": scale, "is_smaller": scale in list(profile.studies[run.study].scales)[:-1]}
    pretraining = pretrain_plan(profile_name, profile, name).model_copy(update=named)
    evaluation = evaluate_plan(profile_name, profile, name).model_copy(update=named)
    study, key = profile.studies[run.study], f"studies.{run.study}.tuning"

    space = _space(study, "pretrain", key, [pretraining.pretrain])
    if study.tuning.relative_lr:
        factors = space.get("lr")
        require(isinstance(factors, list), f"{key}.relative_lr", "needs a list of factors as pretrain.space.lr.")
        assert isinstance(factors, list)
        space = space | {"lr": [float(f"{factor * run.pretrain.lr:.6g}") for factor in factors]}
    tuned_pretraining = pretraining
    if "pretrain" in evaluation.tuned:
        code = code_hash("pipeline.tuning.pretraining")
        tuning = TuningPlan(trials=study.tuning.pretrain.trials, space=space, code=code)
        tuned_pretraining = pretraining.model_copy(update={"tuning": tuning, "code": digest(pretraining.code, code)})

    tasks = _tuned_tasks(study, evaluation, key)
    space = _space(study, "finetune", key, [row.finetune for row in evaluation.rows.values()])
    if "finetune" in evaluation.tuned:
        code = code_hash("pipeline.tuning.finetuning", *registry.modules("METRICS").values()) + scoring_files()
        tuning = FinetuneTuningPlan(
            trials=study.tuning.finetune.trials,
            space=space,
            code=code,
            tasks=tasks,
            pretraining=trial_pretraining(pretraining),
        )
        evaluation = evaluation.model_copy(update={"tuning": tuning, "code": digest(evaluation.code, code)})
    return tuned_pretraining, evaluation


def trial_pretraining(plan: PretrainPlan) -> PretrainPlan:
    """Return the plan of the one model that a trial pretrains."""
    with_snapshots = plan.with_settings({"snapshots": min(PRUNING_POINTS, plan.pretrain.steps)})
    return with_snapshots.model_copy(update={"seeds": TUNING_SEEDS[:1], "tuning": None})


def _tuned_tasks(study: Study, plan: EvaluatePlan, key: str) -> list[str]:
    fine_tuned = [name for name, task in plan.tasks.items() if not task.prompted and task.kind != "cloze"]
    for name in study.tuning.tasks:
        if name not in study.optional_tasks:
            one_of(name, fine_tuned, f"{key}.tasks", "a task that the study fine-tunes")
    return [name for name in fine_tuned if name in study.tuning.tasks or not study.tuning.tasks]


def _space(study: Study, group: str, key: str, stated: list[OptimiserConfig]) -> Space:
    """Return a group's search space, once each of its ends is known to work with each of the `stated` settings."""
    search, key = getattr(study.tuning, group), f"{key}.{group}.space"
    space = space_of(search.space or DEFAULT_SPACES[group], key)
    for name in space:
        one_of(name, TUNABLE[group], f"A key of {key}", "a setting that can be tuned")
    if not search.trials:
        return space
    for settings in stated:
        for changes in extreme_settings(space):
            try:
                check_batch(type(settings).model_validate(settings.model_dump() | changes), key)
            except ValidationError as error:
                raise UserError(f"{key}: {explain(error.errors(), type(settings))}") from None
        if settings.accumulate > 1:
            problem = "must be a list, since `accumulate` has to divide each batch."
            require(isinstance(space.get("batch", []), list), f"{key}.batch", problem)
    return space


def tuned_settings(study: Study) -> set[str]:
    """Return the dotted keys that tuning chooses, such as pretrain.lr."""
    keys = set()
    for group, default_space in DEFAULT_SPACES.items():
        search = getattr(study.tuning, group)
        if search.trials:
            keys |= {f"{group}.{name}" for name in search.space or default_space}
    return keys


def check_rows_stay_distinct(profile: Profile, name: str) -> None:
    """Refuse to tune a setting that is the only difference between two rows."""
    study = profile.studies[name]
    tuned = tuned_settings(study)
    if not (study.enabled and tuned):
        return
    first_row_like: dict[str, tuple[str, Changes]] = {}
    for row_name, row in study.rows.items():
        of_row = {
            "finetune": row_finetune(profile, row).model_dump(),
            "perplexity": row_scoring(study, row).model_dump(),
        }
        settings = flatten(profile.runs[row.run].model_dump() | of_row)
        untuned = digest({key: value for key, value in settings.items() if key not in tuned})
        other_name, other_settings = first_row_like.setdefault(untuned, (row_name, settings))
        if differing := sorted(key for key in tuned if settings[key] != other_settings[key]):
            raise UserError(
                f"studies.{name}.tuning would erase the difference between the rows {other_name} and {row_name}. "
                f"Take {', '.join(differing)} out of its space."
            )
