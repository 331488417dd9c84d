"""A damaged job or a diverged seed affects no other job, and the report says when precisions are mixed."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.tracking.replay import replay
from tests.helpers import command, edit_params, jobs_done, run_stages, run_study
from tests.saving import save
from tests.tiny import REPORT, mine, mlflow_runs, write_workspace

DIVERGING_PLUGIN = """
from pipeline.objectives.causal import Causal

class Unlucky(Causal):
    def __init__(self, store, config, seed):
        super().__init__(store, config, seed)
        self.factor = float("nan") if seed == 2 else 1

    def loss(self, model, batch, memory):
        loss, memory = super().loss(model, batch, memory)
        return loss * self.factor, memory

OBJECTIVES = {"unlucky": Unlucky}
"""


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    folder = write_workspace(tmp_path_factory.mktemp("jobs"))
    run_study(folder, "mine")
    return folder


@pytest.fixture
def workspace(finished_workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_workspace, tmp_path / "copy"))
    return Path.cwd()


def corrupt_last_byte(path):
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("finetune/*/predictions.parquet", lambda path: path.write_bytes(b"")),
        ("finetune/*/job.json", Path.unlink),
        ("pretrain/*/model.safetensors", Path.unlink),
        ("pretrain/*/model.safetensors", corrupt_last_byte),
    ],
    ids=["empty predictions", "no record", "no weights", "one wrong byte"],
)
def test_a_damaged_job_alone_is_done_again(workspace, finished_workspace, capsys, pattern, damage):
    damage(min(Path("work/.store").glob(pattern)))
    run_study(workspace, "mine")
    assert len(jobs_done(capsys.readouterr().err)) == 1
    weight_files = [f"work/smoke/mine/models/tiny/seed-{seed}/model.safetensors" for seed in (1, 2)]
    for name in (REPORT / "results.csv", *weight_files):
        assert Path(name).read_bytes() == (finished_workspace / name).read_bytes()


def test_one_seed_of_three_diverges_and_the_others_make_the_table(workspace, capsys):
    save(workspace / "unlucky.py", DIVERGING_PLUGIN)
    run = {"study": "mine", "pretrain": {"objective": "unlucky"}}
    claims = {"luck": {"better": "pretrained", "worse": "unlucky", "column": "reviews"}}
    edit_params(workspace, {"seeds": 3, "plugins": ["unlucky"], "runs": {"unlucky": run}})
    edit_params(workspace, mine(rows={"unlucky": {"run": "unlucky"}}, claims=claims))
    run_study(workspace, "mine")
    assert "warning: smoke unlucky seed 2: the loss is nan" in capsys.readouterr().err

    cells = pd.read_csv(REPORT / "table.csv").set_index("row")
    assert cells.seeds.to_dict() == {"pretrained": 3, "scratch": 3, "unlucky": 2}
    assert ["diverged" in flags for flags in cells["flags"].fillna("")] == [False, False, True]
    assert "missing-seed" not in cells["flags"]["unlucky"]
    assert cells.by_seed["unlucky"].split(";") == cells.by_seed["pretrained"].split(";")[::2]
    claim = pd.read_csv(REPORT / "verdicts.csv").set_index("claim").loc["luck"]
    assert (claim.verdict, claim.reason) == ("withheld", "a seed diverged")

    statuses = {run.data.tags["seed"]: run.info.status for run in mlflow_runs() if run.data.tags["row"] == "unlucky"}
    assert statuses == {"1": "FINISHED", "2": "FAILED", "3": "FINISHED"}
    assert replay() == 0
    run_study(workspace, "mine")
    assert jobs_done(capsys.readouterr().err) == []  # the same seed would diverge again
    with pytest.raises(UserError, match="that seed diverged"):
        api.load("work/smoke/mine/models/unlucky/seed-2")

    grid = {"pretrain": {"objective": ["causal", "unlucky"]}}
    edit_params(workspace, {"sweeps": {"luck": {"study": "mine", "run": "tiny", "grid": grid, "column": "reviews"}}})
    run_stages(workspace, ["sweep@luck"])
    points = pd.read_csv("reports/smoke/sweeps/luck/sweep.csv")
    assert points.seeds.tolist() == [3, 2]
    assert points.against_base.tolist() == ["base", "withheld"]
    assert points.gap[1] == 0


def test_rows_whose_fine_tuning_diverged_on_different_seeds_still_get_a_table(workspace):
    for seed, row in ((1, "pretrained"), (2, "scratch")):
        job = Path(f"work/smoke/mine/results/tiny/seed-{seed}/rows/{row}/reviews")
        (job / "predictions.parquet").unlink()
        write_json(job / "diverged.json", {"message": "the loss is nan at step 1."})
    run_stages(workspace, ["report@mine", "summary"])
    (claim,) = pd.read_csv(REPORT / "verdicts.csv").itertuples()
    assert (claim.verdict, claim.reason) == ("withheld", "a seed diverged")
    assert pd.isna(claim.difference)
    assert pd.read_csv(REPORT / "results.csv").seeds.tolist() == [1, 1]


def test_a_stated_precision_applies_to_every_seed_and_the_report_states_it(workspace, capsys):
    edit_params(workspace, {"compute": {"precision": "float32"}})  # the precision that `auto` chose
    run_study(workspace, "mine")
    assert jobs_done(capsys.readouterr().err) == []
    assert "Trained in float32." in (REPORT / "table.md").read_text()

    edit_params(workspace, {"seeds": 3, "compute": {"precision": "bfloat16"}})
    run_study(workspace, "mine")
    records = list(Path("work/smoke/mine/results").rglob("*ing.json"))
    assert [read_json(path)["precision"] for path in records] == ["bfloat16"] * 9
    assert "Trained in bfloat16." in (REPORT / "table.md").read_text()


def test_rows_trained_in_different_precisions_are_not_compared(workspace):
    """With `precision: auto`, a row that is added on a GPU is fine-tuned in bfloat16."""
    labels = pd.read_parquet("work/smoke/mine/tasks/reviews/test.parquet").label
    for path in Path("work/smoke/mine/results").rglob("predictions.parquet"):
        pd.read_parquet(path).assign(prediction=labels).to_parquet(path)
    for path in Path("work/smoke/mine/results").rglob("pretraining.json"):
        write_json(path, read_json(path) | {"held_out_loss": 0})  # so that nothing else withholds the claim
    for path in Path("work/smoke/mine/results").rglob("scratch/reviews/finetuning.json"):
        write_json(path, read_json(path) | {"precision": "bfloat16"})
    run_stages(workspace, ["report@mine"])
    (claim,) = pd.read_csv(REPORT / "verdicts.csv").itertuples()
    assert claim.verdict == "withheld"
    assert "different precisions" in claim.reason
    assert "bfloat16 (seeds: 1, 2) and float32 (seeds: 1, 2)" in (REPORT / "table.md").read_text()


def test_a_corpus_that_gives_fewer_pieces_than_were_asked_for_says_so(workspace, capsys):
    edit_params(workspace, {"seeds": 1} | mine(tokenizer={"kind": "bpe", "vocabulary": 50_000}))
    run_study(workspace, "mine")
    size = pd.read_csv(REPORT / "pretraining.csv").vocabulary.item()
    assert size < 1000
    assert f"vocabulary is 50,000, but the corpus gives only {size} pieces" in capsys.readouterr().err
    assert f"The tokenizer has {size} pieces" in (REPORT / "table.md").read_text()


CRASHING_PLUGIN = """
from pipeline.objectives.causal import Causal

