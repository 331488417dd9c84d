"""What an evaluation plan asks for, piece by piece."""

from typing import Literal

from pipeline.config.check_runs import check_fits
from pipeline.config.plans import EvaluatePlan, Part
from pipeline.config.settings import Finetune, Model


def parts_of(plan: EvaluatePlan) -> list[Part]:
    """What is evaluated for each seed."""
    points: list[Literal["none"] | int] = ["none", *range(plan.model.layers + 1)]
    parts = []
    for name, row in plan.rows.items():
        parts += [Part(kind="rows", row=name, task=task) for task in row.tasks]
        parts += [Part(kind="layers", row=name, task=t, transfer=n) for t in row.layer_tasks for n in points]
        parts += [Part(kind="perplexity", row=name)] * bool(row.lengths)
        parts += [Part(kind="context", row=name)] * bool(row.contexts)
        parts += [Part(kind="speed", row=name)] * bool(row.speed)
        parts += [Part(kind="attention", row=name, task="cloze")] * row.attention
    return parts + [Part(kind="zero-shot", task=task) for task in plan.zero_shot.tasks]


def finetune_of(plan: EvaluatePlan, part: Part) -> Finetune:
    """A part's settings, spelt so that equal work looks equal."""
    row = plan.rows[part.row]
    settings = row.finetune.model_copy(update=row.chosen.get(part.task, {}))
    transfer = settings.transfer if part.transfer is None else part.transfer
    return settings.model_copy(update={"transfer": "all" if transfer == plan.model.layers else transfer})


def with_released(plan: EvaluatePlan, model: Model, length: int) -> EvaluatePlan:
    """The plan of a released model, whose shape and length are known only once it has been read."""
    rows = {}
    for name, row in plan.rows.items():
        key = f"The row {name}, of {plan.released}:"
        if any(not plan.tasks[task].prompted for task in row.tasks):
            check_fits(row.finetune, length, model, key)
        rows[name] = row.model_copy(update={"lengths": [length] * bool(row.lengths)})
    return plan.model_copy(update={"model": model, "trained_length": length, "rows": rows})
