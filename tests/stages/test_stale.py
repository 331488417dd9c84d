"""No command, report or MLflow run presents a figure as current once its settings, data or code have changed."""

import io
import json
import shutil
import warnings
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.config.params import parse
from pipeline.tracking.replay import replay
from pipeline.workspace import create
from tests.helpers import ROOT, command, edit_params, git, run_stages, run_study, save_params, search_mlflow_runs
from tests.saving import save
from tests.seeds import run
from tests.tiny import REPORT, cli_output, mine, mlflow_runs, unload_plugins_on_exit, write_workspace

PLUGIN = """
from pathlib import Path

def marked(text):
    words = {read_expression}
    for n, sentence in enumerate(text.split(". ")):
        yield {{"text": f"{{sentence}} {{words[n % 2]}}", "label": n % 2}}

TASKS = {{"marked": marked}}
"""
WITH_PLUGIN = {"plugins": ["marks"]} | mine(tasks=["reviews", "marked"])
BY_A_COMPUTED_NAME = 'Path("lists", "words" + ".txt").read_text().split()'


def add_plugin(folder, read_expression=BY_A_COMPUTED_NAME):
    save(folder / "lists/words.txt", "dog river")
    save(folder / "marks.py", PLUGIN.format(read_expression=read_expression))


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    folder = write_workspace(tmp_path_factory.mktemp("stale"), WITH_PLUGIN)
    add_plugin(folder)
    with unload_plugins_on_exit("marks"):
        run_study(folder, "mine")
    run_stages(folder, ["summary"])
    return folder


@pytest.fixture
def workspace(finished_workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_workspace, tmp_path / "copy"))
    with unload_plugins_on_exit("marks"):
        yield Path.cwd()


def append(name, text):
    Path(name).write_text(Path(name).read_text() + text)


def test_a_current_report_is_shown_without_a_warning_whatever_its_claims_say(workspace):
    edit_params(workspace, {"compute": {"workers": 1}} | mine(claims={"helps": {"says": "It helps"}}))
    append("marks.py", "# a comment\n")
    assert run("show", "mine")["stale"] == []
    assert "stale" not in cli_output("show", "mine")
    with warnings.catch_warnings(action="error"):
        assert set(api.results("smoke").stale) == {""}


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda: edit_params(Path(), mine(pretrain={"steps": 13})), "runs.tiny.pretrain.steps was 12 and is 13"),
        (lambda: edit_params(Path(), {"seeds": 3}), "seeds was 2 and is 3"),
        (lambda: edit_params(Path(), {"compute": {"precision": "bfloat16"}}), "compute.precision was its default"),
        (lambda: append("reviews.csv", "the dog,1\n"), "data files of these stages have changed: tasks@mine"),
        (lambda: append("text.jsonl", '{"text": "a"}\n'), "data files of these stages have changed: download@mine"),
        (lambda: append("lists/words.txt", "s"), "data files of these stages have changed: tasks@mine"),
        (lambda: append("marks.py", "X = 1\n"), "code of these stages has changed: tasks"),
        (lambda: Path("reviews.csv").unlink(), "cannot be checked"),
        (lambda: shutil.rmtree("work"), "This workspace has no results for it"),
    ],
)
def test_show_and_results_say_why_a_report_is_stale(workspace, edit, reason):
    edit()
    (stale,) = run("show", "mine")["stale"]
    assert reason in stale
    assert reason in cli_output("show", "mine")
    assert reason in cli_output("show", "mine", "--brief")
    with pytest.warns(UserWarning, match="The report of mine is stale"):
        assert set(api.results("smoke").stale) == {stale}


def test_the_rows_of_a_study_that_is_gone_are_not_returned(workspace):
    shutil.copytree(REPORT, REPORT.with_name("earlier-name"))
    assert set(api.results("smoke").study) == {"mine"}
    edit_params(workspace, mine(enabled=False))
    with pytest.raises(UserError, match="holds no report of a study in params"):
        api.results("smoke")


def test_the_summary_is_marked_by_an_edit_and_rebuilt_with_the_report(workspace):
    def read_summary():
        """Return whether the summary marks the claim as stale, and the text of its README."""
        stale = pd.read_csv("reports/smoke/summary/scoreboard.csv").stale.item()
        for name in ("README.md", "index.html"):
            assert ("Of 1 claim, 1 is stale" in Path("reports/smoke", name).read_text()) == stale
        return stale, Path("reports/smoke/README.md").read_text()

    assert not read_summary()[0]
    csv_lines = Path("reviews.csv").read_text().splitlines(keepends=True)
    Path("reviews.csv").write_text("".join(csv_lines[:31]))
    run_stages(workspace, [])
    assert read_summary()[0]
    assert "accuracy in % on 8 examples" in read_summary()[1]
    run_study(workspace, "mine")  # this does not run the summary stage
    assert not read_summary()[0]
    assert "accuracy in % on 6 examples" in read_summary()[1]


