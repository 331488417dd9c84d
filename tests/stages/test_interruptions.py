"""Stages that are stopped, killed or made to fail, and then run again."""

import multiprocessing
import re
import shutil
import signal
import socket
from pathlib import Path

import pandas as pd
import pytest
from mlflow import MlflowClient

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.tracking.client import Client
from pipeline.training.progress import Progress
from tests.helpers import LEAN, RUN_STAGES, command, interrupt, plan_file, run_stages, study, write_params

STAGE = "pretrain@gpt1-transformer"
MODEL = Path("work/smoke/gpt1/models/gpt1-transformer")
LONG = study(pretrain={"steps": 600}) | {"seeds": 1, "compute": {"checkpoint_seconds": 0, "device": "cpu"}}


def checkpointed_step():
    return max((int(path.stem) for path in Path("work/.store").glob("pretrain/*/checkpoints/*.ckpt")), default=0)


def runs():
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name("gpt1").experiment_id], "tags.row = 'full'")


def statuses():
    return [run.info.status for run in runs()]


@pytest.mark.rounds
def test_a_run_that_fails_is_stopped_and_is_killed_ends_as_an_unbroken_one(lean, monkeypatch, capsys):
    write_params(lean, LEAN, LONG)

    def fail_at_step_6(self, job, update):
        if update.step >= 6:
            raise RuntimeError("failure")

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "updated", fail_at_step_6)
        with pytest.raises(RuntimeError, match="failure"):
            run_stages(lean, [STAGE])
    assert statuses() == ["FAILED"] and not MODEL.exists()

    reached = checkpointed_step()
    status, output = interrupt(lean, STAGE, lambda: checkpointed_step() > reached + 5, signal.SIGTERM)
    assert status == 130 and f"resumes from step {reached}" in output and "Traceback" not in output
    assert statuses() == ["KILLED"] and not MODEL.exists()

    reached = checkpointed_step()
    interrupt(lean, STAGE, lambda: checkpointed_step() > reached and statuses() == ["RUNNING"], signal.SIGKILL)
    assert statuses() == ["RUNNING"] and not MODEL.exists()
    assert runs()[0].data.params["pretrain.steps"] == "600" and "pretrain/loss" in runs()[0].data.metrics  # live
    Client().close_stale("gpt1")  # every stage starts with this
    assert statuses() == ["KILLED"]

    write_params(lean, LEAN, LONG, {"compute": {"checkpoint_seconds": 30}})
    run_stages(lean, [STAGE])
    assert statuses() == ["SCHEDULED"] and checkpointed_step() == 0
    run_stages(lean, [*RUN_STAGES, "report@gpt1"])
    assert statuses() == ["FINISHED"]
    steps = [m.step for m in Client().mlflow.get_metric_history(runs()[0].info.run_id, "pretrain/loss")]
    assert sorted(steps) == list(range(6, 601, 6))
    assert set(pd.read_csv("reports/smoke/gpt1/results.csv").seeds) == {1}

    resumed = [(MODEL / "seed-1" / name).read_bytes() for name in ("model.safetensors", "pretraining.json")]
    shutil.rmtree("work/.store")
    capsys.readouterr()
    run_stages(lean, [STAGE])
    assert "1 of 1 to do" in capsys.readouterr().err
    assert resumed == [(MODEL / "seed-1" / name).read_bytes() for name in ("model.safetensors", "pretraining.json")]


@pytest.mark.rounds
def test_after_a_change_of_rate_a_stopped_run_starts_again_and_says_why(lean, capsys):
    write_params(lean, LEAN, LONG, study(pretrain={"lr": 0.004}))
    run_stages(lean, [])
    assert interrupt(lean, STAGE, checkpointed_step, signal.SIGINT)[0] == 130
    write_params(lean, LEAN, LONG, study(pretrain={"lr": 0.002}), {"compute": {"checkpoint_seconds": 30}})
    run_stages(lean, [STAGE])
    output = capsys.readouterr().err
    assert "seed 1 starts from step 0, not from its checkpoint: pretrain.lr was 0.004, is 0.002." in output
    assert "resumes" not in output and checkpointed_step()  # the old checkpoint is still there to go back to


@pytest.mark.rounds
def test_a_nan_fails_the_stage_with_one_message(lean):
    write_params(lean, LEAN, study(pretrain={"lr": 1e30}))
    run_stages(lean, [])
    output = command(lean, "stages.pretrain", plan_file(STAGE), status=2)
    assert re.search(r"error: .* seed \d: the loss is nan at step", output) and "Traceback" not in output
    assert not MODEL.exists() and set(statuses()) == {"FAILED"}


@pytest.mark.rounds
def test_a_dead_worker_is_named(lean, monkeypatch):
    write_params(lean, LEAN, LONG)
    monkeypatch.setattr(Progress, "updated", lambda *_: [child.kill() for child in multiprocessing.active_children()])
    with pytest.raises(UserError, match="seed 1: its worker was killed"):
        run_stages(lean, [STAGE])


def test_the_number_of_workers_changes_nothing(lean):
    weights = []
    for workers in (1, 2):
        write_params(lean, LEAN, {"compute": {"workers": workers, "device": "cpu"}})
        run_stages(lean, [STAGE])
        weights.append([(MODEL / f"seed-{seed}/model.safetensors").read_bytes() for seed in (1, 2)])
        shutil.rmtree("work/.store")
    assert weights[0] == weights[1]


def test_a_dead_tracking_server_costs_no_training(lean, monkeypatch, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        run_stages(lean, [STAGE])
    assert capsys.readouterr().err.count("warning: MLflow is not being updated") == 1
    assert read_json(MODEL / "seed-2/pretraining.json")["history"][-1]["step"] == 20


def test_a_model_too_large_for_memory_gets_one_message(lean):
    write_params(lean, LEAN, {"runs": {"gpt1-lstm": {"model": {"inner": 2**40}}}})
    with pytest.raises(UserError, match="memory ran out"):
        run_stages(lean, ["pretrain@gpt1-lstm"])
