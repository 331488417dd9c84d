"""Slices, contrasts, ties and preconditions from end to end, on text in which the right verdicts are known.

The text is random words, of which most repeat the word at a fixed distance. So a model gains only if it can see that
far, and only on the words that are repeats.
"""

from pathlib import Path
from random import Random

import pandas as pd
import pytest

from pipeline.common.errors import UserError
from pipeline.config.layers import merge
from pipeline.evaluation.base import JobRequest, evaluator
from pipeline.planning.planner import make_plans
from tests.helpers import run_stages, run_study, save_params
from tests.saving import lines, save
from tests.tiny import REPORT, mine

DISTANCE = 12
CAUSAL = {
    "profile": "smoke",
    "profiles": {"smoke": {}},
    "seeds": 3,
    "studies": {
        "mine": {
            "corpus": {"files": "text.jsonl", "held_out": 0.05},
            "tokenizer": {"kind": "word"},
            "model": {
                "family": "txl",
                "layers": 1,
                "width": 64,
                "heads": 8,
                "inner": 32,
                "dropout": 0.0,
                "init_std": 0.15,
                "pre_norm": True,
            },
            "pretrain": {"objective": "segments", "steps": 500, "batch": 32, "length": 8, "lr": 8e-3, "snapshots": 1},
            "perplexity": {"clamp": 15},
            "slices": {
                "all": {},
                "repeats": {"distance": [DISTANCE, DISTANCE], "common": 0},
                "others": {"distance": [DISTANCE + 1, None], "common": 0},
                "opening": {"position": [1, 3]},
                "ending": {"position": [5, 8]},
                "little context": {"context": [5, 8]},
                "more context": {"context": [13, 16]},
                "at 8": {"length": 8},
            },
            "rows": {"memory": {"run": "memory"}, "none": {"run": "none"}},
        }
    },
    "runs": {"memory": {"study": "mine", "model": {"memory": 8}}, "none": {"study": "mine"}},
}
ENCODER = merge(
    CAUSAL | {"runs": {"memory": {"study": "mine", "model": {"memory": 16}}, "none": {"study": "mine"}}},
    mine(
        model={"family": "xlnet", "heads": 4, "init_std": 0.1, "pre_norm": False},
        pretrain={
            "objective": "permutation",
            "steps": 500,
            "lr": 5e-3,
            "length": 12,
            "reuse": 6,
            "k": 3,
            "span": 1,
            "bidirectional": False,
        },
    ),
)
ENCODER["studies"]["mine"]["slices"] = {
    "one": {"gap": [1, 1]},
    "three": {"gap": [3, 3]},
    "in memory": {"gap": [1, 1], "before_window": [1, 6], "common": 0},
    "nowhere": {"gap": [1, 1], "before_window": [17, None], "common": 0},
}
LEAD = {"better": "memory", "worse": "none"}


def sweep_of(column, **grid):
    return {"sweeps": {"memory": {"study": "mine", "run": "memory", "grid": grid, "column": column}}}


def planted_text(seed):
    """Each document has its own half of the words, so that a model without memory has something to learn too."""
    rng, words = Random(seed), []
    for position in range(600):
        is_repeat = position >= DISTANCE and rng.random() < 0.7
        words.append(words[-DISTANCE] if is_repeat else f"{'ab'[seed % 2]}{rng.randrange(12)}")
    return " ".join(words)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "text.jsonl", lines({"text": planted_text(seed)} for seed in range(200)))


def verdicts_of(params, claims):
    save_params(Path(), merge(params, mine(claims=claims)))
    run_study(Path(), "mine")
    return pd.read_csv(REPORT / "verdicts.csv").set_index("claim")


@pytest.mark.rounds
def test_each_slice_of_a_causal_model_finds_its_planted_effect():
    alone = {"better": "memory", "worse": "memory"}
    uses_context = {"says": "It uses its context", "column": "more context", "worse_column": "little context"}
    claims = {
        "overall": LEAD | {"column": "all", "needs": [uses_context | alone]},
        "distance": LEAD | {"column": "repeats", "minus": {"column": "others"}},
        "position": alone | {"column": "ending", "worse_column": "opening"},
        "context": alone | uses_context,
        "length": alone | {"column": "all", "worse_column": "at 8"},
        "untestable": LEAD | {"column": "all", "needs": [{"better": "none", "worse": "memory"}]},
        "no-tie": LEAD | {"column": "all", "margin": 0.01},
    }
    verdicts = verdicts_of(CAUSAL, claims)
    assert verdicts.verdict.tolist() == [*["holds"] * 5, "not testable", "reversed"], verdicts.reason.tolist()
    cells = pd.read_csv(REPORT / "results.csv").set_index(["row", "column"])
    assert set(cells.baseline_name) == {"bigram"}
    assert cells.value["memory", "repeats"] < 2 < 2.5 < cells.value["memory", "others"]

    stored = set(Path("work/.store").glob("*/*/job.json"))
    renamed = merge(CAUSAL, mine(claims={"overall": LEAD | {"column": "everything"}}))
    slices = CAUSAL["studies"]["mine"]["slices"]
    renamed["studies"]["mine"]["slices"] = {"everything" if name == "all" else name: slices[name] for name in slices}
    assert verdicts_of(renamed, {}).difference["overall"] == verdicts.difference["overall"]
    assert set(Path("work/.store").glob("*/*/job.json")) == stored


@pytest.mark.rounds
def test_the_running_cloze_finds_an_answer_that_is_in_the_memory_alone():
    claims = {
        "one": LEAD | {"column": "one"},
        "three": LEAD | {"column": "three"},
        "in-memory": LEAD | {"column": "in memory", "minus": {"column": "nowhere"}},
    }
    verdicts = verdicts_of(ENCODER, claims)
    assert verdicts.verdict.tolist() == ["holds"] * 3, verdicts.reason.tolist()
    assert verdicts.difference["in-memory"] > 2 * verdicts.difference["one"]


