"""The job that takes the place of pretraining: a released model, stored as a seed of our own would be."""

from pathlib import Path

from pipeline.common.errors import require
from pipeline.common.files import write_json
from pipeline.data.merges import Merges
from pipeline.data.tokenizer import save_released
from pipeline.exchange.loading import find, load
from pipeline.models.base import count_parameters
from pipeline.models.weights import save_weights
from pipeline.training.jobs import Context


def released(folder: Path, context: Context, *, name: str, family: str) -> None:
    source = find(name)
    problem = "holds no config.json. `lm-ablate export` makes a Hugging Face folder of a trained seed."
    require(not (source / "pretraining.json").exists(), name, problem)
    model = load(source, name)
    config, vocabulary = model.network.config, model.tokenizer.vocabulary
    require(config.family == family, name, f"is no {family}. Give the run `model: {{family: {config.family}}}`.")
    assert isinstance(vocabulary, Merges)
    save_weights(model.network, folder / "model.safetensors")
    save_released(vocabulary, folder / "tokenizer")
    summary = {
        "revision": source.name if source.parent.name == "snapshots" else "",  # the hub's commit
        "model": config.model_dump(),
        "length": model.length,
        "parameters": count_parameters(model.network),
        "vocabulary": model.network.vocabulary,
        "device": "",
        "weights": {0: "model.safetensors"},
        "history": [],
    }
    write_json(folder / "pretraining.json", summary)
