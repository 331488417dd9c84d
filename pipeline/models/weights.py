"""Saves and loads a model's weights. The format is safetensors, because loading it runs no code."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from pipeline.common.files import replacing
from pipeline.config.settings import ModelConfig
from pipeline.models.base import LanguageModel, build_model
from pipeline.models.variants import Variant, apply_variant, variant_of


def save_weights(model: LanguageModel, path: Path) -> None:
    """Only a tensor that shares its storage is copied, since a large model may fill half of the memory."""
    tensors, storages = {}, set()
    for name, tensor in model.state_dict().items():
        storage = tensor.untyped_storage().data_ptr()
        tensors[name] = (tensor.clone() if storage in storages else tensor).cpu().contiguous()
        storages.add(storage)
    variant = variant_of(model)
    metadata = None if variant == Variant() else {"variant": json.dumps(asdict(variant))}
    with replacing(path) as temporary:
        write_tensors(tensors, temporary, metadata)


def write_tensors(tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None) -> None:
    """Write a file with the usual permissions and errors. safetensors' own is private, and its errors no OSError."""
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        save_file(tensors, path, metadata)
    except SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from None
        raise
    path.chmod(usual_mode)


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
