"""A workspace: the folder in which `dvc repro` runs, apart from the code."""

import shutil
import subprocess
from pathlib import Path

from pipeline.common.errors import require
from pipeline.common.files import write_text
from pipeline.config.code import ROOT

PACKAGED = ROOT / "lm_ablate_workspace"  # a wheel's copy of the checkout's two files
LINES = {
    ".gitignore": [
        "/work/",
        "/mlflow.db*",
        "/mlruns/",
        "/optuna.log*",
        "/dvc_plots/",
        "/reports/smoke/",
        "__pycache__/",
    ],
    ".dvcignore": ["__pycache__", "/.venv", "/work/.store"],
    ".dvc/.gitignore": ["/config.local", "/tmp", "/cache"],
}
DVC_CONFIG = "[core]\n    analytics = false\n    check_update = false\n"


def create(folder: Path) -> None:
    """Add what the folder lacks. Nothing in it is replaced."""
    source = PACKAGED if PACKAGED.is_dir() else ROOT
    graph, params = folder / "dvc.yaml", folder / "params.yaml"
    ours = b"stages.plan" in graph.read_bytes() if graph.exists() else not params.exists()
    require(ours, str(folder), "holds the dvc.yaml or params.yaml of another project. Name another folder.")
    for path in (graph, params):
        if not path.exists():
            write_text(path, (source / path.name).read_text(encoding="utf-8"))
    for name, lines in LINES.items():
        present = (folder / name).read_bytes() if (folder / name).exists() else b""
        if missing := [line for line in lines if line.encode() not in present.splitlines()]:
            (folder / name).parent.mkdir(exist_ok=True)
            with (folder / name).open("a", encoding="utf-8", newline="\n") as file:
                file.write("\n" * (present[-1:] not in b"\n") + "\n".join(missing) + "\n")
    if not (folder / ".dvc/config").exists():
        write_text(folder / ".dvc/config", DVC_CONFIG)
    if (folder / ".git").exists():
        return
    if shutil.which("git"):
        done = subprocess.run(["git", "init", "--quiet"], cwd=folder, capture_output=True, text=True)
        require(not done.returncode, f"`git init` failed in {folder}:", done.stderr.strip())
    elif not (folder / ".dvc/config.local").exists():
        write_text(folder / ".dvc/config.local", "[core]\n    no_scm = true\n")
