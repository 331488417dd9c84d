"""The normalisation layers."""

from torch import nn

from pipeline.config.parts import Part
from pipeline.config.settings import ModelConfig


def layer_norm(config: ModelConfig, epsilon: float) -> nn.Module:
    return nn.LayerNorm(config.width, epsilon)


def rms_norm(config: ModelConfig, epsilon: float) -> nn.Module:
    return nn.RMSNorm(config.width, epsilon)


def build_norm(config: ModelConfig, epsilon: float = 1e-5) -> nn.Module:
    """`epsilon` is the family's own. A plugin's norm has its own setting for that."""
    norm = Part("norm", config.norm)
    return norm.build(config.options, config) if norm.is_plugin else norm.build({}, config, epsilon)
