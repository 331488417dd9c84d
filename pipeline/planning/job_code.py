"""The code hash in each kind of job's key. It covers only the family, parts and objective that the run uses."""

from pipeline.common.hashing import digest
from pipeline.config import registry
from pipeline.config.parts import Part, parts_of
from pipeline.config.settings import ModelConfig
from pipeline.evaluation.base import Evaluator
from pipeline.planning.code_hash import code_hash
from pipeline.training.jobs_of_plan import PRETRAIN_JOB, RELEASED_JOB


def model_targets(model: ModelConfig) -> list[str]:
    return [part.target for part in parts_of(model)]


def pretraining_targets(objective: str, optimizer: str) -> list[str]:
    return [registry.target_of("OBJECTIVES", objective), Part("optimizer", optimizer).target]


def _job_code(model: ModelConfig, *targets: str) -> str:
    family = registry.family(model.family)
    return digest(code_hash(*targets, *model_targets(model)), family.causal, family.memory, family.positions)


def pretraining_code(model: ModelConfig, objective: str, optimizer: str = "adamw") -> str:
    return _job_code(model, PRETRAIN_JOB, *pretraining_targets(objective, optimizer))


def released_code(family: str) -> str:
    return _job_code(ModelConfig(family=family), RELEASED_JOB)


def evaluation_code(evaluator: Evaluator, model: ModelConfig, objective: str) -> str:
    return _job_code(model, evaluator.job, *evaluator.other_code(objective))
