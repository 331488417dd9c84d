"""Compare complete studies on a CUDA GPU and on the CPU: every kind of fine-tuning and scoring, up to the report."""

import pandas as pd
import pytest
import torch

from pipeline.common.files import read_json
from tests.helpers import run_study, write_made_up_corpus, write_params
from tests.samples import zero_shot_data
from tests.stages.test_gpt2 import EVERY_TASK

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")]
STUDIES = {
    "gpt1": {},
    "gpt2": EVERY_TASK,
    "txl": {},
    "xlnet": {},
}
# Dropout masks differ by device, and a small epsilon lets Adam amplify rounding errors.
DEVICE_INDEPENDENT = {
    "corpus": {"held_out": 0.15},
    "model": {"dropout": 0.0},
    "pretrain": {"epsilon": 1e-3},
    "finetune": {"epsilon": 1e-3, "head_dropout": 0.0},
}


def results_on(device, name, folder):
    compute = {"device": device, "precision": "float32", "workers": 2}
    write_params(folder, {"compute": compute, "studies": {name: DEVICE_INDEPENDENT | STUDIES[name]}}, studies=[name])
    run_study(folder, name)
    devices_used = {read_json(path)["device"] for path in folder.glob("work/.store/pretrain/*/pretraining.json")}
    assert devices_used == {"cpu" if device == "cpu" else torch.cuda.get_device_name()}
    results = pd.read_csv(folder / f"reports/smoke/{name}/results.csv")
    return results[results.table != "Table 9"].set_index(["table", "row", "column"]).value  # Table 9 has speeds


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_gives_the_cpus_figures(name, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(zero_shot_data(write_made_up_corpus(tmp_path_factory.mktemp("data")))))
    on_gpu = results_on("cuda", name, tmp_path_factory.mktemp("cuda"))
    on_cpu = results_on("cpu", name, tmp_path_factory.mktemp("cpu"))
    pd.testing.assert_series_equal(on_gpu, on_cpu, rtol=1e-3, atol=1e-3)
