"""The list of the doctor's checks, each with the largest relative error that passes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from pipeline.config.settings import Precision
from pipeline.doctor.cases import CASES
from pipeline.doctor.finetuning import finetuning_error, resumed_finetuning_error
from pipeline.doctor.heads import choice_head_error, span_head_error
from pipeline.doctor.pretraining import (
    attention_dropout_error,
    dropout_error,
    gradient_error,
    resumed_pretraining_error,
    update_error,
)
from pipeline.doctor.scoring import cloze_error, generation_error, nested_windows_error, scoring_error

TOLERANCES: dict[Precision, float] = {"float32": 1e-3, "bfloat16": 0.2, "float16": 0.06}
# A GPU adds in no fixed order, so two runs differ there. A run that resumed wrongly would differ by about 1.
RESUMING_TOLERANCE_ON_A_GPU = 0.05


class Check(NamedTuple):
    name: str
    measure: Callable[[], float]
    tolerance: float
    precision: Precision = "float32"
    is_finetuning: bool = False


def checks_for(device: torch.device, default_precision: Precision) -> Iterator[Check]:
    exact = TOLERANCES["float32"]
    for precision, tolerance in TOLERANCES.items():
        if precision == "bfloat16" and device.type == "cuda" and default_precision != "bfloat16":
            continue
        for name in CASES:
            measure = partial(gradient_error, name, device, precision)
            yield Check(f"loss and gradients of {name} in {precision}", measure, tolerance, precision)
    yield Check("dropout", partial(dropout_error, device), 0.02)
    yield Check("dropout in attention", partial(attention_dropout_error, device), exact)
    yield Check("clipping and AdamW", partial(update_error, device), exact / 10)
    of_resuming = 0.0 if device.type == "cpu" else RESUMING_TOLERANCE_ON_A_GPU
    for name in ("gpt2", "txl", "lstm", "xlnet"):
        measure = partial(resumed_pretraining_error, CASES[name], device, default_precision)
        yield Check(f"resumed pretraining of {name}", measure, of_resuming, default_precision)
    measure = partial(resumed_finetuning_error, device, default_precision)
    yield Check("resumed fine-tuning", measure, of_resuming, default_precision, is_finetuning=True)
    for precision in dict.fromkeys(("float32", default_precision)):
        for name in ("gpt1", "xlnet", "bert"):
            measure = partial(finetuning_error, CASES[name], device, precision)
            tolerance = TOLERANCES[precision]
            yield Check(f"fine-tuning of {name} in {precision}", measure, tolerance, precision, is_finetuning=True)
    for name in ("gpt1", "xlnet", "bert"):
        measure = partial(choice_head_error, CASES[name], device)
        yield Check(f"the head for multiple choice on {name}", measure, exact, is_finetuning=True)
    measure = partial(span_head_error, CASES["xlnet"], device)
    yield Check("the head for spans on xlnet", measure, exact, is_finetuning=True)
    for name in ("gpt2", "txl", "lstm"):
        yield Check(f"scoring with {name}", partial(scoring_error, CASES[name], device), exact / 10)
        yield Check(f"generating with {name}", partial(generation_error, CASES[name], device), exact / 10)
    yield Check("scoring in nested windows", partial(nested_windows_error, CASES["gpt2"], device), exact / 10)
    for name in ("xlnet", "bert"):
        yield Check(f"filling gaps with {name}", partial(cloze_error, CASES[name], device), exact / 10)
