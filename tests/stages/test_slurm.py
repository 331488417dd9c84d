"""Tests on a real one-node Slurm. Run them with `tests/slurm.sh pytest -m slow tests/stages/test_slurm.py`."""

import json
import os
import signal
import subprocess
import sys

import pytest

from pipeline.workspace import create
from tests.helpers import command, edit_params, environment, run_study, wait_for
from tests.stages.test_faults import create_workspace
from tests.stages.test_launch import cli_error, cli_json, weights_and_results

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("OWN_SLURM" not in os.environ, reason="tests/slurm.sh starts a Slurm"),
]


def slurm(*arguments):
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def assert_slurm_did_every_job(folder):
    """Check that no stage on the login node had a job left to do, and that DVC has recorded every stage."""
    lines = [line for line in (folder / "work/run.log").read_text().splitlines() if line.endswith(" to do")]
    stale = json.loads(command(folder, "dvc", "status", "--json"))
    assert lines
    assert all(": 0 of " in line for line in lines)
    assert stale.keys() == {"plan", "summary"}


def test_the_smoke_profile_runs_through_slurm(tmp_path):
    create(tmp_path)
    edit_params(tmp_path, {"profile": "smoke"})
    launch = [sys.executable, "-m", "pipeline.cli", "run", "--slurm"]
    subprocess.run(launch, cwd=tmp_path, env=environment(), check=True)
    assert_slurm_did_every_job(tmp_path)
    assert len(list(tmp_path.glob("reports/smoke/*/results.csv"))) == 7


def test_a_run_survives_pre_emption_its_time_limit_a_logout_and_the_loss_of_its_command(tmp_path):
    for name in ("plain", "cluster"):
        folder = create_workspace(tmp_path / name, ["recurrent"], steps=3000)
        edit_params(
            folder,
            {"seeds": 1, "compute": {"checkpoint_seconds": 1e6}, "studies": {"mine": {"finetune": {"epochs": 1}}}},
        )
    run_study(tmp_path / "plain", "mine")

    def slurm_logs():
        return "".join(path.read_text() for path in folder.glob("work/.store/slurm/*/*log.out"))

    def count_snapshots():
        return len(list(folder.glob("work/.store/pretrain/*/snapshots/*.safetensors")))

    first_command = subprocess.Popen(
        [sys.executable, "-m", "pipeline.cli", "run", "--slurm"], cwd=folder, env=environment()
    )
    try:
        wait_for(count_snapshots)
        job = slurm("squeue", "-h", "-o", "%i").strip()
        first_command.send_signal(signal.SIGHUP)
        slurm("srun", "--partition=urgent", "--exclusive", "true")
        wait_for(lambda: slurm_logs().count("resumes from step") == 1)
        slurm("scancel", "--signal=USR2", job)  # as Slurm does before the time limit
        assert first_command.poll() is None
        assert "Another `lm-ablate run` is at work" in cli_error(folder, "run", "--slurm")
    finally:
        first_command.kill()
    assert "is in the queue already" in cli_json(folder, "run", "--slurm")[1]
    assert slurm_logs().count("resumes from step") == 2
    assert_slurm_did_every_job(folder)
    assert weights_and_results(folder) == weights_and_results(tmp_path / "plain") != {}


def test_a_refused_or_failed_job_gives_one_message(tmp_path):
    folder = create_workspace(tmp_path, ["causal"], steps=10)
    edit_params(folder, {"seeds": 1, "compute": {"slurm": {"partition": "none"}}})
    assert "Slurm refuses the job" in cli_error(folder, "run", "--slurm").splitlines()[-1]
    edit_params(folder, {"compute": {"slurm": {"partition": "main"}}, "runs": {"causal": {"pretrain": {"lr": 1e30}}}})
    output = cli_error(folder, "run", "--slurm")
    assert "Traceback" not in output
    assert "causal seed 1: the loss is" in output.splitlines()[-1]


def test_tuning_and_two_ranks_under_srun(tmp_path):
    folder = create_workspace(tmp_path, ["causal"], steps=10)
    tuning = {"pretrain": {"trials": 2}, "finetune": {"trials": 1}}
    edit_params(folder, {"seeds": 1, "studies": {"mine": {"tuning": tuning}}})
    cli_json(folder, "run", "--slurm")
    assert_slurm_did_every_job(folder)
    edit_params(folder, {"seeds": 2})
    command(folder, "dvc", "repro", "tokenize@mine", "tasks@mine")
    subprocess.run(
        ["srun", "--ntasks=2", sys.executable, "-m", "pipeline.cli", "train", "causal"], cwd=folder, check=True
    )
    cli_json(folder, "run")
    assert_slurm_did_every_job(folder)
    assert '"ranks": 2' in (folder / "work/smoke/mine/models/causal/seed-2/pretraining.json").read_text()
