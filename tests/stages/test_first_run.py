"""The first run: the `intro` study, the estimate of the time left, and everything that `make run` prints."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from pipeline.jobs.status import status_of
from pipeline.launch.forecast import forecast
from pipeline.launch.workload import stage_workloads
from pipeline.models.base import build_model, count_parameters
from pipeline.planning.planner import make_plans, resolve
from tests.helpers import ROOT, copy_project, environment, write_made_up_corpus, write_params


def test_the_lstm_is_as_large_as_transformer_xl_and_carries_its_state():
    runs = resolve(ROOT / "params.yaml")[1].runs
    lstm_size = count_parameters(build_model(runs["intro-lstm"].model, 1024, 0))
    txl_size = count_parameters(build_model(runs["intro-txl"].model, 1024, 0))
    assert lstm_size == pytest.approx(txl_size, rel=0.01)
    assert runs["intro-lstm"].model.memory


def test_the_forecast_has_every_job_that_is_not_done(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    planned = make_plans(ROOT / "params.yaml")
    stages = planned.graph.stages_for(["intro"])
    status = status_of(forecast(planned, stages, stage_workloads(planned, stages)), [], {}, {})
    assert (status.done, status.left) == (0, 4 * 4 * 2)
    evaluations = [stage for stage in stages if not stage.startswith("pretrain@")]
    rest = status_of(forecast(planned, stages, stage_workloads(planned, evaluations)), [], {}, {})
    assert (rest.done, rest.left) == (16, 16)
    assert rest.seconds_left < status.seconds_left


@pytest.mark.rounds
@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_make_run_ends_with_one_screen_and_says_nothing_of_other_reports(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    copy_project(project)
    write_params(project, {"studies": {"intro": {"corpus": {"held_out": 0.15}}}}, studies=["intro", "gpt1"])
    shutil.copy(ROOT / "Makefile", project)
    shutil.copytree(ROOT / "reports/released/gpt1", project / "reports/smoke/gpt1")  # it is stale here
    (project / ".venv").symlink_to(sys.prefix)
    result = subprocess.run(
        ["make", "--no-print-directory", "--old-file=.venv/quick.installed", "run"],
        cwd=project,
        env=environment(LM_ABLATE_DATA=str(write_made_up_corpus(tmp_path / "data")), PYTHONPATH=str(project)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(" done, " in line for line in result.stderr.splitlines()), result.stderr
    assert "claims:" not in result.stdout
    assert "stale" not in result.stdout
    assert len(result.stdout.splitlines()) <= 30
    assert "Running stage 'report@intro'" in (project / "work/run.log").read_text()

    claims = pd.read_csv(Path(project, "reports/smoke/intro/claims.csv"))
    assert claims.published_difference.round(3).dropna().tolist() == [0.091]
    assert "+0.091" in result.stdout
    assert all(f"{gap:+.3f} [" in result.stdout for gap in claims.difference)
    assert len(claims) == 3
