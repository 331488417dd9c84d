"""The plans of the packaged profiles, each with all the studies that it can run."""

from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.config.optional_studies import optional_studies
from pipeline.config.params import load_params, parse
from pipeline.config.profiles import packaged_profile_names
from pipeline.planning.planner import PARAMS, make_plans
from tests.helpers import ROOT, save_params

PROFILES = packaged_profile_names()


@cache
def packaged(profile):
    """Return the settings that `lm-ablate profile` would leave, and their plans. That command is slower."""
    params = parse(ROOT / PARAMS) | {"profile": profile}
    for name, paper in optional_studies(profile).items():
        optional = paper.optional.model_dump(mode="json", exclude_unset=True)
        params["studies"][name] = optional["studies"][name]
        params["runs"] |= {key: run for key, run in optional["runs"].items() if run["study"] == name}
    with TemporaryDirectory() as folder, chdir(folder):
        save_params(Path(), params)
        return load_params(PARAMS), make_plans()


def plans_of(planned, kind):
    return [plan for plan in planned.graph.plans.values() if isinstance(plan, kind)]
