"""Saves and loads a model's weights. The format is safetensors, because loading it runs no code."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import safe_open
from safetensors.torch import load_file, save

from pipeline.common.files import replacing
from pipeline.config.settings import ModelConfig
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.variants import Variant, apply_variant, variant_of


def save_weights(model: LanguageModel, path: Path) -> None:
    tensors = {name: tensor.cpu().clone() for name, tensor in model.state_dict().items()}
    variant = variant_of(model)
    metadata = None if variant == Variant() else {"variant": json.dumps(asdict(variant))}
    # Python writes the file, and not safetensors, so that a full disk raises an OSError that says so.
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, metadata))


def load_model(config: ModelConfig, path: Path) -> LanguageModel:
    """Return the model stored at `path`, on the CPU and in evaluation mode."""
    weights = load_file(path)
    # Adaptive embeddings have a table for each part of the vocabulary.
    vocabulary = sum(len(table) for name, table in weights.items() if name.endswith("embedding.weight"))
    model = build_model(config, vocabulary, seed=0)
    with safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
    if "variant" in metadata:
        apply_variant(model, Variant(**json.loads(metadata["variant"])))
    model.load_state_dict(weights)
    return model.eval()
