"""`lm-ablate run --rehearse` tries every stage briefly, and leaves the real outputs alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from pipeline.common.errors import UserError
from pipeline.config.plans import EvaluatePlan, PretrainPlan, SweepPlan, TasksPlan
from pipeline.config.settings import FinetuneConfig, PretrainConfig
from pipeline.jobs.store import Job
from pipeline.launch.rehearsal_folder import FOLDER, LOG, rehearsal_folder
from pipeline.launch.rehearsal_settings import rehearsal_params, shortened
from pipeline.planning.planner import make_plans
from pipeline.workspace import create
from tests.helpers import edit_params, environment, run_study, save_params
from tests.profiles import PROFILES, packaged, plans_of
from tests.saving import save
from tests.stages.test_gpt2 import export_random_model
from tests.tiny import cli_output, mine, write_workspace

NORM_PLUGIN = """
from pathlib import Path

from torch import nn

class Mine(nn.LayerNorm):
    def __init__(self, config):
        super().__init__(config.width)

    def forward(self, states):
        return float(Path("gain.txt").read_text()) * super().forward(states)

NORMS = {"mine": Mine}
"""
FAULTY_REPORT = """
from pipeline.reporting.report import PaperReport

REPORT = PaperReport(notes=lambda results: [str(1 / 0)])
"""
PAPER = "{name: faulty, title: Faulty, ablation: T, tables: {T: {title: T, columns: [held-out loss]}}}"


@pytest.mark.rounds
@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_is_rehearsed_with_its_real_data_and_shapes_and_one_seed(profile, tmp_path, monkeypatch):
    params, real = packaged(profile)
    monkeypatch.chdir(tmp_path)
    save_params(tmp_path, rehearsal_params(params))
    rehearsed = make_plans()
    assert list(rehearsed.graph.plans) == list(real.graph.plans)
    for stage, plan in rehearsed.graph.plans.items():
        other = real.graph.plans[stage]
        assert plan.enabled == other.enabled
        if isinstance(plan, SweepPlan):
            assert plan.points
            assert all(point in other.points for point in plan.points)
        elif isinstance(plan, PretrainPlan | EvaluatePlan):
            assert plan.seeds == other.seeds[:1]
            assert (plan.tuning and plan.tuning.trials) == (other.tuning and 1)
            may_differ = {"profile", "seeds", "tuning", "smaller"}
            if rehearsed.profile.runs[plan.run].released:  # It brings its own shape.
                may_differ |= {"model", "pretrain", "trained_length"}
            for ours, theirs in zip([*plan.smaller, plan], [*other.smaller, other], strict=True):
                assert ours.model_dump(exclude=may_differ) == theirs.model_dump(exclude=may_differ)
        elif isinstance(plan, TasksPlan) or stage.startswith(("download", "tokenize")):
            assert plan.model_copy(update={"profile": profile}) == other
    for name, study in rehearsed.profile.studies.items():
        assert study.claims == real.profile.studies[name].claims
    assert plans_of(rehearsed, EvaluatePlan)


def test_a_job_is_shortened_to_two_steps_of_its_real_batch():
    def after(config):
        return shortened(Job("", "", {"config": config}, {})).arguments["config"]

    pretraining = after(PretrainConfig(steps=10**6, batch=512, accumulate=4, length=1024))
    assert (pretraining.steps, pretraining.batch, pretraining.accumulate, pretraining.length) == (2, 512, 4, 1024)
    assert after(FinetuneConfig(batch=48, length=512)) == FinetuneConfig(
        batch=48, length=512, epochs=1, examples=96, windows=96
    )
    assert after(FinetuneConfig(examples=5)).examples == 5


@pytest.mark.parametrize("flags", ["--slurm", "--missing", "--row base", "--column loss", "--seed 1"])
def test_flags_that_choose_other_work_are_refused(flags, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="--rehearse tries whole studies"):
        cli_output("run", "--rehearse", *flags.split())


def test_only_one_rehearsal_works_in_a_folder(tmp_path, monkeypatch):
    create(tmp_path, blank=True)
    monkeypatch.chdir(tmp_path)
    with rehearsal_folder(), pytest.raises(UserError, match="A rehearsal is under way"):
        cli_output("run", "--rehearse")


def contents(folder):
    """Return the bytes of every file, but for the rehearsal's log and lock, and Python's caches."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    skipped = {LOG.name, FOLDER.with_suffix(".lock").name, "__pycache__"}
    return {path: path.read_bytes() for path in files if skipped.isdisjoint(path.parts)}


