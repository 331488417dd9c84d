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

from pipeline.config.merge import merge
from pipeline.config.params import parse
from pipeline.config.settings import Model

ROOT = Path(__file__).parents[1]
REAL_DATA = os.environ.get("LM_ABLATE_DATA")
needs_data = pytest.mark.skipif(not REAL_DATA, reason="LM_ABLATE_DATA does not name a data folder")
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")

MODELS = {
    "gpt1": Model(family="gpt1", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
    "gpt2": Model(family="gpt2", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
    "lstm": Model(family="lstm", layers=1, width=16, inner=24, context=128, dropout=0.0, init_std=0.1),
    "txl": Model(family="txl", layers=2, width=16, heads=2, inner=32, context=9, dropout=0.0, init_std=0.1),
}
ENCODERS = {
    "xlnet": Model(family="xlnet", layers=2, width=16, heads=2, inner=32, dropout=0.0, init_std=0.1),
    "bert": Model(family="bert", layers=2, width=16, heads=2, inner=32, context=128, dropout=0.0, init_std=0.1),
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
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, text in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(text.encode())
            tar.addfile(info, io.BytesIO(text.encode()))
    return packed.getvalue()


def randomise(model, seed=0):
    """Weights large enough for a fault to show: every tensor at std 0.1, and norm gains around 1."""
    torch.manual_seed(seed)
    for name, parameter in model.named_parameters():
        parameter.data.normal_(1.0 if "norm.weight" in name else 0.0, 0.1)
    return model


def write_params(folder, *changes, studies=("gpt1",), sweeps=()):
    """These studies of the project's params.yaml under its smoke profile, with changes to that profile."""
    params = parse(ROOT / "params.yaml") | {"profile": "smoke"}
    runs = [name for name, run in params["runs"].items() if run["study"] in studies]
    for level in (params, *params["profiles"].values()):
        for group, kept in (("studies", studies), ("runs", runs), ("sweeps", sweeps)):
            level[group] = {name: each for name, each in level.get(group, {}).items() if name in kept}
    for change in changes:
        params["profiles"]["smoke"] = merge(params["profiles"]["smoke"], change)
    save_params(folder, params)


def save_params(folder, params):
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(params, folder / "params.yaml")


def edit_params(folder, changes):
    save_params(folder, merge(parse(folder / "params.yaml"), changes))


def study(**changes):
    return {"studies": {"gpt1": changes}}


def git(folder, *arguments):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    return subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def own_corpus(folder):
    """A data folder whose small made-up corpus takes the place of the real one."""
    (folder / "sotu").mkdir(parents=True)
    for n in range(20):
        (folder / "sotu" / f"{n}.txt").write_text(made_up_text(n))
    return folder


# With own_corpus: the least that still has every kind of stage.
LEAN = study(
    corpus={"held_out": 0.15},
    tasks=["word-order"],
    zero_shot={"tasks": []},
    layer_transfer={"tasks": []},
)
DATA_STAGES = ["download@gpt1", "tasks@gpt1", "tokenizer@gpt1", "tokenize@gpt1"]
OF_A_RUN = ("tune", "pretrain", "tune-tasks", "evaluate")
RUN_STAGES = [f"{stage}@gpt1-{run}" for stage in OF_A_RUN for run in ("transformer", "lstm")]
ALL_STAGES = [*DATA_STAGES, *RUN_STAGES, "report@gpt1"]


def module_of(stage):
    return "stages." + stage.split("@")[0].replace("-", "_")


def plan_file(stage, profile="smoke"):
    return Path("work", profile, "plan", ".".join([*reversed(stage.split("@")), "json"]))


def run_stages(folder, stages=ALL_STAGES, profile="smoke"):
    """`plan` and these stages, in this process."""
    with chdir(folder):
        importlib.import_module("stages.plan").main(Path("params.yaml"))
        for stage in stages:
            importlib.import_module(module_of(stage)).main(plan_file(stage, profile))


def run_study(folder, name):
    runs = [key for key, run in parse(folder / "params.yaml")["runs"].items() if run["study"] == name]
    stages = [f"{stage}@{name}" for stage in ("download", "tasks", "tokenizer", "tokenize")]
    stages += [f"{stage}@{run}" for stage in OF_A_RUN for run in runs]
    run_stages(folder, [*stages, f"report@{name}"])


def compile_latex(folder, body):
    """In a two-column paper, with nothing sticking out."""
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,adjustbox}"
    (folder / "paper.tex").write_text(rf"{preamble}\begin{{document}}Text.{body}\end{{document}}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=folder, capture_output=True)
    assert done.returncode == 0 and not re.search(b"Overfull|too large", done.stdout), done.stdout


def copy_project(folder):
    """A git repository with its own copy of the code, which `python -m` there prefers to the installed one."""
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
    """Run `python -m ...`, and return all that it printed."""
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=folder,
        env=environment(**variables),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def interrupt(folder, stage, when, how=signal.SIGTERM):
    """Start a stage and signal it once `when()` holds. Returns its status and output; it must leave no process."""
    arguments = [sys.executable, "-m", module_of(stage), str(plan_file(stage))]
    process = subprocess.Popen(arguments, cwd=folder, stderr=subprocess.PIPE, text=True)
    try:
        wait_for(lambda: process.poll() is not None or when())
        assert process.poll() is None, "the stage ended before it could be stopped"
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(how)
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
