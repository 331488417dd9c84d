"""Convert a model's config and tensors between this project's form and that of transformers."""

import re

from torch import Tensor

from pipeline.common.errors import UserError, require
from pipeline.config import registry
from pipeline.config.settings import ModelConfig
from pipeline.hf.architectures import ARCHITECTURES, Json, architecture_of, family_of

# A config.json must state these settings, if its architecture has a key for them.
REQUIRED_SETTINGS = ("layers", "width", "heads", "context")


def hf_tensor_views(config: ModelConfig, name: str, tensor: Tensor) -> dict[str, Tensor]:
    """Return the tensors that transformers has in place of one parameter, by their keys.

    They are views of the parameter, so copying a checkpoint's tensors into them loads it.
    """
    architecture = architecture_of(config.family)
    if name == "output_weight":
        return {architecture.output_matrix_key: tensor}
    key = name
    for pattern, replacement in architecture.tensor_renames.items():
        key = re.sub(pattern, replacement, key)
    return architecture.tensor_views(key, tensor, config.heads)


def swap_next_sentence_classes(key: str, tensor: Tensor) -> Tensor:
    """Swap the two classes of the next-sentence head, and return any other tensor unchanged.

    "B follows A" is class 1 here and class 0 in transformers' BERT. The swap serves both for loading and for export.
    """
    return tensor.flip(0) if "seq_relationship" in key else tensor


def to_hf_config(config: ModelConfig, vocabulary_size: int, end_of_text: int) -> Json:
    """Return the content of config.json, or raise UserError for a setting that an export would lose."""
    architecture = architecture_of(config.family)
    for setting in type(config).model_fields:
        require(
            architecture.can_carry(config, setting),
            f"model.{setting}",
            f"is {getattr(config, setting)}, which {architecture.model_class} cannot express.",
        )
    settings = config.model_dump()
    if config.attention_dropout is None:
        settings["attention_dropout"] = config.dropout
    return {
        "model_type": registry.family(config.family).exports_as,
        "architectures": [architecture.model_class],
        "vocab_size": vocabulary_size,
        "bos_token_id": end_of_text,
        "eos_token_id": end_of_text,
        "pad_token_id": None,
        **{key: settings[setting] for setting, key in architecture.config_keys.items()},
        **architecture.extra_config(config),
    }


def resolve_aliases(hf_config: Json) -> Json:
    """Return the config with the value of each alias, such as `hidden_size`, under the architecture's usual key."""
    architecture = ARCHITECTURES.get(hf_config.get("model_type", ""))
    if architecture is None:
        return hf_config
    aliases = architecture.config_aliases
    return hf_config | {key: hf_config[alias] for alias, key in aliases.items() if alias in hf_config}


def from_hf_config(hf_config: Json, model_name: str) -> ModelConfig:
    """Return the settings of the model that config.json describes, or raise UserError if no family computes it."""
    model_type = hf_config.get("model_type")
    if model_type not in ARCHITECTURES:
        raise UserError(
            f"{model_name} is of the type {model_type!r}. Only these can be read: {', '.join(ARCHITECTURES)}."
        )
    architecture = ARCHITECTURES[model_type]
    for key, supported in architecture.supported_config_values.items():
        value = hf_config.get(key, supported[0])
        require(value in supported, f"{model_name}: {key}", f"is {value!r}, and only {supported[0]!r} can be read.")

    config_keys = architecture.config_keys
    required_keys = [key for setting, key in config_keys.items() if setting in REQUIRED_SETTINGS]
    for key in [*required_keys, "vocab_size"]:
        if hf_config.get(key) is None:
            raise UserError(f"{model_name}: config.json lacks {key}. Replace it with a whole copy.")
    settings = {setting: hf_config[key] for setting, key in config_keys.items() if hf_config.get(key) is not None}
    settings.setdefault("inner", 4 * settings["width"])
    return ModelConfig(family=family_of(model_type), **settings)
