"""Run Transformer-XL's studies through their stages, on the smoke profile and on texts with known correct figures."""

import random
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.common.files import read_json
from pipeline.data.corpora.planted import planted_text
from pipeline.data.tokens import TokenStore
from pipeline.reporting.published import published_rows
from pipeline.tracking.replay import replay
from tests.helpers import (
    REAL_DATA,
    SEED_RUNS,
    compile_latex,
    needs_data,
    needs_latex,
    run_study,
    save_params,
    search_mlflow_runs,
    write_params,
)

REPORT = Path("reports/smoke/txl")
WORK = Path("work/smoke/txl")
FULL = "128M / recurrence / Ours / Full"


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    write_params(folder, studies=["txl", "txl-shuffled"])
    run_study(folder, "txl")
    run_study(folder, "txl-shuffled")
    return folder


def test_every_table_has_the_papers_rows_and_names_its_unit(smoke):
    with chdir(smoke):
        results = api.results("smoke")
    left_out = {"QRNN", *(f"151M / recurrence / Ours / Full (length {n})" for n in (300, 450))}
    for table in ("Table 6", "Table 7", "Table 8", "Table 10"):
        cells = results[results.table == table]
        assert set(cells.row) == set(published_rows("transformer-xl", table)) - left_out
        assert set(cells.row[cells.published.notna()]) == set(cells.row)
    perplexities = results[results.unit == "perplexity_per_token"]
    assert perplexities.groupby("study").examples.nunique().tolist() == [1, 1]  # the same tokens for every row
    uses_sliding_window = perplexities.row.str.contains("no recurrence|Without recurrence")
    assert perplexities.protocol.str.startswith("sliding window, stride 1").tolist() == uses_sliding_window.tolist()
    assert (perplexities.low < perplexities.value).all()
    assert (perplexities.value < perplexities.high).all()
    assert results[results.table == "Table 9"].row.tolist() == ["Attn Len 16"]
    assert "QRNN" in (smoke / REPORT / "table8.md").read_text()
    assert (smoke / REPORT / "attention-length.png").read_bytes().startswith(b"\x89PNG")


def test_a_row_that_is_named_for_a_size_is_printed_with_its_real_one(smoke):
    parameters = pd.read_csv(smoke / REPORT / "pretraining.csv").set_index("run").parameters["txl"]
    name = f"{parameters / 1000:.3g}k for {FULL}"
    for file in ("README.md", "table6.md", "paste.md", "methods.md", "claims.md"):
        text = (smoke / REPORT / file).read_text()
        assert text.count(FULL) == text.count(name) > 0, file
    assert "k for Transformer-XL 151M" in (smoke / REPORT / "table8.md").read_text()
    assert "k for" not in (smoke / "reports/smoke/txl-shuffled/table7.md").read_text()


def test_recl_is_flagged_where_the_mean_loss_is_lowest_at_a_shorter_context(smoke):
    cells = pd.read_csv(smoke / REPORT / "table8.csv").fillna({"flags": ""}).set_index("row")
    lowest = cells[cells.column == "Lowest loss at"].value
    is_beyond = cells.value.to_numpy() > lowest[cells.index].to_numpy()
    assert cells["flags"].str.contains("no-gain").tolist() == is_beyond.tolist()
    files = sorted(smoke.glob(f"{WORK}/results/txl/seed-*/context/full/losses.parquet"))
    best = [int(pd.read_parquet(file).drop(columns="group").mean().idxmin()) for file in files]
    assert lowest["Transformer-XL 128M"] == min(best)


