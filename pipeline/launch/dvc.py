"""Calls of DVC. They are made one at a time, and what they print goes to standard error."""

import os
import subprocess
import sys
from pathlib import Path

SUMMARY_FOLLOWS = "LM_ABLATE_SUMMARY_FOLLOWS"  # tells each report that it need not build the summary again


def is_under_run() -> bool:
    """Return whether this process is a stage that DVC runs for `lm-ablate run`."""
    return SUMMARY_FOLLOWS in os.environ


def repro(stages: list[str]) -> bool:
    """Run exactly these stages, in this order, and go on after one that fails. Returns whether none did."""
    if not stages:
        return True
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"  # dvc.yaml's commands say `python`
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", "repro", "--single-item", "--keep-going", *stages],
        env=os.environ | {"PATH": path, "PYTHONIOENCODING": "utf-8", SUMMARY_FOLLOWS: "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout
        try:
            sys.stderr.writelines(process.stdout)
        except KeyboardInterrupt:
            process.terminate()  # a stage follows DVC when that ends, and writes its checkpoints first
            sys.stderr.writelines(process.stdout)
            raise
    return process.returncode == 0


def restore_from_run_cache(stages: list[str]) -> list[str]:
    """Restore the outputs of those stages that DVC has run before with the same inputs, and return those stages."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    restorable = []
    with Repo() as repo, repo.lock:
        for name in stages:
            try:
                repo.stage_cache.restore(repo.stage.get_target(name))
            except (DvcException, OSError):
                continue
            restorable.append(name)
    return restorable


def unreferenced_cache_files() -> list[Path]:
    """Return the files of the workspace's own cache that no commit, no experiment and not dvc.lock refers to.

    A cache in another place may serve other workspaces too, so nothing of it is returned.
    """
    from dvc.repo import Repo

    with Repo() as repo, repo.lock:
        cache = Path(repo.cache.local.path)
        if not cache.resolve().is_relative_to(Path(repo.root_dir, ".dvc").resolve()):
            return []
        has_commits = not repo.config["core"].get("no_scm") and not repo.scm.no_commits
        used = repo.used_objs(all_commits=has_commits, all_experiments=has_commits, force=True)
        checksums = {entry.value for entries in used.values() for entry in entries}
    return [path for path in sorted(cache.glob("??/*")) if path.parent.name + path.name not in checksums]
