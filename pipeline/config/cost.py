"""What pretraining costs."""

from pipeline.config.settings import Model, Pretrain


def training_flops(model: Model, config: Pretrain, parameters: int) -> int:
    """The usual estimate: six for each parameter and token, and twelve for each key, layer and unit of width."""
    keys = 0 if model.family == "lstm" else config.length + model.memory
    return config.steps * config.batch * config.length * (6 * parameters + 12 * model.layers * model.width * keys)
