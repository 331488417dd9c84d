"""The recipes of docs/architecture.md. Each adds one module or folder, and needs no edit to the code elsewhere."""

import re
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.common.files import read_json
from pipeline.data.corpora.held_out import read_held_out
from pipeline.data.tasks.examples import read_examples
from tests.helpers import ROOT, command, copy_project, edit_params, run_stages, run_study
from tests.saving import delimited, save
from tests.tiny import REPORT, mine, mlflow_runs, unload_plugins_on_exit, write_workspace

BLOCKS = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
FILES = {text.split()[1]: text for kind, text in BLOCKS if kind in ("python", "yaml") and text.startswith("# ")}
FILES["papers/my-paper/published.csv"] = next(text for kind, text in BLOCKS if kind == "csv")
RESULTS = Path("work/smoke/mine/results/tiny")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path))
    for name, text in FILES.items():
        save(tmp_path / name, text)
    with unload_plugins_on_exit("error_rate", "first_token", "bigram"):
        yield tmp_path


def test_a_metric_where_lower_is_better_turns_the_verdict_the_right_way(workspace):
    save(workspace / "reviews.csv", delimited([{"text": f"the dog {n}", "label": n % 2} for n in range(1000)]))
    edit_params(workspace, {"plugins": ["error_rate"], "tasks": {"reviews": {"metric": "error-rate"}}})
    edit_params(workspace, mine(finetune={"examples": 8}, pretrain={"steps": 60}))
    run_study(workspace, "mine")
    labels = pd.Series([example.label for example in read_examples(Path("work/smoke/mine/tasks/reviews/test.parquet"))])
    for row, errors in (("pretrained", 20), ("scratch", 60)):  # out of 200 test examples
        for path in RESULTS.glob(f"seed-*/rows/{row}/reviews/predictions.parquet"):
            table = pd.read_parquet(path).assign(prediction=labels.where(labels.index >= errors, 1 - labels))
            path.unlink()
            table.to_parquet(path)
    run_stages(workspace, ["report@mine"])
    cells = pd.read_csv(REPORT / "results.csv")
    (claim,) = pd.read_csv(REPORT / "claims.csv").itertuples()
    assert cells.value.tolist() == [10, 30]
    assert set(cells.unit) == {"error_pct"}
    assert cells["flags"].isna().all()
    assert (claim.verdict, claim.difference) == ("holds", pytest.approx(20))
    table = (REPORT / "table.md").read_text()
    assert "**10.0" in table
    assert "**30.0" not in table
    assert "Lower is better in reviews." in table


def test_a_sweep_over_a_new_metric_looks_for_its_lowest_value(workspace):
    sweep = {"study": "mine", "run": "tiny", "grid": {"finetune": {"lr": [1e-3, 1e-2]}}, "column": "reviews"}
    edit_params(workspace, {"plugins": ["error_rate"], "tasks": {"reviews": {"metric": "error-rate"}}})
    edit_params(workspace, {"sweeps": {"rate": sweep}})
    data_stages = [f"{stage}@mine" for stage in ("download", "tasks", "tokenizer", "tokenize")]
    run_stages(workspace, [*data_stages, "sweep@rate"])
    assert read_json(Path("work/smoke/mine/sweeps/rate/trials.json"))["searches"][0]["maximise"] is False


def test_an_evaluator_fills_its_column_in_the_table_and_in_mlflow(workspace):
    claim = {"better": "pretrained", "worse": "scratch", "column": "first-token loss"}
    edit_params(workspace, {"plugins": ["first_token"]} | mine(columns=["first-token loss"], claims={"first": claim}))
    run_study(workspace, "mine")
    expected = []
    for seed in (1, 2):
        model = api.load(f"work/smoke/mine/models/tiny/seed-{seed}")
        excerpts = read_held_out(Path("work/smoke/mine/tasks/held-out-text/test.parquet"))
        expected.append(sum(model.score(excerpt.text.split()[0]).nll for excerpt in excerpts) / len(excerpts))
    cell = pd.read_csv(REPORT / "results.csv").set_index(["row", "column"]).loc["pretrained", "first-token loss"]
    assert cell.value == pytest.approx(sum(expected) / 2, rel=1e-5)
    assert cell.unit == "nats_per_token"
    logged = [
        run.data.metrics["score/first-token loss"] for run in mlflow_runs() if run.data.tags["row"] == "pretrained"
    ]
    assert sorted(logged) == pytest.approx(sorted(expected), rel=1e-5)
    assert "first" in set(pd.read_csv(REPORT / "claims.csv").claim)


def test_a_family_is_pretrained_fine_tuned_and_scored(workspace):
    edit_params(workspace, {"plugins": ["bigram"]} | mine(model={"family": "bigram"}, columns=["held-out PPL"]))
    run_study(workspace, "mine")
    trained = read_json(Path("work/smoke/mine/models/tiny/seed-1/pretraining.json"))
    assert trained["parameters"] == 8 * trained["vocabulary"] + 8 * 8 + 8
    metrics = read_json(Path("reports/smoke/metrics/mine.json"))
    assert metrics["rows"]["pretrained"].keys() == {"held-out-ppl", "reviews"}


def test_a_paper_brings_its_table_its_figures_and_its_claim(workspace):
    rows = {"pretrained": {"label": "Pretrained"}, "scratch": {"label": "From scratch"}}
    edit_params(workspace, {"format": 2} | mine(paper="my-paper", rows=rows))
    run_study(workspace, "mine")
    run_stages(workspace, ["summary"])
    cells = pd.read_csv(REPORT / "results.csv")
    claims = pd.read_csv(REPORT / "claims.csv").set_index("claim")
    assert set(cells.table) == {"Table 1"}
    assert cells.published.tolist() == [80.5, 70.0]
    assert claims.published_difference["pretraining-helps"] == 10.5
    assert "My paper (mine)" in Path("reports/smoke/README.md").read_text()


@pytest.mark.rounds
def test_the_same_modules_are_found_inside_the_package(tmp_path):
    write_workspace(copy_project(tmp_path), {"format": 2, "tasks": {"reviews": {"metric": "error-rate"}}})
    edit_params(tmp_path, mine(paper="my-paper", model={"family": "bigram"}, columns=["first-token loss"]))
    package = tmp_path / "pipeline"
    save(package / "evaluation/metrics/error_rate.py", FILES["error_rate.py"])
    save(package / "evaluation/first_token/__init__.py", "")
    evaluator = FILES["first_token.py"].replace('"first_token:', '"pipeline.evaluation.first_token.evaluator:')
    save(package / "evaluation/first_token/evaluator.py", evaluator)
    save(package / "models/bigram/__init__.py", FILES["bigram.py"].replace('"bigram:', '"pipeline.models.bigram:'))
    for name in ("paper.yaml", "claims.yaml"):
        text = FILES[f"papers/my-paper/{name}"].replace("reviews", "first-token loss")  # it cannot know a user's task
        save(package / "papers/my_paper" / name, text)
    command(tmp_path, "dvc", "repro", "report@mine", PYTHONPATH=str(tmp_path))
    cells = pd.read_csv(tmp_path / REPORT / "results.csv")
    assert set(cells.table) == {"Table 1"}
    assert set(cells.unit) == {"error_pct", "nats_per_token"}
