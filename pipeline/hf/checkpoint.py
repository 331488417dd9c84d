"""Read the tensors of a Hugging Face folder, from the same files as transformers."""

import re
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from pipeline.common.errors import UserError, require
from pipeline.common.files import read_json

WEIGHTS_FILE = "model.safetensors"
SHARD_INDEX_FILE = "model.safetensors.index.json"
# The released XLNet has no safetensors, so its pickle is read, with `weights_only=True`. No other pickle is.
RELEASED_XLNET = "xlnet/xlnet-base-cased@ceaa69c7bc5e512b5007106a7ccbb7daf24b2c79"
PICKLE_FILE = "pytorch_model.bin"


def weight_files(folder: Path) -> list[str]:
    """Return the names of the files that hold the weights: the single file, or else the shards that the index lists."""
    if (folder / WEIGHTS_FILE).exists():
        return [WEIGHTS_FILE]
    if (folder / SHARD_INDEX_FILE).exists():
        return sorted(set(read_json(folder / SHARD_INDEX_FILE)["weight_map"].values()))
    return []


def read_checkpoint(folder: Path, model_name: str) -> dict[str, Tensor]:
    """Return the folder's tensors by their normalised keys."""
    if (folder / "adapter_config.json").exists():
        raise UserError(
            f"{model_name} holds an adapter (adapter_config.json). Merge it into the weights and save them anew."
        )
    files = weight_files(folder)
    if not files and _is_released_xlnet(folder, model_name):
        pickled = torch.load(folder / PICKLE_FILE, map_location="cpu", weights_only=True)
        return {normalise_key(key): tensor for key, tensor in pickled.items()}
    if not files:
        raise UserError(
            f"{model_name} has neither {WEIGHTS_FILE} nor {SHARD_INDEX_FILE}. "
            "Pickled weights are never read: save them with save_pretrained."
        )
    tensors: dict[str, Tensor] = {}
    for file in files:
        if not (folder / file).exists():
            raise UserError(f"{model_name} lacks {file}, which {SHARD_INDEX_FILE} names. Replace it with a whole copy.")
        for stored_key, tensor in load_file(folder / file).items():
            key = normalise_key(stored_key)
            require(key not in tensors, model_name, f"holds the tensor {stored_key} twice. Save the model anew.")
            tensors[key] = tensor
    return tensors


def _is_released_xlnet(folder: Path, model_name: str) -> bool:
    """A local folder may have the same name, so the folder must also be the hub's snapshot of that commit."""
    return model_name == RELEASED_XLNET and folder.parts[-2:] == ("snapshots", RELEASED_XLNET.partition("@")[2])


def normalise_key(key: str) -> str:
    """Return the one spelling of a key that all checkpoints share.

    A model saved without a head lacks the prefix `transformer.` or `bert.`, and old checkpoints call a LayerNorm's
    parameters gamma and beta.
    """
    key = re.sub(r"^(transformer|bert)\.", "", key)
    return key.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
