"""What pretraining costs."""

from pipeline.config.settings import Model, Pretrain


def token_flops(model: Model, length: int, parameters: int) -> int:
    """The usual estimate: six for each parameter, and twelve for each key, layer and unit of width."""
    keys = 0 if model.family == "lstm" else length + model.memory
    return 6 * parameters + 12 * model.layers * model.width * keys


def training_flops(model: Model, config: Pretrain, parameters: int) -> int:
    return config.steps * config.batch * config.length * token_flops(model, config.length, parameters)
