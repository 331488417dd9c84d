"""Make a run complete: lay it over its study, and give settings that mean the same one spelling.

Runs that train alike then have equal settings, and so share their jobs.
"""

from typing import Any, TypeVar

from pipeline.common.errors import one_of, require
from pipeline.config import plugins, registry
from pipeline.config.family import BLOCK_SETTINGS
from pipeline.config.layers import overlay
from pipeline.config.options import changed_options
from pipeline.config.parts import KINDS, STATED_RELATIVE, Part, parts_of, plugin_parts
from pipeline.config.settings import (
    CorpusConfig,
    ModelConfig,
    PretrainConfig,
    Run,
    Study,
    TokenizerConfig,
    Training,
)

Group = TypeVar("Group", ModelConfig, PretrainConfig)
ADAMS_SETTINGS = {"betas": "betas", "epsilon": "eps"}  # with PyTorch's name for each
CORPUS_ORIGINS = {"source", "files", "dataset"}


def complete_run(study: Study, stated: Run, name: str) -> Run:
    inherited = overlay(Training, study, stated)
    run = stated.model_copy(update=dict(inherited) | {"enabled": study.enabled and stated.enabled})
    # Validation reports an unknown family later, and a released model brings its own settings.
    if not run.enabled or run.model.family not in registry.modules("FAMILIES"):
        return run
    key = f"runs.{name} (with studies.{run.study}):"
    model = _without_unused(run.model, stated.model, _unused_by_model(run.model))
    pretrain = _with_adams_settings_as_options(run.pretrain)
    pretrain = _without_unused(pretrain, stated.pretrain, unused_by_optimiser(pretrain))
    if stated.match_parameters:
        problem = "and model.inner both give its feed-forward width. Take one out."
        require("inner" not in stated.model.model_fields_set, f"runs.{name}.match_parameters", problem)
    model = _with_default_context(_with_own_choices_as_defaults(model), run.trained_length)
    if not run.released:
        model = _with_checked_options(model, stated.model, f"{key} model")
        pretrain = _with_checked_options(pretrain, stated.pretrain, f"{key} pretrain")
    return _with_own_data(study, run.model_copy(update={"model": model, "pretrain": pretrain}))


def _without(settings: Group, names: set[str]) -> Group:
    return type(settings).model_validate(settings.model_dump(exclude_unset=True, exclude=names))


def _unused_by_model(model: ModelConfig) -> set[str]:
    family = registry.family(model.family)
    unused = {name for name in (*BLOCK_SETTINGS, "positions") if not family.uses(name)}
    return unused | {"activation"} if model.feed_forward else unused


def _with_adams_settings_as_options(config: PretrainConfig) -> PretrainConfig:
    """Pass a stated `betas` or `epsilon` on to a plugin's optimiser that has such an argument. `options` wins."""
    names = {name: argument for name, argument in ADAMS_SETTINGS.items() if name in config.model_fields_set}
    if not names or config.optimizer not in plugins.of_workspace()["OPTIMIZERS"]:
        return config
    declared = Part("optimizer", config.optimizer).declared_options()
    passed = {name: argument for name, argument in names.items() if argument in declared}
    options = {argument: getattr(config, name) for name, argument in passed.items()} | config.options
    return _without(config, set(passed)).model_copy(update={"options": options})


def unused_by_optimiser(config: PretrainConfig) -> set[str]:
    """Return the keys of `pretrain` that its optimiser and its schedule do not read."""
    unused = set() if config.schedule == "wsd" else {"cooldown"}
    if config.optimizer == "sgd":
        return unused | {"epsilon"}
    return unused if config.optimizer in registry.OPTIMIZERS else unused | {"epsilon", "betas"}


def _without_unused(merged: Group, stated: Group, unused: set[str]) -> Group:
    """Drop what the study states for its other runs. What the run itself states is kept, for validation to refuse."""
    return _without(merged, unused - stated.model_fields_set)


