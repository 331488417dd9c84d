"""A grid of learning rates widens until its best rate is inside it."""

import math
from pathlib import Path

import pytest

from pipeline.common.files import read_json, write_json
from pipeline.config.folders import plan_folder
from pipeline.config.search_spaces import every_point
from pipeline.jobs.pool import MissingJob, StoreOnly
from pipeline.planning.planner import make_plans
from pipeline.tracking.trials import TrialLog
from pipeline.tuning.search import Search
from pipeline.tuning.widening import run_and_widen
from tests.helpers import jobs_done, run_study
from tests.tiny import REPORT, mine, write_workspace
from tests.tuning.toy import PLAN


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TrialLog, "update", lambda *_: None)


def search_with(loss, space, maximise=False):
    def objective(settings, runner, report):
        if isinstance(runner, StoreOnly):
            raise MissingJob
        return -loss(settings["lr"]) if maximise else loss(settings["lr"])

    write_json(plan_folder(PLAN.profile) / "compute.json", {})
    points = every_point(space, 100)
    options = {"space": space, "trials": len(points), "points": points, "maximise": maximise}
    return run_and_widen(Search(title="toy", identity=1, objective=objective, metric="loss", **options), PLAN, None)


@pytest.mark.parametrize(
    ("rates", "best", "tried"),
    [
        ([1, 2, 4], 2, [1, 2, 4]),
        ([1, 2, 4], 4, [1, 2, 4, 8]),
        ([4, 1, 2], 8, [1, 2, 4, 8, 16]),
        ([3, 9, 10], 1, [1 / 3, 1, 3, 9, 10]),
        ([1, 2, 4], 1024, [1, 2, 4, 8, 16, 32]),
        ([1, 2], 8, [1, 2]),
    ],
    ids=["inside", "on-the-edge", "beyond-it", "below-it", "too-far", "two-choices"],
)
@pytest.mark.parametrize("maximise", [False, True])
def test_the_grid_grows_towards_the_best_rate_and_one_step_past_it(rates, best, tried, maximise):
    record = search_with(lambda rate: abs(math.log(rate / best)), {"lr": rates, "warmup": [0.1, 0.2]}, maximise)
    assert sorted(record.space["lr"]) == pytest.approx(tried, rel=1e-5)
    assert len(record.trials) == 2 * len(tried)
    assert record.best.settings["lr"] == min(best, max(tried))


def test_an_edge_that_only_ties_does_not_widen_the_grid():
    assert search_with(lambda rate: 1.0, {"lr": [1, 2, 4]}).space["lr"] == [1, 2, 4]


def test_a_study_trains_each_rate_once_and_then_uses_the_best(capsys):
    tuning = {"pretrain": {"trials": 3, "space": {"lr": [1e-6, 1e-5, 1e-4]}}}
    write_workspace(Path(), mine(tuning=tuning) | {"seeds": 1})
    run_study(Path(), "mine")
    (search,) = read_json(Path("work/smoke/mine/results/tiny/tuning-pretrain.json"))["searches"]
    assert search["space"]["lr"] == [1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1]
    assert len([job for job in jobs_done(capsys.readouterr().err) if "2001" in job]) == 6
    best = min(search["trials"], key=lambda trial: trial["value"])["settings"]["lr"]
    assert best > 1e-4
    assert f"The peak learning rate was {best:g}," in (REPORT / "methods.md").read_text()


def test_relative_rates_are_multiples_of_each_runs_own():
    tuning = {"pretrain": {"trials": 3, "space": {"lr": [0.5, 1, 2]}}, "relative_lr": True}
    slow = {"runs": {"slow": {"study": "mine", "model": {"inner": 8}, "pretrain": {"lr": 0.001}}}}
    write_workspace(Path(), mine(tuning=tuning, rows={"slow": {"run": "slow"}}) | slow)
    plans = make_plans().graph.plans
    assert plans["pretrain@tiny"].tuning.space == {"lr": [0.015, 0.03, 0.06]}
    assert plans["pretrain@slow"].tuning.space == {"lr": [0.0005, 0.001, 0.002]}
