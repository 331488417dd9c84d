"""An Optuna study that any number of workers may share, and that may be killed at any time.

A trial's number fixes its point of a grid, or seeds its draw. One whose worker has gone is taken up as it stands, so
no trial is lost or repeated, and with one worker a resumed search is an unbroken one.
"""

import math
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import FrozenTrial, TrialState

from pipeline.common.errors import Diverged, UserError
from pipeline.common.files import FORMAT, check_format
from pipeline.common.hashing import derive_seed, digest
from pipeline.config.folders import ON_A_NODE
from pipeline.config.plans import Changes, Space
from pipeline.config.settings import Range
from pipeline.config.sweeps import describe
from pipeline.tracking.client import owner
from pipeline.tracking.trials import TrialLog
from pipeline.tuning.storage import OWNER, abandoned, open_storage, sign, signing

DIVERGED = "Its loss or its value was not finite."
IMPORTANCE_TRIALS = 10
Report = Callable[[int, float], None]  # a value on the way, at a step from 1; it raises if the trial is pruned
Objective = Callable[[int, Changes, Report], float]  # of the trial's number and settings


class Impossible(UserError):
    """Settings that were drawn together and cannot work together."""


def _distribution(each: Range | list[Any]) -> BaseDistribution:
    if not isinstance(each, Range):
        return CategoricalDistribution(each)
    if isinstance(each.low, int) and isinstance(each.high, int):
        return IntDistribution(each.low, each.high, each.log)
    return FloatDistribution(each.low, each.high, each.log)


def _suggest(trial: optuna.Trial, name: str, kind: BaseDistribution) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    if isinstance(kind, IntDistribution):
        return trial.suggest_int(name, kind.low, kind.high, log=kind.log)
    assert isinstance(kind, FloatDistribution)
    return trial.suggest_float(name, kind.low, kind.high, log=kind.log)


