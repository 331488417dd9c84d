"""`lm-ablate plan --settings RUN`: a run's resolved settings, and where each value comes from."""

from typing import Any, NamedTuple

from tabulate import tabulate

from pipeline.common.errors import one_of
from pipeline.common.files import flatten
from pipeline.config import registry
from pipeline.config.params import load_params
from pipeline.config.parts import activation_of, positions_of
from pipeline.config.profiles import layers
from pipeline.config.settings import ModelConfig, Profile, Run, Scale, Study, Training
from pipeline.planning.planner import PARAMS, resolve

TOP_LEVEL = {"seeds", "pilot", "threads"}
OF_STUDY = {"corpus", "tokenizer"}
OF_RUN = {"enabled", "released", "fresh_seeds", "match_parameters", "model", "pretrain", "finetune"}


class Setting(NamedTuple):
    value: Any
    source: str


def settings_of_run(name: str) -> dict[str, Setting]:
    """Return each setting by its dotted key. What a row changes for itself comes last, under `rows`."""
    _, profile = resolve()
    one_of(name, profile.runs, "--settings", "a run")
    run, stack = profile.runs[name], layers(load_params(PARAMS))
    study = profile.studies[run.study]
    rows = [row_name for row_name, row in study.rows.items() if row.run == name]

    def of_rows(layer: Study) -> dict[str, Any]:
        stated = {key: layer.rows[key] for key in rows if key in layer.rows}
        changed = {
            key: row.model_dump(exclude_unset=True, include={"finetune", "perplexity"}) for key, row in stated.items()
        }
        return {"rows": changed}

    sources: dict[str, str] = {}  # later entries override earlier ones, in the order in which the values do
    for source, layer in stack:
        sources |= dict.fromkeys(layer.model_fields_set & TOP_LEVEL, source)
        of_study = layer.studies.get(run.study, Study())
        stated = of_study.model_dump(exclude_unset=True, include=OF_STUDY | OF_RUN) | of_rows(of_study)
        sources |= dict.fromkeys(flatten(stated), f"{source}: studies.{run.study}")
    largest = list(study.scales)[-1] if study.scales else ""  # the values are those of this scale
    scale = study.scales.get(largest, Scale())
    of_scale = flatten(scale.model_dump(exclude_unset=True, exclude={"runs"}))
    sources |= dict.fromkeys(of_scale, f"studies.{run.study}.scales.{largest}")
    for source, layer in stack:
        stated = layer.runs.get(name, Run()).model_dump(exclude_unset=True, include=OF_RUN | OF_STUDY)
        sources |= dict.fromkeys(flatten(stated), f"{source}: runs.{name}")
    of_run_at_scale = flatten(scale.runs.get(name, Training()).model_dump(exclude_unset=True))
    sources |= dict.fromkeys(of_run_at_scale, f"studies.{run.study}.scales.{largest}.runs.{name}")
    if run.match_parameters:
        sources["model.inner"] = f"matched to {run.match_parameters}"

    values = _dump(profile, study, run) | flatten(of_rows(study))
    defaults = _dump(Profile(), Study(), Run(model=ModelConfig(family=run.model.family)))
    defaults["model.family"] = ModelConfig().family
    return {
        key: Setting(value, sources.get(key, "the default" if value == defaults.get(key) else "the other settings"))
        for key, value in values.items()
    }


def _dump(profile: Profile, study: Study, run: Run) -> dict[str, Any]:
    of_run = run.model_dump(include=OF_RUN | (OF_STUDY & run.model_fields_set))
    if run.model.family in registry.modules("FAMILIES"):
        of_run["model"] |= {"positions": positions_of(run.model), "activation": activation_of(run.model)}
    return flatten(profile.model_dump(include=TOP_LEVEL) | study.model_dump(include=OF_STUDY) | of_run)


def in_words(settings: dict[str, Setting]) -> str:
    lines = [[key, str(setting.value), setting.source] for key, setting in settings.items()]
    return tabulate(lines, ["Setting", "Value", "From"], disable_numparse=True)
