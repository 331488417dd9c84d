"""Keep the outcome of a run's tuning in the job store, so that it is found again without Optuna."""

from pathlib import Path

from pipeline.common.errors import UserError
from pipeline.common.files import write_json
from pipeline.common.hashing import digest, folder_digest
from pipeline.config.folders import store_folder
from pipeline.config.plans import EvaluatePlan, PretrainPlan
from pipeline.config.tuning_results import Searches
from pipeline.jobs.pool import JobRunner
from pipeline.planning.tuning import trial_pretraining


def _stored_at(plan: PretrainPlan | EvaluatePlan, *more: object) -> Path:
    inputs = [folder_digest(folder, subfolders=False) for folder in plan.folders.training_data(plan.own_data).values()]
    if isinstance(plan, EvaluatePlan):
        inputs.append(folder_digest(plan.folders.work / "tasks"))
    key = digest(plan.model_dump(exclude={"seeds", "smaller", "is_smaller"}), inputs, more)
    return store_folder() / "tuning" / f"{key}.json"


def _not_tuned_yet(stage: str) -> UserError:
    return UserError(f"The tuning of {stage} is not done. `lm-ablate join {stage}` does it.")


def pretraining_tuning(plan: PretrainPlan, runner: JobRunner | None) -> Searches:
    """Return the tuning of a run's pretraining. If it is not stored, `runner` does the trials."""
    if not plan.tuning:
        return Searches()
    path = _stored_at(plan)
    if not path.exists():
        if not runner:
            raise _not_tuned_yet(f"pretrain@{plan.run}")
        from pipeline.tuning.pretraining import tune_pretraining  # here, because it imports Optuna

        write_json(path, tune_pretraining(trial_pretraining(plan), plan.tuning, runner).model_dump())
    return Searches.read(path)


def finetuning_tuning(plan: EvaluatePlan, of_pretraining: Searches, runner: JobRunner | None) -> Searches:
    """Return the tuning of the fine-tuning of a run's rows. If it is not stored, `runner` does the trials."""
    if not plan.tuning:
        return Searches()
    path = _stored_at(plan, of_pretraining.chosen)
    if not path.exists():
        if not runner:
            raise _not_tuned_yet(f"evaluate@{plan.run}")
        from pipeline.tuning.finetuning import tune_finetuning  # here, because it imports Optuna

        pretraining = plan.tuning.pretraining.with_settings(of_pretraining.chosen)
        write_json(path, tune_finetuning(plan, plan.tuning, pretraining, runner).model_dump())
    return Searches.read(path)


def is_tuned(pretraining: PretrainPlan, evaluation: EvaluatePlan) -> bool:
    """Return whether the store holds all the tuning that a run asks for."""
    if pretraining.tuning and not _stored_at(pretraining).exists():
        return False
    return not evaluation.tuning or _stored_at(evaluation, pretraining_tuning(pretraining, None).chosen).exists()