@dataclass
class Search:
    title: str
    identity: Any  # all that the trials' values depend on, so that other settings never resume this search
    metric: str
    maximise: bool
    space: Space = field(default_factory=dict)
    trials: int = 0
    points: list[Changes] = field(default_factory=list)  # of a grid, in place of draws; none is pruned
    patience: int = 1  # the first step at which a trial may be pruned

    def run(self, objective: Objective, storage: str, experiment: str) -> dict[str, Any]:
        """Work until every trial has ended, whoever's it is. Returns the record of them all."""
        self.storage, self.count = open_storage(storage), len(self.points) or self.trials
        space = {name: each.model_dump() if isinstance(each, Range) else each for name, each in self.space.items()}
        key = digest(self.identity, space, self.points, self.count, self.maximise)
        self.about = {"format": FORMAT, "title": self.title, "name": f"{self.title} {key}", "metric": self.metric}
        self.about |= {"maximise": self.maximise, "space": space}
        startup = max(3, self.count // 3)  # drawn at random, and never pruned
        self.study = optuna.create_study(
            storage=self.storage,
            study_name=str(self.about["name"]),
            direction="maximize" if self.maximise else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=startup, n_warmup_steps=self.patience),
            load_if_exists=True,
        )
        if "format" not in check_format(self.study.user_attrs, self.study.study_name):
            self.study.set_user_attr("format", FORMAT)
        log = TrialLog(experiment)
        while taken := self._take():
            number, trial_id = taken
            self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=startup, seed=derive_seed(number) % 2**32)
            with suppress(UpdateFinishedTrialError):  # another worker took it for abandoned, and has ended it
                self._try(number, trial_id, objective)
            log.update(self._record())
        record: dict[str, Any] = self._record() | {"importance": self._importance()}
        log.update(record)
        if sum(trial["state"] != "complete" for trial in record["trials"]) == self.count:
            raise UserError(f"Every trial of {self.title} failed. The first: {record['trials'][0]['reason']}")
        return record

    def _take(self) -> tuple[int, int] | None:
        study_id = self.storage.get_study_id_from_name(self.study.study_name)
        while True:
            trials = self.study.get_trials(deepcopy=False)
            running = [trial for trial in trials[: self.count] if not trial.state.is_finished()]
            if left := [trial.number for trial in running if abandoned(trial)]:
                number = left[0]
                trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, number)
            elif len(trials) < self.count:
                trial_id = self.storage.create_new_trial(study_id)
                number = self.storage.get_trial_number_from_id(trial_id)
            elif running and os.environ.get(ON_A_NODE, "1") == "1":  # of Slurm's workers, one waits for the rest
                time.sleep(0.5)
                continue
            else:
                return None
            with suppress(UpdateFinishedTrialError):
                if number >= self.count:  # two workers reached for the last one
                    self.storage.set_trial_state_values(trial_id, TrialState.FAIL)
                    continue
                sign(self.storage, trial_id)
                time.sleep(0.5 * bool(left))  # of two that take it up together, the later one keeps it
                if self.storage.get_trial(trial_id).user_attrs[OWNER][0] == owner(os.getpid()):
                    return number, trial_id

    def _settings(self, trial: optuna.Trial, number: int, trial_id: int) -> Changes:
        if not self.points:
            return {name: _suggest(trial, name, _distribution(each)) for name, each in self.space.items()}
        for name, value in self.points[number].items():
            if name not in trial.params:
                choices = dict.fromkeys(_plain(point[name]) for point in self.points if name in point)
                kind = CategoricalDistribution(list(choices))
                self.storage.set_trial_param(trial_id, name, kind.to_internal_repr(_plain(value)), kind)
        return self.points[number]

    def _try(self, number: int, trial_id: int, objective: Objective) -> None:
        trial = optuna.Trial(self.study, trial_id)
        reported = set(self.storage.get_trial(trial_id).intermediate_values)

        def report(step: int, value: float) -> None:
            if step not in reported:
                trial.report(value, step)
                reported.add(step)
            if not self.points and trial.should_prune():
                raise optuna.TrialPruned

        changes, value, state = self._settings(trial, number, trial_id), None, TrialState.COMPLETE
        try:
            with signing(self.storage, trial_id):
                found = objective(number, changes, report)
            if not math.isfinite(found):
                raise Diverged(f"its {self.metric} is {found}.")
            value = found
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except (Diverged, Impossible) as error:
            state = TrialState.FAIL
            print(error, file=sys.stderr)  # which seed diverges first is a race, so that is not recorded
            trial.set_user_attr("reason", DIVERGED if isinstance(error, Diverged) else str(error))
        self.study.tell(number, value, state, skip_if_finished=True)
        outcome = state.name.lower() if value is None else f"{self.metric} {value:.5g}"
        print(f"{self.title}, trial {number + 1} of {self.count} ({describe(changes)}): {outcome}", file=sys.stderr)

    def _record(self) -> dict[str, Any]:
        """It holds no times and no workers, so that equal searches have equal records."""

        def line(trial: FrozenTrial) -> dict[str, Any]:
            return {
                "number": trial.number,
                "settings": self.points[trial.number] if self.points else {n: trial.params[n] for n in self.space},
                "state": "failed" if trial.state == TrialState.FAIL else trial.state.name.lower(),
                "value": trial.value if trial.state == TrialState.COMPLETE else None,
                "on_the_way": sorted(map(list, trial.intermediate_values.items())),
                "reason": trial.user_attrs.get("reason", ""),
            }

        ended = (trial for trial in self.study.trials[: self.count] if trial.state.is_finished())
        return self.about | {"count": self.count, "trials": list(map(line, ended))}

    def _importance(self) -> dict[str, float]:
        """On fewer trials PED-ANOVA ranked a setting with no effect first; on a grid it does so at any size."""
        values = [trial.value for trial in self.study.get_trials(states=[TrialState.COMPLETE])]
        if self.points or len(set(values)) < IMPORTANCE_TRIALS:
            return {}
        return {name: float(share) for name, share in optuna.importance.get_param_importances(self.study).items()}


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, list) else value
