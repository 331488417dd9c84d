"""From params.yaml to a plan for each stage."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.common.errors import UserError
from pipeline.common.files import write_json
from pipeline.config.folders import atomic_folder, plan_folder
from pipeline.config.merge import at_largest_scales, at_scale, complete
from pipeline.config.optional_studies import under_profile
from pipeline.config.params import load_params
from pipeline.config.plans import Plan, SummaryPlan
from pipeline.config.profiles import stated_profile
from pipeline.config.settings import Params, Profile
from pipeline.planning.basis import add_bases
from pipeline.planning.code_hash import code_hash
from pipeline.planning.graph import Graph, plan_file
from pipeline.planning.matching import with_matched_widths, with_widths_of
from pipeline.planning.scales import check_scales, scaled_run_plans
from pipeline.planning.stage_plans import study_plans
from pipeline.planning.sweeps import sweep_plan
from pipeline.planning.tuning import check_rows_stay_distinct
from pipeline.planning.validation import check_names, check_profile

PARAMS = Path("params.yaml")


@dataclass(frozen=True)
class Planned:
    name: str  # of the profile
    profile: Profile
    graph: Graph


@contextmanager
def _errors_in(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def resolve(path: Path = PARAMS) -> tuple[str, Profile]:
    """Return the chosen profile's name and its checked settings."""
    params = load_params(path)
    return params.profile, _checked(params, path)


def _checked(params: Params, path: Path) -> Profile:
    """Return the complete profile, with each study at its largest scale."""
    with _errors_in(str(path)):
        check_names(params)
    with _errors_in(f"{path}, under profile {params.profile}"):
        return _completed(at_largest_scales(stated_profile(params)))


def _completed(stated: Profile) -> Profile:
    profile = complete(stated)
    check_profile(profile)
    return with_matched_widths(profile)


def _profiles_by_scale(stated: Profile, largest: Profile, study: str) -> dict[str, Profile]:
    """Return the complete profile at each of a study's scales. A study with no scales has one, named ""."""
    if not (largest.studies[study].scales and largest.studies[study].enabled):
        return {"": largest}
    runs = {name: run for name, run in stated.runs.items() if run.study == study}
    alone = stated.model_copy(update={"studies": {study: stated.studies[study]}, "runs": runs})
    *smaller, last = stated.studies[study].scales
    profiles = {}
    for scale in smaller:
        with _errors_in(f"at studies.{study}.scales.{scale}"):
            profiles[scale] = _completed(at_scale(alone, study, scale))
    profiles[last] = largest
    check_scales(alone, study, profiles)
    return profiles


def make_plans(path: Path = PARAMS, profile: str = "", present_tasks: Collection[str] = ()) -> Planned:
    """Plan under `profile`, or else under the chosen one. The optional `present_tasks` count as having their files."""
    params = load_params(path)
    return _plan(under_profile(params, profile or params.profile), path, present_tasks)


def study_graph(profile_name: str, study: str) -> Graph:
    """Return the stages of one study under any profile. A fault in another study does not matter to them."""
    params = under_profile(load_params(PARAMS), profile_name)
    runs = {name for name, run in params.runs.items() if run.study == study}
    sweeps = {name for name, sweep in params.sweeps.items() if sweep.study == study}

    def of_the_study(layer: Profile) -> dict[str, Any]:
        return {
            "studies": {name: value for name, value in layer.studies.items() if name == study},
            "runs": {name: value for name, value in layer.runs.items() if name in runs},
            "sweeps": {name: value for name, value in layer.sweeps.items() if name in sweeps},
        }

    profiles = {name: layer.model_copy(update=of_the_study(layer)) for name, layer in params.profiles.items()}
    params = params.model_copy(update=of_the_study(params) | {"profiles": profiles})
    return _plan(params, PARAMS).graph


def _with_present_tasks(profile: Profile, present: Collection[str]) -> Profile:
    studies = {}
    for name, study in profile.studies.items():
        tasks = study.tasks + [task for task in study.optional_tasks if task in present]
        optional = [task for task in study.optional_tasks if task not in present]
        studies[name] = study.model_copy(update={"tasks": tasks, "optional_tasks": optional})
    return profile.model_copy(update={"studies": studies})


def _with_columns_of(completed: Profile, stated: Profile) -> Profile:
    """Return the stated profile with the columns that completing it has added."""
    studies = {
        name: study.model_copy(update={"columns": completed.studies[name].columns})
        for name, study in stated.studies.items()
    }
    return stated.model_copy(update={"studies": studies})


def _plan(params: Params, path: Path, present_tasks: Collection[str] = ()) -> Planned:
    name, profile, stated = params.profile, _checked(params, path), stated_profile(params)
    plans: dict[str, Plan] = {}
    with _errors_in(f"{path}, under profile {name}"):
        scaled = {study: _profiles_by_scale(stated, profile, study) for study in profile.studies}
        if present_tasks:
            profile = _with_present_tasks(profile, present_tasks)
            for profiles in scaled.values():
                profiles |= {
                    scale: _with_present_tasks(of_scale, present_tasks) for scale, of_scale in profiles.items()
                }
        for study in profile.studies:
            plans |= study_plans(name, profile, study)
        for run, settings in profile.runs.items():
            plans |= scaled_run_plans(name, scaled[settings.study], run)
        for study in profile.studies:
            check_rows_stay_distinct(profile, study)
        for_sweeps = _with_columns_of(profile, with_widths_of(profile, at_largest_scales(stated)))
        for sweep in profile.sweeps:
            plans[f"sweep@{sweep}"] = sweep_plan(name, for_sweeps, sweep)
    return Planned(name, profile, add_bases(profile, Graph(plans)))


def summary_plan(planned: Planned) -> SummaryPlan:
    studies = {name: study.enabled for name, study in planned.profile.studies.items()}
    sweeps = {name: planned.graph.plans[f"sweep@{name}"].enabled for name in planned.profile.sweeps}
    code = code_hash("pipeline.reporting.summary.write")
    return SummaryPlan(profile=planned.name, studies=studies, sweeps=sweeps, code=code)


def write_plans(path: Path = PARAMS, profile: str = "") -> Planned:
    planned = make_plans(path, profile)
    with atomic_folder(plan_folder(planned.name)) as folder:
        for stage, plan in planned.graph.plans.items():
            write_json(folder / plan_file(planned.name, stage).name, plan.model_dump())
        write_json(folder / "summary.json", summary_plan(planned).model_dump())
        # No stage depends on this one, since it says only how to work.
        write_json(folder / "compute.json", planned.profile.compute.model_dump())
    return planned
