"""An upgrade, or an edit that changes no result, needs no retraining.

The fixture is a workspace that release 0.1.0 made with `lm-ablate run`. It has two user-defined studies, plugins,
tuning with pruned trials, a sweep and MLflow runs. score.json is what `lm-ablate score` printed there.
"""

import json
import shutil
import tarfile
from pathlib import Path

import optuna
import pandas as pd
import pytest
from mlflow import MlflowClient

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.pool import Pool
from pipeline.planning.planner import make_plans
from pipeline.training.jobs_of_plan import pretraining_jobs
from pipeline.tuning.storage import open_storage
from tests.helpers import ROOT, command, edit_params, git, jobs_done, run_stages, run_study
from tests.saving import save
from tests.seeds import run
from tests.tiny import REPORT, unload_plugins_on_exit, write_workspace

REFUSED = {
    *(f"smoke slopes seed {seed}" for seed in (1, 2)),
    *(f"lstm seed {seed}, perplexity" for seed in (1, 2)),
}
OBJECTIVE = """
from pipeline.objectives.causal import Causal

class Scaled(Causal):
    def loss(self, model, batch, memory):
        loss, memory = super().loss(model, batch, memory)
        return loss * FACTOR, memory

OBJECTIVES = {"scaled": Scaled}
"""


@pytest.fixture
def old_workspace(tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/fixtures/stored/workspace-0.1.0.tar.xz") as sample:
        sample.extractall(tmp_path, filter="data")
    git(tmp_path, "init")
    monkeypatch.chdir(tmp_path)
    with unload_plugins_on_exit("rotary", "more", "slopes"):
        yield tmp_path


def figures():
    """Return the figures of every table, without the rows that bug fixes since 0.1.0 have changed."""
    paths = [*Path("reports/smoke").glob("*/results.csv"), Path("reports/smoke/sweeps/memory/sweep.csv")]
    cells = pd.concat(map(pd.read_csv, sorted(paths)), ignore_index=True)
    return cells[~cells.row.isin(["slopes", "lstm"])][["table", "row", "column", "value", "seeds", "examples"]]


def mlflow_run_names():
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    experiments = [client.get_experiment_by_name(name).experiment_id for name in ("mine", "text")]
    runs = [run for run in client.search_runs(experiments) if run.data.tags.get("kind") not in ("row", "study")]
    return sorted(run.info.run_name for run in runs)


def test_before_any_upgrade_show_and_score_give_the_old_figures_and_plan_suggests_init(old_workspace):
    shown = run("show", "text")
    assert [cell["value"] for cell in shown["results"]] == pd.read_csv("reports/smoke/text/results.csv").value.tolist()
    assert "earlier release" in shown["stale"][0]
    scored = run("score", "work/smoke/text/models/rotary/seed-1", "text.jsonl")
    assert scored["nll"] == pytest.approx(read_json(Path("score.json"))["nll"], rel=1e-5)
    for attempt in (lambda: run("plan"), lambda: run("accept"), lambda: run_stages(old_workspace, [])):
        with pytest.raises(UserError, match=r"`lm-ablate init \.` brings it up to date"):
            attempt()


def test_init_replaces_the_built_in_stages_and_keeps_the_users_stages_and_a_backup(old_workspace):
    with Path("dvc.yaml").open("a") as file:
        file.write("  mine:\n    cmd: echo hello # my own stage\n")
    before = {name: Path(name).read_bytes() for name in ("dvc.yaml", ".gitignore", "params.yaml")}
    assert run("init", ".")["copies"] == ["dvc.yaml.old", ".gitignore.old"]
    assert parse(Path("dvc.yaml"))["stages"] == parse(ROOT / "dvc.yaml")["stages"] | {"mine": {"cmd": "echo hello"}}
    copies = {"dvc.yaml": "dvc.yaml.old", ".gitignore": ".gitignore.old", "params.yaml": "params.yaml"}
    assert {name: Path(copy).read_bytes() for name, copy in copies.items()} == before
    assert "/reports/smoke/" not in Path(".gitignore").read_text()
    assert run("init", ".")["copies"] == []


@pytest.mark.rounds
def test_after_init_and_accept_dvc_does_only_the_jobs_that_a_bug_fix_changes(old_workspace):
    old_figures = figures()
    old_runs = mlflow_run_names()
    old_searches = optuna.get_all_study_names(open_storage(""))
    assert "pruned" in Path("work/smoke/mine/results/gpt/tuning-pretrain.json").read_text()
    run("init", ".")
    assert {refusal.partition(": ")[0] for refusal in run("accept")["refused"]} == REFUSED
    assert run("accept")["jobs"] == 0

    output = command(old_workspace, "dvc", "repro")
    assert set(jobs_done(output)) == REFUSED | {f"slopes seed {seed}, perplexity" for seed in (1, 2)}
    pd.testing.assert_frame_equal(figures(), old_figures)
    assert optuna.get_all_study_names(open_storage("")) == old_searches
    replaced = [f"{row} seed {seed} (smoke), superseded" for row in ("lstm", "slopes") for seed in (1, 2)]
    assert run("ui", "--no-serve")["added"] == 0
    assert mlflow_run_names() == sorted(old_runs + replaced)
    assert "were kept with `lm-ablate accept`" in (REPORT / "README.md").read_text()
    assert json.loads(command(old_workspace, "pipeline.cli", "show", "mine", "--json"))["stale"] == []


@pytest.fixture
def with_a_plugin(tmp_path, monkeypatch):
    changes = {"plugins": ["scaled"], "runs": {"tiny": {"pretrain": {"objective": "scaled"}}}}
    monkeypatch.chdir(write_workspace(tmp_path, changes))
    shutil.copy(ROOT / "dvc.yaml", tmp_path)
    save(tmp_path / "scaled.py", OBJECTIVE.replace("FACTOR", "1"))
    with unload_plugins_on_exit("scaled"):
        run_study(tmp_path, "mine")
        yield tmp_path


def test_accept_keeps_the_jobs_behind_the_tables_and_not_those_of_code_before_that(with_a_plugin, capsys):
    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "2"))
    edit_params(with_a_plugin, {"runs": {"tiny": {"pretrain": {"lr": 0.02}}}})
    run_study(with_a_plugin, "mine")
    before = (REPORT / "results.csv").read_bytes()

    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "2.0"))
    assert run("accept") == {"jobs": 2, "refused": [], "reports": ["reports/smoke/mine"], "measurements": 6}
    capsys.readouterr()
    run_study(with_a_plugin, "mine")
    assert not jobs_done(capsys.readouterr().err)
    assert (REPORT / "results.csv").read_bytes() == before

    edit_params(with_a_plugin, {"runs": {"tiny": {"pretrain": {"lr": 0.03}}}})  # as in the first version's jobs
    run_stages(with_a_plugin, ["pretrain@tiny"])
    assert set(jobs_done(capsys.readouterr().err)) == {"smoke tiny seed 1", "smoke tiny seed 2"}


