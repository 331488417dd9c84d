"""The floating-point operations of pretraining."""

from pipeline.config import registry
from pipeline.config.settings import ModelConfig, PretrainConfig


def token_flops(model: ModelConfig, length: int, parameters: int) -> int:
    """Return the usual estimate for one token: 6 for each parameter, and 12 for each key, layer and unit of width."""
    keys = length + model.memory if registry.family(model.family).uses("heads") else 0
    return 6 * parameters + 12 * model.layers * model.width * keys


def rough_token_flops(model: ModelConfig, length: int, vocabulary: int) -> int:
    """Return that estimate without building the model, which is taken to be a plain Transformer."""
    per_layer = model.width * (4 * model.width + 2 * model.inner)
    return token_flops(model, length, model.layers * per_layer + vocabulary * model.width)


def training_flops(model: ModelConfig, config: PretrainConfig, parameters: int) -> int:
    return config.steps * config.batch * config.length * token_flops(model, config.length, parameters)