def _with_own_choices_as_defaults(model: ModelConfig) -> ModelConfig:
    family = registry.family(model.family)
    if model.activation == family.activation:
        model = _without(model, {"activation"})
    if model.positions == family.positions:
        return _without(model, {"positions"})
    if model.positions == "relative" and "positions" in model.model_fields_set and family.uses("positions"):
        return model.model_copy(update={"positions": STATED_RELATIVE})
    return model


def _with_default_context(model: ModelConfig, trained_length: int) -> ModelConfig:
    """Unless it is stated, size a position table to the attention length of training. The GPTs' own table is not."""
    family = registry.family(model.family)
    has_other_table = model.positions not in (*registry.POSITIONS_WITHOUT_A_TABLE, STATED_RELATIVE)
    if "context" in model.model_fields_set or not (family.context_from_training or has_other_table):
        return model
    return model.model_copy(update={"context": trained_length}) if family.uses("context") else model


def _with_checked_options(merged: Group, stated: Group, key: str) -> Group:
    """Keep the options that the run's plugins take. One that it only inherits may be for another run's plugin."""
    for part in parts_of(merged):
        if part.setting != "family":
            table: str = KINDS[part.setting].table
            known = [*registry.CODE_TABLES.get(table, ()), *plugins.of_workspace()[table]]
            what = (
                "a position scheme"
                if table == "POSITIONS"
                else f"ours, nor in {table} of a module listed under `plugins`"
            )
            one_of(part.name, known, f"{key}.{part.setting}", what)
    if not merged.options:
        return merged
    options: dict[str, Any] = {}
    taken: set[str] = set()
    for part in plugin_parts(merged):
        declared = part.declared_options()
        options |= changed_options(declared, merged.options, f"{key}.options")
        taken |= declared.keys()
    for name in merged.options.keys() - taken:
        valid = taken if name in stated.options else _options_of_any_plugin(isinstance(merged, PretrainConfig))
        one_of(name, valid, f"{key}.options has a key that", "a setting of a plugin that it uses")
    return merged.model_copy(update={"options": options})


def _options_of_any_plugin(of_optimisers: bool) -> set[str]:
    added = plugins.of_workspace()
    kinds = {setting: kind for setting, kind in KINDS.items() if (setting == "optimizer") == of_optimisers}
    parts = [Part(setting, name) for setting, kind in kinds.items() for name in added[kind.table]]
    return {name for part in parts for name in part.declared_options()}


def _with_own_data(study: Study, run: Run) -> Run:
    """Complete a run's own `corpus` and `tokenizer`, or unset them if they are the study's after all.

    Another text does not inherit how the study's files are read, nor another kind of tokenizer its vocabulary.
    """
    own: dict[str, Any] = {}
    if run.has_own_corpus:
        require(
            "held_out" not in run.corpus.model_fields_set,
            f"A run of {run.study} has corpus.held_out,",
            "but every row is scored on the study's held-out text. Take it out.",
        )
        below = study.corpus
        if run.corpus.model_fields_set & CORPUS_ORIGINS:
            below = CorpusConfig(held_out=study.corpus.held_out, shuffle_sentences=study.corpus.shuffle_sentences)
        corpus = overlay(CorpusConfig, below, run.corpus)
        if corpus.model_dump(exclude={"title"}) != study.corpus.model_dump(exclude={"title"}):
            own["corpus"] = corpus
    if run.has_own_tokenizer:
        is_other_kind = "kind" in run.tokenizer.model_fields_set and run.tokenizer.kind != study.tokenizer.kind
        tokenizer = run.tokenizer if is_other_kind else overlay(TokenizerConfig, study.tokenizer, run.tokenizer)
        if own or tokenizer.model_dump() != study.tokenizer.model_dump():
            own["tokenizer"] = tokenizer
    kept = {name: getattr(run, name) for name in run.model_fields_set - {"corpus", "tokenizer"}}
    return Run(**kept, **own)