def test_cells_and_gaps_follow_from_the_stored_token_losses(smoke):
    def token_losses(run, row, length):
        files = [smoke / WORK / f"results/{run}/seed-{seed}/perplexity/{row}/losses.parquet" for seed in (1, 2)]
        losses = np.stack([pd.read_parquet(file)[str(length)] for file in files])
        return losses, pd.read_parquet(files[0]).group

    cells = pd.read_csv(smoke / REPORT / "table6.csv").set_index(["row", "column"])
    losses_at_16, groups = token_losses("txl", "full", 16)
    losses_at_24, _ = token_losses("txl", "full", 24)
    assert cells.value[FULL, "PPL init"] == pytest.approx(np.exp(losses_at_16.mean()), rel=1e-5)
    assert cells.value[FULL, "PPL best on test"] <= cells.value[FULL, "PPL best"]
    claims = pd.read_csv(smoke / REPORT / "claims.csv").set_index("claim")
    claim = claims.loc["longer-attention-helps"]
    expected = api.compare(-losses_at_24, -losses_at_16, groups)
    assert [claim.difference, claim.low] == pytest.approx([expected.difference, expected.low], rel=1e-3, abs=1e-7)
    assert claims.published_difference["recurrence-helps"] == pytest.approx(np.log(29.02 / 26.77), rel=1e-5)
    assert set(claims.verdict) == {"withheld"}  # ten steps do not beat the unigram model

    protocols = read_json(smoke / WORK / "results/txl/seed-1/perplexity/full/scoring.json")["protocols"]
    shared_protocol = {"method": "memory", "segment": 64, "same_length": True, "clamp": 21, "streams": 16}
    assert protocols == [shared_protocol | {"length": n, "memory": n} for n in (8, 16, 24)]
    window = read_json(smoke / WORK / "results/txl-no-memory/seed-1/perplexity/no-recurrence/scoring.json")
    assert window["protocols"][0]["clamp"] == 11  # 4/3 of its own training length


def test_the_control_on_fresh_seeds_shares_no_job_with_its_row_and_stays_out_of_holms_correction(smoke):
    claims = pd.read_csv(smoke / REPORT / "verdicts.csv").set_index("claim")
    jobs = [read_json(path)["identity"] for path in sorted(smoke.glob(f"{WORK}/models/txl*/seed-*/job.json"))]
    row = read_json(smoke / WORK / "models/txl/seed-1/job.json")["identity"]
    assert sorted(job["seed"] for job in jobs if job | {"seed": 1} == row) == [1, 2, 3001, 3002]
    control = claims.loc["beats-itself"]
    others = claims.drop("beats-itself")
    assert control.difference != 0
    assert np.isnan(control.p_adjusted)
    assert others.p_adjusted.min() == pytest.approx(min(1, len(others) * others.p_value.min()), rel=1e-4)
    equal_memory_claim = claims.loc["recurrence-helps-at-equal-memory"]
    assert equal_memory_claim.table == "Table 10"
    assert equal_memory_claim.published_difference == pytest.approx(np.log(27.98 / 26.77), rel=1e-5)


def test_mlflow_has_each_rows_perplexities(smoke, monkeypatch):
    monkeypatch.chdir(smoke)
    runs = search_mlflow_runs(smoke, "txl", SEED_RUNS)
    assert len(runs) == 15 * 2
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert replay() == 0
    best = [run.data.metrics["score/PPL best"] for run in runs if run.data.tags["row"] == "full"]
    expected = read_json(Path("reports/smoke/metrics/txl.json"))["rows"]["full"]["ppl-best"]
    assert np.exp(np.log(best).mean()) == pytest.approx(expected, abs=1e-3)


@needs_latex
def test_the_latex_compiles(smoke, tmp_path):
    compile_latex(tmp_path, "".join(path.read_text() for path in smoke.glob("reports/smoke/*/*.tex")))


def run_study_on_texts(folder, monkeypatch, texts, study, runs, seeds):
    """Run a study `txl` of tiny word-level models on these documents, and return the values of its cells."""
    (folder / "data/sotu").mkdir(parents=True)
    for n, text in enumerate(texts):
        (folder / f"data/sotu/{n}.txt").write_text(text)
    monkeypatch.setenv("LM_ABLATE_DATA", str(folder / "data"))
    model = {"family": "txl", "layers": 1, "width": 32, "heads": 2, "inner": 32, "dropout": 0, "init_std": 0.1}
    study = {"paper": "transformer-xl", "tokenizer": {"kind": "word"}, "model": model} | study
    study["rows"] = {name: {"run": name} for name in runs}
    runs = {name: {"study": "txl", "model": changes} for name, changes in runs.items()}
    save_params(
        folder, {"profile": "smoke", "seeds": seeds, "studies": {"txl": study}, "runs": runs, "profiles": {"smoke": {}}}
    )
    run_study(folder, "txl")
    return pd.read_csv(folder / REPORT / "results.csv").set_index(["table", "row", "column"]).value


def test_a_repeating_text_is_learnt_saved_loaded_and_scored_near_one(tmp_path, monkeypatch):
    study = {"pretrain": {"objective": "segments", "steps": 100, "batch": 4, "length": 6, "lr": 1e-2}}
    adaptive = {"memory": 6, "adaptive": {"cutoffs": [2, 4], "shrink": 2}}
    runs = {"plain": {"memory": 6}, "adaptive": adaptive, "window": {"positions": "vaswani"}}
    cells = run_study_on_texts(tmp_path, monkeypatch, ["a b c d " * (200 + n) for n in range(14)], study, runs, seeds=1)
    assert [cells["Table 6", row, "PPL init"] for row in runs] == pytest.approx([1] * 3, abs=0.03)


