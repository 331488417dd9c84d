"""Run a user's corpus, tasks, names and plugins through the stages."""

import importlib
import re
import shutil
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
import torch
from matplotlib.figure import Figure

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.base import build_model
from pipeline.reporting.render import fonts
from pipeline.reporting.render.figures import save as save_figure
from pipeline.workspace import create
from tests.helpers import (
    MODELS,
    ROOT,
    changed_plans,
    compile_latex,
    edit_params,
    needs_latex,
    plan_texts,
    randomise,
    run_stages,
    run_study,
    save_params,
    write_params,
)
from tests.saving import delimited, korean_reviews, korean_text, lines, save, workbook
from tests.seeds import run
from tests.tiny import mine

LABEL_WITH_MARKUP = r'=HYPERLINK("x") <b>|$a^^M$ \input{x} [a](b)'
CORPUS = {"files": "text", "held_out": 0.15}
STUDY = {
    "corpus": CORPUS,
    "tokenizer": {"vocabulary": 600},
    "model": {"width": 16, "inner": 32},
    "pretrain": {"steps": 4, "batch": 8, "snapshots": 1, "valid_batches": 2},
    "finetune": {"epochs": 1},
    "table": "Perplexity",
    "perplexity": {"characters": 100, "stride": 32},
    "tasks": ["classes", "pairs", "scores", "choices", "spans", "backwards"],
    "rows": {"NA": {"run": "plain"}, "odd": {"run": "halved", "label": LABEL_WITH_MARKUP}},
}
RUNS = {"plain": {"study": "mine"}, "halved": {"study": "mine", "pretrain": {"objective": "every-second"}}}


def write_corpus(folder):
    for n in range(20):
        save(folder / f"text/{n}.txt", korean_text(n, 40))


def write_plugins(folder):
    for text in re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-ablation.md").read_text(), re.DOTALL):
        (folder / text.split()[1]).write_text(text)


def write_workspace(folder):
    write_corpus(folder)
    write_plugins(folder)
    texts = [row["문장"] for row in korean_reviews(40)]
    pairs = [{"premise": text, "hypothesis": text[:9], "label": n % 3} for n, text in enumerate(texts)]
    scores = [{"text": text, "score": f"{n},5"} for n, text in enumerate(texts)]
    choices = [{"question": text, "choices": text.split()[:3], "label": n % 3} for n, text in enumerate(texts)]
    spans = [
        {"context": text, "question": "뭐?", "answer": text.split()[2] if n % 2 else ""} for n, text in enumerate(texts)
    ]
    files = {
        "classes.xlsx": workbook(korean_reviews(40)),
        "pairs.tsv": delimited(pairs, "\t"),
        "scores.csv": delimited(scores, ";"),
        "choices.jsonl": lines(choices),
        "spans.json": lines(spans),
    }
    tasks = {}
    for name, content in files.items():
        path = save(folder / name, content)
        tasks[path.stem] = {"file": path.name}
    tasks["classes"] |= {"title": "@50% & more", "metric": "f1", "held_out": 0.5}
    params = {"profile": "smoke", "profiles": {"smoke": {}}, "seeds": 2, "plugins": ["rotary", "./more.py"]}
    save_params(folder, params | {"tasks": tasks, "studies": {"mine": STUDY}, "runs": RUNS})


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    for name in ("rotary", "more"):
        module = sys.modules.pop(name, None)
        if module:
            sys.path.remove(str(Path(module.__file__).parent))


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    write_workspace(folder)
    run_study(folder, "mine")
    return folder


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_workspace(tmp_path)
    return tmp_path


def test_each_kind_of_task_is_a_column_with_its_own_metric(finished_workspace, monkeypatch):
    monkeypatch.chdir(finished_workspace)
    table = api.results("smoke")
    assert list(table.row.unique()) == ["NA", LABEL_WITH_MARKUP]
    assert dict(zip(table.column, table.unit, strict=True)) == {
        "held-out PPL": "perplexity_per_word",
        "@50% & more": "f1_pct",
        "pairs": "accuracy_pct",
        "scores": "pearson_x100",
        "choices": "accuracy_pct",
        "spans": "f1_pct",
        "backwards": "accuracy_pct",
    }
    about = read_json(finished_workspace / "work/smoke/mine/tasks/backwards/about.json")
    groups = pd.read_parquet(finished_workspace / "work/smoke/mine/tasks/backwards/test.parquet").group.nunique()
    assert about["task"]["labels"] == ["0", "1"]
    assert groups == 3  # one group for each test document
    assert table.value[0] != table.value[7]  # the plugin's objective has trained another model


