"""Switches matrix products to oneDNN on AMD processors with AVX-512, where it can be twice as fast as the default MKL.

PyTorch uses oneDNN only if it is allowed to round float32 to bfloat16, so that permission is the switch. oneDNN itself
rounds only on Intel's AMX, so on these processors every product keeps the precision of float32.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from pipeline.common.provenance import processor

MATMUL = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
SWITCH = "LM_ABLATE_ONEDNN"  # an environment variable; "0" keeps PyTorch's default kernels on every processor

# oneDNN builds a kernel for each new shape. If batches vary in shape, a narrower model does not earn that time back,
# unless its texts are so short that the same few shapes keep coming.
MIN_RAGGED_WIDTH = 128
MAX_SHORT_LENGTH = 48


def in_use() -> bool:
    return MATMUL.fp32_precision == "bf16"


def use(on: bool) -> None:
    """Switch oneDNN on or off for the whole process."""
    MATMUL.fp32_precision = "bf16" if on else "none"


@contextmanager
def using(on: bool) -> Iterator[None]:
    """Switch oneDNN on or off within the context, and restore the caller's setting afterwards."""
    previous = MATMUL.fp32_precision
    use(on)
    try:
        yield
    finally:
        # "none" inherits PyTorch's global precision. If that gives the previous value, the setting should go on
        # inheriting it, so it is assigned only otherwise.
        use(False)
        if MATMUL.fp32_precision != previous:
            MATMUL.fp32_precision = previous


@cache
def is_faster() -> bool:
    """Return whether oneDNN is faster on this processor and keeps the precision of float32.

    The processor's name decides, and not a timing, which would make results depend on the machine's load.
    """
    if os.environ.get(SWITCH) == "0":
        return False
    if "AMD" not in processor() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    probe = torch.full((256, 256), 1 + 2**-20, device="cpu")  # any format shorter than float32 rounds this to 1
    with using(True), torch.autocast("cpu", enabled=False):
        return torch.equal(probe @ torch.eye(256, device="cpu"), probe)


def is_faster_on_varying_shapes(width: int, length: int | None = None) -> bool:
    """Return whether oneDNN suits a model of this width on batches that vary in shape, up to `length` tokens a row."""
    is_short = length is not None and length <= MAX_SHORT_LENGTH
    return (width >= MIN_RAGGED_WIDTH or is_short) and is_faster()


def run_without(kernel: Callable[[], Tensor]) -> Tensor:
    """Run `kernel`, and later its backward pass, with oneDNN switched off. Call it only while oneDNN is on.

    PyTorch's fused attention needs this, because its many small products are several times slower in oneDNN.
    """
    with using(False):
        result = kernel()
    if result.grad_fn:
        result.grad_fn.register_prehook(lambda _: use(False))
        result.grad_fn.register_hook(lambda *_: use(True))
    return result
