"""From params.yaml to one plan for each stage."""

from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import write_json
from pipeline.config.checks import check_names, check_profile
from pipeline.config.folders import building, plan_folder
from pipeline.config.merge import apply_profile, overlay
from pipeline.config.params import load_params
from pipeline.config.plans import SummaryPlan
from pipeline.config.settings import Frozen, Params, Profile
from pipeline.config.stage_plans import run_plans, study_plans
from pipeline.config.sweeps import sweep_plan
from pipeline.config.tuning import check_differences, tune_plans


def resolve(path: Path) -> tuple[str, Profile]:
    """The chosen profile's name and its checked settings."""
    return _checked(load_params(path), path)


def _checked(params: Params, path: Path) -> tuple[str, Profile]:
    try:
        check_names(params)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    profile = apply_profile(params)
    try:
        check_profile(profile)
    except UserError as error:
        raise UserError(f"{path}, under profile {params.profile}: {error}") from None
    return params.profile, profile


def make_plans(path: Path) -> tuple[str, dict[str, Frozen]]:
    """The profile's name, and the plans by the stems of their files."""
    name, profile = _checked(params := load_params(path), path)
    files: dict[str, Frozen] = {"compute": profile.compute}
    stated = overlay(Profile, params, params.profiles[name])
    try:
        for study in profile.studies:
            files |= study_plans(name, profile, study)
        for run in profile.runs:
            files |= run_plans(name, profile, run) | tune_plans(name, profile, run)
        for study in profile.studies:
            check_differences(profile, study)
        for sweep in profile.sweeps:
            files[f"{sweep}.sweep"] = sweep_plan(name, stated, sweep)
    except UserError as error:
        raise UserError(f"{path}, under profile {name}: {error}") from None
    studies = {key: study.enabled for key, study in profile.studies.items()}
    sweeps = {key: sweep.enabled and studies[sweep.study] for key, sweep in profile.sweeps.items()}
    return name, files | {"summary": SummaryPlan(profile=name, studies=studies, sweeps=sweeps)}


def write_plans(path: Path) -> Path:
    name, files = make_plans(path)
    with building(plan_folder(name)) as folder:
        for stem, plan in files.items():
            write_json(folder / f"{stem}.json", plan.model_dump())
    return plan_folder(name)
