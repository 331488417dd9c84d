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
from pipeline.reporting.tuning import on_edge
from pipeline.tracking.trials import TrialLog
from pipeline.tuning.search import DIVERGED
from pipeline.tuning.storage import OWNER, abandoned, open_storage
from tests.helpers import ROOT, environment, free_port
from tests.tuning.toy import loss, toy

GRID = [{"x": x, "n": n, "kind": "a"} for x in (0.5, 2.0) for n in (1, 2, 3)]


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(TrialLog, "update", lambda *_: None)  # workers of their own still log


def stopping(at, calls):
    def objective(number, changes, report):
        if number == at:
            with suppress(optuna.TrialPruned):  # so it may be stopped between that verdict and its end
                report(1, loss(number, changes, lambda *_: None) + 1)
            raise KeyboardInterrupt
        calls.append(number)
        return loss(number, changes, report)

    return objective


@pytest.mark.parametrize(
    ("trials", "stop", "changes"), [(6, 3, {}), (15, 8, {}), (0, 3, {"space": {}, "points": GRID})]
)
def test_a_resumed_search_has_the_trials_of_an_unbroken_one(trials, stop, changes):
    unbroken, calls = toy(trials, **changes).run(loss, "unbroken.log", ""), []
    with pytest.raises(KeyboardInterrupt):
        toy(trials, **changes).run(stopping(stop, calls), "", "")
    for _ in range(2):  # and a search that has ended does nothing
        assert toy(trials, **changes).run(stopping(None, calls), "", "") == unbroken
    assert calls == list(range(trials or 6)) == list(range(len({str(t["settings"]) for t in unbroken["trials"]})))
    (name,) = optuna.get_all_study_names(storage := open_storage(""))
    assert [t.params for t in optuna.load_study(study_name=name, storage=storage).trials] == [
        t["settings"] for t in unbroken["trials"]
    ]


def test_poor_trials_are_pruned_and_importance_needs_enough_trials():
    record = toy(30).run(loss, "", "")
    states = [trial["state"] for trial in record["trials"]]
    assert "pruned" not in states[:10] and "pruned" in states and sum(record["importance"].values()) == pytest.approx(1)
    assert not toy(8).run(loss, "", "")["importance"]
    assert min(trial["value"] for trial in record["trials"] if trial["value"]) < 2  # of at least 1


def test_other_settings_never_resume_a_search():
    calls = []
    for search in (toy(2), toy(2), toy(2, "two"), toy(3), toy(2, space=toy(2).space | {"kind": ["b", "c"]})):
        search.run(stopping(None, calls), "", "")
    assert len(calls) == 2 + 2 + 3 + 2


def test_a_diverged_trial_fails_alone_and_any_other_fault_loses_no_trial():
    def objective(fault, numbers):
        def run(number, changes, report):
            if number in numbers:
                raise fault
            return 1.0 + number

        return run

    with pytest.raises(UserError, match="disk"):
        toy(4).run(objective(UserError("the disk is full"), [0]), "", "")
    trials = toy(4).run(objective(Diverged("nan"), [1]), "", "")["trials"]
    assert [(t["value"], t["reason"]) for t in trials] == [(1, ""), (None, DIVERGED), (3, ""), (4, "")]
    for value in (math.nan, math.inf):
        trials = toy(2, str(value)).run(lambda number, *_, value=value: value if number else 1.0, "", "")["trials"]
        assert [trial["state"] for trial in trials] == ["complete", "failed"]
    with pytest.raises(UserError, match=r"Every trial of toy failed\. The first: Its loss"):
        toy(2).run(objective(Diverged("nan"), [0, 1]), "", "")


def test_another_machines_trial_is_left_to_it_until_it_falls_silent():
    trial = optuna.create_trial(state=optuna.trial.TrialState.RUNNING)
    for seconds, expected in ((60, False), (600, True)):
        trial.user_attrs[OWNER] = ["elsewhere 1 1", time.time() - seconds]
        assert abandoned(trial) == expected


@pytest.mark.parametrize(
    ("value", "space", "expected"),
    [
        (2e-4, {"low": 1e-4, "high": 1.0, "log": True}, True),
        (0.01, {"low": 1e-4, "high": 1.0, "log": True}, False),
        (0.95, {"low": 0, "high": 1.0, "log": False}, True),
        (64, [16, 32, 64], True),
        (32, [16, 32, 64], False),
    ],
)
def test_an_edge_is_judged_on_the_ranges_own_scale(value, space, expected):
    assert on_edge(value, space) == expected


def test_the_dashboard_opens_the_journal():
    record, request = toy(4).run(loss, "", ""), {"PATH_INFO": "/api/studies/0"}
    setup_testing_defaults(request)
    served = json.loads(b"".join(optuna_dashboard.wsgi(str(Path("optuna.log")))(request, lambda *_: None)))
    assert served["name"] == record["name"] and len(served["trials"]) == 4


def share(storage, trials, count):
    """Every worker sees every trial, and each trial is worked on once."""
    arguments = [sys.executable, "-m", "tests.tuning.toy", storage, str(trials), str(count)]
    options = {"env": environment(PYTHONPATH=str(ROOT)), "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    workers = [subprocess.Popen(arguments, text=True, **options) for _ in range(count)]
    try:
        outputs = [worker.communicate(timeout=240) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert not any(worker.returncode for worker in workers) and "warning" not in str(outputs), outputs
    assert len({str(json.loads(output)["trials"]) for output, _ in outputs}) == 1
    assert sorted(int(n) for path in Path().glob("worked-*") for n in path.read_text().split()) == list(range(trials))


@pytest.mark.rounds
def test_eight_workers_on_a_fresh_journal_and_no_database_leave_eight_finished_runs():
    share("", 8, 8)
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("toys").experiment_id])
    (parent,) = (run.info.run_id for run in runs if "trial" not in run.data.tags)
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent) == 8 == len(runs) - 1
    assert {run.info.status for run in runs} == {"FINISHED"}


@pytest.fixture
def postgres():
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), *filter(None, [shutil.which("initdb")])]
    if not found:
        pytest.skip("PostgreSQL's server is not installed")
    programs, user = Path(found[0]).parent, "nobody" if os.getuid() == 0 else None  # it refuses to run as root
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
    share(postgres, 10, 2)
    assert len(optuna.get_all_study_names(postgres)) == 1 and not Path("optuna.log").exists()
    with pytest.raises(UserError, match="database cannot be opened") as error:
        open_storage(postgres.replace("test@", "nobody:secret@"))
    assert "secret" not in str(error.value)
