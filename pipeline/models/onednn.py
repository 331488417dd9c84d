"""Matrix products on AMD's processors with AVX-512, where oneDNN can be twice as fast as MKL, PyTorch's default.

PyTorch turns to oneDNN only if it may round to bfloat16. oneDNN does so only with Intel's AMX: all stays float32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from pipeline.common.provenance import processor

MATMUL = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
RAGGED_WIDTH = 128  # oneDNN builds a kernel for each new shape, which a narrower model does not earn back


def in_use() -> bool:
    return MATMUL.fp32_precision == "bf16"


def use(on: bool) -> None:
    MATMUL.fp32_precision = "bf16" if on else "none"


@contextmanager
def using(on: bool) -> Iterator[None]:
    before = MATMUL.fp32_precision
    use(on)
    try:
        yield
    finally:
        use(False)
        if MATMUL.fp32_precision != before:  # else it is inherited, and stays so
            MATMUL.fp32_precision = before


@cache
def suits() -> bool:
    """By the processor and not by a timing, or a result would depend on the machine's load."""
    if "AMD" not in processor() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    probe = torch.full((256, 256), 1 + 2**-20, device="cpu")  # any shorter format makes this 1
    with using(True), torch.autocast("cpu", enabled=False):
        return torch.equal(probe @ torch.eye(256, device="cpu"), probe)


def suits_ragged(width: int) -> bool:
    """For batches that differ in shape."""
    return width >= RAGGED_WIDTH and suits()


def without(kernel: Callable[[], Tensor]) -> Tensor:
    """For PyTorch's fused attention, whose many small products are several times slower in oneDNN."""
    with using(False):
        result = kernel()
    if result.grad_fn:
        result.grad_fn.register_prehook(lambda _: use(False))
        result.grad_fn.register_hook(lambda *_: use(True))
    return result