@pytest.mark.rounds
def test_a_sweep_can_show_a_slice():
    sweep = sweep_of("opening", model={"memory": [4, 8]})
    save_params(Path(), merge(CAUSAL, mine(pretrain={"steps": 3}) | {"seeds": 2} | sweep))
    run_study(Path(), "mine")
    run_stages(Path(), ["sweep@memory"])
    cell = pd.read_csv(REPORT / "results.csv").set_index(["row", "column"]).value["memory", "opening"]
    assert pd.read_csv("reports/smoke/sweeps/memory/sweep.csv").value[1] == cell


@pytest.mark.parametrize(
    ("params", "changes", "message"),
    [
        (CAUSAL, mine(slices={"x": {"position": [3, 9]}}), "ends beyond pretrain.length"),
        (CAUSAL, mine(slices={"x": {"position": [3, 2]}}), "the smaller number first"),
        (CAUSAL, mine(slices={"x": {"context": [3, None]}}), "needs two numbers"),
        (CAUSAL, mine(slices={"x": {"context": [1, 2], "length": 8}}), "read the text in different ways"),
        (CAUSAL, mine(slices={"x": {"common": 5}}), "has no effect"),
        (CAUSAL, mine(slices={"x": {"gap": [1, 1]}}), "is causal"),
        (CAUSAL, mine(slices={"x": {"before_window": [1, 2]}}), "needs a `gap`"),
        (CAUSAL, mine(slices={"Held-out loss": {}}), "reads like another column"),
        (CAUSAL, mine(slices={"All ": {}}), "reads like another column"),
        (CAUSAL, {"runs": {"none": {"pretrain": {"length": 9}}}}, "would give the rows different tokens"),
        (CAUSAL, sweep_of("opening", pretrain={"length": [8, 16]}), "would have other tokens at each point"),
        (ENCODER, sweep_of("one", pretrain={"length": [12, 14]}), "would have other tokens at each point"),
        (CAUSAL, sweep_of("opening", perplexity={"clamp": [8, 16]}), "has no effect on the column"),
        (ENCODER, mine(slices={"x": {}}), "needs a `gap`"),
        (ENCODER, mine(slices={"x": {"gap": [1, 5]}}), "The nearest valid value is 4"),
        (ENCODER, mine(slices={"x": {"gap": [1, 1], "length": 8}}), "is for causal models"),
        (ENCODER, {"runs": {"none": {"pretrain": {"reuse": 5}}}}, "would give the rows different gaps"),
        (ENCODER, mine(pretrain={"scored_targets": 5}), "The nearest valid value is 4"),
        (CAUSAL, mine(claims={"x": LEAD | {"column": "all", "minus": {}}}), "is the claim's own gap"),
        (CAUSAL, mine(claims={"x": LEAD | {"column": "all", "needs": [{}]}}), "would decide its verdict"),
        (CAUSAL, mine(claims={"x": LEAD | {"column": "all", "needs": [{"worse": "non"}]}}), "The nearest is 'none'"),
        (
            CAUSAL,
            mine(
                columns=["bits per byte"], claims={"x": LEAD | {"column": "all", "minus": {"column": "bits per byte"}}}
            ),
            "minus.column",
        ),
    ],
)
def test_settings_that_cannot_work_are_refused_before_any_work(params, changes, message):
    save_params(Path(), merge(params, changes))
    with pytest.raises(UserError, match=message):
        make_plans()


def test_a_row_without_memory_sees_its_whole_attention_length_whatever_stride_the_other_columns_have():
    save_params(Path(), merge(CAUSAL, mine(columns=["held-out loss"])))
    plan = make_plans().graph.plans["evaluate@none"]
    (unit,) = evaluator("slices").units(plan)
    scoring = evaluator("slices").job_spec(JobRequest(plan, unit, 1, None, Path())).arguments["scoring"]
    assert (plan.rows["none"].scoring.stride, scoring.stride) == (4, 1)


@pytest.mark.parametrize(
    "changes",
    [
        sweep_of("all", perplexity={"clamp": [8, 16]}),
        sweep_of("word-order", finetune={"epochs": [1, 2]}) | mine(tasks=["word-order"], finetune={"length": 8}),
    ],
)
def test_a_study_with_slices_can_be_swept_in_any_column(changes):
    save_params(Path(), merge(CAUSAL, changes))
    assert len(make_plans().graph.plans["sweep@memory"].points) == 2


def slices_by_run(changes):
    save_params(Path(), merge(CAUSAL, changes))
    plans = make_plans().graph.plans
    return {run: plans[f"evaluate@{run}"].slices for run in CAUSAL["runs"]}


def test_a_slice_is_scored_only_for_its_runs_and_a_disabled_one_for_none():
    of_all = slices_by_run({})["memory"]
    slices = slices_by_run(mine(slices={"at 8": {"runs": ["memory"]}, "opening": {"enabled": False}}))
    assert slices["memory"] == {name: chosen for name, chosen in of_all.items() if name != "opening"}
    assert of_all.keys() - slices["none"].keys() == {"at 8", "opening"}


@pytest.mark.parametrize(
    ("runs", "message"),
    [
        (["memory"], "needs the row none, which is not scored in at 8. Add none to"),
        (["memroy"], "The nearest is 'memory'"),
    ],
)
def test_a_slice_must_have_the_runs_that_a_claim_on_it_needs(runs, message):
    with pytest.raises(UserError, match=message):
        slices_by_run(mine(slices={"at 8": {"runs": runs}}, claims={"leads": LEAD | {"column": "at 8"}}))
