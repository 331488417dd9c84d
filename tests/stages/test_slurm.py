"""A real one-node Slurm: tests/slurm.sh pytest -m slow tests/stages/test_slurm.py"""

import json
import os
import signal
import subprocess
import sys

import pytest

from pipeline.workspace import create
from tests.helpers import command, edit_params, environment, run_study, wait_for
from tests.stages.test_faults import workspace
from tests.stages.test_launch import ours, outputs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("OWN_SLURM" not in os.environ, reason="tests/slurm.sh starts a Slurm"),
]


def slurm(*words):
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def done_elsewhere(folder):
    """Whether no stage on the login node had a job left to do."""
    lines = [line for line in (folder / "work/run.log").read_text().splitlines() if line.endswith(" to do")]
    stale = json.loads(command(folder, "dvc", "status", "--json"))
    return lines and all(": 0 of " in line for line in lines) and stale.keys() == {"plan", "summary"}


def test_the_smoke_profile_runs_through_slurm(tmp_path):
    create(tmp_path)
    edit_params(tmp_path, {"profile": "smoke"})
    launch = [sys.executable, "-m", "pipeline.cli", "run", "--slurm"]
    subprocess.run(launch, cwd=tmp_path, env=environment(), check=True)
    assert done_elsewhere(tmp_path) and len(list(tmp_path.glob("reports/smoke/*/results.csv"))) == 5


def test_a_run_survives_pre_emption_its_time_limit_a_logout_and_the_loss_of_its_command(tmp_path):
    for name in ("plain", "cluster"):
        folder = workspace(tmp_path / name, ["recurrent"], steps=3000)
        edit_params(
            folder,
            {"seeds": 1, "compute": {"checkpoint_seconds": 1e6}, "studies": {"mine": {"finetune": {"epochs": 1}}}},
        )
    run_study(tmp_path / "plain", "mine")

    def said():
        return "".join(path.read_text() for path in folder.glob("work/.store/slurm/*/*log.out"))

    def snapshots():
        return len(list(folder.glob("work/.store/pretrain/*/snapshots/*.safetensors")))

    first = subprocess.Popen([sys.executable, "-m", "pipeline.cli", "run", "--slurm"], cwd=folder, env=environment())
    try:
        wait_for(snapshots)
        job = slurm("squeue", "-h", "-o", "%i").strip()
        first.send_signal(signal.SIGHUP)
        slurm("srun", "--partition=urgent", "--exclusive", "true")
        wait_for(lambda: said().count("resumes from step") == 1)
        slurm("scancel", "--signal=USR2", job)  # as Slurm does before the time limit
        assert (
            first.poll() is None and "Another `lm-ablate run` is at work" in ours(folder, "run", "--slurm", status=2)[1]
        )
    finally:
        first.kill()
    assert "is in the queue already" in ours(folder, "run", "--slurm")[1]
    assert said().count("resumes from step") == 2 and done_elsewhere(folder)
    assert outputs(folder) == outputs(tmp_path / "plain") != {}


def test_a_refused_or_failed_job_gives_one_message(tmp_path):
    folder = workspace(tmp_path, ["causal"], steps=10)
    edit_params(folder, {"seeds": 1, "compute": {"slurm": {"partition": "none"}}})
    assert "Slurm refuses the job" in ours(folder, "run", "--slurm", status=2)[1].splitlines()[-1]
    edit_params(folder, {"compute": {"slurm": {"partition": "main"}}, "runs": {"causal": {"pretrain": {"lr": 1e30}}}})
    said = ours(folder, "run", "--slurm", status=2)[1]
    assert "Traceback" not in said and "causal seed 1: the loss is" in said.splitlines()[-1]


def test_tuning_and_two_ranks_under_srun(tmp_path):
    folder = workspace(tmp_path, ["causal"], steps=10)
    tuning = {"pretrain": {"trials": 2}, "finetune": {"trials": 1}}
    edit_params(folder, {"seeds": 1, "studies": {"mine": {"tuning": tuning}}})
    ours(folder, "run", "--slurm")
    assert done_elsewhere(folder)
    edit_params(folder, {"seeds": 2})
    command(folder, "dvc", "repro", "tune-tasks@causal")
    subprocess.run(
        ["srun", "--ntasks=2", sys.executable, "-m", "pipeline.cli", "train", "causal"], cwd=folder, check=True
    )
    ours(folder, "run")
    assert (
        done_elsewhere(folder)
        and '"ranks": 2' in (folder / "work/smoke/mine/models/causal/seed-2/pretraining.json").read_text()
    )
