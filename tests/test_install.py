"""Install the package as a user does: without the lock file, so with the newest libraries that its bounds allow."""

import os
import subprocess
import sys
import tomllib

import pandas as pd
import pytest
from packaging.requirements import Requirement

from tests.helpers import ROOT, edit_params


def test_every_dependency_is_bounded_below_its_next_major_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = list(project["dependencies"])
    for extra in project["optional-dependencies"].values():
        lines += extra
    for requirement in map(Requirement, lines):
        assert {"<", "=="} & {bound.operator for bound in requirement.specifier}, requirement


@pytest.mark.install
def test_a_wheel_in_an_empty_environment_makes_the_table(tmp_path):
    venv = tmp_path / "venv"
    workspace = tmp_path / "workspace"
    variables = os.environ | {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": ""}

    def run(*arguments, cwd=tmp_path):
        subprocess.run(arguments, cwd=cwd, env=variables, check=True)

    run(sys.executable, "-m", "venv", "--upgrade-deps", venv)
    run("pip", "wheel", "--quiet", "--no-deps", ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run("pip", "install", "--quiet", "torch==2.13.0", f"{wheel}[quick]")  # the newest torch can be gigabytes
    run("lm-ablate", "init", workspace)
    edit_params(workspace, {"profile": "smoke"})
    run("dvc", "repro", "report@intro", "tokenize@gpt2", cwd=workspace)  # GPT-2 uses byte-level BPE
    results = pd.read_csv(workspace / "reports/smoke/intro/results.csv")
    assert (results.table == "First run").sum() == 4
    assert (results.value > 1).all()
