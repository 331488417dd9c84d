"""The settings that a run uses, with the values that they really have. MLflow and a report's methods show these."""

from typing import Any

from pipeline.common.files import flatten
from pipeline.config import registry
from pipeline.config.parts import activation_of, options_in_use, positions_of
from pipeline.config.runs import unused_by_optimiser
from pipeline.config.settings import AdaptiveConfig, CorpusConfig, ModelConfig, PretrainConfig, TokenizerConfig
from pipeline.config.window import reuse_length


def model_settings(model: ModelConfig) -> dict[str, Any]:
    family = registry.family(model.family)
    values = model.model_dump()
    values["head_width"] = model.head_width or model.width // model.heads
    values["attention_dropout"] = model.dropout if model.attention_dropout is None else model.attention_dropout
    values["positions"] = positions_of(model)
    values["activation"] = "" if model.feed_forward else activation_of(model)
    values["options"] = options_in_use(model)
    values["adaptive"]["width"] = model.adaptive.width or model.width
    if family.uses("positions") and positions_of(model) in registry.POSITIONS_WITHOUT_A_TABLE:
        del values["context"]
    if model.adaptive == AdaptiveConfig():
        del values["adaptive"]
    used = {name: value for name, value in values.items() if family.uses(name) and value != ""}
    return flatten({"model": used | family.fixed_settings})


def pretraining_settings(config: PretrainConfig, model: ModelConfig) -> dict[str, Any]:
    family = registry.family(model.family)
    unused = set(registry.UNUSED_BY_OBJECTIVE.get(config.objective, ()))
    if config.objective not in registry.OBJECTIVES and family.causal:  # a plugin's is taken to use what is stated
        defaults = PretrainConfig()
        unused = {
            name for name in registry.UNUSED_BY_OBJECTIVE["causal"] if getattr(config, name) == getattr(defaults, name)
        }
    if not family.has_short_start:
        unused.add("short_start")
    unused |= unused_by_optimiser(config)
    values = config.model_dump() | {"reuse": reuse_length(config), "perm_size": config.perm_size or "each half"}
    values["scored_targets"] = config.scored_targets or "all"
    values["options"] = options_in_use(config)
    return flatten({"pretrain": {name: value for name, value in values.items() if name not in unused}})


def data_settings(corpus: CorpusConfig, tokenizer: TokenizerConfig) -> dict[str, Any]:
    of_corpus = corpus.model_dump(exclude_defaults=True, exclude={"source"}) | {"held_out": corpus.held_out}
    if not (corpus.files or corpus.dataset):
        of_corpus["source"] = corpus.source
    of_tokenizer = {"kind": tokenizer.kind} | tokenizer.model_dump(exclude_defaults=True)
    return flatten({"corpus": of_corpus, "tokenizer": of_tokenizer})
