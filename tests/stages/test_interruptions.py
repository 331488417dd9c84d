"""Stages that are stopped, killed or made to fail, and then run again."""

import multiprocessing
import re
import shutil
import signal
import socket
from pathlib import Path

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.jobs.progress import Progress
from pipeline.tracking.client import Client
from tests.helpers import (
    LEAN,
    RUN_STAGES,
    command,
    interrupt,
    plan_file,
    run_stages,
    search_mlflow_runs,
    study,
    write_params,
)

STAGE = "pretrain@gpt1-transformer"
MODEL = Path("work/smoke/gpt1/models/gpt1-transformer")
LONG_RUN = study(pretrain={"steps": 600}) | {"seeds": 1, "compute": {"checkpoint_seconds": 0, "device": "cpu"}}


def checkpointed_step():
    return max((int(path.stem) for path in Path("work/.store").glob("pretrain/*/checkpoints/*.ckpt")), default=0)


def full_row_runs():
    return search_mlflow_runs(Path.cwd(), "gpt1", "tags.row = 'full'")


def statuses():
    return [run.info.status for run in full_row_runs()]


@pytest.mark.rounds
def test_a_run_that_fails_is_stopped_and_is_killed_ends_like_an_uninterrupted_one(lean, monkeypatch, capsys):
    write_params(lean, LEAN, LONG_RUN)

    def fail_at_step_6(self, job, update):
        if update.step >= 6:
            raise RuntimeError("failure")

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "updated", fail_at_step_6)
        with pytest.raises(RuntimeError, match="failure"):
            run_stages(lean, [STAGE])
    assert statuses() == ["FAILED"]
    assert not MODEL.exists()

    last_step = checkpointed_step()
    status, output = interrupt(lean, STAGE, lambda: checkpointed_step() > last_step + 5, signal.SIGTERM)
    assert status == 130
    assert f"resumes from step {last_step}" in output
    assert "Traceback" not in output
    assert statuses() == ["KILLED"]
    assert not MODEL.exists()

    last_step = checkpointed_step()
    interrupt(lean, STAGE, lambda: checkpointed_step() > last_step and statuses() == ["RUNNING"], signal.SIGKILL)
    assert statuses() == ["RUNNING"]
    assert not MODEL.exists()
    assert full_row_runs()[0].data.params["pretrain.steps"] == "600"
    assert "pretrain/loss" in full_row_runs()[0].data.metrics  # logged during training
    Client().close_abandoned("gpt1")  # every stage calls this when it starts
    assert statuses() == ["KILLED"]

    write_params(lean, LEAN, LONG_RUN, {"compute": {"checkpoint_seconds": 30}})
    run_stages(lean, [STAGE])
    assert statuses() == ["SCHEDULED"]
    assert checkpointed_step() == 0
    run_stages(lean, [*RUN_STAGES, "report@gpt1"])
    assert statuses() == ["FINISHED"]
    history = Client().mlflow.get_metric_history(full_row_runs()[0].info.run_id, "pretrain/loss")
    steps = [metric.step for metric in history]
    assert sorted(steps) == list(range(6, 601, 6))
    assert set(pd.read_csv("reports/smoke/gpt1/results.csv").seeds) == {1}

    resumed = [(MODEL / "seed-1" / name).read_bytes() for name in ("model.safetensors", "pretraining.json")]
    shutil.rmtree("work/.store")
    capsys.readouterr()
    run_stages(lean, [STAGE])
    assert "1 of 1 to do" in capsys.readouterr().err
    assert resumed == [(MODEL / "seed-1" / name).read_bytes() for name in ("model.safetensors", "pretraining.json")]


@pytest.mark.rounds
def test_after_a_change_of_learning_rate_a_stopped_run_starts_again_and_says_why(lean, capsys):
    write_params(lean, LEAN, LONG_RUN, study(pretrain={"lr": 0.004}))
    run_stages(lean, [])
    assert interrupt(lean, STAGE, checkpointed_step, signal.SIGINT)[0] == 130
    write_params(lean, LEAN, LONG_RUN, study(pretrain={"lr": 0.002}), {"compute": {"checkpoint_seconds": 30}})
    run_stages(lean, [STAGE])
    output = capsys.readouterr().err
    assert "seed 1 starts from step 0, not from its checkpoint: pretrain.lr was 0.004, is 0.002." in output
    assert "resumes" not in output
    assert checkpointed_step()  # the old checkpoint is kept


@pytest.mark.rounds
def test_a_nan_fails_the_stage_with_one_message(lean):
    write_params(lean, LEAN, study(pretrain={"lr": 1e30}))
    run_stages(lean, [])
    output = command(lean, "stages.pretrain", plan_file(STAGE), status=2)
    assert re.search(r"error: .* seed \d: the loss is nan at step", output)
    assert "Traceback" not in output
    assert not MODEL.exists()
    assert set(statuses()) == {"FAILED"}


@pytest.mark.rounds
def test_a_dead_worker_is_named(lean, monkeypatch):
    write_params(lean, LEAN, LONG_RUN)

    def kill_workers(*_):
        for child in multiprocessing.active_children():
            child.kill()

    monkeypatch.setattr(Progress, "updated", kill_workers)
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
        closed.bind(("127.0.0.1", 0))  # reserve a port on which nothing listens
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        run_stages(lean, [STAGE])
    assert capsys.readouterr().err.count("warning: MLflow is not being updated") == 1
    assert read_json(MODEL / "seed-2/pretraining.json")["history"][-1]["step"] == 20


def test_a_model_too_large_for_memory_gets_one_message(lean):
    write_params(lean, LEAN, {"runs": {"gpt1-lstm": {"model": {"inner": 2**20}}}})
    with pytest.raises(UserError, match="memory ran out"):
        run_stages(lean, ["pretrain@gpt1-lstm"])
