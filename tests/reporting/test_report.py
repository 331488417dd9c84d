"""Reports from results whose right figures are known."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json, write_json
from pipeline.config.parts import parts_of
from pipeline.config.plans import PRETRAINING, EvaluatePlan, Part
from pipeline.config.settings import Pretrain
from pipeline.reporting.render import Table, latex, markdown
from tests.helpers import compile_latex, needs_latex, plan_file, run_stages, study, write_params

REPORT = Path("reports/smoke/gpt1")
RESULTS = Path("work/smoke/gpt1/results")
FULL, NO_PRETRAINING, LSTM = "Transformer w/ aux LM (full)", "Transformer w/o pre-training", "LSTM w/ aux LM"
CLAIMS = ["pretraining-helps", "transformer-beats-lstm", "aux-lm-helps"]
GLUE = ["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_results(accuracies, tasks=("sst2",), column="sst2", differs=(), unlearnt=(), examples=400):
    """Results in which each row's seeds have these accuracies on every task. None: always one answer."""
    seeds = len(accuracies["full"])
    claims = {claim: {"column": column} for claim in CLAIMS}
    changes = study(tasks=list(tasks), claims=claims, zero_shot={"tasks": []}, layer_transfer={"tasks": []})
    write_params(Path(), changes | {"seeds": seeds})
    run_stages(Path(), [])
    write_json(RESULTS.parent / "sources.json", {"sotu": {"differs": "corpus" in differs}})
    labels = np.arange(examples) % 2
    job = {"provenance": {"commit": "abc", "date": "2000-01-01", "machine": "none"}}
    for run in ("gpt1-transformer", "gpt1-lstm"):
        plan, folder = EvaluatePlan.read(plan_file(f"evaluate@{run}")), RESULTS / run
        write_json(folder / "plan.json", plan.model_dump())
        about = {"split": "development set", "test": examples, "unverified": [], "overlap": {"found": 0}}
        write_json(folder / "tasks.json", {task: about | {"differs": [task] * (task in differs)} for task in tasks})
        for seed in plan.seeds:
            summary = {"parameters": 1000 + len(run), "vocabulary": 9, "tokens": 99, "device": "cpu", "weights": {}}
            summary |= {"held_out_loss": 5.99 if run in unlearnt else 4, "unigram_loss": 6}
            write_json(folder / PRETRAINING.path(seed) / "pretraining.json", summary | {"history": [{"step": 1}]})
            settings = {"model": plan.model.model_dump(), "pretrain": Pretrain(length=32, lr=1).model_dump()}
            identity = {"identity": settings, "key": f"{run}{seed}"}
            write_json(folder / PRETRAINING.path(seed) / "job.json", job | identity)
            for part in parts_of(plan):
                accuracy, place = accuracies.get(part.row, accuracies["full"])[seed - 1], folder / part.path(seed)
                right = np.random.default_rng(seed).permutation(examples) < (accuracy or 0) * examples / 100
                predictions = np.where(right, labels, 1 - labels) if accuracy else 1
                write_json(place / "job.json", job | {"key": f"{part.row}{part.task}{seed}"})
                write_json(place / "finetuning.json", {"examples": 10})
                table = pd.DataFrame(
                    {"prediction": predictions, "label": labels, "group": range(examples)}, dtype=float
                )
                subsets = np.repeat(["matched", "mismatched"], examples // 2)
                table.assign(subset=subsets, choices=0, truncated=False).to_parquet(place / "predictions.parquet")


def report():
    run_stages(Path(), ["report@gpt1"])
    cells = pd.read_csv(REPORT / "table5.csv", keep_default_na=False).set_index(["row", "column"])
    return cells, pd.read_csv(REPORT / "claims.csv").set_index("claim"), (REPORT / "README.md").read_text()


def test_mean_and_median_are_told_apart_and_a_lost_seed_is_flagged():
    make_results({"full": [50, 80, 81, 82, 83]})
    cells, _, text = report()
    cell = cells.loc[FULL, "SST-2"]
    assert (cell.value, cell["median"], cell.seeds, cell["flags"]) == (75.2, 81, 5, "")
    assert cell.protocol.endswith("mean of 5 seeds") and cell.published == 91.3
    for words in ("75.2 ± 17.5 (91.3)", "the mean over seeds", "Seeds: 5", "profile smoke of params.yaml"):
        assert words in text

    shutil.rmtree(RESULTS / "gpt1-transformer" / Part(kind="rows", row="full", task="sst2").path(1))
    cells, claims, text = report()
    cell = cells.loc[FULL, "SST-2"]
    assert (cell.value, cell.seeds, cell["flags"]) == (81.5, 4, "missing-seed")
    assert "[m, 4 seeds]" in text and set(claims.verdict) == {"withheld"} and set(claims.difference) == {0}


def test_claims_get_their_verdicts_holms_correction_and_the_papers_gaps():
    make_results(
        {"full": [80, 81, 82], "no-pretraining": [60, 60, 62], "lstm": [90, 92, 92], "no-aux-lm": [82, 80, 81]}
    )
    _, claims, _ = report()
    assert claims.verdict.tolist() == ["holds", "reversed", "unresolved"]
    assert claims.difference.tolist() == pytest.approx([61 / 3, -31 / 3, 0], abs=1e-3)
    assert claims.published_difference.tolist() == pytest.approx([7.3, 0.8, -0.7])
    assert (claims.p_adjusted / claims.p_value).tolist() == pytest.approx([3, 2, 1], rel=1e-4)
    assert (claims.better[CLAIMS[1]], claims.worse[CLAIMS[1]]) == (FULL, LSTM)


@pytest.mark.parametrize(
    ("accuracies", "options", "reason"),
    [
        ({"full": [90], "lstm": [60]}, {}, "one seed"),
        ({"full": [52, 50, 54], "lstm": [48, 46, 50]}, {}, "both rows are at chance"),
        ({"full": [90, 90, 91], "lstm": [70, None, 70]}, {}, "a seed collapsed (seed 2 on SST-2)"),
        ({"full": [90, 90, 91], "lstm": [None, None, None]}, {}, "every seed of a pretrained row collapsed"),
        ({"full": [90, 90, 91], "lstm": [60, 60, 61]}, {"unlearnt": ["gpt1-lstm"]}, "a run did not beat the unigram"),
    ],
)
def test_a_verdict_is_withheld(accuracies, options, reason):
    make_results(accuracies, **options)
    _, claims, text = report()
    assert claims.verdict["transformer-beats-lstm"] == "withheld" and f"withheld: {reason}" in text


@pytest.mark.parametrize("middle", [51, None])
def test_a_row_that_no_seed_can_learn_without_pretraining_is_at_chance_and_can_be_beaten(middle):
    make_results({"full": [80, 81, 82], "no-pretraining": [None, middle, None]})
    cells, claims, _ = report()
    assert cells.loc[NO_PRETRAINING, "SST-2"]["flags"] == "at-chance" and claims.verdict[CLAIMS[0]] == "holds"


def test_averages_appear_only_with_all_of_their_parts():
    make_results({"full": [80, 82], "lstm": [60, 60]}, GLUE, "Avg. Score", examples=100)
    cells, claims, _ = report()
    full = cells.loc[FULL].value
    assert full["Avg. Score"] == pytest.approx(full.drop("Avg. Score").mean(), abs=1e-3) and len(full) == 9
    assert claims.published_difference["transformer-beats-lstm"] == pytest.approx(5.6)
    tidy = api.results("smoke").set_index(["table", "column"]).sort_index()
    assert full["MNLI"] == pytest.approx(tidy.loc["Table 2"].value[["MNLI-m", "MNLI-mm"]].mean())
    assert "GLUE" not in tidy.loc["Table 4"].index  # it needs WNLI too

    shutil.rmtree(RESULTS)
    make_results({"full": [80, 82]}, GLUE[:-1], examples=100)
    assert "Avg. Score" not in report()[0].loc[FULL].index


def test_every_table_made_from_other_files_says_so():
    make_results({"full": [80, 82]}, ["sst2", "rte"], differs=["sst2"])
    cells, _, _ = report()
    assert ["stand-in" in flags for flags in cells.loc[FULL]["flags"]] == [True, False]
    said = {
        table: "differ from the published" in (REPORT / f"{table}.tex").read_text() for table in ("table2", "table4")
    }
    assert said == {"table2": False, "table4": True} and "stand-in" in (REPORT / "claims.md").read_text()

    make_results({"full": [80, 82]}, ["sst2", "rte"], differs=["corpus"])
    assert ["stand-in" in flags for flags in report()[0].xs("RTE", level=1)["flags"]] == [True, False, True, True]
    assert read_json(Path("reports/smoke/metrics/gpt1.json"))["stand_in"] == "sst-2, rte"
    assert pd.read_csv(REPORT / "pretraining.csv").stand_in.all()
    assert all("differ from the published" in path.read_text() for path in REPORT.glob("*.tex"))


def test_the_tidy_files_have_their_fixed_columns():
    make_results({"full": [80, 82]})
    report()
    assert [(REPORT / name).read_text().partition("\n")[0] for name in ("results.csv", "claims.csv")] == [
        "table,row,column,value,low,high,seeds,examples,unit,protocol,flags,published",
        "claim,table,column,better,worse,difference,low,high,p_value,p_adjusted,verdict,published_difference",
    ]
    assert read_json(Path("reports/smoke/metrics/gpt1.json"))["rows"]["full"] == {"sst-2": 81}


def test_missing_results_name_the_stage_that_makes_them():
    write_params(Path())
    with pytest.raises(UserError, match="dvc repro evaluate@gpt1-transformer"):
        run_stages(Path(), ["report@gpt1"])


HOSTILE = Table("Table 9", "50% & $x_1$", r"\input{a} ~^#", [[["a|b", "<i>"], ["[x] *y*", "1 ± 2"]]], ["[s] a_b"])


def test_names_stay_text_in_markdown():
    assert r"| a\|b" in markdown(HOSTILE) and r"\<i>" in markdown(HOSTILE) and r"\*y\*" in markdown(HOSTILE)


@needs_latex
def test_the_latex_compiles():
    make_results({"full": [80, 82]}, GLUE, examples=100)
    report()
    compile_latex(Path(), latex(HOSTILE) + "".join(path.read_text() for path in REPORT.glob("*.tex")))
