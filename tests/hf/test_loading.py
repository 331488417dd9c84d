"""Loading a damaged folder or a wrong path fails with a message that names the cause."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.hf.checkpoint import RELEASED_XLNET
from tests.hugging_face import assert_same_function, save_model
from tests.seeds import run, seed_folder


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("config.json", {"activation_function": "gelu"}, "activation_function is 'gelu'"),
        ("config.json", {"model_type": "llama"}, "Only these can be read"),
        ("config.json", {"n_layer": 3}, "has no transformer.h.2"),
        ("config.json", {"n_layer": 1}, "h.1.* which its config.json does not"),
        ("config.json", {"n_positions": 5}, "has no transformer.wpe.weight of the shape"),
        ("config.json", "{", "cannot be read"),
        ("config.json", "[]", "cannot be read"),
        ("config.json", None, "neither pretraining.json nor config.json"),
        ("model.safetensors", None, "Pickled weights are never read"),
        ("model.safetensors", "cut", "cannot be read"),
        ("tokenizer.json", "{}", "tokenizer.json cannot be read"),
        ("tokenizer.json", None, "has no tokenizer.json"),
    ],
)
def test_damaged_or_unsupported_folder_is_refused(tmp_path, file, change, message):
    """`change` is new JSON entries, the file's new text, or None to take the file away."""
    run("export", seed_folder(tmp_path / "seed"), tmp_path / "out")
    path = tmp_path / "out" / file
    if change is None:
        shutil.move(path, path.with_name("pytorch_model.bin"))
    elif isinstance(change, str):
        path.write_text(change)
    else:
        path.write_text(json.dumps(read_json(path) | change))
    with pytest.raises(UserError, match=message):
        api.load(tmp_path / "out")


def test_folder_of_a_run_is_refused_with_the_path_of_a_seed(tmp_path):
    seed_folder(tmp_path / "run/seed-1")
    with pytest.raises(UserError, match=r"Name one seed, such as .*seed-1"):
        api.load(tmp_path / "run")


def test_missing_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not a folder"):
        api.load(tmp_path / "none")


def test_a_name_on_the_hub_may_have_a_revision_and_only_the_released_xlnets_pickle_is_read(tmp_path, monkeypatch):
    repository, _, commit = RELEASED_XLNET.partition("@")
    snapshot = save_model(tmp_path / "snapshots" / commit, "xlnet")
    reference = shutil.copytree(snapshot, tmp_path / "reference")
    torch.save(load_file(snapshot / "model.safetensors"), snapshot / "pytorch_model.bin")
    (snapshot / "model.safetensors").unlink()
    requests = []

    def download(name, revision, allow_patterns):
        requests.append((name, revision, "pytorch_model.bin" in allow_patterns))
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert_same_function(api.load(RELEASED_XLNET), reference)
    for other in (repository, f"{repository}@main", snapshot):
        with pytest.raises(UserError, match="Pickled weights are never read"):
            api.load(other)
    assert requests == [(repository, commit, True), (repository, None, False), (repository, "main", False)]
