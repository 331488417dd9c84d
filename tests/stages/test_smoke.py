"""Run every stage of the smoke profile on its real text, in one process."""

import json
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import chdir, suppress

import pandas as pd
import psutil
import pytest
from mlflow import MlflowClient
from typer.testing import CliRunner

from pipeline import api
from pipeline.cli import app
from pipeline.common.files import read_json
from pipeline.tracking.replay import replay
from tests.helpers import (
    ALL_STAGES,
    LEAN,
    ROOT,
    SEED_RUNS,
    alive,
    command,
    module_of,
    plan_file,
    run_stages,
    search_mlflow_runs,
    study,
    wait_for,
    write_params,
)

ROWS = ["full", "no-pretraining", "no-aux-lm", "lstm"]


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    write_params(folder)
    shutil.copy(ROOT / "dvc.yaml", folder)
    run_stages(folder)
    return folder


def mlflow_contents(uri):
    """Return the status, parameters, tags and metric histories of each MLflow run, by run name."""
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("gpt1").experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    contents = {}
    for run in runs:
        tags = {key: value for key, value in run.data.tags.items() if "owner" not in key}
        if "mlflow.parentRunId" in tags:
            tags["mlflow.parentRunId"] = client.get_run(tags["mlflow.parentRunId"]).info.run_name
        curves = {}
        for key in run.data.metrics:
            history = client.get_metric_history(run.info.run_id, key)
            curves[key] = sorted((metric.step, metric.value) for metric in history)
        contents[run.info.run_name] = (run.info.status, run.data.params, tags, curves)
    return contents


def test_the_report_has_table_5_and_both_halves_of_figure_2(smoke):
    with chdir(smoke):
        results = api.results("smoke")
    assert results.groupby("table").size().to_dict() == {
        "Table 5": 4 * 4,  # rows x tasks
        "Figure 2 (left)": 4,  # none, 0, 1 and 2 layers
        "Figure 2 (right)": 2 * 3 * 3,  # runs x snapshots x tasks
    }
    assert results.value.between(0, 100).all()
    assert set(results.seeds) == {2}
    assert (results.low < results.high).tolist() == ["no-spread" not in str(flags) for flags in results["flags"]]
    assert results["flags"].str.contains("probe").tolist() == (results.column != "Rotten Tomatoes").tolist()
    assert not results["flags"].str.contains("stand-in").any()
    assert results.published.isna().all()

    report = smoke / "reports/smoke/gpt1"
    for stem in ("table5", "claims", "figure2-left", "figure2-right", "pretraining"):
        assert all((report / f"{stem}.{kind}").stat().st_size for kind in ("md", "tex", "csv"))
    assert (report / "figure2-left.png").read_bytes().startswith(b"\x89PNG")
    table = (report / "table5.md").read_text()
    assert "74.7" in table
    assert all(f"{n:,}" in table for n in pd.read_csv(report / "pretraining.csv").parameters)


def test_the_ends_of_the_layer_curve_are_rows_of_table_5(smoke):
    curve = pd.read_csv(smoke / "reports/smoke/gpt1/figure2-left.csv").jobs.tolist()
    rows = pd.read_csv(smoke / "reports/smoke/gpt1/table5.csv").query("column == 'word-order'").jobs.tolist()
    assert [curve[-1], curve[0]] == rows[:2]
    assert len(set(curve)) == 4
    provenance = (smoke / "reports/smoke/gpt1/provenance.json").read_text()
    assert all(key in provenance for keys in curve + rows for key in keys.split(";"))


def test_a_report_is_made_again_byte_for_byte_from_the_results_alone(smoke, tmp_path):
    shutil.copy(smoke / "params.yaml", tmp_path)
    shutil.copytree(smoke / "work/smoke/gpt1/results", tmp_path / "work/smoke/gpt1/results")
    shutil.copy(smoke / "work/smoke/gpt1/sources.json", tmp_path / "work/smoke/gpt1")
    run_stages(tmp_path, ["report@gpt1"])
    old = {path.relative_to(smoke): path.read_bytes() for path in (smoke / "reports").rglob("*.*")}
    new = {path.relative_to(tmp_path): path.read_bytes() for path in (tmp_path / "reports").rglob("*.*")}
    assert new == {path: content for path, content in old.items() if "measurements" not in path.parts}


