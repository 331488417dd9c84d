"""The profile `released` has the papers' own settings and pinned models, and one command chooses it."""

import re
from pathlib import Path

import pytest

from pipeline.config.plans import PretrainPlan
from pipeline.planning.planner import make_plans
from pipeline.workspace import create
from tests.seeds import run


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create(tmp_path)
    return tmp_path


def test_choosing_a_profile_edits_one_line_and_says_so(workspace):
    before = Path("params.yaml").read_text()
    assert run("profile", "released")["edits"] == ["Changed `profile` from quick to released in params.yaml."]
    assert Path("params.yaml").read_text() == before.replace("profile: quick", "profile: released")
    assert run("profile", "released")["edits"] == []
    assert run("profile", "small")["edits"][0].startswith("Added ")


def test_every_model_is_pinned_and_gpt1_has_the_papers_settings(workspace):
    plans = make_plans(profile="released").graph.plans
    models = [plan.released for plan in plans.values() if isinstance(plan, PretrainPlan)]
    assert len(models) == 7
    assert all(re.fullmatch(r"[\w-]+/[\w-]+@[0-9a-f]{40}", name) for name in models)
    finetune = plans["evaluate@gpt1-transformer"].rows["full"].finetune
    assert (finetune.lr, finetune.batch, finetune.epochs, finetune.warmup) == (6.25e-5, 32, 3, 0.002)
    assert (finetune.lm_weight, finetune.weight_decay, finetune.head_dropout, finetune.clip) == (0.5, 0.01, 0.1, 1)
    assert finetune.examples is None


def test_the_estimate_follows_the_selection_and_the_size_of_the_model(workspace):
    def seconds(*selection):
        return sum(line["seconds"] for line in run("plan", *selection, "--device", "0.1")["runs"])

    run("profile", "released")
    one_cell = seconds("gpt1", "--row", "full", "--column", "CoLA")
    assert seconds("gpt1", "--column", "cola") == pytest.approx(3 * one_cell, rel=0.01)
    assert seconds("gpt1", "--row", "full", "--column", "CoLA", "--seed", "1") == pytest.approx(one_cell / 3, rel=0.01)
    assert 5 < seconds("gpt2", "--row", "large") / seconds("gpt2", "--row", "small") < 7
