"""A user's corpus, tasks, names and plugins, through the stages."""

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
from pipeline.models.base import build_model
from pipeline.models.span import Reach
from pipeline.reporting import fonts
from pipeline.reporting.figures import save as save_figure
from pipeline.workspace import create
from tests.config.test_planner import changed, plans
from tests.helpers import (
    MODELS,
    ROOT,
    compile_latex,
    edit_params,
    needs_latex,
    randomise,
    run_stages,
    run_study,
    save_params,
    write_params,
)
from tests.saving import delimited, korean_reviews, korean_text, lines, save, workbook
from tests.seeds import run

LABEL = r'=HYPERLINK("x") <b>|$a^^M$ \input{x} [a](b)'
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
    "rows": {"NA": {"run": "plain"}, "odd": {"run": "halved", "label": LABEL}},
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
    files = {
        "classes.xlsx": workbook(korean_reviews(40)),
        "pairs.tsv": delimited(
            [{"premise": t, "hypothesis": t[:9], "label": n % 3} for n, t in enumerate(texts)], "\t"
        ),
        "scores.csv": delimited([{"text": t, "score": f"{n},5"} for n, t in enumerate(texts)], ";"),
        "choices.jsonl": lines({"question": t, "choices": t.split()[:3], "label": n % 3} for n, t in enumerate(texts)),
        "spans.json": lines(
            {"context": t, "question": "뭐?", "answer": t.split()[2] * (n % 2)} for n, t in enumerate(texts)
        ),
    }
    tasks = {
        name.partition(".")[0]: {"file": str(save(folder / name, content).name)} for name, content in files.items()
    }
    tasks["classes"] |= {"title": "@50% & more", "metric": "f1", "held_out": 0.5}
    top = {"profile": "smoke", "profiles": {"smoke": {}}, "seeds": 2, "plugins": ["rotary", "./more.py"]}
    save_params(folder, top | {"tasks": tasks, "studies": {"mine": STUDY}, "runs": RUNS})


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    for name in ("rotary", "more"):
        if module := sys.modules.pop(name, None):
            sys.path.remove(str(Path(module.__file__).parent))


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    write_workspace(folder := tmp_path_factory.mktemp("own"))
    run_study(folder, "mine")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_workspace(tmp_path)
    return tmp_path


def test_each_kind_of_task_is_a_column_with_its_own_metric(done, monkeypatch):
    monkeypatch.chdir(done)
    table = api.results("smoke")
    assert list(table.row.unique()) == ["NA", LABEL]
    assert dict(zip(table.column, table.unit, strict=True)) == {
        "held-out PPL": "perplexity_per_word",
        "@50% & more": "f1_pct",
        "pairs": "accuracy_pct",
        "scores": "pearson_x100",
        "choices": "accuracy_pct",
        "spans": "f1_pct",
        "backwards": "accuracy_pct",
    }
    about = read_json(done / "work/smoke/mine/tasks/backwards/about.json")
    groups = pd.read_parquet(done / "work/smoke/mine/tasks/backwards/test.parquet").group.nunique()
    assert about["task"]["labels"] == ["0", "1"] and groups == 3  # the test documents
    assert table.value[0] != table.value[7]  # the plugin's objective has trained another model


def test_names_stay_text_in_markdown_and_spreadsheets(done):
    report = done / "reports/smoke/mine"
    for path in report.glob("*.csv"):
        cells = pd.read_csv(path, dtype=str, keep_default_na=False).to_numpy().flat
        assert not [cell for cell in cells if re.match("[=@]", cell)]
    assert r"\<b>\|\$a^^M\$ \\input{x} [a]\(b)" in (report / "perplexity.md").read_text()


@needs_latex
def test_names_stay_text_in_latex(done, tmp_path):
    compile_latex(tmp_path, (done / "reports/smoke/mine/perplexity.tex").read_text())


def test_compare_gives_the_gap_between_the_cells_and_refuses_stale_results(done, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(done, tmp_path / "copy"))
    cells = api.results("smoke").query("column == 'scores'").value.tolist()
    there, back = (run("compare", "mine", *rows, "--column", "scores") for rows in (("NA", LABEL), ("odd", "NA")))
    assert there["difference"] == pytest.approx(cells[0] - cells[1], abs=1e-3) and there["exploratory"]
    assert (there["low"], there["p_value"]) == pytest.approx((-back["high"], back["p_value"]))
    with pytest.raises(UserError, match="nearest is 'scores'"):
        run("compare", "mine", "NA", "odd", "--column", "score")
    for name, more in (("more.py", "X = 1"), ("scores.csv", "a;1"), ("text/1.txt", "a"), ("params.yaml", "threads: 2")):
        before = Path(name).read_text()
        Path(name).write_text(before + more)
        with pytest.raises(UserError, match="older than their settings"):
            run("compare", "mine", "NA", "odd", "--column", "scores")
        Path(name).write_text(before)