def test_planning_marks_a_stale_report_its_metrics_and_its_runs_and_unmarks_them_after_a_revert(workspace):
    def readme_and_metrics():
        run_stages(workspace, [])
        return [path.read_text() for path in (REPORT / "README.md", Path("reports/smoke/metrics/mine.json"))]

    before = readme_and_metrics()
    edit_params(workspace, mine(pretrain={"steps": 13}))
    readme, metrics = readme_and_metrics()
    assert readme.splitlines()[2].startswith("**Stale.** Its settings have changed")
    assert json.loads(metrics)["stale"]
    assert {run.data.tags["current"] for run in mlflow_runs()} == {"false"}
    edit_params(workspace, mine(pretrain={"steps": 12}))
    assert readme_and_metrics() == before
    assert {run.data.tags["current"] for run in mlflow_runs()} == {"true"}


def test_a_missing_file_of_another_study_does_not_make_this_one_stale(workspace):
    other = {"corpus": {"files": "absent"}, "tasks": ["reviews"], "rows": {"only": {"run": "other"}}}
    edit_params(workspace, {"studies": {"other": other}, "runs": {"other": {"study": "other"}}})
    assert run("show", "mine")["stale"] == []


def test_mlflow_marks_runs_with_no_outputs_but_on_a_server_not_those_of_another_workspace(workspace, monkeypatch):
    shutil.rmtree("work")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace}/mlflow.db")  # its runs were made before the copy
        replay()
    assert {run.data.tags["current"] for run in mlflow_runs()} == {"true"}
    replay()
    assert {run.data.tags["current"] for run in mlflow_runs()} == {"false"}


def test_a_log_that_a_plugin_writes_is_no_input(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path, WITH_PLUGIN))
    save(tmp_path / "calls.log", "earlier")
    add_plugin(tmp_path, '[str(Path("calls.log").write_text(text)), "b"]')
    with unload_plugins_on_exit("marks"):
        run_stages(tmp_path, ["download@mine", "tasks@mine"])
    first = Path("work/smoke/plan/mine.tasks.json").read_text()
    run_stages(tmp_path, [])
    assert Path("work/smoke/plan/mine.tasks.json").read_text() == first
    assert Path("calls.log").read_text() != "earlier"


def test_a_damaged_report_does_not_stop_the_stage_that_rewrites_it(workspace):
    save(REPORT / "page.json", "{")
    run_stages(workspace, [])
    assert not Path("reports/smoke/index.html").exists()
    run_stages(workspace, ["report@mine", "summary"])
    assert "1 claim" in Path("reports/smoke/index.html").read_text()


@pytest.mark.parametrize(
    ("read_expression", "edited"),
    [
        (BY_A_COMPUTED_NAME, "lists/words.txt"),
        ('[path.stem for path in sorted(Path("lists").glob("*"))] * 2', "lists/a-new-file.txt"),
        ('__import__("pyarrow").OSFile("lists/words.txt").read().decode().split()', "lists/words.txt"),
        ('["a", "b" if Path("extra.txt").exists() else "c"]', "extra.txt"),
        ('["a", *(path.name for path in sorted(Path().glob("*.csv")))]', "more.csv"),
    ],
    ids=["computed name", "folder", "compiled reader", "optional file", "the workspace's own folder"],
)
def test_a_file_that_a_plugin_reads_changes_the_plan_only_when_it_is_edited(
    tmp_path, monkeypatch, read_expression, edited
):
    def plan():
        run_stages(tmp_path, [])
        return Path("work/smoke/plan/mine.tasks.json").read_text()

    monkeypatch.chdir(write_workspace(tmp_path, WITH_PLUGIN))
    add_plugin(tmp_path, read_expression)
    first = plan()
    with unload_plugins_on_exit("marks"):
        run_stages(tmp_path, ["download@mine", "tasks@mine"])
    shutil.rmtree("work")
    assert plan() == first
    save(tmp_path / edited, "ship storm")
    assert plan() != first


def test_compare_refuses_results_from_before_an_edit_to_a_plugins_file(workspace):
    arguments = ("compare", "mine", "pretrained", "scratch", "--column", "marked")
    assert run(*arguments)["column"] == "marked"
    append("lists/words.txt", "s")
    with pytest.raises(UserError, match="older than their settings, data or code"):
        run(*arguments)