class Broken(Causal):
    def batch(self, step):
        raise KeyError("a fault in the plugin")

OBJECTIVES = {"broken": Broken}
"""


@pytest.mark.rounds
def test_a_run_that_crashes_does_not_stop_the_others(tmp_path):
    broken = {"study": "mine", "pretrain": {"objective": "broken"}}
    write_workspace(tmp_path, {"plugins": ["broken"], "runs": {"broken": broken}} | mine(rows={"b": {"run": "broken"}}))
    save(tmp_path / "broken.py", CRASHING_PLUGIN)
    command(tmp_path, "pipeline.cli", "init", ".")
    assert "a fault in the plugin" in command(tmp_path, "pipeline.cli", "run", "--jobs", 1, status=2)
    assert "evaluate@tiny" in (tmp_path / "dvc.lock").read_text()


def test_a_row_whose_every_seed_diverges_on_a_task_costs_that_cell_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, mine(rows={"scratch": {"finetune": {"lr": 1e30}}})))
    run_study(tmp_path, "mine")
    assert pd.read_csv(REPORT / "results.csv").row.tolist() == ["pretrained"]
    assert pd.read_csv(REPORT / "claims.csv").verdict.tolist() == ["not run"]
    assert "scratch lacks reviews (every seed diverged)." in (REPORT / "table.md").read_text()
