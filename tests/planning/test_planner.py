"""A stage reruns when its plan file changes, so these tests say what each kind of edit reruns."""

import json

import pytest

from pipeline.common import provenance
from pipeline.config.catalogue import catalogue
from pipeline.config.columns import column_metrics
from pipeline.config.papers import paper
from pipeline.reporting.published import published, published_rows
from tests.helpers import command, copy_project, git, run_stages, study, write_params

PRETRAIN = {"gpt1-transformer.pretrain", "gpt1-lstm.pretrain"}
EVALUATE = {"gpt1-transformer.evaluate", "gpt1-lstm.evaluate"}
REPORT = {"gpt1.report"}  # which records all of the settings, data and code that its figures rest on


def plans(folder):
    return {path.stem: path.read_text() for path in (folder / "work/smoke/plan").iterdir()}


def changed(before, after):
    return {name for name in after if before[name] != after[name]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (study(finetune={"epochs": 7}), EVALUATE | REPORT),
        (study(rows={"lstm": {"finetune": {"epochs": 7}}}), {"gpt1-lstm.evaluate"} | REPORT),
        (study(rows={"lstm": {"label": "Recurrent"}}), {"gpt1.report"}),
        (study(claims={"aux-lm-helps": {"enabled": False}}), {"gpt1.report"}),
        ({"runs": {"gpt1-lstm": {"pretrain": {"lr": 0.5}}}}, {"gpt1-lstm.pretrain"} | REPORT),
        (study(probes={"train": 99}), {"gpt1.tasks"} | REPORT),
        ({"compute": {"workers": 7}}, {"compute"}),
        ({"threads": 2}, PRETRAIN | EVALUATE | REPORT),
    ],
)
def test_a_setting_reaches_only_the_stages_that_use_it(tmp_path, changes, expected):
    write_params(tmp_path)
    run_stages(tmp_path, [])
    before = plans(tmp_path)
    write_params(tmp_path, changes)
    run_stages(tmp_path, [])
    assert changed(before, plans(tmp_path)) == expected


def test_a_fine_tuning_edit_does_not_reach_the_tuning_of_pretraining(tmp_path):
    tuning = study(tuning={"pretrain": {"trials": 3}, "finetune": {"trials": 3}})
    write_params(tmp_path, tuning)
    run_stages(tmp_path, [])
    before = plans(tmp_path)
    write_params(tmp_path, tuning, study(rows={"lstm": {"finetune": {"epochs": 7}}}))
    run_stages(tmp_path, [])
    assert json.loads(before["gpt1-lstm.pretrain"])["tuning"]["trials"] == 3
    assert changed(before, plans(tmp_path)) == {"gpt1-lstm.evaluate"} | REPORT


@pytest.mark.rounds
def test_an_edit_of_the_code_reaches_only_the_stages_that_use_it(tmp_path):
    write_params(copy_project(tmp_path))

    def edit(file, old, new):
        before, text = plans(tmp_path), (tmp_path / file).read_text()
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new))
        command(tmp_path, "stages.plan", "params.yaml", PYTHONDONTWRITEBYTECODE="")  # this leaves __pycache__
        return changed(before, plans(tmp_path)) - {"summary"}  # which shares code with the reports, and always runs

    command(tmp_path, "stages.plan", "params.yaml")
    attention = "pipeline/models/attention.py"
    assert edit(attention, "\nclass ", "\n# A remark\nclass ") == set()
    assert edit(attention, '"""Multi-head', '"""\n\nOur multi-head') == set()
    assert edit(attention, "self.dropout if self.training else 0.0", "self.dropout") == {
        "gpt1-transformer.pretrain",
        "gpt1-transformer.evaluate",
        "gpt1.report",
    }
    assert edit("pipeline/reporting/tables.py", "Method", "Model") == {"gpt1.report"}
    assert edit("pipeline/papers/gpt1/published.csv", "74.7", "74.8") == {"gpt1.report"}
    classifier = "pipeline/evaluation/finetuning/classifier.py"
    assert edit(classifier, ".sum(1, keepdim", ".mean(1, keepdim") == EVALUATE | REPORT
    assert edit("pipeline/evaluation/finetuning/job.py", "10 * config.batch", "20 * config.batch") == EVALUATE | REPORT
    assert edit("pipeline/config/columns.py", "<=", "<") == {"gpt1.report"}
    assert edit("pipeline/evaluation/task_evaluator.py", "layers + 1", "layers") == EVALUATE | {"gpt1.report"}
    assert edit("pipeline/config/catalogue/entries.py", "not self.labels", "self.labels == []") >= EVALUATE
    assert edit("pipeline/training/module.py", '"dropout"', '"noise"') == PRETRAIN | REPORT


def test_a_position_scheme_retrains_only_the_runs_that_use_it(tmp_path):
    write_params(copy_project(tmp_path), studies=["txl-shuffled"])
    command(tmp_path, "stages.plan", "params.yaml")
    before = plans(tmp_path)
    with (tmp_path / "pipeline/models/positions/shaw.py").open("a") as file:
        file.write("Shaw.edited = True\n")
    command(tmp_path, "stages.plan", "params.yaml")
    assert changed(before, plans(tmp_path)) == {
        "txl-shuffled-shaw.pretrain",
        "txl-shuffled-shaw.evaluate",
        "txl-shuffled.report",
    }


def test_a_changed_data_file_changes_the_download_plan(lean):
    before = plans(lean)
    (lean / "data/sotu/3.txt").write_text("Other words.")
    run_stages(lean, [])
    assert changed(before, plans(lean)) == {"gpt1.download"} | REPORT


def test_a_result_says_whether_code_or_settings_were_edited_but_a_profile_may_be_chosen(tmp_path, monkeypatch):
    monkeypatch.setattr(provenance, "CHECKOUT", tmp_path)
    params = tmp_path / "params.yaml"
    params.write_text("profile: quick\nseeds: 4\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(tmp_path, *arguments)
    head = git(tmp_path, "rev-parse", "HEAD")[:12]
    for text, expected in (("profile: small\nseeds: 5\n", f"{head}+changes"), ("profile: small\nseeds: 4\n", head)):
        params.write_text(text)
        assert provenance.commit() == expected
    (tmp_path / "pipeline").mkdir()
    (tmp_path / "pipeline/new.py").touch()
    assert provenance.commit() == f"{head}+changes"


def test_a_pilot_uses_other_seeds(tmp_path):
    write_params(tmp_path, {"pilot": True})
    run_stages(tmp_path, [])
    assert json.loads(plans(tmp_path)["gpt1-lstm.pretrain"])["seeds"] == [1001, 1002]


def test_the_catalogue_can_fill_every_published_cell_of_gpt1():
    layout = paper("gpt1")
    columns = column_metrics(catalogue().tasks, layout)
    for name, table in layout.tables.items():
        assert set(table.columns) <= set(columns)
        for row in table.rows.values() or published_rows("gpt1", name):
            assert all(published("gpt1", name, row, column) > 0 for column in table.columns)


def test_the_average_of_table_5_is_the_papers():
    parts = paper("gpt1").averages["Avg. Score"]
    for row in published_rows("gpt1", "Table 5"):
        mean = sum(published("gpt1", "Table 5", row, column) for column in parts) / len(parts)
        assert mean == pytest.approx(published("gpt1", "Table 5", row, "Avg. Score"), abs=0.1)  # all are rounded