def test_names_stay_text_in_markdown_and_spreadsheets(finished_workspace):
    report = finished_workspace / "reports/smoke/mine"
    for path in report.glob("*.csv"):
        cells = pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy().flat
        assert not [cell for cell in cells if re.match("[=@]", cell)]
    assert r"\<b>\|\$a^^M\$ \\input{x} [a]\(b)" in (report / "perplexity.md").read_text()


@needs_latex
def test_names_stay_text_in_latex(finished_workspace, tmp_path):
    compile_latex(tmp_path, (finished_workspace / "reports/smoke/mine/perplexity.tex").read_text())


def test_compare_gives_the_gap_between_the_cells_and_refuses_stale_results(finished_workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished_workspace, tmp_path / "copy"))
    cells = api.results("smoke").query("column == 'scores'").value.tolist()
    forward = run("compare", "mine", "NA", LABEL_WITH_MARKUP, "--column", "scores")
    backward = run("compare", "mine", "odd", "NA", "--column", "scores")
    assert forward["difference"] == pytest.approx(cells[0] - cells[1], abs=1e-3)
    assert forward["exploratory"]
    assert (forward["low"], forward["p_value"]) == pytest.approx((-backward["high"], backward["p_value"]))
    with pytest.raises(UserError, match="nearest is 'scores'"):
        run("compare", "mine", "NA", "odd", "--column", "score")
    for name, extra_text in (
        ("more.py", "X = 1"),
        ("scores.csv", "a;1"),
        ("text/1.txt", "a"),
        ("params.yaml", "threads: 2"),
    ):
        before = Path(name).read_text()
        Path(name).write_text(before + extra_text)
        with pytest.raises(UserError, match="older than their settings"):
            run("compare", "mine", "NA", "odd", "--column", "scores")
        Path(name).write_text(before)


def test_an_edit_changes_only_the_stages_that_depend_on_it(workspace):
    def plans_changed_by(edit):
        before = plan_texts(workspace)
        edit()
        run_stages(workspace, [])
        return changed_plans(before, plan_texts(workspace)) - {"mine.report"}  # any edit changes the report

    def appending(name, text):
        return lambda: (workspace / name).write_text((workspace / name).read_text() + text)

    run_stages(workspace, [])
    assert plans_changed_by(appending("text/3.txt", "더")) == {"mine.download"}
    assert plans_changed_by(lambda: save(workspace / "text/new.txt", "더")) == {"mine.download"}
    assert plans_changed_by(appending("scores.csv", "더;1\n")) == {"mine.tasks"}
    assert plans_changed_by((workspace / "text/4.txt").touch) == set()
    assert plans_changed_by(appending("rotary.py", "UNUSED = 1\n")) == set()
    assert plans_changed_by(appending("more.py", "import helper\n")) == {"mine.tasks", "halved.pretrain"}
    assert plans_changed_by(lambda: save(workspace / "helper.py", "X = 1")) == {"mine.tasks", "halved.pretrain"}
    row = {"studies": {"mine": {"rows": {"new": {"run": "plain", "finetune": {"lr": 0.1}}}}}}
    assert plans_changed_by(lambda: edit_params(workspace, row)) == {"plain.evaluate"}


def test_the_how_tos_rotary_positions_give_the_same_states_in_segments_and_are_relative(workspace):
    model = randomise(build_model(MODELS["txl"].model_copy(update={"positions": "rotary"}), 50, 0)).eval()
    tokens = torch.randint(50, (2, 12))
    memory = []
    segment_states = []
    for segment in tokens.split(4, 1):
        states, memory = model.forward_segment(segment, memory, SegmentOptions(8))
        segment_states.append(states)
    torch.testing.assert_close(torch.cat(segment_states, 1), model(tokens), atol=1e-5, rtol=0)
    repeated_vector = torch.randn(8).expand(1, 1, 6, 8)
    q, k = importlib.import_module("rotary").Rotary(model.config).on_queries_and_keys(repeated_vector, repeated_vector)
    scores = (q @ k.mT)[0, 0]
    assert torch.allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-4)
    assert not torch.allclose(scores[5, 0], scores[5, 1])

    edit_params(workspace, {"plugins": []})
    with pytest.raises(UserError, match="Run this in the workspace that has it"):
        build_model(model.config, 50, 0)


