"""An Optuna study that any number of workers may share, and that may be killed at any time.

A trial's number fixes its point of a grid, or seeds its draw. A trial whose worker has gone is taken up as it stands.
So no trial is lost or repeated, and with one worker a resumed search gives the trials of an unbroken one.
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
from pipeline.config.folders import NODE_NUMBER_VARIABLE
from pipeline.config.plans import Changes, Plan, Space, read_compute
from pipeline.config.search_spaces import describe
from pipeline.config.settings import Range
from pipeline.config.tuning_results import SearchRecord, TrialRecord
from pipeline.jobs.pool import JobRunner, MissingJob, StoreOnly
from pipeline.tracking.client import owner
from pipeline.tracking.trials import TrialLog
from pipeline.tuning.storage import OWNER, abandoned, open_storage, send_heartbeat, sending_heartbeats

DIVERGED = "Its loss or its value was not finite."
LEAST_FOR_IMPORTANCE = 10  # complete trials. On fewer, PED-ANOVA has ranked a setting with no effect first
ALIASES = "also stands for"  # an attribute of an Optuna study: the keys of later searches that would repeat it

ReportValue = Callable[[int, float], None]  # takes a step from 1 and the value there, and raises if the trial is pruned
Objective = Callable[[Changes, JobRunner, ReportValue], float]


class Impossible(UserError):
    """Settings that were drawn together cannot work together."""


def _distribution(values: Range | list[Any]) -> BaseDistribution:
    if not isinstance(values, Range):
        return CategoricalDistribution(values)
    if isinstance(values.low, int) and isinstance(values.high, int):
        return IntDistribution(values.low, values.high, values.log)
    return FloatDistribution(values.low, values.high, values.log)


def _suggest(trial: optuna.Trial, name: str, distribution: BaseDistribution) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return trial.suggest_categorical(name, distribution.choices)
    if isinstance(distribution, IntDistribution):
        return trial.suggest_int(name, distribution.low, distribution.high, log=distribution.log)
    assert isinstance(distribution, FloatDistribution)
    return trial.suggest_float(name, distribution.low, distribution.high, log=distribution.log)


def _as_choice(value: Any) -> Any:
    """Optuna cannot store a list as a choice."""
    return str(value) if isinstance(value, list) else value


@dataclass(kw_only=True)
class Search:
    title: str
    identity: Any  # all that the trials' values depend on, so that other settings never resume this search
    objective: Objective
    metric: str
    maximise: bool
    space: Space = field(default_factory=dict)
    trials: int = 0
    points: list[Changes] = field(default_factory=list)  # of a grid, in place of draws; none of them is pruned
    first_prunable_step: int = 1

    @property
    def count(self) -> int:
        return len(self.points) or self.trials

    def run(self, plan: Plan, runner: JobRunner) -> SearchRecord:
        """Work until every trial has ended, whichever worker has it, and return the record of them all."""
        self.storage = open_storage(read_compute(plan.profile).storage)
        random_trials = max(3, self.count // 3)  # these come first, and are never pruned
        self.study = optuna.create_study(
            storage=self.storage,
            study_name=self._name(),
            direction="maximize" if self.maximise else "minimize",
            pruner=optuna.pruners.MedianPruner(n_startup_trials=random_trials, n_warmup_steps=self.first_prunable_step),
            load_if_exists=True,
        )
        if "format" not in check_format(self.study.user_attrs, self.study.study_name):
            self.study.set_user_attr("format", FORMAT)
        log = TrialLog(plan.study)
        while taken := self._take_a_trial():
            number, trial_id = taken
            seed = derive_seed(number) % 2**32
            self.study.sampler = optuna.samplers.TPESampler(n_startup_trials=random_trials, seed=seed)
            with suppress(UpdateFinishedTrialError):  # another worker took it for abandoned, and has ended it
                self._try(number, trial_id, runner)
            log.update(self._record())
        record = self._record().model_copy(update={"importance": self._importance()})
        log.update(record)
        if all(trial.state != "complete" for trial in record.trials):
            raise UserError(f"Every trial of {self.title} failed. The first: {record.trials[0].reason}")
        return record

    def _name(self) -> str:
        """Return the name of the Optuna study. That is an earlier one's, if this search would only repeat it."""
        space = {
            name: values.model_dump() if isinstance(values, Range) else values for name, values in self.space.items()
        }
        key = digest(self.identity, space, self.points, self.count, self.maximise)
        names = [name for name in optuna.get_all_study_names(self.storage) if name.rpartition(" ")[0] == self.title]
        if f"{self.title} {key}" in names:
            return f"{self.title} {key}"
        earlier = [optuna.load_study(study_name=name, storage=self.storage) for name in reversed(names)]
        for study in earlier:
            if key in study.user_attrs.get(ALIASES, []):
                return study.study_name
        for study in earlier:
            if self._would_repeat(study):
                study.set_user_attr(ALIASES, [*study.user_attrs.get(ALIASES, []), key])
                return study.study_name
        return f"{self.title} {key}"

    def _would_repeat(self, study: optuna.Study) -> bool:
        """Return whether a finished study had these trials, and the job store gives each the value that it had.

        That is so after `lm-ablate accept`. A new search would train the pruned trials again, as they left no job.
        """
        trials = study.trials[: self.count]
        has_more = any(trial.params for trial in study.trials[self.count :])
        if len(trials) < self.count or has_more or self.maximise != (study.direction.name == "MAXIMIZE"):
            return False
        if not any(trial.state == TrialState.COMPLETE for trial in trials):
            return False
        return all(self._has_these_settings(trial) and self._replays(trial) for trial in trials)

    def _has_these_settings(self, trial: FrozenTrial) -> bool:
        if self.points:
            return trial.params == {name: _as_choice(value) for name, value in self.points[trial.number].items()}
        return trial.distributions == {name: _distribution(values) for name, values in self.space.items()}

    def _replays(self, trial: FrozenTrial) -> bool:
        if trial.state == TrialState.PRUNED or not trial.state.is_finished():
            return trial.state == TrialState.PRUNED
        try:
            value = self.objective(self._settings_of(trial), StoreOnly(), lambda step, value: None)
        except MissingJob:
            return False
        except (Diverged, Impossible):
            return trial.state == TrialState.FAIL
        return trial.value is not None and math.isclose(value, trial.value, rel_tol=1e-12)

    def _take_a_trial(self) -> tuple[int, int] | None:
        """Return the number and the id of an abandoned trial or a new one, or None once all have ended."""
        study_id = self.storage.get_study_id_from_name(self.study.study_name)
        while True:
            trials = self.study.get_trials(deepcopy=False)
            running = [trial for trial in trials[: self.count] if not trial.state.is_finished()]
            orphans = [trial.number for trial in running if abandoned(trial)]
            if orphans:
                number = orphans[0]
                trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, number)
            elif len(trials) < self.count:
                trial_id = self.storage.create_new_trial(study_id)
                number = self.storage.get_trial_number_from_id(trial_id)
            elif (
                running and os.environ.get(NODE_NUMBER_VARIABLE, "1") == "1"
            ):  # of Slurm's workers, the first waits for the rest
                time.sleep(0.5)
                continue
            else:
                return None
            with suppress(UpdateFinishedTrialError):
                if number >= self.count:  # two workers reached for the last one
                    self.storage.set_trial_state_values(trial_id, TrialState.FAIL)
                    continue
                send_heartbeat(self.storage, trial_id)
                if orphans:  # of two workers that take it up together, the later one keeps it
                    time.sleep(0.5)
                if self.storage.get_trial(trial_id).user_attrs[OWNER][0] == owner(os.getpid()):
                    return number, trial_id

    def _choose_settings(self, trial: optuna.Trial, number: int, trial_id: int) -> Changes:
        if not self.points:
            return {name: _suggest(trial, name, _distribution(values)) for name, values in self.space.items()}
        for name, value in self.points[number].items():
            if name not in trial.params:
                choices = dict.fromkeys(_as_choice(point[name]) for point in self.points if name in point)
                distribution = CategoricalDistribution(list(choices))
                position = distribution.to_internal_repr(_as_choice(value))
                self.storage.set_trial_param(trial_id, name, position, distribution)
        return self.points[number]

    def _settings_of(self, trial: FrozenTrial) -> Changes:
        return self.points[trial.number] if self.points else {name: trial.params[name] for name in self.space}

    def _try(self, number: int, trial_id: int, runner: JobRunner) -> None:
        trial = optuna.Trial(self.study, trial_id)
        reported = set(self.storage.get_trial(trial_id).intermediate_values)

        def report(step: int, value: float) -> None:
            if step not in reported:
                trial.report(value, step)
                reported.add(step)
            if not self.points and trial.should_prune():
                raise optuna.TrialPruned

        changes = self._choose_settings(trial, number, trial_id)
        value, state = None, TrialState.COMPLETE
        try:
            with sending_heartbeats(self.storage, trial_id):
                result = self.objective(changes, runner, report)
            if not math.isfinite(result):
                raise Diverged(f"its {self.metric} is {result}.")
            value = result
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except (Diverged, Impossible) as error:
            state = TrialState.FAIL
            print(error, file=sys.stderr)  # which seed diverges first is a race, so that is not recorded
            trial.set_user_attr("reason", DIVERGED if isinstance(error, Diverged) else str(error))
        self.study.tell(number, value, state, skip_if_finished=True)
        outcome = state.name.lower() if value is None else f"{self.metric} {value:.5g}"
        print(f"{self.title}, trial {number + 1} of {self.count} ({describe(changes)}): {outcome}", file=sys.stderr)

    def _record(self) -> SearchRecord:
        states: dict[TrialState, Any] = {
            TrialState.COMPLETE: "complete",
            TrialState.PRUNED: "pruned",
            TrialState.FAIL: "failed",
        }
        trials = [
            TrialRecord(
                number=trial.number,
                settings=self._settings_of(trial),
                state=states[trial.state],
                value=trial.value if trial.state == TrialState.COMPLETE else None,
                on_the_way=sorted(trial.intermediate_values.items()),
                reason=trial.user_attrs.get("reason", ""),
            )
            for trial in self.study.trials[: self.count]
            if trial.state.is_finished()
        ]
        return SearchRecord(
            title=self.title,
            name=self.study.study_name,
            metric=self.metric,
            maximise=self.maximise,
            space=self.space,
            count=self.count,
            trials=trials,
        )

    def _importance(self) -> dict[str, float]:
        """PED-ANOVA misleads on a grid of any size, so a grid has none."""
        values = {trial.value for trial in self.study.get_trials(states=[TrialState.COMPLETE])}
        if self.points or len(values) < LEAST_FOR_IMPORTANCE:
            return {}
        return {name: float(share) for name, share in optuna.importance.get_param_importances(self.study).items()}
