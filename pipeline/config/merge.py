"""Merge order: defaults, study, the profile's changes to it, run, the profile's changes to that, row."""

from typing import Any, TypeVar

from pydantic import BaseModel

from pipeline.config.settings import Finetune, Params, Profile, Row, Run, Scoring, Study

Group = TypeVar("Group", bound=BaseModel)


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key; anything else, lists included, is replaced."""
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        merged[key] = merge(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return merged


def overlay(kind: type[Group], *layers: BaseModel) -> Group:
    """A `kind` of the values that the layers state themselves; later layers win."""
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, layer.model_dump(exclude_unset=True, include=set(kind.model_fields)))
    return kind.model_validate(merged)


def apply_profile(params: Params) -> Profile:
    return complete(overlay(Profile, params, params.profiles[params.profile]))


def complete(profile: Profile) -> Profile:
    """With every run complete, and without disabled rows and claims."""
    runs = {}
    for name, run in profile.runs.items():
        study = profile.studies[run.study]
        enabled = study.enabled and run.enabled
        runs[name] = _with_context(overlay(Run, study, run)).model_copy(update={"enabled": enabled})
    studies = {name: _enabled_parts(study) for name, study in profile.studies.items()}
    return profile.model_copy(update={"runs": runs, "studies": studies})


def _with_context(run: Run) -> Run:
    """Unless stated, these families' learned tables have a row for each position that training reaches."""
    if run.model.family not in ("txl", "bert") or "context" in run.model.model_fields_set:
        return run
    model = run.model.model_copy(update={"context": run.trained_length})
    return run.model_copy(update={"model": model})


def _enabled_parts(study: Study) -> Study:
    rows = {name: row for name, row in study.rows.items() if row.enabled}
    claims = {name: claim for name, claim in study.claims.items() if claim.enabled}
    return study.model_copy(update={"rows": rows, "claims": claims})


def row_finetune(profile: Profile, row: Row) -> Finetune:
    return overlay(Finetune, profile.runs[row.run].finetune, row.finetune)


def row_scoring(study: Study, row: Row) -> Scoring:
    return overlay(Scoring, study.perplexity, row.perplexity)
