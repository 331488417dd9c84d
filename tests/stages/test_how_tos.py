"""The two how-tos, command by command, from installed packages outside the checkout and in paths with spaces."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import pandas as pd
import pytest
from mlflow import MlflowClient
from ruamel.yaml import YAML

from pipeline.config.params import parse
from tests.helpers import ROOT, copy_project, edit_params, environment, git, save_params, write_params
from tests.saving import delimited, korean_reviews, korean_text, save

TINY = {
    "tokenizer": {"vocabulary": 600},
    "probes": {"train": 40, "test": 40},
    "model": {"width": 16, "inner": 32},
    "pretrain": {"steps": 8, "batch": 8, "snapshots": 1, "valid_batches": 2},
    "finetune": {"epochs": 1},
}


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text().partition("\n## ")[0], re.DOTALL)


def committed_copy(folder):
    folder.mkdir()
    copy_project(folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copyfile(ROOT / name, folder / name)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "A copy")
    return folder


def install(folder, how):
    """A new environment that borrows this one's libraries, but not its link to the checkout. Returns a shell."""
    source, venv = committed_copy(folder / "source"), folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip, offline = [venv / "bin/python", "-m", "pip", "-q"], ["--no-deps", "--no-build-isolation", "--no-index"]
    wanted = f"git+{source.as_uri()}"
    if how == "wheel":
        subprocess.run([*pip, "wheel", *offline, "-w", folder, source], check=True)
        wanted = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", *offline, "--ignore-installed", wanted], check=True)
    commit = git(source, "rev-parse", "HEAD")
    shutil.rmtree(source)
    variables = environment(PYTHONPATH="")
    variables["PATH"] = f"{venv / 'bin'}{os.pathsep}{variables['PATH']}"

    def shell(place, line):
        done = subprocess.run(shlex.split(line), cwd=place, env=variables, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout if "--json" in line else done.stdout + done.stderr

    assert str(venv) in shell(folder, "python -c 'import pipeline, stages; print(pipeline.__file__)'")
    return shell, commit


def follow(page, folder, shell, shrink):
    """Returns what each command printed. `shrink` cuts params.yaml down, once the page has edited it."""
    printed = []
    for kind, text in blocks(page):
        if kind == "python":
            (folder / text.split()[1]).write_text(text)
        elif kind == "yaml":
            edit_params(folder, YAML(typ="safe").load(text))
            save_params(folder, shrink(parse(folder / "params.yaml")))
        else:
            printed += [shell(folder, line) for line in text.splitlines()]
    return printed


def ran(output):
    """The stages, and the jobs that they did."""
    return set(re.findall(r"Running stage '(.*)'", output)), set(re.findall(r"\[\d+/\d+\] (.*)", output))


def mlflow_runs(folder, study):
    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(study).experiment_id], "status = 'FINISHED'")


@pytest.mark.rounds
def test_own_data_from_a_git_url_and_then_in_another_clone(tmp_path):
    shell, commit = install(tmp_path, "git")
    folder = tmp_path / "my work"
    for n in range(20):
        save(folder / f"data/text/{n}.txt", korean_text(n, 40))
    save(folder / "data/reviews.csv", delimited(korean_reviews(), ";", newline="\r\n").encode("cp949"))

    def shrink(params):
        kept = {"studies": {"mine": params["studies"]["mine"] | TINY}, "runs": {"mine-gpt": params["runs"]["mine-gpt"]}}
        return params | kept | {"sweeps": {}, "profiles": {"quick": {"seeds": 2}}}

    _, corpus, task, _, shown = follow("own-data.md", folder, shell, shrink)
    assert "20 documents" in corpus and '{"긍정": 40, "부정": 40}' in task and "pretraining-helps" in shown
    report = folder / "reports/quick/mine"
    results = pd.read_csv(report / "results.csv")
    assert list(results.column) == ["reviews", "word-order"] * 2 and list(results.examples) == [16, 40] * 2
    assert commit[:12] in (report / "README.md").read_text() and "GPT-1" not in (report / "README.md").read_text()

    # Another clone gets the tables and MLflow from a remote, and trains nothing.
    first = (report / "results.csv").read_bytes()
    shell(folder, f"dvc remote add -d shelf '{tmp_path / 'remote'}'")
    shell(folder, "dvc push --run-cache")
    git(folder, "add", ".", ":!reports")
    git(folder, "commit", "-m", "First run")
    git(tmp_path, "clone", folder, clone := tmp_path / "other clone")
    shell(clone, "dvc pull --run-cache")
    assert ran(shell(clone, "dvc repro")) == ({"plan", "report@mine", "summary"}, set())
    assert (clone / "reports/quick/mine/results.csv").read_bytes() == first
    assert json.loads(shell(clone, "lm-ablate ui --no-serve --json"))["added"] == 4

    # An experiment in a throw-away copy does only its own jobs, and logs them to the workspace's MLflow.
    git(folder, "config", "user.name", "test")
    git(folder, "config", "user.email", "test@example.org")
    output = shell(folder, "dvc exp run --temp -S +studies.mine.rows.scratch.finetune.lr=0.01")
    assert len(ran(output)[1]) == 4 and all(job.startswith("scratch") for job in ran(output)[1])
    assert sorted(run.data.params["finetune.lr"] for run in mlflow_runs(folder, "mine")) == ["0.001"] * 4 + ["0.01"] * 2


