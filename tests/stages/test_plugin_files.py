"""A figure is updated when its metric changes, or when a file that any kind of plugin reads changes."""

from pathlib import Path

import pandas as pd
import pytest

from pipeline.config import registry
from pipeline.planning.code_hash import code_hash
from pipeline.planning.planner import make_plans
from tests.helpers import edit_params, run_stages, run_study
from tests.saving import save
from tests.tiny import REPORT, mine, mlflow_runs, unload_plugins_on_exit, write_workspace

METRIC_PLUGIN = """
from pathlib import Path

from pipeline.evaluation.metrics import Metric

def weighted(predictions):
    return float(Path("weight" + ".txt").read_text()) * (1.0 + predictions.label.to_numpy())

METRICS = {"weighted": Metric(unit="points", higher_is_better=True, values=weighted, suits=lambda task: True)}
"""
FAMILY_PLUGIN = """
from pathlib import Path

from pipeline.config.family import ATTENTION_SETTINGS, Family

SCALE = float((Path(__file__).parent / "data" / "scale").read_text())

class Scaled: ...

FAMILIES = {"scaled": Family(model="family:Scaled", tolerated_settings=(*ATTENTION_SETTINGS, "context"))}
"""


def scores_of_pretrained_row():
    """Return the table's score, and the mean of the scores of the runs that MLflow calls current."""
    cell = pd.read_csv(REPORT / "results.csv").set_index("row").value["pretrained"]
    runs = [run.data for run in mlflow_runs() if run.data.tags["row"] == "pretrained"]
    assert [run.tags["current"] for run in runs] == ["true", "true"]
    return cell, sum(run.metrics["score/reviews"] for run in runs) / 2


def test_the_table_and_mlflow_follow_a_change_of_metric_and_an_edit_to_the_metrics_file(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["weights"]}))
    save(tmp_path / "weights.py", METRIC_PLUGIN)
    save(tmp_path / "weight.txt", "1")
    with unload_plugins_on_exit("weights"):
        run_study(tmp_path, "mine")
        accuracy, _ = scores_of_pretrained_row()
        edit_params(tmp_path, {"tasks": {"reviews": {"metric": "weighted"}}})
        run_study(tmp_path, "mine")
        weighted, logged = scores_of_pretrained_row()
        assert logged == pytest.approx(weighted)
        assert weighted != accuracy

        for weight in (100, 1):
            save(tmp_path / "weight.txt", str(weight))
            run_stages(tmp_path, [])
            assert "**Stale.**" in (REPORT / "README.md").read_text()
            run_stages(tmp_path, ["report@mine"])
            assert scores_of_pretrained_row() == pytest.approx((weight * weighted, weight * weighted))


def test_a_file_that_a_family_reads_on_import_counts_even_after_the_lock_file_is_lost(tmp_path, monkeypatch):
    def pretraining_plan():
        return make_plans().graph.plans["pretrain@tiny"]

    monkeypatch.chdir(write_workspace(tmp_path, {"plugins": ["family"]} | mine(model={"family": "scaled"})))
    save(tmp_path / "family.py", FAMILY_PLUGIN)
    save(tmp_path / "data/scale", "1")
    with unload_plugins_on_exit("family"):
        registry.family("scaled")
        first = pretraining_plan()
        save(tmp_path / "data/scale", "2")
        edited = pretraining_plan()
        Path("plugins.lock").unlink()
        assert edited != first
        assert pretraining_plan() == edited


def test_two_classes_of_one_plugin_have_different_hashes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "nets.py", "class A: ...\nclass B: ...\n")
    assert code_hash("nets:A") != code_hash("nets:B")


@pytest.mark.parametrize(
    ("line", "changes_hash"),
    [("print(N, file=output)", True), ("one_of(1, 2, N)", True), ("print(N)", False), ("raise ValueError(N)", False)],
)
def test_only_a_plugins_messages_are_left_out_of_its_hash(tmp_path, monkeypatch, line, changes_hash):
    monkeypatch.chdir(tmp_path)
    hashes = set()
    for number in "34":
        save(tmp_path / "job.py", f"def job(output):\n    {line.replace('N', number)}\n")
        hashes.add(code_hash("job:job"))
    assert (len(hashes) == 2) == changes_hash
