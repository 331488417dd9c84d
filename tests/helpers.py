"""Workspaces, tiny settings and made-up text for the tests."""

import importlib
import io
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import chdir
from pathlib import Path

import psutil
import pytest
import torch
from ruamel.yaml import YAML

from pipeline.config.layers import merge
from pipeline.config.params import parse
from pipeline.config.settings import ModelConfig

ROOT = Path(__file__).parents[1]
REAL_DATA = os.environ.get("LM_ABLATE_DATA")
needs_data = pytest.mark.skipif(not REAL_DATA, reason="LM_ABLATE_DATA does not name a data folder")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")

MODELS = {
    "gpt1": ModelConfig(family="gpt1", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
    "gpt2": ModelConfig(family="gpt2", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
    "lstm": ModelConfig(family="lstm", layers=1, width=16, inner=24, context=128, dropout=0.0, init_std=0.1),
    "txl": ModelConfig(family="txl", layers=2, width=16, heads=2, inner=32, context=9, dropout=0.0, init_std=0.1),
}
ENCODERS = {
    "xlnet": ModelConfig(family="xlnet", layers=2, width=16, heads=2, inner=32, dropout=0.0, init_std=0.1),
    "bert": ModelConfig(family="bert", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
}
NOUNS = ["dog", "river", "senate", "child", "harvest", "ship", "law", "garden", "bank", "storm", "city", "army"]
VERBS = ["follows", "builds", "fears", "needs", "joins", "leaves", "praises", "finds", "pays", "hides"]
ADJECTIVES = ["old", "green", "quiet", "northern", "small", "brave", "public", "distant", "bitter"]


def made_up_text(seed, sentences=120):
    rng = random.Random(seed)

    def phrase():
        return f"the {rng.choice(ADJECTIVES)} {rng.choice(NOUNS)}"

    return " ".join(
        f"{phrase().capitalize()} {rng.choice(VERBS)} {phrase()} and {phrase()} {rng.choice(VERBS)} {phrase()}."
        for _ in range(sentences)
    )


def archive(members):
    """Return the bytes of a .tar.gz file. `members` maps each file name to its text."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    return buffer.getvalue()


def randomise(model, seed=0):
    """Set weights large enough to expose a bug: std 0.1 for every tensor, with mean 1 for the norm gains."""
    torch.manual_seed(seed)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1.0 if "norm.weight" in name else 0.0, 0.1)
    return model


def write_params(folder, *changes, studies=("gpt1",), sweeps=()):
    """Write the project's params.yaml with only these studies and sweeps. Merge `changes` into its smoke profile."""
    params = with_optional_studies(parse(ROOT / "params.yaml"), *studies) | {"profile": "smoke"}
    runs = [name for name, run in params["runs"].items() if run["study"] in studies]
    for level in (params, *params["profiles"].values()):
        for group, names_to_keep in (("studies", studies), ("runs", runs), ("sweeps", sweeps)):
            level[group] = {name: settings for name, settings in level.get(group, {}).items() if name in names_to_keep}
    for change in changes:
        params["profiles"]["smoke"] = merge(params["profiles"].get("smoke", {}), change)
    save_params(folder, params)


def with_optional_studies(params, *names):
    """Return `params` with these packaged studies and their runs added, as `lm-ablate add` would add them."""
    for path in ROOT.glob("pipeline/papers/*/optional.yaml"):
        optional = parse(path)
        studies = {name: study for name, study in optional["studies"].items() if name in names}
        runs = {name: run for name, run in optional["runs"].items() if run["study"] in names}
        params = merge(params, {"studies": studies, "runs": runs})
    return params


def save_params(folder, params):
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(params, folder / "params.yaml")


def edit_params(folder, changes):
    save_params(folder, merge(parse(folder / "params.yaml"), changes))


def study(**changes):
    """Return changes to params.yaml that apply to the study `gpt1`."""
    return {"studies": {"gpt1": changes}}


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def set_git_user(folder):
    """Set the repository's author, which `dvc exp run` needs for its commits."""
    git(folder, "config", "user.name", "test")
    git(folder, "config", "user.email", "test@example.org")


def write_made_up_corpus(folder):
    """Write a small made-up corpus that replaces the real one, and return the data folder."""
    (folder / "sotu").mkdir(parents=True)
    for n in range(20):
        (folder / "sotu" / f"{n}.txt").write_text(made_up_text(n))
    return folder


# The smallest study that still has every kind of stage. Use it with write_made_up_corpus.
LEAN = study(
    corpus={"held_out": 0.15},
    tasks=["word-order"],
    zero_shot={"tasks": []},
    layer_transfer={"tasks": []},
)
# No packaged study has slices, so the tests that need every evaluator add these.
WITH_SLICES = {
    "studies": {
        "gpt2": {"slices": {"repeats": {"distance": [1, 64], "common": 0, "position": [1, 32]}}},
        "xlnet": {"slices": {"gaps": {"gap": [1, 2]}}, "perplexity": {"characters": 200}},
    }
}
DATA_STAGES = ["download@gpt1", "tasks@gpt1", "tokenizer@gpt1", "tokenize@gpt1"]
PER_RUN_STAGE_KINDS = ("pretrain", "evaluate")
RUN_STAGES = [f"{stage}@gpt1-{run}" for stage in PER_RUN_STAGE_KINDS for run in ("transformer", "lstm")]
ALL_STAGES = [*DATA_STAGES, *RUN_STAGES, "report@gpt1"]


def module_of(stage):
    return "stages." + stage.split("@")[0]


def plan_file(stage, profile="smoke"):
    return Path("work", profile, "plan", ".".join([*reversed(stage.split("@")), "json"]))


def run_stages(folder, stages=ALL_STAGES, profile="smoke"):
    """Run the `plan` stage and then these stages, in this process."""
    with chdir(folder):
        importlib.import_module("stages.plan").main(Path("params.yaml"))
        for stage in stages:
            importlib.import_module(module_of(stage)).main(plan_file(stage, profile))


def plan_texts(folder):
    return {path.stem: path.read_text() for path in (folder / "work/smoke/plan").iterdir()}


def changed_plans(before, after):
    return {name for name in after if before[name] != after[name]}


def run_study(folder, name):
    """Run every stage of one study, in this process."""
    runs = [key for key, run in parse(folder / "params.yaml")["runs"].items() if run["study"] == name]
    stages = [f"{stage}@{name}" for stage in ("download", "tasks", "tokenizer", "tokenize")]
    stages += [f"{stage}@{run}" for stage in PER_RUN_STAGE_KINDS for run in runs]
    run_stages(folder, [*stages, f"report@{name}"])


def compile_latex(folder, body):
    """Compile `body` in a two-column paper, and check that nothing overflows a column or a page."""
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,adjustbox}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}Text.{body}\end{{document}}")
    result = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=folder, capture_output=True)
    assert result.returncode == 0, result.stdout
    assert not re.search(b"Overfull|too large", result.stdout), result.stdout