@pytest.mark.rounds
def test_a_rehearsal_shows_each_fault_and_touches_no_real_output(tmp_path, monkeypatch):
    workspace = tmp_path / "workspace"
    create(workspace)
    monkeypatch.chdir(write_workspace(workspace, {"compute": {"workers": 1, "storage": "../trials.log"}}))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared.db")
    run_study(workspace, "mine")

    save(workspace / "my/norm.py", NORM_PLUGIN)
    save(workspace / "gain.txt", "1")
    save(workspace / "papers/faulty/paper.yaml", PAPER)
    save(workspace / "papers/faulty/report.py", FAULTY_REPORT)
    Path("reviews.csv").rename("../reviews.csv")
    base = {"corpus": {"files": "*.jsonl"}, "tokenizer": {"kind": "word"}, "model": {"family": "gpt2", "width": 8}}
    base["pretrain"] = {"batch": 4, "length": 16}
    changes = mine(
        scales={"1x": {"pretrain": {"steps": 10**6}}, "3x": {"pretrain": {"steps": 3 * 10**6}}},
        finetune={"epochs": 4000},
        tuning={"pretrain": {"trials": 1000}, "finetune": {"trials": 1000}},
    )
    changes["studies"] |= {
        "late": base | {"paper": "faulty", "columns": ["held-out loss"], "rows": {"a": {"run": "released"}}},
        "greedy": base | {"tasks": ["last-word"], "probes": {"train": 10**5}, "rows": {"a": {"run": "greedy"}}},
    }
    changes["runs"] = {
        "tiny": {"model": {"norm": "mine"}},
        "released": {"study": "late", "released": export_random_model(workspace)},
        "greedy": {"study": "greedy"},
    }
    grid = {"pretrain": {"steps": [10**6, 10**7, 10**8]}}
    changes["sweeps"] = {"steps": {"study": "mine", "run": "tiny", "grid": grid, "column": "reviews"}}
    edit_params(workspace, changes | {"plugins": ["my/norm.py"], "tasks": {"reviews": {"file": "../reviews.csv"}}})

    before = contents(tmp_path)
    assert {tmp_path / "shared.db", workspace / "reports/smoke/mine/results.csv"} <= before.keys()
    command = [sys.executable, "-m", "pipeline.cli", "run", "--rehearse", "--json", "--quiet"]
    done = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=600)
    assert contents(tmp_path) == before

    outcome = json.loads(done.stdout)
    assert outcome["failed"].keys() == {"report@late", "tasks@greedy"}, outcome["failed"]
    assert "ZeroDivisionError" in outcome["failed"]["report@late"]
    assert "probes.train is 100000" in outcome["failed"]["tasks@greedy"]
    assert outcome["skipped"] == ["evaluate@greedy", "report@greedy"]
    assert {"evaluate@released", "pretrain@greedy", "report@mine", "sweep@steps", "summary"} <= set(outcome["passed"])
    assert done.returncode == 2
    assert done.stderr.splitlines() == [f"error: {stage}: {error}" for stage, error in outcome["failed"].items()]

    assert not FOLDER.exists()
    log = LOG.read_text()
    assert "1 / 0" in log
    assert "tiny seed 1" in log
    assert "tiny seed 2 " not in log
