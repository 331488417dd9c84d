"""What an earlier release stored opens, whole. tests/stored.py makes each format's sample."""

import tarfile
from pathlib import Path

import optuna
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import FORMAT, read_json, write_json
from pipeline.common.hashing import derive_seed
from pipeline.data.corpus import documents
from pipeline.data.examples import read_examples
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.models import dropout, mixing
from pipeline.tracking.client import Client
from pipeline.tracking.replay import replay
from pipeline.training import module
from pipeline.tuning.storage import open_storage
from tests.helpers import run_stages
from tests.stored import SAMPLES, WORK, states, train_txl


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(SAMPLES / f"format-{request.param}.tar.xz") as sample:
        sample.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_the_corpus_tokenizer_tokens_and_tasks_open():
    tokenizer, store = Tokenizer(WORK / "tokenizer"), TokenStore(WORK / "tokens", "train")
    texts = [document.text for document in documents(WORK / "corpus", "train")]
    assert len(texts) == 14 and [store.document(n).tolist() for n in range(14)] == list(map(tokenizer.encode, texts))
    assert [len(read_examples(WORK / f"tasks/reviews/{split}.parquet")) for split in ("train", "test")] == [24, 6]


def test_a_model_of_each_family_gives_the_states_that_it_gave():
    for name, expected in read_json(Path("states.json")).items():
        assert states(WORK / "models" / name / "seed-1") == pytest.approx(expected, abs=1e-5)


def test_a_checkpoint_resumes(monkeypatch):
    """With the dropout masks that the sample's run drew: PyTorch's own, from a seed for each step."""
    for each in (dropout, mixing):
        monkeypatch.setattr(each, "by_hand", lambda x: False)
    monkeypatch.setattr(module, "derive_seed", lambda *words: derive_seed(*words[:3]))
    assert "resumes from step 3" in train_txl(Path("stopped"), 30)
    ours, theirs = (load_file(folder / "model.safetensors") for folder in (Path("stopped"), WORK / "models/txl/seed-1"))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)


def test_params_yaml_and_the_results_give_the_same_tables():
    before = api.results("smoke")
    run_stages(Path(), ["report@mine", "report@text"])
    pd.testing.assert_frame_equal(api.results("smoke"), before, rtol=1e-4)


def test_the_stores_of_mlflow_and_optuna_open():
    mlflow = Client().mlflow
    runs = mlflow.search_runs([mlflow.get_experiment_by_name("mine").experiment_id], "tags.seed = '1'")
    assert len(runs) == 6 and all("score/reviews" in run.data.metrics for run in runs) and replay() == 0
    assert [summary.n_trials for summary in optuna.get_all_study_summaries(open_storage(""))] == [2, 2]


def test_every_output_has_a_format_and_a_later_one_is_refused():
    records = ["corpus/about", "tokenizer/tokenizer", "tokens/train", "tasks/reviews/about", "sweeps/rate/trials"]
    records += ["tuned/txl/pretrain/tuning", "models/txl/seed-1/job", "results/txl/plan"]
    assert all(read_json(WORK / f"{name}.json")["format"] >= 1 for name in records)
    write_json(path := WORK / "models/txl/seed-1/job.json", read_json(path) | {"format": FORMAT + 1})
    with pytest.raises(UserError, match="Upgrade lm-ablate"):
        api.load(path.parent)
