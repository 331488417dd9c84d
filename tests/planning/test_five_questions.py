"""The packaged designs of the five questions, and what the summary says of the papers."""

import re
from contextlib import chdir

import pandas as pd
import pytest

from pipeline.config.papers import paper_folders, read
from pipeline.config.plans import ReportPlan
from pipeline.config.window import targets_per_half
from pipeline.planning.sweeps import point_of
from pipeline.reporting.summary.questions import QUESTIONS, Questions
from pipeline.workspace import create
from tests.profiles import packaged, plans_of
from tests.seeds import run

TEXTS = read(QUESTIONS, Questions).root


def tokens_of(plan):
    return plan.pretrain.steps * plan.pretrain.batch * plan.pretrain.length


@pytest.mark.parametrize("profile", ["small", "gpu"])
def test_each_question_is_judged_at_three_scales_in_which_every_row_reads_as_much(profile):
    _, planned = packaged(profile)
    scaled = [plan for plan in plans_of(planned, ReportPlan) if plan.scales]
    assert {claim.question for plan in scaled for claim in plan.claims.values()} - {""} == set(TEXTS)
    for plan in scaled:
        (tokens,) = {tuple(tokens_of(scale) for scale, _ in planned.graph.scales_of(run)) for run in plan.runs}
        assert [f"{round(count / 1e6)}M" for count in tokens] == plan.scales
        assert len(tokens) == 3
        assert tokens[-1] >= 9e6
        assert profile == "gpu" or tokens[-1] >= 9 * tokens[0]
        assert len(plan.seeds) >= 4


def targets_per_update(run):
    config = run.pretrain
    if config.objective in ("permutation", "masked"):
        return config.batch * (config.scored_targets or sum(targets_per_half(config)))
    return config.batch * config.length // (2 if config.loss == "half" else 1)


@pytest.mark.parametrize("profile", ["quick", "small", "gpu"])
def test_the_rows_of_a_claim_get_equal_targets_and_updates_unless_that_is_the_ablation(profile):
    _, planned = packaged(profile)
    unequal = set()
    for plan in plans_of(planned, ReportPlan):
        for name, claim in plan.claims.items():
            runs = [planned.profile.runs[plan.rows[row].run] for row in claim.rows]
            if len({(run.pretrain.steps, targets_per_update(run)) for run in runs}) > 1:
                unequal.add(name)
    assert unequal <= {"partial-prediction-helps", "more-targets-help", "recurrence-helps-at-equal-memory"}


def test_every_figure_that_is_quoted_from_a_paper_is_a_published_one():
    tables = [pd.read_csv(folder.published) for folder in paper_folders().values() if folder.published.exists()]
    quoted = {float(figure) for text in TEXTS.values() for figure in re.findall(r"\d+\.\d+", text.paper)}
    assert quoted <= set(pd.concat(tables).value)
    assert len(quoted) > 10


def estimate_on_an_a100(folder, profile):
    create(folder)
    with chdir(folder):
        run("profile", profile)
        return run("plan", "--device", "a100")


@pytest.mark.rounds
def test_the_gpu_profile_takes_a_night(tmp_path):
    estimate = estimate_on_an_a100(tmp_path, "gpu")
    assert estimate["seconds"] <= 12 * 3600
    assert estimate["bytes"] <= 50e9


@pytest.mark.rounds
def test_the_costs_that_are_quoted_are_the_estimated_ones(tmp_path):
    runs = estimate_on_an_a100(tmp_path, "paper")["runs"]
    hours = {line["name"]: line["seconds"] / line["seeds"] / 3600 for line in runs}
    for question in ("memory", "attention-length"):
        assert f"about {hours['txl']:.0f} hours" in TEXTS[question].full_size
    for question in ("memory", "span", "k"):
        assert f"about {hours['xlnet-k6'] / 24:.0f} days" in TEXTS[question].full_size
    assert f"about {hours['gpt1-transformer'] / 24:.0f} days" in TEXTS["lstm"].full_size


def test_under_small_the_sweep_of_k_and_table_1_train_no_model_of_their_own():
    plans = packaged("small")[1].graph.plans

    def trained(plan):
        return plan.model, plan.pretrain

    of_rows = [trained(plans[f"pretrain@xlnet-code-{row}"]) for row in ("k2-few", "k6-few", "k12")]
    assert [trained(point_of(plans["sweep@k"], changes).pretraining) for changes in plans["sweep@k"].points] == of_rows
    for ours, of_table_6 in (("xlnet-vs-bert-bert", "xlnet-bert"), ("xlnet-vs-bert-xlnet", "xlnet-k6")):
        assert trained(plans[f"pretrain@{ours}"]) == trained(plans[f"pretrain@{of_table_6}"])
