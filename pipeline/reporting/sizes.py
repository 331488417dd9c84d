"""How large each row is, and whether rows differ by enough to be told."""

from typing import NamedTuple

from pipeline.config import registry
from pipeline.config.pretrained import Pretrained
from pipeline.config.window import targets_per_half
from pipeline.evaluation.results import Results
from pipeline.planning.flops import training_flops
from pipeline.reporting.names import row_name

NOTABLE = 0.03  # rows that differ by more than this share are not of equal size


class Size(NamedTuple):
    parameters: int
    tokens: int  # of one seed's pretraining. This and the FLOPs are 0 for a released model
    flops: int


def size_of(results: Results, run: str) -> Size:
    record = results.pretraining(run)[0]
    flops = training_flops(record.model, record.pretrain, record.parameters) if record.pretrain else 0
    return Size(record.parameters, record.tokens, flops)


def differ(values: list[int]) -> bool:
    known = [value for value in values if value]
    return bool(known) and max(known) > (1 + NOTABLE) * min(known)


def against(value: int, reference: int) -> str:
    """Return " (+12%)" if the two differ notably, and otherwise ""."""
    if not (value and reference and differ([value, reference])):
        return ""
    return f" ({value / reference - 1:+.0%})" if value < 2 * reference else f" ({value / reference:.1f}x)"


def is_matched(results: Results, run: str) -> bool:
    """Return whether a run asked to match another's parameters, and does. A vocabulary may have come out smaller."""
    other = results.plan.matched.get(run, "")
    return other in results.runs and not differ([size_of(results, name).parameters for name in (run, other)])


def targets_of(record: Pretrained) -> int:
    """Return how many predictions entered the loss of pretraining, or 0 if that is not known."""
    config = record.pretrain
    if not config or config.objective not in registry.OBJECTIVES:
        return 0
    if registry.family(record.model.family).causal:
        per_sequence = config.length if config.loss == "full" else config.length // 2
    else:
        per_sequence = config.scored_targets or sum(targets_per_half(config))
    return config.steps * config.batch * per_sequence


def uneven_in_words(results: Results, first_row: str, second_row: str) -> str:
    """Return a sentence on all that one of two rows got more of, or "" if they got the same."""
    amounts, others = (_amounts(results, results.plan.rows[row].run) for row in (first_row, second_row))
    parts = [
        f"{abs(value / others[name] - 1):.0%} {'more' if value > others[name] else 'fewer'} {name}"
        for name, value in amounts.items()
        if differ([value, others[name]])
    ]
    first, second = row_name(results, first_row), row_name(results, second_row)
    return f'"{first}" has {" and ".join(parts)} than "{second}".' if parts else ""


def _amounts(results: Results, run: str) -> dict[str, int]:
    record, size = results.pretraining(run)[0], size_of(results, run)
    return {
        "parameters": size.parameters,
        "tokens": size.tokens,
        "prediction targets": targets_of(record),
        "updates": record.pretrain.steps if record.pretrain else 0,
        "FLOPs": size.flops,
    }
