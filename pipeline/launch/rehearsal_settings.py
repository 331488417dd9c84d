"""What a rehearsal changes in a profile's settings, and in the settings of each job."""

from dataclasses import replace
from typing import Any

from pipeline.config.profiles import stated_profile
from pipeline.config.settings import FinetuneConfig, Params, PretrainConfig, SpeedConfig
from pipeline.jobs.store import Job

PROFILE = "rehearsal"  # the profile that a rehearsal's folders and jobs are named after
STEPS = 2
TUNING_TRIALS = 1
SWEEP_TRIALS = 3
BROUGHT_BY_A_RELEASED_MODEL = {"model", "pretrain", "corpus", "tokenizer", "match_parameters"}


def rehearsal_params(params: Params) -> dict[str, Any]:
    """Return the content of a params.yaml that has the chosen profile's work, with one seed and few trials."""
    stated = stated_profile(params)
    settings = stated.model_dump(mode="json", exclude_unset=True)
    for name, study in stated.studies.items():
        for group in ("pretrain", "finetune"):
            if getattr(study.tuning, group).trials:
                settings["studies"][name]["tuning"][group]["trials"] = TUNING_TRIALS
    for name, run in stated.runs.items():
        if run.released:  # A packaged profile may release a run that states a shape, but params.yaml may not.
            kept = run.model_dump(mode="json", exclude_unset=True, exclude=BROUGHT_BY_A_RELEASED_MODEL)
            settings["runs"][name] = kept | {"model": run.model.model_dump(exclude_unset=True, include={"family"})}
    for name, sweep in stated.sweeps.items():
        settings["sweeps"][name] |= {"trials": min(sweep.trials, SWEEP_TRIALS), "grid": _ends_of(sweep.grid)}
    # In format 1, no claim or profile of the package is laid over the file, and these settings have them already.
    return settings | {"seeds": 1, "format": 1, "profile": PROFILE, "profiles": {PROFILE: {}}}


def _ends_of(grid: Any) -> Any:
    """Return a nested grid with only the lowest and the highest of each list of numbers. Other lists stay whole."""
    if isinstance(grid, dict):
        return {name: _ends_of(values) for name, values in grid.items()}
    if isinstance(grid, list) and grid and all(type(value) in (int, float) for value in grid):
        return sorted({min(grid), max(grid)})
    return grid


def shortened(job: Job) -> Job:
    """Return the job with at most two training steps, and with its shapes and its key as they are.

    This is done to jobs and not to params.yaml, where rows, scales and points may differ in their steps alone.
    """
    return replace(job, arguments={name: _shortened(value) for name, value in job.arguments.items()})


def _shortened(argument: Any) -> Any:
    if isinstance(argument, PretrainConfig):
        return argument.model_copy(update={"steps": min(argument.steps, STEPS), "snapshots": 1, "valid_batches": 1})
    if isinstance(argument, FinetuneConfig):
        most = STEPS * argument.batch
        limits = {name: min(getattr(argument, name) or most, most) for name in ("examples", "windows")}
        return argument.model_copy(update={"epochs": 1, **limits})
    if isinstance(argument, SpeedConfig):
        return argument.model_copy(update={"repeats": 1})
    return argument
