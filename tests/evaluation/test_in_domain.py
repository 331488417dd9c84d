"""A benchmark that a model was pretrained on is scored in the form that the model has read, and is marked."""

import math

import pandas as pd
import pytest

from pipeline import api
from pipeline.config.catalogue import catalogue
from pipeline.config.in_domain import is_in_domain
from pipeline.config.plans import EvaluatePlan
from pipeline.config.settings import CorpusConfig
from pipeline.data.tasks.examples import read_examples
from pipeline.planning.planner import make_plans
from tests.helpers import run_study, save_params
from tests.profiles import PROFILES, packaged, plans_of
from tests.samples import wikitext_articles, zero_shot_data
from tests.stages.test_gpt2 import export_random_model

WIKITEXT = {"wikitext-2", "wikitext-103", "wikitext-raw"}


@pytest.mark.parametrize(
    ("corpus", "tasks"),
    [
        (CorpusConfig(source="wikitext-2"), WIKITEXT),
        (CorpusConfig(source="wikitext-103", shuffle_sentences=True), WIKITEXT),
        *((CorpusConfig(source=name), {name}) for name in ("ptb", "enwik8", "text8", "one-billion-word")),
        (CorpusConfig(source="novels"), set()),
        (CorpusConfig(source="ptb", files="mine.txt"), set()),
        (None, set()),
    ],
)
def test_which_tasks_are_in_the_domain_of_a_corpus(corpus, tasks):
    assert {name for name, task in catalogue().tasks.items() if is_in_domain(task, corpus)} == tasks


def not_detokenised(plan):
    known = catalogue().tasks
    return {name for name, task in plan.tasks.items() if task.detokeniser != known[name].detokeniser}


def test_no_packaged_profile_scores_a_model_on_a_benchmark_that_it_was_pretrained_on():
    plans = [plan for profile in PROFILES for plan in plans_of(packaged(profile)[1], EvaluatePlan)]
    assert any(plan.tasks for plan in plans)
    assert [(plan.profile, plan.run) for plan in plans if not_detokenised(plan)] == []


@pytest.fixture
def params(tmp_path, monkeypatch):
    """The settings of a study that is pretrained on WikiText-2, and scored on that and on the Penn Treebank."""
    data = zero_shot_data(tmp_path / "data", **{"wikitext-2/wiki.valid.tokens": wikitext_articles([4, 5])})
    monkeypatch.setenv("LM_ABLATE_DATA", str(data))
    monkeypatch.chdir(tmp_path)
    study = {
        "corpus": {"source": "wikitext-2"},
        "tokenizer": {"kind": "byte"},
        "model": {"family": "gpt2", "layers": 1, "width": 8, "heads": 2, "inner": 16, "context": 16},
        "pretrain": {"steps": 2, "batch": 4, "length": 16, "snapshots": 1, "valid_batches": 1},
        "prompting": {"stride": 0.5},
        "tasks": ["wikitext-2", "ptb"],
        "rows": {"ours": {"run": "ours"}, "other": {"run": "other"}},
    }
    return {"profile": "smoke", "format": 2, "studies": {"mine": study}, "runs": {"ours": {"study": "mine"}}}


def test_a_run_with_its_own_corpus_is_in_that_domain(params, tmp_path):
    params["runs"]["other"] = {"study": "mine", "corpus": {"source": "ptb"}}
    save_params(tmp_path, params)
    assert not_detokenised(make_plans().graph.plans["evaluate@other"]) == {"ptb"}


@pytest.mark.rounds
def test_the_score_is_that_of_the_text_as_it_is_and_the_table_says_so(params, tmp_path):
    params["runs"]["other"] = {"study": "mine", "released": export_random_model(tmp_path)}
    save_params(tmp_path, params | {"profiles": {"smoke": {"seeds": 1}}})
    run_study(tmp_path, "mine")
    cells = pd.read_csv("reports/smoke/mine/results.csv").fillna({"flags": ""}).set_index(["row", "column"])
    marked = {cell for cell, flags in cells["flags"].items() if "in-domain" in flags}
    assert marked == {("ours", "WikiText-2")}
    assert {cell for cell, words in cells.protocol.items() if ", de-tokenised" not in words} == marked
    assert "[i] in-domain, not zero-shot" in (tmp_path / "reports/smoke/mine/README.md").read_text()

    articles = [example.first for example in read_examples(tmp_path / "work/smoke/mine/tasks/wikitext-2/test.parquet")]
    nll = sum(api.load("work/smoke/mine/models/ours/seed-1").score(article).nll for article in articles)
    cell = cells.loc["ours", "WikiText-2"]
    assert cell.value == pytest.approx(math.exp(nll / cell.examples), rel=1e-3)
    released = api.evaluate("gpt2-hf", "wikitext-2", stride=0.5).metrics["WikiText-2"]
    assert cells.value["other", "WikiText-2"] == pytest.approx(released, rel=1e-3)
