"""Check a study's scales, and plan each of its runs at all of them."""

from itertools import pairwise
from typing import Any

from pipeline.common.errors import UserError, one_of, require
from pipeline.common.files import flatten
from pipeline.common.hashing import digest
from pipeline.config.merge import runs_of
from pipeline.config.plans import Plan
from pipeline.config.settings import Profile, Run, Training
from pipeline.planning.flops import rough_token_flops
from pipeline.planning.tuning import tuned_run_plans

GROUPS = set(Training.model_fields)


def check_scales(stated: Profile, study: str, by_scale: dict[str, Profile]) -> None:
    """`stated` has only this study and its runs."""
    key, runs = f"studies.{study}.scales", runs_of(stated, study)
    require(len(by_scale) > 1, key, "has one scale. Add another, or move its settings into the study.")
    for scale_name, scale in stated.studies[study].scales.items():
        for name in scale.runs:
            one_of(name, stated.runs, f"A key of {key}.{scale_name}.runs", "a run of this study")
        of_study, of_scale = flatten(stated.studies[study].model_dump(include=GROUPS)), _stated(scale)
        scaled = {setting for setting, value in of_scale.items() if value != of_study.get(setting)}
        for name, run in runs.items():
            # Otherwise a run that is deeper than the study could become the shallower one at a larger scale.
            restated = _stated(scale.runs.get(name, Training()))
            if unclear := sorted((scaled & _stated(run).keys()) - restated.keys()):
                raise UserError(
                    f"runs.{name} and {key}.{scale_name} both change {unclear[0]}. "
                    f"Give the run's value at that scale under {key}.{scale_name}.runs.{name}."
                )
    for (smaller, before), (larger, after) in pairwise(by_scale.items()):
        for name in (name for name, run in runs.items() if not run.released):
            require(
                _settings(before.runs[name]) != _settings(after.runs[name]),
                f"runs.{name}",
                f"is the same at the scales {smaller} and {larger}. Change one of them.",
            )
            require(
                _rough_flops(before.runs[name]) <= _rough_flops(after.runs[name]),
                key,
                f"must be listed smallest first, but {name} is larger at {smaller} than at {larger}.",
            )


def _stated(settings: Training) -> dict[str, Any]:
    return flatten(settings.model_dump(exclude_unset=True, include=GROUPS))


def _settings(run: Run) -> str:
    """A matched width is left out, since it follows from the other settings."""
    return digest(run.model_dump(exclude={"model": {"inner"}} if run.match_parameters else None))


def _rough_flops(run: Run) -> int:
    config = run.pretrain
    return config.steps * config.batch * config.length * rough_token_flops(run.model, config.length, vocabulary=2048)


def scaled_run_plans(profile_name: str, by_scale: dict[str, Profile], name: str) -> dict[str, Plan]:
    """Return the plans of a run's two stages. Each is that of the largest scale, and holds those of the smaller."""
    run = next(iter(by_scale.values())).runs[name]
    if not run.enabled:
        disabled = Plan(enabled=False, profile=profile_name, study=run.study, run=name)
        return {f"pretrain@{name}": disabled, f"evaluate@{name}": disabled}
    pairs = [tuned_run_plans(profile_name, profile, name, scale) for scale, profile in by_scale.items()]
    plans: dict[str, Plan] = {}
    for kind, (*smaller, largest) in zip(("pretrain", "evaluate"), zip(*pairs, strict=True), strict=True):
        other_code = sorted({plan.code for plan in smaller} - {largest.code})
        code = digest(largest.code, other_code) if other_code else largest.code
        plans[f"{kind}@{name}"] = largest.model_copy(update={"smaller": smaller, "code": code})
    return plans