def copy_project(folder):
    """Copy the project into a new git repository. There, `python -m` imports the copy and not the installed code."""
    for name in ("pipeline", "stages"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    (folder / ".dvc").mkdir()
    for name in (
        "dvc.yaml",
        "params.yaml",
        ".gitattributes",
        ".gitignore",
        ".dvcignore",
        ".dvc/config",
        ".dvc/.gitignore",
    ):
        shutil.copyfile(ROOT / name, folder / name)
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return folder


def environment(**changes):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | changes


def command(folder, *arguments, status=0, **variables):
    """Run `python -m ...`, check its exit status, and return its stdout and stderr together."""
    result = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=folder,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def jobs_done(output):
    """Return the labels of the jobs that a command's output reports as finished."""
    return re.findall(r"\[\d+/\d+\] (.*)", output)


def stages_and_jobs_done(output):
    """Return the set of stages that DVC's output says it ran, and the set of jobs that they finished."""
    return set(re.findall(r"Running stage '(.*)'", output)), set(jobs_done(output))


SEED_RUNS = "tags.seed != ''"  # a filter that leaves out the runs of rows, studies and searches


def search_mlflow_runs(folder, experiment, filter_string=""):
    """Return the runs of one experiment in a workspace's MLflow database."""
    from mlflow import MlflowClient  # slow to import, and many subprocesses import this module

    client = MlflowClient(f"sqlite:///{folder}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id], filter_string)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=180):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + seconds
    value = condition()
    while not value:
        assert time.monotonic() < deadline, f"the condition was not met in {seconds} seconds"
        time.sleep(0.05)
        value = condition()
    return value


def interrupt(folder, stage, when, signal_number=signal.SIGTERM):
    """Start a stage, signal it once `when()` is true, and return its exit status and stderr.

    Fail if the stage leaves a child process behind.
    """
    arguments = [sys.executable, "-m", module_of(stage), str(plan_file(stage))]
    process = subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: process.poll() is not None or when())
        assert process.poll() is None, "the stage ended before it could be stopped"
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal_number)
        output = process.communicate(timeout=180)[1]
    finally:
        process.kill()
    wait_for(lambda: not any(map(alive, children)), 30)
    return process.returncode, output


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
