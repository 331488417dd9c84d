"""The job that replaces pretraining for a released model. It stores that model in the form of a trained seed."""

from pathlib import Path

from pipeline.common.errors import UserError, require
from pipeline.common.files import write_json
from pipeline.common.hashing import folder_digest
from pipeline.data.tokenizers.byte_bpe import ByteLevelBPE
from pipeline.data.tokenizers.tokenizer import save_released
from pipeline.hf.loading import find_or_download, load
from pipeline.jobs.store import JobContext
from pipeline.models.base import count_parameters
from pipeline.models.weights import save_weights


def released(folder: Path, context: JobContext, *, name: str, family: str) -> None:
    """Load the model `name`, and write its weights, its tokenizer and pretraining.json into `folder`."""
    source = find_or_download(name)
    if (source / "pretraining.json").exists():
        raise UserError(
            f"{name} holds no config.json. `lm-ablate export` makes a Hugging Face folder of a trained seed."
        )
    model = load(source, name)
    config = model.network.config
    require(config.family == family, name, f"is no {family}. Give the run `model: {{family: {config.family}}}`.")
    vocabulary = model.tokenizer.vocabulary
    assert isinstance(vocabulary, ByteLevelBPE)
    save_weights(model.network, folder / "model.safetensors")
    save_released(vocabulary, folder / "tokenizer")
    is_from_hub = source.parent.name == "snapshots"  # Such a folder is named after the model's commit on the hub.
    summary = {
        "revision": source.name if is_from_hub else "",
        "tokenizer": folder_digest(folder / "tokenizer"),
        "model": config.model_dump(),
        "length": model.length,
        "parameters": count_parameters(model.network),
        "vocabulary": model.network.vocabulary,
        "device": "",
        "weights": {0: "model.safetensors"},
        "history": [],
    }
    write_json(folder / "pretraining.json", summary)
