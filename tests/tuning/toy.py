"""A search that trains nothing. As a command it is one worker: python -m tests.tuning.toy STORAGE TRIALS WORKERS"""

import os
import sys
import time
from pathlib import Path

from optuna.trial import TrialState

from pipeline.common.files import write_json
from pipeline.config.folders import plan_folder
from pipeline.config.plans import Plan
from pipeline.config.settings import Range
from pipeline.jobs.pool import MissingJob, StoreOnly
from pipeline.tracking.client import owner
from pipeline.tuning.search import Search
from pipeline.tuning.storage import OWNER

SPACE = {"x": Range(low=1e-3, high=10.0, log=True), "n": Range(low=1, high=4), "kind": ["a", "b"]}
PLAN = Plan(profile="smoke", study="toys")


def final_loss(changes):
    penalty = 1 if changes["kind"] == "b" else 0
    return (changes["x"] - 1) ** 2 + changes["n"] + penalty


def loss(number, changes, report):
    for step in (1, 2, 3):
        report(step, final_loss(changes) + 1 / step)
    return final_loss(changes)


def run_search(trial_function, trials, identity="one", storage="", stored_loss=None, **changes):
    """Run a search, and return its record.

    `trial_function` takes the trial's number, its settings and `report`. `stored_loss` stands for the job store: it
    takes a trial's settings. Without it the store is empty.
    """

    def objective(settings, runner, report):
        if not isinstance(runner, StoreOnly):
            return trial_function(current_trial_number(search.study), settings, report)
        if stored_loss:
            return stored_loss(settings)
        raise MissingJob

    write_json(plan_folder(PLAN.profile) / "compute.json", {"storage": storage})
    options = {"space": SPACE, "trials": trials} | changes
    search = Search(title="toy", identity=identity, objective=objective, metric="loss", maximise=False, **options)
    return search.run(PLAN, runner=None)


def current_trial_number(study):
    running = study.get_trials(states=[TrialState.RUNNING])
    (number,) = (trial.number for trial in running if trial.user_attrs.get(OWNER, [""])[0] == owner(os.getpid()))
    return number


def wait_for_other_workers(number, changes, report):
    """Each worker holds its first trial until all have one."""
    with Path(f"worked-{os.getpid()}").open("a") as file:
        print(number, file=file)
    while len(list(Path().glob("worked-*"))) < int(sys.argv[3]):
        time.sleep(0.2)
    return final_loss(changes)


if __name__ == "__main__":
    print(run_search(wait_for_other_workers, int(sys.argv[2]), storage=sys.argv[1]).model_dump_json())
