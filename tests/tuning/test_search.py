"""The search itself: resuming, sharing and failing."""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from wsgiref.util import setup_testing_defaults

import optuna
import optuna_dashboard
import pytest
from mlflow import MlflowClient

from pipeline.common.errors import Diverged, UserError
from pipeline.config.settings import Range
from pipeline.reporting.tuning import on_edge
from pipeline.tracking.trials import TrialLog
from pipeline.tuning.search import DIVERGED
from pipeline.tuning.storage import OWNER, abandoned, open_storage
from tests.helpers import ROOT, environment, free_port
from tests.tuning.toy import SPACE, final_loss, loss, run_search

GRID = [{"x": x, "n": n, "kind": "a"} for x in (0.5, 2.0) for n in (1, 2, 3)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TrialLog, "update", lambda *_: None)  # workers in other processes still log


def recording(numbers, interrupt_at=None):
    """Return a trial function that appends each trial's number to `numbers`, and is interrupted in one trial."""

    def trial_function(number, changes, report):
        if number == interrupt_at:
            with suppress(optuna.TrialPruned):  # so it may be stopped between that verdict and its end
                report(1, final_loss(changes) + 1)
            raise KeyboardInterrupt
        numbers.append(number)
        return loss(number, changes, report)

    return trial_function


@pytest.mark.parametrize(
    ("trials", "interrupt_at", "changes"), [(6, 3, {}), (15, 8, {}), (0, 3, {"space": {}, "points": GRID})]
)
def test_a_resumed_search_has_the_trials_of_an_unbroken_one(trials, interrupt_at, changes):
    unbroken = run_search(loss, trials, storage="unbroken.log", **changes)
    numbers = []
    with pytest.raises(KeyboardInterrupt):
        run_search(recording(numbers, interrupt_at), trials, **changes)
    for _ in range(2):  # and a search that has ended does nothing
        assert run_search(recording(numbers), trials, **changes) == unbroken
    assert numbers == list(range(trials or len(GRID)))
    assert len({str(trial.settings) for trial in unbroken.trials}) == len(numbers)

    storage = open_storage("")
    (name,) = optuna.get_all_study_names(storage)
    stored_trials = optuna.load_study(study_name=name, storage=storage).trials
    assert [trial.params for trial in stored_trials] == [trial.settings for trial in unbroken.trials]


def test_poor_trials_are_pruned_and_importance_needs_enough_trials():
    record = run_search(loss, 30)
    states = [trial.state for trial in record.trials]
    assert "pruned" not in states[:10]
    assert "pruned" in states
    assert record.best.value < 2  # the least possible loss is 1
    assert sum(record.importance.values()) == pytest.approx(1)
    assert not run_search(loss, 8).importance


def test_other_settings_never_resume_a_search():
    numbers = []
    run_search(recording(numbers), 2)
    run_search(recording(numbers), 2)
    assert len(numbers) == 2
    run_search(recording(numbers), 2, identity="two")
    run_search(recording(numbers), 3)
    run_search(recording(numbers), 2, space=SPACE | {"kind": ["b", "c"]})
    assert len(numbers) == 2 + 2 + 3 + 2


def test_a_search_is_kept_across_a_change_of_code_only_if_the_stored_jobs_give_its_values():
    first = run_search(loss, 12)
    numbers = []
    assert run_search(recording(numbers), 12, identity="accepted", stored_loss=final_loss) == first
    assert numbers == []
    run_search(recording(numbers), 12, identity="changed", stored_loss=lambda changes: final_loss(changes) + 1e-6)
    assert numbers == list(range(12))


def failing(error, numbers):
    """Return a trial function that raises `error` in these trials."""

    def trial_function(number, changes, report):
        if number in numbers:
            raise error
        return 1.0 + number

    return trial_function


def test_a_diverged_trial_fails_alone_and_any_other_fault_loses_no_trial():
    with pytest.raises(UserError, match="disk"):
        run_search(failing(UserError("the disk is full"), [0]), 4)
    trials = run_search(failing(Diverged("nan"), [1]), 4).trials
    assert [(trial.value, trial.reason) for trial in trials] == [(1, ""), (None, DIVERGED), (3, ""), (4, "")]
    with pytest.raises(UserError, match=r"Every trial of toy failed\. The first: Its loss"):
        run_search(failing(Diverged("nan"), [0, 1]), 2)


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_trial_whose_value_is_not_finite_fails(value):
    trials = run_search(lambda number, *_: value if number else 1.0, 2).trials
    assert [trial.state for trial in trials] == ["complete", "failed"]


def test_another_machines_trial_is_left_to_it_until_it_falls_silent():
    trial = optuna.create_trial(state=optuna.trial.TrialState.RUNNING)
    for seconds, expected in ((60, False), (600, True)):
        trial.user_attrs[OWNER] = ["elsewhere 1 1", time.time() - seconds]
        assert abandoned(trial) == expected


@pytest.mark.parametrize(
    ("value", "space", "expected"),
    [
        (2e-4, Range(low=1e-4, high=1.0, log=True), True),
        (0.01, Range(low=1e-4, high=1.0, log=True), False),
        (0.95, Range(low=0, high=1.0), True),
        (64, [16, 32, 64], True),
        (32, [16, 32, 64], False),
    ],
)
def test_the_edge_of_a_logarithmic_range_is_judged_on_its_logarithm(value, space, expected):
    assert on_edge(value, space) == expected


def test_the_dashboard_opens_the_journal():
    record = run_search(loss, 4)
    request = {"PATH_INFO": "/api/studies/0"}
    setup_testing_defaults(request)
    served = json.loads(b"".join(optuna_dashboard.wsgi(str(Path("optuna.log")))(request, lambda *_: None)))
    assert served["name"] == record.name
    assert len(served["trials"]) == 4


def run_workers(storage, trials, count):
    """Run one search in `count` processes. All must see every trial, and no trial may be worked on twice."""
    arguments = [sys.executable, "-m", "tests.tuning.toy", storage, str(trials), str(count)]
    options = {"env": environment(PYTHONPATH=str(ROOT)), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    workers = [subprocess.Popen(arguments, text=True, **options) for _ in range(count)]
    try:
        outputs = [worker.communicate(timeout=240) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert not any(worker.returncode for worker in workers), outputs
    assert "warning" not in str(outputs), outputs
    assert len({str(json.loads(output)["trials"]) for output, _ in outputs}) == 1
    assert sorted(int(n) for path in Path().glob("worked-*") for n in path.read_text().split()) == list(range(trials))


@pytest.mark.rounds
def test_eight_workers_on_a_fresh_journal_and_no_database_leave_eight_finished_runs():
    run_workers("", 8, 8)
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("toys").experiment_id])
    (parent,) = (run.info.run_id for run in runs if "trial" not in run.data.tags)
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent) == 8 == len(runs) - 1
    assert {run.info.status for run in runs} == {"FINISHED"}


@pytest.fixture
def postgres():
    installed = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not installed:
        pytest.skip("PostgreSQL's server is not installed")
    programs = Path(installed[0]).parent
    user = "nobody" if os.getuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        port = free_port()
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            subprocess.run([programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True)

        run("initdb", "--username=test", "--auth=trust", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield f"postgresql+psycopg://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.mark.rounds
def test_two_workers_share_one_study_on_postgresql(postgres):
    run_workers(postgres, 10, 2)
    assert len(optuna.get_all_study_names(postgres)) == 1 and not Path("optuna.log").exists()
    with pytest.raises(UserError, match="database cannot be opened") as error:
        open_storage(postgres.replace("test@", "nobody:secret@"))
    assert "secret" not in str(error.value)
