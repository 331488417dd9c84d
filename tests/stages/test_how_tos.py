"""Follow the how-to pages command by command, with the package installed outside the checkout.

The workspaces have spaces in their paths.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient
from ruamel.yaml import YAML

from pipeline.config.layers import merge
from pipeline.config.params import parse
from tests.helpers import (
    ROOT,
    copy_project,
    edit_params,
    environment,
    git,
    jobs_done,
    made_up_text,
    save_params,
    search_mlflow_runs,
    set_git_user,
    stages_and_jobs_done,
    write_made_up_corpus,
    write_params,
)
from tests.saving import delimited, korean_reviews, korean_text, save

TINY = {
    "tokenizer": {"vocabulary": 600},
    "probes": {"train": 40, "test": 40},
    "model": {"width": 16, "inner": 32},
    "pretrain": {"steps": 8, "batch": 8, "snapshots": 1, "valid_batches": 2},
    "finetune": {"epochs": 1},
}


def code_blocks(page, whole=False):
    """Return the language and text of each code block of a docs page, by default up to its first subheading."""
    text = (ROOT / "docs" / page).read_text()
    return re.findall(r"```(\w+)\n(.*?)```", text if whole else text.partition("\n## ")[0], re.DOTALL)


def committed_copy(folder):
    folder.mkdir()
    copy_project(folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copyfile(ROOT / name, folder / name)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "A copy")
    return folder


def install(folder, method):
    """Install the project in a new environment that shares this one's libraries, but not its link to the checkout.

    Return a function that runs a command line in that environment, and the commit that was installed.
    """
    source = committed_copy(folder / "source")
    venv = folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip = [venv / "bin/python", "-m", "pip", "-q"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    requirement = f"git+{source.as_uri()}"
    if method == "wheel":
        subprocess.run([*pip, "wheel", *offline, "-w", folder, source], check=True)
        requirement = next(folder.glob("*.whl"))
    subprocess.run([*pip, "install", *offline, "--ignore-installed", requirement], check=True)
    commit = git(source, "rev-parse", "HEAD")
    shutil.rmtree(source)
    variables = environment(PYTHONPATH="")
    variables["PATH"] = f"{venv / 'bin'}{os.pathsep}{variables['PATH']}"

    def shell(cwd, line):
        result = subprocess.run(shlex.split(line), cwd=cwd, env=variables, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout if "--json" in line else result.stdout + result.stderr

    assert str(venv) in shell(folder, "python -c 'import pipeline, stages; print(pipeline.__file__)'")
    return shell, commit


def follow(page, folder, shell, shrink, whole=False):
    """Follow a page's code blocks and return each command's output. `shrink` reduces params.yaml after each edit."""
    outputs = []
    for kind, text in code_blocks(page, whole):
        if kind == "python":
            (folder / text.split()[1]).write_text(text)
        elif kind == "yaml":
            edit_params(folder, YAML(typ="safe").load(text))
            save_params(folder, shrink(parse(folder / "params.yaml")))
        else:
            outputs += [shell(folder, line) for line in text.splitlines()]
    return outputs


@pytest.mark.rounds
def test_own_data_from_a_git_url_and_then_in_another_clone(tmp_path):
    shell, commit = install(tmp_path, "git")
    folder = tmp_path / "my work"
    for n in range(20):
        save(folder / f"data/text/{n}.txt", korean_text(n, 40))
    save(folder / "data/reviews.csv", delimited(korean_reviews(), ";", newline="\r\n").encode("cp949"))

    def shrink(params):
        subset = {
            "studies": {"mine": params["studies"]["mine"] | TINY},
            "runs": {"mine-gpt": params["runs"]["mine-gpt"]},
        }
        return params | subset | {"sweeps": {}, "profiles": {"quick": {"seeds": 2}}}

    _, corpus_output, task_output, _, show_output = follow("own-data.md", folder, shell, shrink)
    assert "20 documents" in corpus_output
    assert '{"긍정": 40, "부정": 40}' in task_output
    assert "pretraining-helps" in show_output
    report = folder / "reports/quick/mine"
    results = pd.read_csv(report / "results.csv")
    assert list(results.column) == ["reviews", "word-order"] * 2
    assert list(results.examples) == [16, 40] * 2
    assert commit[:12] in (report / "README.md").read_text()
    assert "GPT-1" not in (report / "README.md").read_text()

    # Another clone gets the tables and MLflow from a remote, and trains nothing.
    first_results = (report / "results.csv").read_bytes()
    shell(folder, f"dvc remote add -d shelf '{tmp_path / 'remote'}'")
    shell(folder, "dvc push --run-cache")
    git(folder, "add", ".", ":!reports")
    git(folder, "commit", "-m", "First run")
    clone = tmp_path / "other clone"
    git(tmp_path, "clone", folder, clone)
    shell(clone, "dvc pull --run-cache")
    assert stages_and_jobs_done(shell(clone, "dvc repro")) == ({"plan", "report@mine", "summary"}, set())
    assert (clone / "reports/quick/mine/results.csv").read_bytes() == first_results
    assert json.loads(shell(clone, "lm-ablate ui --no-serve --json"))["added"] == 4 + 2 + 1

    # An experiment in a throw-away copy does only its own jobs, and logs them to the workspace's MLflow.
    set_git_user(folder)
    output = shell(folder, "dvc exp run --temp -S +studies.mine.rows.scratch.finetune.lr=0.01")
    _, jobs = stages_and_jobs_done(output)
    assert len(jobs) == 4
    assert all(job.startswith("scratch") for job in jobs)
    runs = search_mlflow_runs(folder, "mine", "status = 'FINISHED' and tags.kind = 'seed'")
    assert sorted(run.data.params["finetune.lr"] for run in runs) == ["0.001"] * 4 + ["0.01"] * 2


@pytest.mark.rounds
def test_own_ablation_from_a_wheel(tmp_path):
    shell, _ = install(tmp_path, "wheel")
    folder = tmp_path / "my ablation"
    folder.mkdir()

    def shrink(params):
        study = params["studies"]["txl"]
        study["rows"] = {name: study["rows"][name] for name in ("full", "rotary")}
        subset = {"studies": {"txl": study}, "runs": {name: params["runs"][name] for name in ("txl", "txl-rotary")}}
        smoke = {"studies": {"txl": {"recl": {"groups": []}, "speed": {"lengths": []}}}}
        return params | subset | {"sweeps": {}, "profile": "smoke", "profiles": {"smoke": smoke}}

    compare_output = follow("own-ablation.md", folder, shell, shrink)[-1]
    assert "recurrence / Rotary / Full" in (folder / "reports/smoke/txl/table6.md").read_text()
    assert "in ln(perplexity)" in compare_output
    assert "Exploratory" in compare_output
    claims = pd.read_csv(folder / "reports/smoke/txl/claims.csv").set_index("claim")
    assert list(claims.index) == ["longer-attention-helps", "rotary-beats-relative"]  # the others lack their rows
    claim = claims.loc["rotary-beats-relative"]
    comparison = json.loads(shell(folder, "lm-ablate compare txl rotary full --column 'PPL best' --json"))
    keys = ("difference", "low", "high", "p_value")
    assert [comparison[key] for key in keys] == pytest.approx([claim[key] for key in keys], rel=1e-4)
    assert comparison["verdict"] == claim["verdict"]
    assert comparison["difference"]
    assert not comparison["exploratory"]

    with (folder / "rotary.py").open("a") as file:
        file.write("# a comment\n")
    assert stages_and_jobs_done(shell(folder, "dvc repro")) == ({"plan", "summary"}, set())
    with (folder / "rotary.py").open("a") as file:
        file.write("EDITED = True\n")
    shell(folder, "dvc repro plan")
    assert set(json.loads(shell(folder, "dvc status --json"))) == {
        "plan",
        "summary",
        "report@txl",
        *(f"{stage}@txl-rotary" for stage in ("pretrain", "evaluate")),
    }
    with pytest.raises(AssertionError, match="older than their settings"):
        shell(folder, "lm-ablate compare txl rotary full --column 'PPL best'")


@pytest.mark.rounds
def test_own_idea_from_a_wheel_and_then_clean_and_push(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(write_made_up_corpus(tmp_path / "data")))
    shell, _ = install(tmp_path, "wheel")
    folder = tmp_path / "my idea"
    for n in range(30):
        save(folder / f"data/cleaned/{n}.txt", made_up_text(n, 40))

    def shrink(params):
        scales = {scale: {"pretrain": {"steps": steps}} for scale, steps in (("1x", 20), ("2x", 40), ("4x", 60))}
        tiny = {"model": {"width": 16, "inner": 32}, "pretrain": {"batch": 4, "lr": 0.02, "valid_batches": 2}}
        return merge(
            params, {"seeds": 2, "studies": {"mine": tiny | {"scales": scales, "tokenizer": {"vocabulary": 400}}}}
        )

    _, _, _, status, show, clean, with_plugin, with_data = follow("own-idea.md", folder, shell, shrink, whole=True)
    assert "Up to date, with 24 jobs done" in status
    assert "modern-wins" in show
    assert "nothing to free" in clean
    assert {job.split()[1] for job in jobs_done(with_plugin) if job.startswith("quick")} == {"power"}
    assert {job.split()[1] for job in jobs_done(with_data) if job.startswith("quick")} == {"bytes", "cleaned"}
    sweep = pd.read_csv(folder / "reports/quick/sweeps/exponent/sweep.csv")
    assert list(sweep["model.options.power"]) == [1, 2, 3]
    assert sweep.value.nunique() == 3
    assert len(pd.read_csv(folder / "reports/quick/mine/scales.csv")) == 3 * 3

    # The store, the output and DVC's cache share a model's file, and the remote gets it.
    weights = folder / "work/quick/mine/models/base/seed-1/model.safetensors"
    assert weights.stat().st_nlink == 3
    checksum = hashlib.md5(weights.read_bytes()).hexdigest()
    shell(folder, f"dvc remote add -d shelf '{tmp_path / 'remote'}'")
    shell(folder, "dvc repro")
    shell(folder, "dvc push")
    assert (tmp_path / "remote/files/md5" / checksum[:2] / checksum[2:]).read_bytes() == weights.read_bytes()

    # What was trained with other settings is freed from all three places.
    old = (folder / "work/quick/mine/models/modern/seed-1/model.safetensors").read_bytes()
    edit_params(folder, {"runs": {"modern": {"model": {"positions": "alibi"}}}})
    shell(folder, "dvc repro")
    assert json.loads(shell(folder, "lm-ablate clean --json"))["bytes"] > 6 * len(old)
    assert not [path for path in folder.rglob("*") if path.is_file() and path.read_bytes() == old]
    assert stages_and_jobs_done(shell(folder, "dvc repro")) == ({"plan", "summary"}, set())


@pytest.mark.rounds
def test_the_notebook_does_the_whole_job(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", str(write_made_up_corpus(tmp_path / "data")))
    text = (ROOT / "docs/own-idea.ipynb").read_text()
    for full_size, tiny in {"seeds: 4": "seeds: 2", "width: 64": "width: 16", "00}}": "}}", "1024": "400"}.items():
        text = text.replace(full_size, tiny)
    notebook = nbformat.reads(text.replace("batch: 32,", "batch: 4, snapshots: 2,"), as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<table" in data.get("text/html", "") for data in shown) == 3
    assert any("image/png" in data for data in shown)
    assert "RMSNorm and SwiGLU" in shown[-1]["text/markdown"]


@pytest.mark.parametrize("how", ["archive", "copy"])
def test_the_sources_work_without_their_repository(tmp_path, how):
    source = committed_copy(tmp_path / "source")
    folder = tmp_path / "no git"
    if how == "archive":
        git(source, "archive", "-o", tmp_path / "a.zip", "HEAD")
        shutil.unpack_archive(tmp_path / "a.zip", folder)
    else:
        shutil.copytree(source, folder, ignore=shutil.ignore_patterns(".git"))
    write_params(folder)
    edited = (folder / "params.yaml").read_bytes()
    if how == "copy":
        subprocess.run(["lm-ablate", "init", "."], cwd=folder, env=environment(), check=True)
    subprocess.run(["dvc", "repro", "plan"], cwd=folder, env=environment(), check=True)
    assert (folder / "work/smoke/plan/gpt1.report.json").exists()
    assert (folder / "params.yaml").read_bytes() == edited
