"""Reports from results whose right figures are known."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline import api
from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.plans import EvalUnit
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.statistics import Scores
from pipeline.reporting.render.latex import latex
from pipeline.reporting.render.table import Table, markdown
from tests.helpers import compile_latex, edit_params, needs_latex, run_stages, write_params
from tests.results import CLAIMS, FULL, LSTM, NO_PRETRAINING, RESULTS, make_results

REPORT = Path("reports/smoke/gpt1")
GLUE = ["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report():
    """Make the report, and return the cells of Table 5, the claims and the README."""
    run_stages(Path(), ["report@gpt1"])
    cells = pd.read_csv(REPORT / "table5.csv", keep_default_na=False).set_index(["row", "column"])
    return cells, pd.read_csv(REPORT / "claims.csv").set_index("claim"), (REPORT / "README.md").read_text()


def test_mean_and_median_are_told_apart_and_a_lost_seed_is_flagged():
    make_results({"full": [50, 80, 81, 82, 83]})
    cells, _, text = report()
    cell = cells.loc[FULL, "SST-2"]
    assert (cell.value, cell["median"], cell.seeds, cell["flags"]) == (75.2, 81, 5, "failed-seed")
    assert cell.protocol.endswith("mean of 5 seeds") and cell.published == 91.3
    for words in ("75.2 ± 17.5 [f] (91.3)", "the mean over seeds", "Seeds: 5", "profile smoke of params.yaml"):
        assert words in text

    unit = EvalUnit(evaluator="finetuning", kind="rows", row="full", task="sst2")
    shutil.rmtree(RESULTS / "gpt1-transformer" / unit.path(1))
    cells, claims, text = report()
    cell = cells.loc[FULL, "SST-2"]
    assert (cell.value, cell.seeds, cell["flags"]) == (81.5, 4, "missing-seed")
    assert "[m, 4 seeds]" in text and set(claims.verdict) == {"withheld"} and set(claims.difference) == {0}


def test_no_interval_is_printed_as_zero():
    make_results({"full": [100, 100, 100], "lstm": [99.99, 100, 100]}, examples=10_000)
    cells, _, text = report()
    assert cells.loc[(FULL, "SST-2"), ["value", "low", "high", "flags"]].tolist() == [100, "", "", "no-spread"]
    assert "100.0 [z]" in text and "100.00 +0.00/-0.01" in text
    perplexity = Measurement(
        scores=Scores(np.log([4.019, 4.02, 4.021]), {}),
        metric=metric("perplexity"),
        seeds=[1, 2, 3],
        examples=1,
        protocol="",
        flags=frozenset(),
        jobs=[],
    )
    assert perplexity.text() == "4.020 +0.002/-0.002"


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


def test_findings_that_say_the_same_thing_lead_with_their_columns():
    again = {"says": "Pretraining helps", "better": "full", "worse": "no-pretraining", "column": "cola"}
    accuracies = {"full": [90, 90.2, 90.1] * 2, "no-pretraining": [60, 60.1, 60.3] * 2}
    make_results(accuracies, tasks=["sst2", "cola"], examples=4000, claims={"again": again})
    _, _, text = report()
    assert "- On SST-2: Pretraining helps: " in text and "- On CoLA: Pretraining helps: " in text
    assert '- "The auxiliary loss helps" is unresolved' in text
    assert "| under 0.0001 " in text


def test_a_table_for_pasting_names_its_metrics_and_its_development_sets():
    make_results({"full": [90, 91, 92]}, tasks=["sst2", "cola", "mrpc"])
    report()
    caption = (REPORT / "paste.md").read_text()
    assert "The score in MRPC is F1. The score in CoLA is Matthews correlation times 100." in caption
    assert "Scored on development sets, where the paper has test scores: sst2, cola, mrpc." in caption


@pytest.mark.parametrize(
    ("accuracies", "options", "reason"),
    [
        ({"full": [90], "lstm": [60]}, {}, "one seed"),
        ({"full": [52, 50, 54], "lstm": [48, 46, 50]}, {}, "both rows are at chance"),
        ({"full": [90, 90, 91], "lstm": [70, None, 70]}, {}, "a seed collapsed (seed 2 on SST-2)"),
        ({"full": [50, 74, 50, 51], "lstm": [86, 87, 86, 87]}, {}, "some seeds learnt and others did not (seed 1 on"),
        ({"full": [90, 91, 90, 91], "lstm": [70, 71, 70, 52]}, {}, "some seeds learnt and others did not (seed 4 on"),
        (
            {"full": [90, 90, 91], "lstm": [None, None, None]},
            {},
            "every seed of a pretrained row gave a constant answer",
        ),
        (
            {"full": [90, 90, 91], "lstm": [60, 60, 61]},
            {"unlearnt": ["gpt1-lstm"]},
            "a run did not clearly beat the unigram",
        ),
    ],
)
def test_a_verdict_is_withheld_with_its_reason(accuracies, options, reason):
    make_results(accuracies, **options)
    _, claims, text = report()
    assert claims.verdict["transformer-beats-lstm"] == "withheld" and f"withheld: {reason}" in text


@pytest.mark.parametrize("middle", [51, None])
def test_a_row_that_no_seed_can_learn_without_pretraining_is_at_chance_and_can_be_beaten(middle):
    make_results({"full": [80, 81, 82], "no-pretraining": [None, middle, None]})
    cells, claims, _ = report()
    assert cells.loc[NO_PRETRAINING, "SST-2"]["flags"] == "at-chance" and claims.verdict[CLAIMS[0]] == "holds"


def test_a_row_without_pretraining_may_learn_on_some_seeds_and_a_pretrained_one_on_none():
    make_results({"full": [95, 96, 95, 96], "no-pretraining": [50, 60, 51, 61], "lstm": [50, 51, 49, 50]})
    assert report()[1].verdict.tolist()[:2] == ["holds", "holds"]


def test_an_interval_stays_within_the_metrics_range():
    make_results({"full": [100, 99, 97], "lstm": [1, 2, 12]})
    cells, claims, text = report()
    assert cells.high[FULL, "SST-2"] == 100 and cells.low[LSTM, "SST-2"] == 0 and "98.7 +1.3/-3.8" in text
    assert claims.high["transformer-beats-lstm"] == 100


def test_a_table_says_that_a_score_beside_the_papers_rests_on_a_sample_of_the_training_data():
    make_results({"full": [80, 82]})
    report()
    limit = (
        "The paper's figures rest on all of the data, and ours do not. SST-2: fine-tuned on 64 of its 8,000 training"
    )
    assert all(limit in (REPORT / name).read_text() for name in ("table5.md", "table5.tex", "table4.md"))


@pytest.mark.parametrize("label", ["- memory", "+ next-sent pred", "'- memory", "=1+1"])
def test_a_label_that_looks_like_a_formula_is_escaped_in_csv_and_read_back_unchanged(label):
    make_results({"full": [80, 82]})
    edit_params(Path(), {"studies": {"gpt1": {"rows": {"lstm": {"label": label}}}}})
    assert report()[1].worse["transformer-beats-lstm"] == f"'{label}"
    assert f"'{label}" in pd.read_csv(REPORT / "results.csv").row.tolist()
    assert label in api.results("smoke").row.tolist()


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
    has_the_note = {
        table: "differ from the published" in (REPORT / f"{table}.tex").read_text() for table in ("table2", "table4")
    }
    assert has_the_note == {"table2": False, "table4": True}
    assert "stand-in" in (REPORT / "claims.md").read_text()

    make_results({"full": [80, 82]}, ["sst2", "rte"], differs=["corpus"])
    assert ["stand-in" in flags for flags in report()[0].xs("RTE", level=1)["flags"]] == [True, False, True, True]
    assert read_json(Path("reports/smoke/metrics/gpt1.json"))["stand_in"] == "sst-2, rte"
    assert pd.read_csv(REPORT / "pretraining.csv").stand_in.all()
    assert all("differ from the published" in path.read_text() for path in REPORT.glob("*.tex"))


def test_the_tidy_files_have_their_fixed_columns():
    make_results({"full": [80, 82]})
    report()
    assert [(REPORT / name).read_text().partition("\n")[0] for name in ("results.csv", "claims.csv")] == [
        "table,row,column,value,low,high,seeds,examples,unit,protocol,flags,published,baseline,baseline_name",
        "claim,table,column,better,worse,difference,low,high,p_value,p_adjusted,verdict,published_difference,kind,question",
    ]
    assert read_json(Path("reports/smoke/metrics/gpt1.json"))["rows"]["full"] == {"sst-2": 81}


def test_missing_results_name_the_stage_that_makes_them():
    write_params(Path())
    with pytest.raises(UserError, match="dvc repro evaluate@gpt1-transformer"):
        run_stages(Path(), ["report@gpt1"])


SPECIAL_CHARACTERS = Table(
    "Table 9", "50% & $x_1$", r"\input{a} ~^#", [[["a|b", "<i>"], ["[x] *y*", "1 ± 2"]]], ["[s] a_b"]
)


def test_special_characters_are_escaped_in_markdown():
    assert (
        r"| a\|b" in markdown(SPECIAL_CHARACTERS)
        and r"\<i>" in markdown(SPECIAL_CHARACTERS)
        and r"\*y\*" in markdown(SPECIAL_CHARACTERS)
    )


@needs_latex
def test_the_latex_compiles():
    make_results({"full": [80, 82]}, GLUE, examples=100)
    report()
    compile_latex(Path(), latex(SPECIAL_CHARACTERS) + "".join(path.read_text() for path in REPORT.glob("*.tex")))


@needs_latex
def test_a_wide_and_tall_table_is_cut_into_parts_that_fit_a_page_and_loses_no_cell():
    grid = [[f"row {row}", *(f"figure {row}.{column} and its interval" for column in range(7))] for row in range(15)]
    text = latex(Table("Table 1", "Large", "A caption.", [grid, grid], ["A note."] * 70))
    assert text.count(r"\begin{tabular}") == 4 and text.count("A note.") == 70 and text.count(r"\label") == 1
    assert all(text.count(f" {cell} ") == 2 for row in grid for cell in row[1:])
    compile_latex(Path(), text)


def test_the_best_of_a_column_is_bold_here_and_in_the_paper_but_never_at_chance():
    make_results({"full": [80, 81, 82], "lstm": [89, 90, 91]})
    bold = [line for line in report()[2].splitlines() if "**" in line and "±" in line]
    assert len(bold) == 2 and "aux LM " in bold[0] and "(**92.0**)" in bold[0] and "| **90.0 ± " in bold[1]
    make_results({"full": [50, 51, 49], "lstm": [52, 50, 51]})
    assert "| **5" not in report()[2]
