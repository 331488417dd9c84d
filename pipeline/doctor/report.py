"""Run the doctor's checks and timings, and print what they found."""

import json
import math
import sys
from dataclasses import asdict, dataclass
from typing import Any, cast

import torch

from pipeline.common.allocator import keep_freed_memory
from pipeline.common.provenance import processor
from pipeline.config.settings import ComputeConfig, Precision
from pipeline.doctor.cases import CASES
from pipeline.doctor.checks import Check, checks_for
from pipeline.doctor.shapes import OBJECTIVES_BY_FAMILY
from pipeline.doctor.speed import measure_speed, shape_for
from pipeline.jobs.store import JobContext
from pipeline.training.devices import choose_device, device_name, precision_name, prepare_device
from pipeline.training.gpu_probe import NO_GPU, why_unusable


@dataclass(frozen=True)
class Outcome:
    name: str
    ok: bool
    error: float | None  # it is None if the check gave no finite figure
    tolerance: float
    problem: str = ""  # the exception, if the check raised one

    def in_words(self) -> str:
        error = "no finite result" if self.error is None else f"error {self.error:.0e}, at most {self.tolerance:.0e}"
        return f"{'ok' if self.ok else 'FAILED':8}{self.name} ({self.problem or error})"


def examine_and_print(device_setting: str, as_json: bool, with_speed: bool = True) -> int:
    """Return the exit status, which is 1 if a check failed. A slow device fails none."""
    keep_freed_memory()
    device = choose_device(device_setting)
    precision = cast(Precision, precision_name(device, ComputeConfig()))
    log = sys.stderr if as_json else sys.stdout
    name = processor() if device.type == "cpu" else device_name(device)
    print(f"Checking {name} with PyTorch {torch.__version__}. It trains in {precision} by default.", file=log)

    outcomes = []
    if device_setting == "auto" and device.type == "cpu" and (problem := why_unusable(0)) != NO_GPU:
        outcomes.append(Outcome("a kernel on the GPU", False, None, 0, problem))
        print(outcomes[-1].in_words(), file=log)
    for check in checks_for(device, precision):
        outcomes.append(_run(check, device))
        print(outcomes[-1].in_words(), file=log, flush=True)
    speeds = _speeds(device, log) if with_speed else {}

    failed = sum(not outcome.ok for outcome in outcomes)
    verdict = f"{failed} of {len(outcomes)} checks failed. Do not trust results from this device until that is mended."
    print(verdict if failed else f"All {len(outcomes)} checks passed.", file=log)
    if as_json:
        record = {"device": device.type, "name": name, "torch": torch.__version__, "precision": precision}
        print(json.dumps(record | {"ok": not failed, "checks": list(map(asdict, outcomes)), "speed": speeds}))
    return 1 if failed else 0


def _prepare(device: torch.device, precision: Precision, is_finetuning: bool = False) -> None:
    """Choose the kernels that a real job would have."""
    context = JobContext(ComputeConfig.model_validate({"device": device.type, "precision": precision}))
    prepare_device(context, threads=1, varying_shapes=CASES["gpt1"].model().config if is_finetuning else None)


def _describe(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _run(check: Check, device: torch.device) -> Outcome:
    _prepare(device, check.precision, check.is_finetuning)
    try:
        error = check.measure()
    except Exception as exception:  # the other checks may still say what works
        return Outcome(check.name, False, None, check.tolerance, _describe(exception))
    return Outcome(check.name, error <= check.tolerance, error if math.isfinite(error) else None, check.tolerance)


def _speeds(device: torch.device, log: Any) -> dict[str, Any]:
    shape = shape_for(device)
    size = f"{shape.layers} layers of width {shape.width}, on batches of {shape.batch} x {shape.length}"
    print(f"Tokens per second in pretraining, with one thread and {size}:", file=log)
    _prepare(device, "auto")
    speeds: dict[str, Any] = {}
    for family in OBJECTIVES_BY_FAMILY:
        try:
            speed = measure_speed(family, device)
        except Exception as exception:  # such as too little memory, which does not make a result wrong
            speeds[family] = {"problem": _describe(exception)}
            print(f"{family:8}could not be timed ({_describe(exception)})", file=log)
            continue
        speeds[family] = speed._asdict()
        beside = f" (transformers: {speed.transformers:,.0f})" if speed.transformers else ""
        print(f"{family:8}{speed.ours:,.0f}{beside}", file=log, flush=True)
    return speeds
