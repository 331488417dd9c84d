"""The parameters of an MLflow run: the settings that it uses, with the values that it really has."""

from typing import Any

from pipeline.config.plans import EvaluatePlan
from pipeline.config.settings import ModelConfig, PretrainConfig
from pipeline.config.used_settings import data_settings, model_settings, pretraining_settings
from pipeline.evaluation.base import evaluator, units_of


def pretraining_params(plan: EvaluatePlan, identity: dict[str, Any], pretrained: bool) -> dict[str, Any]:
    """Return the parameters of a pretraining job. A row that is not `pretrained` has none of `pretrain`.

    They come from the job's identity, because a seed that is still training or has diverged has no other record.
    """
    if "released" in identity:
        return {"released": identity["released"], "model.family": identity["family"]}
    model = ModelConfig(**identity["model"])
    params = model_settings(model)
    if plan.corpus and plan.tokenizer:
        params |= data_settings(plan.corpus, plan.tokenizer)
    if pretrained:
        params |= pretraining_settings(PretrainConfig(**identity["pretrain"]), model)
    return params


def evaluation_params(plan: EvaluatePlan, row: str) -> dict[str, Any]:
    params: dict[str, Any] = {}
    for unit in units_of(plan):
        if unit.row == row:
            params |= evaluator(unit.evaluator).logged_settings(plan, unit)
    return params
