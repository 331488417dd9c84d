"""Merge the levels of a profile's settings.

Later levels win, in this order: the defaults, the study, its scale, the run, the scale's changes to that run, and the
row. A profile's changes are already part of each level.
"""

from pipeline.config import registry
from pipeline.config.layers import overlay
from pipeline.config.papers import BITS_PER_BYTE, HELD_OUT_COLUMNS, paper_folders
from pipeline.config.runs import complete_run
from pipeline.config.settings import Claim, FinetuneConfig, Profile, Row, Run, ScoringConfig, Slice, Study, Training


def at_scale(stated: Profile, study_name: str, scale_name: str) -> Profile:
    """Return the stated profile with one of a study's scales applied to that study and its runs."""
    study = stated.studies[study_name]
    scale = study.scales[scale_name]
    runs = dict(stated.runs)
    for name in scale.runs.keys() & runs.keys():
        runs[name] = runs[name].model_copy(update=dict(overlay(Training, runs[name], scale.runs[name])))
    scaled = study.model_copy(update=dict(overlay(Training, study, scale)))
    return stated.model_copy(update={"studies": stated.studies | {study_name: scaled}, "runs": runs})


def at_largest_scales(stated: Profile) -> Profile:
    for name, study in stated.studies.items():
        if study.scales:
            stated = at_scale(stated, name, list(study.scales)[-1])
    return stated


def complete(profile: Profile) -> Profile:
    """Return the profile with each study's settings merged into its runs, and without the parts that are disabled."""
    runs = {name: complete_run(profile.studies[run.study], run, name) for name, run in profile.runs.items()}
    studies = {
        name: _compared_in_bytes(_without_disabled_parts(study), runs) for name, study in profile.studies.items()
    }
    return profile.model_copy(update={"runs": runs, "studies": studies})


def _without_disabled_parts(study: Study) -> Study:
    rows = {name: row for name, row in study.rows.items() if row.enabled}
    claims = {name: claim for name, claim in study.claims.items() if claim.enabled}
    slices = {name: chosen for name, chosen in study.slices.items() if chosen.enabled}
    return study.model_copy(update={"rows": rows, "claims": claims, "slices": slices})


def _compared_in_bytes(study: Study, runs: dict[str, Run]) -> Study:
    """If rows differ in tokenizer or training text, add bits per byte, and judge their claims per token in that."""
    of_rows = {name: runs[row.run] for name, row in study.rows.items() if row.run in runs}
    data = {
        name: (run.has_own_corpus and run.corpus.model_dump(), run.has_own_tokenizer and run.tokenizer.model_dump())
        for name, run in of_rows.items()
    }
    families = registry.records("FAMILIES")
    all_causal = all(run.model.family in families and families[run.model.family].causal for run in of_rows.values())
    if not any(map(any, data.values())) or not all_causal or study.paper not in paper_folders():
        return study
    perplexities = HELD_OUT_COLUMNS | paper_folders()[study.paper].layout.perplexities
    per_token = [name for name, column in perplexities.items() if column.unit == "token" and column.at == "trained"]

    def in_bytes(claim: Claim) -> Claim:
        is_plain = not (claim.worse_column or claim.minus or claim.margin)
        if claim.column in per_token and is_plain and data.get(claim.better) != data.get(claim.worse):
            return claim.model_copy(update={"column": BITS_PER_BYTE})
        return claim

    columns = list(dict.fromkeys([*study.columns, BITS_PER_BYTE]))
    claims = {name: in_bytes(claim) for name, claim in study.claims.items()}
    return study.model_copy(update={"columns": columns, "claims": claims})


def runs_of(profile: Profile, study: str) -> dict[str, Run]:
    """Return the enabled runs of a study."""
    return {name: run for name, run in profile.runs.items() if run.study == study and run.enabled}


def _has_slice(name: str, run: Run, chosen: Slice) -> bool:
    """A slice reads a model as it was trained, which is not known of a released one."""
    return name in chosen.runs if chosen.runs else not run.released


def runs_of_slice(profile: Profile, study: str, chosen: Slice) -> dict[str, Run]:
    """Return the enabled runs that are scored on a slice."""
    return {name: run for name, run in runs_of(profile, study).items() if _has_slice(name, run, chosen)}


def slices_of_run(profile: Profile, name: str) -> dict[str, Slice]:
    """Return the slices that a run is scored on. They no longer name any runs, since that changes no score."""
    run = profile.runs[name]
    slices = profile.studies[run.study].slices.items()
    return {key: chosen.model_copy(update={"runs": []}) for key, chosen in slices if _has_slice(name, run, chosen)}


def row_finetune(profile: Profile, row: Row) -> FinetuneConfig:
    """Return a row's fine-tuning settings: those of its run, with the row's changes."""
    return overlay(FinetuneConfig, profile.runs[row.run].finetune, row.finetune)


def row_scoring(study: Study, row: Row) -> ScoringConfig:
    """Return a row's perplexity settings: those of its study, with the row's changes."""
    return overlay(ScoringConfig, study.perplexity, row.perplexity)