@pytest.mark.rounds
def test_own_ablation_from_a_wheel(tmp_path):
    shell, _ = install(tmp_path, "wheel")
    (folder := tmp_path / "my ablation").mkdir()

    def shrink(params):
        write_params(
            tmp_path, {"studies": {"txl": {"recl": {"groups": []}, "speed": {"lengths": []}}}}, studies=["txl"]
        )
        smoke, study = parse(tmp_path / "params.yaml")["profiles"]["smoke"], params["studies"]["txl"]
        del smoke["studies"]["txl"]["rows"], smoke["studies"]["txl"]["claims"]
        study["rows"] = {name: study["rows"][name] for name in ("full", "rotary")}
        study["claims"] = {name: claim for name, claim in study["claims"].items() if "rotary" in name}
        kept = {"studies": {"txl": study}, "runs": {name: params["runs"][name] for name in ("txl", "txl-rotary")}}
        return params | kept | {"sweeps": {}, "profile": "smoke", "profiles": {"smoke": smoke | {"runs": {}}}}

    compared = follow("own-ablation.md", folder, shell, shrink)[-1]
    assert "recurrence / Rotary / Full" in (folder / "reports/smoke/txl/table6.md").read_text()
    assert "in ln(perplexity)" in compared and "Exploratory" in compared
    (claim,) = pd.read_csv(folder / "reports/smoke/txl/claims.csv").to_dict("records")
    found = json.loads(shell(folder, "lm-ablate compare txl rotary full --column 'PPL best' --json"))
    keys = ("difference", "low", "high", "p_value")
    assert [found[key] for key in keys] == pytest.approx([claim[key] for key in keys], rel=1e-4)
    assert found["verdict"] == claim["verdict"] and found["difference"] and not found["exploratory"]

    with (folder / "rotary.py").open("a") as file:
        file.write("# a comment\n")
    assert ran(shell(folder, "dvc repro")) == ({"plan", "summary"}, set())
    with (folder / "rotary.py").open("a") as file:
        file.write("EDITED = True\n")
    shell(folder, "dvc repro plan")
    assert set(json.loads(shell(folder, "dvc status --json"))) == {
        "plan",
        "summary",
        *(f"{stage}@txl-rotary" for stage in ("tune", "pretrain", "tune-tasks", "evaluate")),
    }
    with pytest.raises(AssertionError, match="older than their settings"):
        shell(folder, "lm-ablate compare txl rotary full --column 'PPL best'")


@pytest.mark.parametrize("how", ["archive", "copy"])
def test_the_sources_work_without_their_repository(tmp_path, how):
    source, folder = committed_copy(tmp_path / "source"), tmp_path / "no git"
    if how == "archive":
        git(source, "archive", "-o", tmp_path / "a.zip", "HEAD")
        shutil.unpack_archive(tmp_path / "a.zip", folder)
    else:
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns(".git"))
    write_params(folder)
    edited = (folder / "params.yaml").read_bytes()
    for line in ["lm-ablate init ."] * (how == "copy") + ["dvc repro plan"]:
        subprocess.run(line.split(), cwd=folder, env=environment(), check=True)
    assert (folder / "work/smoke/plan/gpt1.report.json").exists() and (folder / "params.yaml").read_bytes() == edited