@pytest.mark.parametrize(
    ("file", "changes", "message"),
    [
        ("", {"plugins": ["absent"]}, "absent.py is not in the workspace"),
        ("def (", {"plugins": ["bad"]}, "bad.py, line 1: this is not valid Python"),
        ("TASKS = {'a': f}\nTASKS['b'] = g", {"plugins": ["bad"]}, "line 2: TASKS is read without running"),
        ("", {"tasks": {"pairs": {"test": "./pairs.tsv"}}}, "is its `file` too"),
        ("X = 1", {"plugins": ["bad"]}, "adds nothing"),
        ("TASKS = dict(a=b)", {"plugins": ["bad"]}, "line 1: write TASKS out"),
        ("POSITIONS = {'shaw': A}", {"plugins": ["more", "bad"]}, "adds 'shaw', which this project has too"),
        ("TASKS = {'../x': f}", {"plugins": ["more", "bad"]}, "needs a name of letters"),
        ("", {"tasks": {"cola": {"file": "scores.csv"}}}, "tasks.cola has the name of one of the project's"),
        ("", {"tasks": {"pairs": {"title": "MNLI"}}}, "another column or task has"),
        ("", {"tasks": {"pairs": {"file": "none.csv"}}}, "tasks.pairs.file is 'none.csv', which is not a file"),
        ("", {"runs": {"Plain": {"study": "mine"}}}, "by case alone"),
        ("", {"runs": {"a; touch b": {"study": "mine"}}}, "a name may hold only"),
        ("", {"studies": {"mine": {"corpus": {"dataset": "me/texts"}}}}, "corpus.revision is missing"),
        ("", mine(tokenizer={"vocabulary": 3_000_000_000}), "vocabulary should be less than or equal to 10000000"),
        ("", mine(pretrain={"batch": 100_000_000_000}), "pretrain.batch should be less than or equal to 1048576"),
        ("", mine(model={"layers": 10**9}), "model.layers should be less than or equal to 4096"),
        ("", mine(rows={"odd": {"label": "NA "}}), "is 'NA ', which another row has too"),
        ("", mine(rows={"odd": {"label": "N\u200bA"}}), "which another row has too"),
        ("", mine(rows={"odd": {"label": " "}}), "label is blank"),
        ("", {"format": 3}, "Upgrade lm-ablate"),
    ],
)
def test_a_faulty_addition_is_refused_before_anything_runs(workspace, file, changes, message):
    save(workspace / "bad.py", file)
    edit_params(workspace, changes)
    with pytest.raises(UserError, match=message):
        run_stages(workspace, [])


def test_init_replaces_nothing(tmp_path):
    save(tmp_path / ".gitignore", "mine")
    create(tmp_path)
    save(tmp_path / "params.yaml", "edited")
    create(tmp_path)
    ignored = (tmp_path / ".gitignore").read_text().split()
    assert (tmp_path / "params.yaml").read_text() == "edited"
    assert ignored[0] == "mine"
    assert ignored.count("/work/") == 1
    with pytest.raises(UserError, match="another project"):
        create(save(tmp_path / "other/params.yaml", "x").parent)


def test_korean_and_dollars_in_a_figure_are_drawn_as_text(tmp_path, capsys, monkeypatch):
    def render_png(title):
        with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing letter
            save_figure(Figure(), title, r"$\bad{$", tmp_path / "figure")
        return (tmp_path / "figure.png").read_bytes()

    with monkeypatch.context() as patch:
        patch.setattr(fonts.font_manager, "findSystemFonts", list)
        assert render_png("한글") == render_png("??")
        assert "no installed font has 글한" in capsys.readouterr().err
    korean_png = render_png("한글")
    if "no installed font" in capsys.readouterr().err:
        pytest.skip("no Korean font is installed")
    assert korean_png != render_png("국어")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gpt1", "gpt2", "txl", "txl-shuffled", "xlnet"])
def test_every_study_runs_on_korean_text_with_no_labelled_data(tmp_path, name):
    write_corpus(tmp_path)
    changes = {"corpus": CORPUS | {"title": "한국어 말뭉치"}}
    if name == "gpt1":
        probes = ["word-order", "adjacent", "continuation"]
        changes |= {"tasks": probes, "zero_shot": {"tasks": probes[::2]}}
    write_params(tmp_path, {"studies": {name: changes}}, studies=[name])
    run_study(tmp_path, name)
    rows = parse(tmp_path / "params.yaml")["studies"][name]["rows"].values()
    enabled_rows = [row for row in rows if row.get("enabled", True)]
    results = pd.read_csv(tmp_path / f"reports/smoke/{name}/results.csv")
    assert {row["label"] for row in enabled_rows if "label" in row} <= set(results.row)
    assert results.value.notna().all()
    assert "Corpus: 한국어 말뭉치" in (tmp_path / f"reports/smoke/{name}/README.md").read_text()
