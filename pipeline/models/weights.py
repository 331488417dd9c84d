"""Weights on disk, as safetensors: loading them runs no code."""

from pathlib import Path

from safetensors.torch import load_file, save

from pipeline.common.files import replacing
from pipeline.config.settings import Model
from pipeline.models.base import LanguageModel, build_model


def save_weights(model: LanguageModel, path: Path) -> None:
    with replacing(path) as temporary:  # by Python, which says so when the disk is full
        temporary.write_bytes(save({name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}))


def load_model(config: Model, path: Path) -> LanguageModel:
    weights = load_file(path)
    vocabulary = sum(len(table) for name, table in weights.items() if name.endswith("embedding.weight"))
    model = build_model(config, vocabulary, seed=0)
    model.load_state_dict(weights)
    return model.eval()
