"""A user's own study across scales, with rows that differ in parts, tokenizer and text: its report and its MLflow."""

import math
import os
import re
import shutil
import subprocess
import sys
import threading
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from pipeline import api
from pipeline.data.corpora.held_out import read_held_out
from pipeline.data.corpora.splits import documents
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.launch.clean import find_garbage
from pipeline.launch.rebuild import Rebuilt, rebuild
from pipeline.planning.planner import make_plans
from pipeline.reporting.scales import TREND_SENTENCES, trend_of
from pipeline.tracking.replay import replay
from pipeline.workspace import create
from tests.helpers import (
    compile_latex,
    edit_params,
    environment,
    free_port,
    made_up_text,
    needs_latex,
    run_stages,
    run_study,
    save_params,
)
from tests.helpers import search_mlflow_runs as search
from tests.saving import lines, save
from tests.tiny import REPORT, mine

TITLE = "Norms & gates <b>100%</b> a_b *c* \u03b1\u2080"
PARAMS = {
    "profile": "smoke",
    "format": 2,
    "studies": {
        "mine": {
            "title": TITLE,
            "corpus": {"files": "text.jsonl"},
            "tokenizer": {"vocabulary": 400},
            "model": {
                "family": "gpt2",
                "layers": 1,
                "width": 16,
                "heads": 2,
                "inner": 32,
                "dropout": 0,
                "init_std": 0.1,
            },
            "pretrain": {"batch": 8, "length": 16, "lr": 0.02, "snapshots": 1, "valid_batches": 2},
            "columns": ["held-out loss"],
            "paste_columns": ["bits per byte", "Parameters"],
            "scales": {"1": {"pretrain": {"steps": 40}}, "2": {"pretrain": {"steps": 80}}},
            "rows": {name: {"run": name, "label": name.title()} for name in ("base", "rms", "bytes", "more")},
            "claims": {
                name: {"better": "base", "worse": name, "column": "held-out loss", "question": "memory"}
                for name in ("rms", "bytes", "more")
            },
        }
    },
    "runs": {
        "base": {"study": "mine"},
        "rms": {"study": "mine", "model": {"norm": "rmsnorm"}},
        "bytes": {"study": "mine", "tokenizer": {"kind": "byte"}},
        "more": {"study": "mine", "corpus": {"files": "more.jsonl"}},
    },
}
WORK = Path("work/smoke/mine")