def test_an_edit_reaches_only_the_stages_that_rest_on_it(here):
    def after(edit):
        before = plans(here)
        edit()
        run_stages(here, [])
        return changed(before, plans(here))

    def appending(name, text):
        return lambda: (here / name).write_text((here / name).read_text() + text)

    run_stages(here, [])
    assert after(appending("text/3.txt", "더")) == after(lambda: save(here / "text/new.txt", "더")) == {"mine.download"}
    assert after(appending("scores.csv", "더;1\n")) == {"mine.tasks"}
    assert after((here / "text/4.txt").touch) == after(appending("rotary.py", "UNUSED = 1\n")) == set()
    assert after(appending("more.py", "import helper\n")) == {"mine.tasks", "halved.pretrain"}
    assert after(lambda: save(here / "helper.py", "X = 1")) == {"mine.tasks", "halved.pretrain"}
    row = {"studies": {"mine": {"rows": {"new": {"run": "plain", "finetune": {"lr": 0.1}}}}}}
    assert after(lambda: edit_params(here, row)) == {"plain.evaluate", "mine.report"}


def test_the_how_tos_rotary_scheme_reads_alike_in_segments_and_knows_distances(here):
    model = randomise(build_model(MODELS["txl"].model_copy(update={"positions": "rotary"}), 50, 0)).eval()
    tokens, memory, pieces = torch.randint(50, (2, 12)), [], []
    for segment in tokens.split(4, 1):
        states, memory = model.read(segment, memory, Reach(8))
        pieces.append(states)
    torch.testing.assert_close(torch.cat(pieces, 1), model(tokens), atol=1e-5, rtol=0)
    same = torch.randn(8).expand(1, 1, 6, 8)
    q, k = importlib.import_module("rotary").Rotary(model.config).on_queries_and_keys(same, same)
    scores = (q @ k.mT)[0, 0]
    assert torch.allclose(scores[1:, 1:], scores[:-1, :-1], atol=1e-4) and not torch.allclose(
        scores[5, 0], scores[5, 1]
    )

    edit_params(here, {"plugins": []})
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
        ("", {"format": 2}, "Upgrade lm-ablate"),
    ],
)
def test_a_faulty_addition_is_refused_before_anything_runs(here, file, changes, message):
    save(here / "bad.py", file)
    edit_params(here, changes)
    with pytest.raises(UserError, match=message):
        run_stages(here, [])


def test_init_replaces_nothing(tmp_path):
    save(tmp_path / ".gitignore", "mine")
    create(tmp_path)
    save(tmp_path / "params.yaml", "edited")
    create(tmp_path)
    ignored = (tmp_path / ".gitignore").read_text().split()
    assert (tmp_path / "params.yaml").read_text() == "edited" and ignored[0] == "mine" and ignored.count("/work/") == 1
    with pytest.raises(UserError, match="another project"):
        create(save(tmp_path / "other/params.yaml", "x").parent)


def test_korean_and_dollars_in_a_figure_are_drawn_as_text(tmp_path, capsys, monkeypatch):
    def drawn(title):
        with warnings.catch_warnings(action="error"):  # Matplotlib warns of each missing letter
            save_figure(Figure(), title, r"$\bad{$", tmp_path / "figure")
        return (tmp_path / "figure.png").read_bytes()

    with monkeypatch.context() as patch:
        patch.setattr(fonts.font_manager, "findSystemFonts", list)
        assert drawn("한글") == drawn("??") and "no installed font has 글한" in capsys.readouterr().err
    one = drawn("한글")
    if "no installed font" in capsys.readouterr().err:
        pytest.skip("no Korean font is installed")
    assert one != drawn("국어")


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
    shown = [
        row for row in parse(tmp_path / "params.yaml")["studies"][name]["rows"].values() if row.get("enabled", True)
    ]
    results = pd.read_csv(tmp_path / f"reports/smoke/{name}/results.csv")
    assert {row["label"] for row in shown if "label" in row} <= set(results.row) and results.value.notna().all()
    assert "Corpus: 한국어 말뭉치" in (tmp_path / f"reports/smoke/{name}/README.md").read_text()
