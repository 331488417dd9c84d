"""Shows which kernels take our side's time in a benchmark, on one thread of a CPU and without oneDNN.

python -m benchmarks.kernels NAME...
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
import typer

from benchmarks.__main__ import BENCHMARKS, prepare_process
from benchmarks.timing import UNTIMED_REPEATS, Setup, Stopwatch
from pipeline.common.errors import one_of, plain_errors
from pipeline.config.settings import ComputeConfig

MATRIX_KERNELS = {"mm", "addmm", "addmm_", "bmm", "baddbmm", "baddbmm_"}
SHOWN = 12


def _label(kernel: str) -> str:
    name = kernel.removeprefix("aten::")
    return "matrix products and fused attention" if name in MATRIX_KERNELS or "flash_attention" in name else name


def shares_of_time(name: str, device: torch.device, scratch: Path) -> Counter[str]:
    """Return each kernel's share of our timed repeats, without the kernels that it calls.

    The optimiser's step and our autograd functions are listed too, with the time of their own Python.
    """
    microseconds: Counter[str] = Counter()
    unprofiled_repeat = Stopwatch.repeat

    @contextmanager
    def repeat(stopwatch: Stopwatch) -> Iterator[None]:
        is_ours = stopwatch.count_flops
        if not is_ours or stopwatch.repeats < UNTIMED_REPEATS:
            with unprofiled_repeat(stopwatch):
                yield
            return
        with torch.profiler.profile() as profile, unprofiled_repeat(stopwatch):
            yield
        for event in profile.key_averages():
            microseconds[_label(event.key)] += event.self_cpu_time_total

    with patch.object(Stopwatch, "repeat", repeat):
        comparison = BENCHMARKS[name](Setup(device, threads=1, timed_repeats=3), scratch)
    total = 1e6 * sum(comparison.ours.seconds)
    return Counter({kernel: time / total for kernel, time in microseconds.items()})


def main(names: list[str]) -> None:
    for name in names:
        one_of(name, list(BENCHMARKS), "The work", "measured here")
    device = prepare_process(ComputeConfig(device="cpu"), threads=1, our_onednn=False)
    with TemporaryDirectory() as scratch:
        for name in names:
            shares = shares_of_time(name, device, Path(scratch))
            print(name)
            for kernel, share in shares.most_common(SHOWN):
                print(f"{share:8.1%}  {kernel}")
            print(f"{1 - shares.total():8.1%}  other Python, and the profiler")


if __name__ == "__main__":
    with plain_errors():
        typer.run(main)