@pytest.fixture(scope="module")
def without_floors():
    """These models train too briefly to beat a bigram. tests/reporting/test_rules.py checks that rule."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.reporting.claims.why_at_floor", lambda better, worse: "")
        yield


@pytest.fixture(scope="module")
def finished(tmp_path_factory, without_floors):
    folder = tmp_path_factory.mktemp("idea")
    save(folder / "text.jsonl", lines({"text": made_up_text(n, 8)} for n in range(20)))
    save(folder / "more.jsonl", lines({"text": made_up_text(n, 8)} for n in range(40)))  # it has the held-out text too
    save_params(folder, PARAMS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DVC_EXP_NAME", "first-try")
        run_study(folder, "mine")
    return folder


@pytest.fixture(autouse=True)
def in_the_workspace(finished, monkeypatch):
    monkeypatch.chdir(finished)


@pytest.fixture
def copy(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))
    return tmp_path / "copy"


def document_totals(place, seed):
    totals = pd.read_parquet(WORK / f"results/{place}/seed-{seed}/perplexity/{Path(place).parts[0]}/totals.parquet")
    return totals[totals.split == "test"]


def test_scales_csv_has_each_claim_at_each_scale_and_the_other_files_hold_the_largest():
    scales, claims = api.scales("smoke"), api.claims("smoke").set_index("claim")
    header = (REPORT / "scales.csv").read_text().partition("\n")[0]
    assert header == "claim,scale,parameters,tokens,flops,difference,low,high,verdict"
    assert list(zip(scales.scale, scales.tokens, strict=True)) == [("1", 40 * 128), ("2", 80 * 128)] * 3
    assert list(scales[scales.scale == "2"].difference) == list(claims.difference)

    def loss(place):
        return sum(
            document_totals(place, seed).nll.sum() / document_totals(place, seed).tokens.sum() for seed in (1, 2)
        )

    assert scales.difference[0] == pytest.approx((loss("rms/scales/1") - loss("base/scales/1")) / 2, rel=1e-4)
    curves = api.curves("smoke")
    assert curves.groupby(["run", "scale", "seed"]).step.max().tolist() == [40, 40, 80, 80] * 4
    assert curves.held_out_loss.notna().sum() == 2 * 16


def test_a_question_is_answered_by_its_first_claim_which_is_drawn_against_compute(copy):
    run_stages(copy, ["summary"])
    opening = Path("reports/smoke/README.md").read_text().partition("Generated by")[0]
    leading, *others = api.claims("smoke").itertuples()
    found = re.findall(r'(?m)^  - .*:\*\* "(\w+)" \(([-+.\d]+)', opening)
    assert found == [(claim.claim, f"{claim.difference:+.3f}") for claim in (leading, *others)]
    assert "trained on 5.12k to 10.2k tokens" in opening
    assert TREND_SENTENCES[pd.read_csv(REPORT / "verdicts.csv").trend[0]].lower() in opening
    assert "(summary/questions.png)" in opening
    assert {path.name for path in Path("reports/smoke/summary").glob("q*.png")} == {
        "questions.png",
        "question-memory.png",
    }


@pytest.mark.parametrize(
    ("verdicts", "change", "trend"),
    [
        ("holds holds", "holds", "grows"),
        ("unresolved holds", "holds", "grows"),
        ("reversed reversed", "reversed", "deficit grows"),
        ("holds holds holds", "unresolved", "lasts"),
        ("holds holds", "reversed", "fades"),
        ("reversed unresolved", "holds", "deficit fades"),
        ("holds reversed", "reversed", "reverses"),
        ("holds unresolved", "unresolved", "unresolved"),
        ("unresolved holds", "unresolved", "unresolved"),
        ("holds reversed holds", "unresolved", "unresolved"),
        ("unresolved unresolved", "holds", "rises"),
    ],
)
def test_a_trend_is_named_only_as_far_as_the_intervals_show_it(verdicts, change, trend):
    assert trend_of(verdicts.split(), change) == trend


def test_rows_with_another_tokenizer_or_text_are_judged_in_bits_per_byte_on_the_same_text():
    claims = api.claims("smoke").set_index("claim")
    assert list(claims.column) == ["held-out loss", "bits per byte", "bits per byte"]
    assert "withheld" not in set(claims.verdict)
    text_bytes = sum(excerpt.bytes for excerpt in read_held_out(WORK / "tasks/held-out-text/test.parquet"))
    bits = api.results("smoke").query("column == 'bits per byte'").set_index("row")
    assert set(bits.examples) == {text_bytes}
    nats = [document_totals("bytes", seed).nll.sum() for seed in (1, 2)]
    assert bits.value["Bytes"] == pytest.approx(sum(nats) / 2 / text_bytes / math.log(2), rel=1e-5)
    assert api.load(WORK / "models/bytes/seed-1").tokenizer.size == 256


def test_a_runs_own_text_has_the_new_documents_and_none_of_the_held_out_ones():
    plan = make_plans().graph.plans["pretrain@more"]
    folders = plan.folders.training_data(plan.own_data)
    text = Tokenizer(folders["tokenizer"]).decode(TokenStore(folders["tokens"], "train").tokens.tolist())
    assert all(document.text in text for document in documents(WORK / "corpus", "train"))
    new_sentences = [sentence for n in range(20, 40) for sentence in made_up_text(n, 8).split(". ")]
    assert sum(sentence in text for sentence in new_sentences) > 0.8 * len(new_sentences)
    held_out = [document.text for split in ("valid", "test") for document in documents(WORK / "corpus", split)]
    assert not any(sentence in text for document in held_out for sentence in document.split(". "))


def test_the_report_opens_with_its_findings_one_table_and_the_curves():
    readme = (REPORT / "README.md").read_text()
    opening = readme.partition("![Learning curves]")[0]
    title, findings, *_ = opening.split("\n\n")
    assert title == r"# Norms \& gates \<b>100%\</b> a_b \*c\* " + TITLE[-2:]
    assert len(findings.splitlines()) == 3
    assert len(re.findall("|".join(TREND_SENTENCES.values()), findings)) == 3
    assert opening.count("\n|--") == 1
    assert re.search(r"\| Bytes +\| [\d,]+ \(-\d+%\) +\| \S+ \(-\d+%\)", opening)  # its parameters and FLOPs
    assert not re.search(r"\| Rms .*%", opening)
    assert (REPORT / "scales.png").exists()


def test_the_table_to_paste_has_the_chosen_columns_with_the_best_in_bold():
    table = (REPORT / "paste.md").read_text()
    best = api.results("smoke").query("column == 'bits per byte'").sort_values("value").row.iloc[0]
    assert re.search(r"\| Model +\| bits per byte +\| Parameters +\|", table)
    assert re.search(rf"\| {best} +\| \*\*", table)
    assert "| held-out loss" not in table
    assert "Base over Bytes in bits per byte: " in table  # the paired gap, which the cells' own intervals hide
    methods = (REPORT / "methods.md").read_text()
    for words in (
        "80 steps of 8 sequences of 16 tokens",
        '"Rms" instead has RMSNorm as its norm (',
        "more.jsonl",
        "steps 40",
    ):
        assert words in methods


@needs_latex
def test_the_table_and_the_methods_compile(tmp_path):
    compile_latex(tmp_path, (REPORT / "paste.tex").read_text() + r"\sloppy " + (REPORT / "methods.tex").read_text())


def test_mlflow_has_a_parent_for_each_row_that_differs_in_its_one_setting(finished):
    parents = {
        run.data.tags["row_name"]: run for run in search(finished, "mine", "tags.kind = 'row' and tags.scale = '2'")
    }
    base, rms = parents["base"].data, parents["rms"].data
    assert dict(rms.params.items() - base.params.items()) == {"model.norm": "rmsnorm"}
    assert rms.params.keys() == base.params.keys()
    assert parents["bytes"].data.params["tokenizer.kind"] == "byte"
    assert base.tags["data_digest"] == rms.tags["data_digest"] != parents["more"].data.tags["data_digest"]
    assert (base.tags["profile"], base.tags["dvc.experiment"]) == ("smoke", "first-try")
    cell = api.results("smoke").set_index(["row", "column"]).loc["Rms", "held-out loss"]
    logged = [rms.metrics[f"score/held-out loss{end}"] for end in ("", " low", " high")]
    assert logged == pytest.approx([cell.value, cell.low, cell.high], rel=1e-5)

    seeds = search(finished, "mine", f"tags.mlflow.parentRunId = '{parents['rms'].info.run_id}'")
    assert sorted(run.data.tags["seed"] for run in seeds) == ["1", "2"]
    seed = next(run for run in seeds if run.data.tags["seed"] == "1")
    expected = api.load(WORK / "models/rms/seed-1").score("The old dog.").nll
    for reference in (seed.data.tags["model"], f"runs:/{seed.info.run_id}"):
        assert api.load(reference).score("The old dog.").nll == expected
    with pytest.raises(api.UserError, match="Name the run of one seed"):
        api.load(f"runs:/{parents['rms'].info.run_id}")
    assert not list(Path("mlruns").rglob("*.safetensors"))


def test_mlflows_run_of_the_study_has_the_verdicts_tables_and_figures(finished):
    (run,) = search(finished, "mine", "tags.kind = 'study'")
    claims = api.claims("smoke").set_index("claim")
    assert run.data.tags["verdict/bytes"] == claims.verdict["bytes"]
    assert run.data.metrics["gap/bytes"] == claims.difference["bytes"]
    assert "| Bytes " in run.data.tags["mlflow.note.content"]
    artifacts = {path.name for path in Path("mlruns/mine", run.info.run_id, "artifacts").iterdir()}
    assert {"claims.csv", "table.md", "paste.tex", "scales.png", "learning-curves.png"} <= artifacts
    assert replay() == 0


@pytest.mark.rounds
def test_in_a_browser_compare_shows_the_one_setting_and_the_means_and_the_study_its_table(copy, browser):
    create(copy)
    port = free_port()
    arguments = [sys.executable, "-m", "pipeline.cli", "ui", "--port", str(port)]
    server = subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=environment())
    try:
        link = next(line for line in server.stderr if line.startswith("mine: ")).split()[1]
        next(line for line in server.stderr if "Uvicorn running" in line)
        threading.Thread(target=server.stderr.read, daemon=True).start()
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.set_default_timeout(120_000)
        page.goto(link)
        for name in ("Base", "Rms"):
            row = page.locator(".ag-row", has=page.get_by_role("link", name=f"{name} at 2 (smoke, first-try)"))
            row.first.locator("input[type=checkbox]").first.check()
        page.get_by_role("button", name="Compare", exact=True).click()
        page.locator(".axis-title").first.wait_for()
        assert page.locator(".axis-title").all_text_contents() == ["model.norm", "score/held-out loss"]
        means = api.results("smoke").query("column == 'held-out loss'").set_index("row").value
        for row in ("Base", "Rms"):
            page.get_by_text(f"{round(means[row], 3):g}", exact=True).first.wait_for()

        page.goto(link)
        page.get_by_role("link", name="Study mine").click()
        page.get_by_role("cell", name="Bytes", exact=True).wait_for()
    finally:
        server.terminate()
        server.wait()


def test_the_measurements_alone_give_the_same_report_and_say_which_scale_is_missing(copy):
    names = ("results.csv", "scales.csv", "curves.csv", "methods.md")
    before = [(REPORT / name).read_bytes() for name in names]
    shutil.rmtree("work")
    rebuild("smoke", None, Rebuilt())
    assert [(REPORT / name).read_bytes() for name in names] == before
    for file in Path("reports/smoke/measurements/mine").glob("*-at-2*"):
        file.unlink()
    rebuild("smoke", None, rebuilt := Rebuilt())
    assert rebuilt.incomplete
    assert list(api.scales("smoke").verdict == "not run") == [False, True] * 3


def test_clean_takes_the_jobs_of_earlier_settings_and_of_removed_runs_and_no_others(copy, monkeypatch):
    monkeypatch.setattr("pipeline.launch.dvc.unreferenced_cache_files", list)
    params = PARAMS | {"runs": {name: PARAMS["runs"][name] for name in ("base", "rms")}}
    study = PARAMS["studies"]["mine"]
    params["studies"] = {
        "mine": study | {"rows": {name: study["rows"][name] for name in ("base", "rms")}, "claims": {}}
    }
    save_params(copy, params)
    edit_params(copy, mine(paste_columns=[], scales={"1": {"pretrain": {"steps": 20}}}))
    run_study(copy, "mine")
    assert not find_garbage().jobs  # DVC has recorded nothing, as after an interruption
    save(copy / "dvc.lock", "stages: {}")
    current = search(copy, "mine", "tags.kind = 'row' and tags.current = 'true'")
    names = [f"{label} at {scale} (smoke)" for label in ("Base", "Rms") for scale in (1, 2)]
    assert sorted(run.info.run_name for run in current) == names

    def bytes_on_disk():
        return sum(
            {
                status.st_ino: status.st_size
                for status in map(os.stat, filter(Path.is_file, WORK.parents[1].rglob("*")))
            }.values()
        )

    garbage, before = find_garbage(), bytes_on_disk()
    assert {path.name for path in garbage.outputs} == {"bytes", "more"}
    assert len(garbage.jobs) == 2 * 2 * (2 * 2 + 2)  # a pretraining and a scoring, for each seed
    garbage.delete()
    assert before - bytes_on_disk() == garbage.bytes
    with chdir(copy), monkeypatch.context() as patch:
        patch.setattr("pipeline.jobs.worker.Worker.start", None)
        run_study(copy, "mine")
