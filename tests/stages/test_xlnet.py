"""Run XLNet's studies through their stages."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.common.files import read_json
from pipeline.config.params import parse
from pipeline.reporting.published import published, published_rows
from tests.helpers import (
    REAL_DATA,
    ROOT,
    SEED_RUNS,
    compile_latex,
    needs_data,
    needs_latex,
    run_study,
    search_mlflow_runs,
    write_params,
)

REPORT = Path("reports/smoke/xlnet")
RESULTS = Path("work/smoke/xlnet/results")
K6 = "XLNet-Base (K=6)"


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    write_params(folder, {"seeds": 3}, studies=["xlnet"])
    run_study(folder, "xlnet")
    return folder


def read_predictions(folder, run, row, task):
    """Return one row's predictions on a task, as a table for each seed."""
    return [
        pd.read_parquet(folder / RESULTS / f"{run}/seed-{n}/rows/{row}/{task}/predictions.parquet") for n in (1, 2, 3)
    ]


def single_token_totals(folder, row):
    """Return the loss and the number of one row's single-token gaps, as [seeds, documents, 2]."""
    paths = sorted((folder / RESULTS / f"xlnet-{row}").glob("seed-*/**/totals.parquet"))
    return np.stack(
        [pd.read_parquet(path).query("slice == 0").groupby("group")[["nll", "units"]].sum() for path in paths]
    )


def test_the_table_has_the_papers_eight_rows_and_the_probes(smoke):
    with chdir(smoke):
        results = api.results("smoke")
    assert list(results.row.unique()) == published_rows("xlnet", "Table 6")
    assert len(results) == 8 * 8
    is_slice = results.column.isin(["Single tokens", "Long gaps"])
    assert results["flags"].str.contains("probe").tolist() == (~is_slice).tolist()
    assert set(results.baseline_name[is_slice]) == {"bigram"}
    assert results["flags"].str.contains("not-learnt").all()
    assert results.groupby("column").examples.nunique().eq(1).all()
    assert set(results.unit[results.column.str.startswith("cloze")]) == {"nats_per_token"}
    assert (smoke / REPORT / "attention-maps.png").read_bytes().startswith(b"\x89PNG")
    maps = np.array(read_json(smoke / RESULTS / "xlnet-bert/seed-1/attention/bert/cloze/attention.json")["maps"])
    assert maps.shape[:2] == (2, 2)
    assert maps.sum(-1) == pytest.approx(1, abs=2e-3)


def test_cells_medians_and_gaps_follow_from_the_stored_predictions(smoke):
    cells = pd.read_csv(smoke / REPORT / "table6.csv").set_index(["row", "column"])
    base = read_predictions(smoke, "xlnet-k6", "k6", "cloze")
    span_losses = [table.loss[table.subset == "span"].mean() for table in base]
    assert cells.loc[(K6, "cloze spans"), ["value", "median"]].tolist() == pytest.approx(
        [np.mean(span_losses), np.median(span_losses)], rel=1e-5
    )
    medians = (smoke / REPORT / "table6.md").read_text().partition("Median of seeds")[2]
    assert f"{np.median(span_losses):.3f}" in next(line for line in medians.splitlines() if K6 in line)
    assert "k for BERT-Base departs from BERT's recipe" in medians
    assert re.search(r"Forward text only: [\d.]+k for BERT-Base, - bidi", medians)
    assert "| 66.05 " in medians  # as published, not rounded
    f1 = np.mean([table["answer-f1"].mean() for table in read_predictions(smoke, "xlnet-k6", "k6", "extraction")])
    assert cells.value[K6, "extraction F1"] == pytest.approx(f1, rel=1e-5)

    claim = pd.read_csv(smoke / REPORT / "claims.csv").set_index("claim").loc["memory-helps-cloze"]
    single = cells.value.xs("Single tokens", level="column")
    assert claim.difference == pytest.approx(single["'- memory"] - single[K6], abs=2e-5)
    base, no_memory = single_token_totals(smoke, "k6"), single_token_totals(smoke, "no-memory")
    expected = api.compare(base, no_memory, metric=lambda totals: -totals[:, 0].sum() / totals[:, 1].sum())
    assert [claim.difference, claim.low] == pytest.approx([expected.difference, expected.low], rel=1e-3, abs=1e-7)
    assert claim.verdict == "withheld"
    assert "+1.11 on RACE" in (smoke / REPORT / "claims.md").read_text()


def test_mlflow_has_each_rows_scores(smoke):
    runs = search_mlflow_runs(smoke, "xlnet", SEED_RUNS)
    assert len(runs) == 8 * 3
    assert {run.info.status for run in runs} == {"FINISHED"}
    cells = pd.read_csv(smoke / REPORT / "table6.csv").set_index(["row", "column"]).value
    for column in ("cloze", "extraction EM"):
        scores = [run.data.metrics[f"score/{column}"] for run in runs if run.data.tags["row"] == "k6"]
        assert np.mean(scores) == pytest.approx(cells[K6, column], rel=1e-5)


@needs_latex
def test_the_latex_tables_compile(smoke, tmp_path):
    compile_latex(tmp_path, "".join(path.read_text() for path in sorted((smoke / REPORT).glob("*.tex"))))


@needs_data
@pytest.mark.slow
@pytest.mark.parametrize(("name", "tables"), [("xlnet", ["Table 6", "Table 2"]), ("xlnet-vs-bert", ["Table 1"])])
def test_the_small_profile_with_a_tiny_model_fills_every_published_cell(tmp_path, monkeypatch, name, tables):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    small = parse(ROOT / "pipeline/papers/xlnet/profiles.yaml")["small"]["studies"][name]
    tiny = {"model": {"layers": 1, "width": 16, "inner": 16}, "pretrain": {"steps": 4}, "finetune": {"examples": 32}}
    tiny |= {"enabled": True, "corpus": {"held_out": 0.15}}
    write_params(tmp_path, {"studies": {name: small}}, {"seeds": 1, "studies": {name: tiny}}, studies=[name])
    run_study(tmp_path, name)
    results = pd.read_csv(tmp_path / "reports/smoke" / name / "results.csv")
    for table in tables:
        cells = results[(results.table == table) & results.published.notna()]
        assert len(cells) == {"Table 6": 48, "Table 2": 6, "Table 1": 26}[table]
        assert cells.value.notna().all()
        expected = [published("xlnet", table, cell.row, cell.column) for cell in cells.itertuples()]
        assert cells.published.tolist() == expected
