"""Run one study through real DVC, and edit it step by step as a user would."""

import json

import pytest

from pipeline.common.files import read_json
from pipeline.config.params import parse
from tests.helpers import (
    ALL_STAGES,
    LEAN,
    command,
    copy_project,
    git,
    save_params,
    set_git_user,
    stages_and_jobs_done,
    study,
    write_made_up_corpus,
    write_params,
)


@pytest.mark.slow  # test_how_tos.py has a shorter version
def test_dvc_reruns_only_what_an_edit_touches(tmp_path):
    project = tmp_path / "my project"
    project.mkdir()
    copy_project(project)
    data = str(write_made_up_corpus(tmp_path / "data"))

    def dvc(*arguments):
        return command(project, "dvc", *arguments, LM_ABLATE_DATA=data)

    def repro(*arguments):
        """Run DVC (`dvc repro` by default), and return the stages that ran and the jobs that they finished."""
        output = dvc(*(arguments or ["repro"]))
        return stages_and_jobs_done(output)

    write_params(project, LEAN)
    assert repro("repro", "report@gpt1")[0] == {"plan", *ALL_STAGES}
    first_results = (project / "reports/smoke/gpt1/results.csv").read_text()
    assert first_results.count("stand-in") == 4  # the corpus is not the published one
    assert "rows.full.word-order" in dvc("metrics", "show")
    assert "reports/smoke/plots/gpt1/gpt1-lstm-held_out_loss.csv" in json.loads(dvc("plots", "show", "--json"))["data"]

    for file in ("params.yaml", "pipeline/models/attention.py"):
        with (project / file).open("a") as text:
            text.write("# a comment\n")
    assert repro() == ({"plan", "summary"}, set())

    # Change a fine-tuning setting with `dvc exp run`.
    set_git_user(project)
    git(project, "add", ".")
    git(project, "commit", "-m", "First run")
    stages, jobs = repro("exp", "run", "-S", "+runs.gpt1-lstm.finetune.lr=1e-4")
    assert stages == {"plan", "evaluate@gpt1-lstm", "report@gpt1", "summary"}
    assert jobs == {"lstm seed 1, word-order", "lstm seed 2, word-order"}
    assert read_json(project / "work/smoke/plan/gpt1-lstm.evaluate.json")["rows"]["lstm"]["finetune"]["lr"] == 0.0001

    write_params(project, LEAN, {"seeds": 3})
    _, jobs = repro()
    assert len(jobs) == 2 + 4
    assert all("seed 3" in job for job in jobs)

    write_params(project, LEAN)
    assert repro()[1] == set()
    assert (project / "reports/smoke/gpt1/results.csv").read_text() == first_results

    params = parse(project / "params.yaml")
    sweep = {"study": "gpt1", "run": "gpt1-lstm", "grid": {"model": {"inner": [24, 8]}}, "column": "word-order"}
    save_params(project, params | {"sweeps": {"units": sweep}})
    stages, jobs = repro()
    assert stages == {"plan", "sweep@units", "summary"}
    assert len(jobs) == 2 + 2  # only the new point's jobs
    assert "Sweep units" in (project / "reports/smoke/README.md").read_text()  # the summary ran after the sweep
    assert (project / "reports/smoke/sweeps/units/sweep.png").exists()

    write_params(project, LEAN, study(pretrain={"stpes": 1}))
    output = command(project, "dvc", "repro", status=255, LM_ABLATE_DATA=data)
    assert "nearest is 'steps'" in output
    assert "Traceback" not in output
