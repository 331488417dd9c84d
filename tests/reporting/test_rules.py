"""Floors, preconditions, contrasts, ties and kinds of claim, on results whose right verdicts are known."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.measurement import Measurement
from pipeline.evaluation.metrics import metric
from pipeline.evaluation.statistics import ALPHA, Scores, judge_tie
from pipeline.objectives.base import build_objective, count_targets
from pipeline.reporting.claims import why_at_floor
from pipeline.reporting.sizes import targets_of
from pipeline.reporting.verdict_text import NO_BASELINES_NOTE
from tests.helpers import ENCODERS, MODELS, run_stages
from tests.results import FULL, LSTM, NO_PRETRAINING, make_results

REPORT = Path("reports/smoke/gpt1")
ACCURACIES = {"full": [80, 81, 82], "no-pretraining": [60, 60, 62], "lstm": [90, 92, 92], "no-aux-lm": [80, 81, 82.25]}
HELPS = {"better": "full", "worse": "no-pretraining", "column": "sst2"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(**options):
    """Return the cells of Table 5, the verdicts, and the study's README followed by the summary's."""
    make_results(ACCURACIES, **options)
    run_stages(Path(), ["report@gpt1", "summary"])
    cells = pd.read_csv(REPORT / "table5.csv", keep_default_na=False).set_index(["row", "column"])
    text = (REPORT / "README.md").read_text() + (REPORT.parent / "README.md").read_text()
    return cells, pd.read_csv(REPORT / "verdicts.csv").set_index("claim"), " ".join(text.split())


def test_a_claim_is_withheld_unless_its_leading_row_beats_the_best_trivial_baseline():
    cells, verdicts, text = report(baselines={"sst2": 79})
    assert verdicts.verdict.tolist() == ["withheld", "reversed", "withheld"]  # the LSTM leads in the second
    assert verdicts.reason.iloc[0] == "the leading row is not shown to beat a trivial baseline (bag of words)"
    assert cells.loc[(FULL, "SST-2"), ["baseline", "baseline_name", "flags"]].tolist() == [
        79,
        "bag of words",
        "at-floor",
    ]
    assert cells["flags"][LSTM, "SST-2"] == "" and "| Best trivial baseline | | | 79.0, bag of words |" in text


def test_the_floor_is_chance_if_a_baseline_does_worse_and_a_table_says_if_none_was_fitted():
    cells, verdicts, text = report(tasks=["sst2", "rte"], baselines={"sst2": 40})
    assert (
        verdicts.verdict.iloc[0] == "holds" and set(cells.baseline_name) == {"chance"} and set(cells.baseline) == {50}
    )
    assert "Measured before baselines were fitted, so without them: RTE." in text
    assert NO_BASELINES_NOTE not in text
    _, verdicts, text = report(tasks=["sst2", "rte"], column="rte", baselines={"sst2": 40})
    assert verdicts.lacks_baselines.all() and f"]. {NO_BASELINES_NOTE}" in text and "RTE [b]" in text


def test_a_column_that_no_row_lifts_off_the_floor_is_left_out_of_the_table_and_kept_in_its_file():
    cells, _, _ = report(tasks=["sst2", "rte"], baselines={"sst2": 60, "rte": 95})
    table = (REPORT / "table5.md").read_text()
    assert "RTE" not in table.split("\n\n")[1] and "no row does better than a trivial baseline: RTE." in table
    assert cells.value[FULL, "RTE"] == 81
    assert "| RTE" in (REPORT / "table2.md").read_text()  # its only column


def test_an_average_has_the_average_of_its_parts_floors():
    tasks = ["cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte"]
    cells, _, _ = report(tasks=tasks, column="Avg. Score", examples=100, baselines={"sst2": 70, "rte": 60})
    floors = cells.loc[FULL].baseline
    assert floors["Avg. Score"] == pytest.approx(floors.drop("Avg. Score").mean(), abs=1e-3) and floors["RTE"] == 60


def test_contrasts_ties_preconditions_and_kinds():
    claims = {
        "contrast": HELPS | {"minus": {"better": "lstm", "worse": "full"}, "kind": "mechanism", "question": "lstm"},
        "tie": HELPS | {"worse": "no-aux-lm", "margin": 2},
        "no-tie": HELPS | {"margin": 2},
        "met": HELPS | {"needs": [{"better": "lstm"}]},
        "unmet": HELPS | {"needs": [{"better": "lstm"}, {"says": "The LSTM loses", "worse": "lstm"}]},
    }
    _, verdicts, text = report(claims=claims)
    ours = verdicts.loc[list(claims)]
    assert ours.verdict.tolist() == ["holds", "holds", "reversed", "holds", "not testable"]
    assert ours.difference["contrast"] == pytest.approx(61 / 3 - 31 / 3, abs=1e-3)
    assert ours.by_seed["contrast"] == "1:10;2:10;3:10" and np.isnan(ours.published_difference["contrast"])
    assert ours.kind.tolist() == ["mechanism", *["paper"] * 4] and ours.question["contrast"] == "lstm"
    for words in (
        '"tie" holds: the gap lies within ±2.',
        '"no-tie" is reversed: the gap lies beyond ±2.',
        f"SST-2, less the gap of {LSTM} over {FULL}",
        'is not testable: at this scale, its precondition "The LSTM loses" is not shown to be met.',
        "Of 7 claims of the papers, 3 hold, 2 are reversed, 1 is unresolved and 1 is not testable at this scale.",
        "Of 1 claim on a measurement of ours, 1 holds.",
        "| GPT-1, on measurements of ours |",
    ):
        assert words in text
    assert (REPORT / "paste.md").read_text().count("+10.0") == 0  # a contrast is no gap between two of its rows


def test_a_contrast_gives_both_gaps_figures_and_can_need_its_own_lead():
    contrast = HELPS | {"worse": "lstm", "minus": {"better": "no-pretraining"}}
    _, verdicts, text = report(claims={"behind": contrast, "guarded": contrast | {"needs": [{}]}})
    assert verdicts.verdict[["behind", "guarded"]].tolist() == ["holds", "not testable"]
    assert f"is higher than the gap of {NO_PRETRAINING} over {LSTM} (81.0 vs 91.3, against 60.7 vs 91.3)." in text


def test_a_failed_run_behind_a_precondition_withholds_the_verdict_and_is_not_blamed_on_the_scale():
    make_results(ACCURACIES | {"lstm": [90, None, 92]}, claims={"needy": HELPS | {"needs": [{"better": "lstm"}]}})
    run_stages(Path(), ["report@gpt1"])
    needy = pd.read_csv(REPORT / "verdicts.csv").set_index("claim").loc["needy"]
    assert (needy.verdict, needy.reason) == ("withheld", "a seed collapsed (seed 2 on SST-2)")


def test_the_leading_row_must_beat_the_other_rows_baseline_too():
    def side(bits, of_bigram):
        noise = np.array([0, 0.01, -0.01])
        baselines = {"bigram": Scores(np.full(3, of_bigram), {})}
        shared = {"seeds": [1, 2, 3], "examples": 9, "protocol": "", "flags": frozenset(), "jobs": []}
        return Measurement(Scores(bits + noise, {}), metric("bits"), baselines=baselines, **shared)

    assert why_at_floor(side(2.0, 3.0), side(2.5, 2.2)) == ""
    assert "bigram" in why_at_floor(side(2.0, 3.0), side(2.5, 1.9))


def test_a_ties_p_value_agrees_with_its_verdict_and_a_gap_at_the_margin_is_rarely_called_a_tie():
    rng = np.random.default_rng(0)
    judged = [judge_tie(Scores(rng.normal(mean, 0.3, 4), {}), 1) for mean in [1] * 400 + [0] * 50 + [-3] * 50]
    assert all((gap.p_value < ALPHA) == (gap.verdict != "unresolved") for gap in judged)
    verdicts = [gap.verdict for gap in judged]
    assert verdicts[:400].count("holds") < 20 and verdicts[400:450].count("holds") > 40
    assert set(verdicts[450:]) == {"reversed"} and judge_tie(Scores(np.zeros(1), {}), 1).verdict == "withheld"


@pytest.mark.parametrize(
    ("model", "changes"),
    [
        (MODELS["gpt1"], {}),
        (MODELS["txl"], {"objective": "segments", "loss": "half"}),
        (ENCODERS["xlnet"], {"objective": "permutation", "k": 4}),
        (ENCODERS["bert"], {"objective": "masked", "k": 2, "scored_targets": 3}),
    ],
)
def test_the_targets_that_a_report_states_are_those_of_the_batches(prepared, model, changes):
    config = PretrainConfig(steps=3, batch=4, length=17, **changes)
    objective = build_objective(TokenStore(prepared / "tokens", "train"), config, 1)
    record = Pretrained(model=model, pretrain=config, parameters=1, vocabulary=1, weights={}, history=[])
    assert targets_of(record) == sum(count_targets(objective.batch(step)) for step in range(3))