def test_a_file_that_an_objective_reads_retrains_its_run(tmp_path, monkeypatch):
    def weights():
        run_stages(tmp_path, ["pretrain@tiny"])
        return Path("work/smoke/mine/models/tiny/seed-1/model.safetensors").read_bytes()

    changes = {"seeds": 1, "plugins": ["skips"]} | mine(pretrain={"objective": "skipping"})
    monkeypatch.chdir(write_workspace(tmp_path, changes))
    save(
        tmp_path / "skips.py",
        "from pipeline.objectives.causal import Causal\n"
        "class Skipping(Causal):\n"
        "    def batch(self, step):\n"
        "        return super().batch(step + int(open('skip' + '.txt').read()))\n"
        "OBJECTIVES = {'skipping': Skipping}\n",
    )
    save(tmp_path / "skip.txt", "1")
    run_stages(tmp_path, ["download@mine", "tokenizer@mine", "tokenize@mine"])
    first = weights()
    save(tmp_path / "skip.txt", "2")
    assert weights() != first
    save(tmp_path / "skip.txt", "1")
    assert weights() == first
    assert len(list(Path("work/.store/pretrain").glob("*/job.json"))) == 2


def test_mlflow_marks_the_runs_that_are_stale_and_those_that_are_gone(workspace):
    def current_run_names():
        replay()
        runs = mlflow_runs()
        assert all((run.data.tags["current"] == "false") == run.info.run_name.endswith(", stale") for run in runs)
        seeds = [run for run in runs if run.data.tags["current"] == "true"]
        rows = search_mlflow_runs(workspace, "mine", "tags.kind = 'row' and tags.current = 'true'")
        assert {run.info.run_id for run in rows} == {run.data.tags["mlflow.parentRunId"] for run in seeds}
        assert len(search_mlflow_runs(workspace, "mine", "tags.kind = 'study' and tags.current = 'true'")) == bool(
            seeds
        )
        return sorted(run.info.run_name for run in seeds)

    assert len(current_run_names()) == 4
    edit_params(workspace, mine(pretrain={"steps": 13}))
    assert current_run_names() == []
    edit_params(workspace, mine(pretrain={"steps": 12}))
    assert len(current_run_names()) == 4
    edit_params(
        workspace, {"seeds": 1} | mine(rows={"scratch": {"enabled": False}}, claims={"helps": {"enabled": False}})
    )
    run_study(workspace, "mine")
    assert [run.info.run_name for run in mlflow_runs() if run.data.tags["current"] == "true"] == current_run_names()
    assert current_run_names() == ["pretrained seed 1 (smoke)"]


def test_mlflow_has_only_the_settings_that_a_run_uses_with_their_true_values(workspace):
    params = {run.data.tags["row"]: run.data.params for run in mlflow_runs()}
    pretrained = params["pretrained"]
    assert (pretrained["model.pre_norm"], pretrained["model.head_width"]) == ("True", "4")
    assert (pretrained["model.positions"], pretrained["model.activation"]) == ("learned", "gelu")
    unused = {
        "model.block",
        "pretrain.cooldown",
        "model.memory",
        "pretrain.k",
        "pretrain.span",
        "finetune.windows",
        "finetune.summary",
    }
    assert not unused & pretrained.keys()
    assert "None" not in pretrained.values()
    assert "pretrain.lr" in pretrained
    assert "pretrain.lr" not in params["scratch"]


def test_plan_without_a_dvc_yaml_names_init_which_completes_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(write_workspace(tmp_path))
    before = Path("params.yaml").read_bytes()
    with pytest.raises(UserError, match=r"lm-ablate init \."):
        run("plan", "--device", "h100")
    run("init", ".")
    assert run("plan", "--device", "h100")["stages"] == 7
    assert Path("params.yaml").read_bytes() == before


@pytest.mark.rounds
def test_an_experiment_shows_its_scores_and_a_report_of_skipped_stages_says_so(tmp_path):
    create(tmp_path)
    shutil.copytree(ROOT / "tests/fixtures/faults/smoke-experiment", tmp_path, dirs_exist_ok=True)
    git(tmp_path, "config", "user.name", "test")
    git(tmp_path, "config", "user.email", "test@example.org")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-m", "First")
    command(tmp_path, "dvc", "exp", "run", "--temp", "-S", "studies.mine.finetune.lr=1e-3")
    table = pd.read_csv(io.StringIO(command(tmp_path, "dvc", "exp", "show", "--csv")), na_values="!")
    assert table["rows.only.mood"].dropna().between(0, 100).tolist() == [True]

    def stale():
        return json.loads(command(tmp_path, "pipeline.cli", "show", "mine", "--json"))["stale"]

    command(tmp_path, "dvc", "repro")
    assert stale() == []
    params = parse(tmp_path / "params.yaml")
    params["studies"]["mine"]["pretrain"]["steps"] = 6
    save_params(tmp_path, params)
    command(tmp_path, "dvc", "repro", "--single-item", "plan", "report@mine")
    assert stale() == ["It was made while these stages were stale: pretrain@tiny."]
    assert "**Stale.**" in (tmp_path / REPORT / "README.md").read_text()
    command(tmp_path, "dvc", "repro", "report@mine")
    assert stale() == []
    assert "Stale" not in (tmp_path / "reports/smoke/README.md").read_text()