def test_with_no_work_folder_a_report_is_accepted_unless_its_settings_have_changed_too(with_a_plugin):
    shutil.rmtree("work")
    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "1.0"))
    edit_params(with_a_plugin, {"seeds": 3})
    assert run("accept")["reports"] == []
    assert "**Stale.**" in (REPORT / "README.md").read_text()
    edit_params(with_a_plugin, {"seeds": 2})
    assert run("accept")["reports"] == ["reports/smoke/mine"]
    text = (REPORT / "README.md").read_text()
    assert "**Accepted.**" in text
    assert "Stale" not in text


def test_the_jobs_of_an_interrupted_run_of_newer_code_are_kept_in_place_of_those_behind_the_tables(with_a_plugin):
    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "2"))
    newer_job = pretraining_jobs(make_plans().graph.plans["pretrain@tiny"])[0].job
    with Pool(ComputeConfig(), threads=1) as pool:
        pool.run([newer_job])
    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "2.0"))
    assert run("accept") == {
        "jobs": 1,
        "refused": ["smoke tiny seed 2: the code has been changed and run since it was made"],
        "reports": [],
        "measurements": 0,
    }
    kept_job = pretraining_jobs(make_plans().graph.plans["pretrain@tiny"])[0].job
    assert kept_job.record.key == newer_job.key


def test_nothing_is_accepted_once_todays_code_has_given_another_result(with_a_plugin):
    save(with_a_plugin / "scaled.py", OBJECTIVE.replace("FACTOR", "-1"))
    with Pool(ComputeConfig(), threads=1) as pool:
        pool.run([pretraining_jobs(make_plans().graph.plans["pretrain@tiny"])[0].job])
    assert run("accept") == {
        "jobs": 0,
        "refused": ["smoke tiny seed 2: today's code has given another result for such a job"],
        "reports": [],
        "measurements": 0,
    }
