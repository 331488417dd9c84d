"""How large each row is, and whether rows differ by enough to be told."""

from typing import NamedTuple

from pipeline.evaluation.results import Results
from pipeline.planning.flops import training_flops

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


def uneven_in_words(results: Results, first_row: str, second_row: str) -> str:
    """Return a sentence on how much larger one of two rows is, or "" if they are of equal size."""
    first, second = (results.plan.rows[row] for row in (first_row, second_row))
    size, other = size_of(results, first.run), size_of(results, second.run)
    parts = []
    for name, value, reference in zip(("parameters", "tokens", "FLOPs"), size, other, strict=True):
        if differ([value, reference]):
            parts.append(f"{abs(value / reference - 1):.0%} {'more' if value > reference else 'fewer'} {name}")
    return f'"{first.label}" has {" and ".join(parts)} than "{second.label}".' if parts else ""
