"""Lay the papers' claims, params.yaml and the chosen profile over one another.

From the bottom up, the layers are: the papers' claims, params.yaml, the packaged profile, and the profile of that
name in params.yaml. A file in format 1 holds its own claims, and a profile in it replaces the packaged one whole.
"""

from typing import Any, NamedTuple

from pipeline.config.layers import merge, overlay
from pipeline.config.papers import PACKAGED, PaperFolder, Profiles, paper_folders, read
from pipeline.config.settings import Params, Profile, Study

RELEASED_PROFILE = "released"  # the papers' own models, whose tables every summary shows


class Layer(NamedTuple):
    source: str  # in words, for `lm-ablate plan --settings`
    settings: Profile


def profile_names(params: Params) -> list[str]:
    return list(dict.fromkeys([*packaged_profile_names(), *params.profiles]))


def packaged_profile_names() -> list[str]:
    of_papers = [name for folder in paper_folders().values() for name in folder.profiles]
    return list(dict.fromkeys([*_shared_profiles(), *of_papers]))


def _shared_profiles() -> dict[str, Profile]:
    return read(PACKAGED / "profiles.yaml", Profiles).root


def uses_packaged_profile(params: Params) -> bool:
    return params.format > 1 or params.profile not in params.profiles


def packaged_profile(name: str) -> dict[str, Any]:
    """Return all that the packaged profile states, also for studies that params.yaml does not have."""
    parts = [_shared_profiles(), *(folder.profiles for folder in paper_folders().values())]
    return overlay(Profile, *(part[name] for part in parts if name in part)).model_dump(exclude_unset=True)


def layers(params: Params) -> list[Layer]:
    claims = _claims_of_papers(params)
    stack = [Layer("the paper's claims", claims), Layer("params.yaml", params)]
    if uses_packaged_profile(params):
        below = overlay(Profile, claims, params)
        stack.append(Layer(f"the packaged profile {params.profile}", _packaged_changes(below, params.profile)))
    if params.profile in params.profiles:
        stack.append(Layer(f"params.yaml, profiles.{params.profile}", params.profiles[params.profile]))
    return stack


def stated_profile(params: Params) -> Profile:
    """Return the merged layers. Each run is still only its difference from its study."""
    stack = layers(params)
    merged = overlay(Profile, *(layer.settings for layer in stack))
    packaged = stack[0].settings
    if uses_packaged_profile(params):  # it may bring more claims
        packaged = overlay(Profile, packaged, stack[2].settings)
    studies = {}
    for name in params.studies:  # in the order of the file
        of_paper = packaged.studies.get(name, Study())
        studies[name] = _without_claims_on_missing_rows(merged.studies[name], of_paper)
    return merged.model_copy(update={"studies": studies})


def _claims_of_papers(params: Params) -> Profile:
    studies = {}
    if params.format > 1:
        folders = paper_folders()
        for name, study in params.studies.items():
            if study.paper in folders and name in folders[study.paper].claims:
                studies[name] = Study(claims=folders[study.paper].claims[name])
    return Profile(studies=studies)


def _without_claims_on_missing_rows(study: Study, of_paper: Study) -> Study:
    """Drop the paper's claims about a row that the user has removed or disabled."""
    enabled_rows = {name for name, row in study.rows.items() if row.enabled}
    claims = dict(study.claims)
    for name, original in of_paper.claims.items():
        if original.rows == claims[name].rows and not original.rows <= enabled_rows:
            del claims[name]
    return study.model_copy(update={"claims": claims})


def _packaged_changes(below: Profile, profile_name: str) -> Profile:
    changes = _shared_profiles().get(profile_name, Profile()).model_dump(exclude_unset=True)
    for folder in paper_folders().values():
        changes = merge(changes, _changes_of_paper(below, folder, profile_name))
    return Profile.model_validate(changes)


def _changes_of_paper(below: Profile, folder: PaperFolder, profile_name: str) -> dict[str, Any]:
    """Return a paper's changes to those of its studies, runs, sweeps, rows and claims that params.yaml has."""
    profile = folder.profiles.get(profile_name, Profile())
    present = {name for name, study in below.studies.items() if study.paper == folder.layout.name}
    changes: dict[str, Any] = {"studies": {}, "runs": {}, "sweeps": {}}
    for name in present & profile.studies.keys():
        changed, original = profile.studies[name], below.studies[name]
        rows = {key: row for key, row in changed.rows.items() if key in original.rows}
        claims = {
            key: claim
            for key, claim in changed.claims.items()
            if key in original.claims or claim.rows <= original.rows.keys()
        }
        kept = changed.model_copy(update={"rows": rows, "claims": claims})
        changes["studies"][name] = kept.model_dump(exclude_unset=True)
    for name, run in profile.runs.items():
        if name in below.runs and below.runs[name].study in present:
            changes["runs"][name] = run.model_dump(exclude_unset=True)
    for name, sweep in profile.sweeps.items():
        if name in below.sweeps and {below.sweeps[name].study, sweep.study or below.sweeps[name].study} <= present:
            changes["sweeps"][name] = sweep.model_dump(exclude_unset=True)
    return changes
