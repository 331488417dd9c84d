"""Everything that an earlier release stored can still be read. tests/stored.py writes each format's fixture."""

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
from pipeline.data.corpora.splits import documents
from pipeline.data.tasks.examples import read_examples
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.models.kernels import dropout, sdpa
from pipeline.tracking.client import Client
from pipeline.tracking.replay import replay
from pipeline.training import module
from pipeline.tuning.storage import open_storage
from tests.helpers import run_stages
from tests.stored import SAMPLES, WORK, hidden_states, train_txl


@pytest.fixture(autouse=True, params=range(1, FORMAT + 1))
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(SAMPLES / f"format-{request.param}.tar.xz") as sample:
        sample.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_the_corpus_tokenizer_tokens_and_tasks_open():
    tokenizer = Tokenizer(WORK / "tokenizer")
    store = TokenStore(WORK / "tokens", "train")
    texts = [document.text for document in documents(WORK / "corpus", "train")]
    assert len(texts) == 14
    assert [store.document(n).tolist() for n in range(14)] == list(map(tokenizer.encode, texts))
    assert [len(read_examples(WORK / f"tasks/reviews/{split}.parquet")) for split in ("train", "test")] == [24, 6]


def test_a_model_of_each_family_gives_the_states_that_it_gave():
    for name, expected in read_json(Path("states.json")).items():
        assert hidden_states(WORK / "models" / name / "seed-1") == pytest.approx(expected, abs=1e-5)


def test_a_checkpoint_resumes(monkeypatch):
    """Use the dropout masks of the run that wrote the fixture: PyTorch's own, seeded at each step."""
    for kernel_module in (dropout, sdpa):
        monkeypatch.setattr(kernel_module, "use_cpu_kernels", lambda x: False)
    monkeypatch.setattr(module, "derive_seed", lambda *parts: derive_seed(*parts[:3]))
    assert "resumes from step 3" in train_txl(Path("stopped"), 30)
    resumed = load_file(Path("stopped/model.safetensors"))
    expected = load_file(WORK / "models/txl/seed-1/model.safetensors")
    torch.testing.assert_close(resumed, expected, atol=1e-5, rtol=0)


def test_params_yaml_and_the_results_give_the_same_tables():
    before = api.results("smoke").drop(columns="stale")
    is_accuracy = before.unit == "accuracy_pct"  # an interval now stays within its metric's range
    before.loc[is_accuracy, ["low", "high"]] = before.loc[is_accuracy, ["low", "high"]].clip(0, 100)
    run_stages(Path(), ["report@mine", "report@text"])
    pd.testing.assert_frame_equal(
        api.results("smoke").drop(columns=["stale", "baseline", "baseline_name"]), before, rtol=1e-4
    )


def test_the_stores_of_mlflow_and_optuna_open():
    mlflow = Client().mlflow
    runs = mlflow.search_runs([mlflow.get_experiment_by_name("mine").experiment_id], "tags.seed = '1'")
    assert len(runs) == 6
    assert all("score/reviews" in run.data.metrics for run in runs)
    assert replay() == 0
    assert [summary.n_trials for summary in optuna.get_all_study_summaries(open_storage(""))] == [2, 2]


def test_every_output_has_a_format_and_a_later_one_is_refused():
    records = ["corpus/about", "tokenizer/tokenizer", "tokens/train", "tasks/reviews/about", "sweeps/rate/trials"]
    records += ["tuned/txl/pretrain/tuning", "models/txl/seed-1/job", "results/txl/plan"]
    assert all(read_json(WORK / f"{name}.json")["format"] >= 1 for name in records)
    path = WORK / "models/txl/seed-1/job.json"
    write_json(path, read_json(path) | {"format": FORMAT + 1})
    with pytest.raises(UserError, match="Upgrade lm-ablate"):
        api.load(path.parent)