def test_mlflow_has_one_finished_run_for_each_row_and_seed(smoke):
    runs = mlflow_contents(f"sqlite:///{smoke}/mlflow.db")
    assert {name for name in runs if " seed " in name} == {
        f"{row} seed {seed} (smoke)" for row in ROWS for seed in (1, 2)
    }
    assert len(runs) == 8 + 4 + 1  # with the rows and the study
    assert {status for status, *_ in runs.values()} == {"FINISHED"}
    _, full_params, _, curves = runs["full seed 1 (smoke)"]
    _, no_aux_params, tags, _ = runs["no-aux-lm seed 1 (smoke)"]
    assert {key for key in full_params if full_params[key] != no_aux_params[key]} == {"row", "finetune.lm_weight"}
    assert (tags["row"], tags["seed"], tags["profile"]) == ("no-aux-lm", "1", "smoke")
    assert [step for step, _ in curves["pretrain/loss"]] == list(range(1, 21))
    assert [step for step, _ in curves["layers/word-order"]] == [-1, 0, 1, 2]
    assert "pretrain/loss" not in runs["no-pretraining seed 1 (smoke)"][3]
    table = read_json(smoke / "reports/smoke/metrics/gpt1.json")["rows"]
    for row in ROWS:
        scores = [runs[f"{row} seed {seed} (smoke)"][3]["score/Rotten Tomatoes"][0][1] for seed in (1, 2)]
        assert sum(scores) / 2 == pytest.approx(table[row]["rotten-tomatoes"], abs=1e-3)


def test_mlflow_is_rebuilt_from_the_outputs_without_duplicates(smoke, tmp_path, monkeypatch):
    monkeypatch.chdir(smoke)
    assert replay() == 0
    uri = f"sqlite:///{tmp_path}/rebuilt.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert replay() == 8 + 4 + 1
    assert replay() == 0
    client = MlflowClient(uri)
    lost, unfinished, *_ = client.search_runs([client.get_experiment_by_name("gpt1").experiment_id], SEED_RUNS)
    client.delete_run(lost.info.run_id)
    client.set_terminated(unfinished.info.run_id, "KILLED")
    assert replay() == 2
    assert mlflow_contents(uri) == mlflow_contents(f"sqlite:///{smoke}/mlflow.db")


def test_a_row_and_seed_has_one_current_run_and_a_lost_one_is_skipped(lean, capsys):
    def run_summaries():
        runs = search_mlflow_runs(lean, "gpt1")
        assert {run.data.tags["stand-in"] for run in runs} == {"sotu"}
        return {(run.data.params["finetune.epochs"], run.data.tags["current"], run.info.run_name) for run in runs}

    name = "lstm seed 1 (smoke)"
    for epochs in (1, 2, 1):
        write_params(lean, LEAN, study(finetune={"epochs": epochs}), {"seeds": 1})
        run_stages(lean, ["pretrain@gpt1-lstm", "evaluate@gpt1-lstm"])
    assert run_summaries() == {("1", "true", name), ("2", "false", f"{name}, superseded")}

    shutil.rmtree(lean / "work/smoke/gpt1/results/gpt1-lstm/seed-1/rows")
    assert replay() == 0
    assert "its run is left out" in capsys.readouterr().err


def test_the_ui_serves_the_runs_and_leaves_no_process(smoke):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert "--port" in command(smoke, "pipeline.cli", "ui", "--port", port, status=2)

    def fetch_experiment():
        url = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/get-by-name?experiment_name=gpt1"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError), opener.open(url) as reply:
            return json.load(reply)

    arguments = [sys.executable, "-m", "pipeline.cli", "ui", "--port", str(port), "--json"]
    with subprocess.Popen(arguments, cwd=smoke, stdout=subprocess.PIPE) as server:
        try:
            assert json.loads(server.stdout.readline()) == {"added": 0, "url": f"http://127.0.0.1:{port}"}
            assert wait_for(fetch_experiment)["experiment"]["name"] == "gpt1"
            children = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.terminate()
    wait_for(lambda: not any(map(alive, children)), 30)


def test_show_prints_the_table_and_the_verdicts(smoke, monkeypatch):
    monkeypatch.chdir(smoke)
    output = CliRunner().invoke(app, ["show"]).stdout
    assert all(words in output for words in ("Table 5", "LSTM w/ aux LM", "74.7", "pretraining-helps"))
    assert len(json.loads(CliRunner().invoke(app, ["show", "gpt1", "--json"]).stdout)["claims"]) == 3
    assert "nearest is 'gpt1'" in command(smoke, "pipeline.cli", "show", "gtp1", status=2)


def test_a_disabled_study_leaves_empty_outputs_and_imports_no_torch(tmp_path):
    write_params(tmp_path, study(enabled=False))
    script = "import importlib, pathlib, sys\n"
    calls = [("stages.plan", "params.yaml")]
    calls += [(module_of(stage), plan_file(stage)) for stage in ALL_STAGES]
    for stage, path in calls:
        script += f"importlib.import_module('{stage}').main(pathlib.Path({str(path)!r}))\n"
    script += "assert not {'torch', 'mlflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert list((tmp_path / "work/smoke/gpt1/results/gpt1-lstm").iterdir()) == []
    assert read_json(tmp_path / "reports/smoke/metrics/gpt1.json") == {}