@pytest.mark.rounds
def test_recurrence_helps_with_a_planted_dependency_and_recl_finds_its_distance(tmp_path, monkeypatch):
    study = {
        "pretrain": {"objective": "segments", "steps": 600, "batch": 32, "length": 8, "lr": 3e-3},
        "perplexity": {"clamp": 23, "stride": 4},
        "recl": {"groups": [["memory", "none"]], "first": 8, "step": 4, "longest": 24},
        "claims": {"recurrence-helps": {"better": "memory", "worse": "none", "column": "PPL best"}},
    }
    shape = {"width": 64, "heads": 8}
    runs = {"memory": shape | {"memory": 16}, "none": shape | {"memory": 0}}
    cells = run_study_on_texts(tmp_path, monkeypatch, map(planted_text, map(str, range(60))), study, runs, seeds=3)
    best = np.exp(-0.85 * np.log(0.85) - 0.15 * np.log(0.05))  # 1.80; it is 4 without the planted word
    assert cells["Table 6", "memory", "PPL best"] == pytest.approx(best, rel=0.05)
    contexts = read_json(tmp_path / WORK / "results/memory/seed-1/context/memory/scoring.json")["protocols"]
    assert [(protocol["length"], protocol["segment"]) for protocol in contexts] == [(n, 1) for n in (8, 12, 16, 20, 24)]
    assert pd.read_csv(tmp_path / REPORT / "claims.csv").verdict.tolist() == ["holds"]
    assert [cells["Table 8", row, f"r={r}"] for row in runs for r in (0.1, 0.5, 1.0)] == [12] * 3 + [8] * 3


def test_a_byte_level_benchmark_is_reported_in_bits(tmp_path, monkeypatch):
    (tmp_path / "data/enwik8").mkdir(parents=True)
    (tmp_path / "data/enwik8/enwik8").write_bytes(bytes(random.Random(0).choices(b"ab\r\n", k=40_000)))
    monkeypatch.setenv("LM_ABLATE_DATA", str(tmp_path / "data"))
    changes = {"enabled": True, "model": {"layers": 1, "width": 16, "inner": 16, "memory": 4, "dropout": 0}}
    changes["pretrain"] = {"steps": 100, "batch": 16, "length": 4, "lr": 3e-2, "snapshots": 1}
    write_params(tmp_path, {"seeds": 1, "studies": {"txl-enwik8": changes}}, studies=["txl-enwik8"])
    run_study(tmp_path, "txl-enwik8")
    cell = pd.read_csv(tmp_path / "reports/smoke/txl-enwik8/results.csv").iloc[0]
    assert (cell.table, cell.unit, cell.examples, cell.published) == ("Table 2", "bits_per_byte", 2000, 1.06)
    assert cell.value == pytest.approx(2, abs=0.02)  # four bytes, equally likely


@needs_data
@pytest.mark.rounds
def test_a_short_run_on_wikitext_2_scores_every_test_token_and_beats_the_unigram_model(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ABLATE_DATA", REAL_DATA)
    name = "txl-wikitext2"
    changes = {"enabled": True, "model": {"layers": 1, "width": 32, "inner": 64, "dropout": 0, "init_std": 0.1}}
    changes["model"]["adaptive"] = {"cutoffs": [500, 2000, 10000]}
    changes |= {"pretrain": {"steps": 200, "batch": 16, "lr": 1e-2, "snapshots": 1}, "perplexity": {"lengths": []}}
    write_params(tmp_path, {"seeds": 1, "studies": {name: changes}}, studies=[name])
    run_study(tmp_path, name)
    cell = pd.read_csv(tmp_path / f"reports/smoke/{name}/results.csv").iloc[0]
    train, test = (TokenStore(tmp_path / f"work/smoke/{name}/tokens", split) for split in ("train", "test"))
    assert (cell.examples, cell.unit, cell["flags"]) == (245_569, "perplexity_per_word", "stand-in")
    assert len(pd.read_parquet(next(tmp_path.glob("work/smoke/*/results/**/losses.parquet")))) == 245_569
    assert cell.value < 0.8 * np.exp(train.unigram_loss(test.tokens[1:]))
