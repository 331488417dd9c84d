"""Load a model from a trained seed's folder, a Hugging Face folder or the hub."""

import re
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError

from pipeline.common.errors import UserError, require
from pipeline.common.files import user_path
from pipeline.config.pretrained import Pretrained
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.trained import TrainedModel
from pipeline.hf.checkpoint import PICKLE_FILE, RELEASED_XLNET, SHARD_INDEX_FILE, WEIGHTS_FILE, weight_files
from pipeline.jobs.outcomes import divergence
from pipeline.models.weights import load_model

HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?")
# These files are downloaded first. The shards follow, once the index has named them.
HUB_FILES = [
    "config.json",
    "generation_config.json",
    "adapter_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    WEIGHTS_FILE,
    SHARD_INDEX_FILE,
]


def find_or_download(name: str | Path) -> Path:
    """Return the folder of a model. If `name` is no local path, download it from the hub.

    A name on the hub may end with `@revision`, which is a commit, a branch or a tag.
    """
    folder = user_path(name)
    return folder if folder.exists() else _download(str(name))


def load(folder: Path, name: str) -> TrainedModel:
    """Return the model in a folder. `name` is what the user called it, and opens the error messages."""
    try:
        if (folder / "pretraining.json").exists():
            return _load_seed(folder)
        if (folder / "config.json").exists():
            from pipeline.hf.import_model import import_model  # Only this case needs the `tokenizers` library.

            return import_model(folder, name)
    except (OSError, ValueError, KeyError, AttributeError, TypeError, SafetensorError) as error:
        problem = "its settings are not valid" if isinstance(error, ValidationError) else error
        raise UserError(f"{name} cannot be read ({problem}). Replace it with a whole copy.") from None
    divergence_message = divergence(folder)
    if divergence_message:
        raise UserError(f"{name} holds no model, because that seed diverged: {divergence_message}")
    seeds = sorted(folder.glob("seed-*/pretraining.json"))
    advice = f"Name one seed, such as {seeds[0].parent}." if seeds else "Name the folder of one model."
    raise UserError(f"{name} holds neither pretraining.json nor config.json. {advice}")


def _download(name: str) -> Path:
    require(HUB_NAME.fullmatch(name), name, "is not a folder, nor the name of a model on the Hugging Face hub.")
    from huggingface_hub import snapshot_download

    repository, _, revision = name.partition("@")
    files = [*HUB_FILES, PICKLE_FILE] if name == RELEASED_XLNET else HUB_FILES
    try:
        folder = Path(snapshot_download(repository, revision=revision or None, allow_patterns=files))
        shards = [file for file in weight_files(folder) if file != WEIGHTS_FILE]
        if shards:  # A snapshot's folder is named after its revision.
            snapshot_download(repository, revision=folder.name, allow_patterns=shards)
        return folder
    except Exception as error:  # The hub's client raises its own errors, and those of the HTTP library that it uses.
        raise UserError(
            f"{name} is not a folder, and the Hugging Face hub did not give a model of that name "
            f"({type(error).__name__}). Check the name and the network, or name a folder."
        ) from None


def _load_seed(folder: Path) -> TrainedModel:
    pretrained = Pretrained.read(folder)
    network = load_model(pretrained.model, folder / "model.safetensors")
    return TrainedModel(network, Tokenizer(folder / "tokenizer"), pretrained.trained_length, pretrained.released)
