"""Chooses the device and the precision of a job."""

import time

import torch

from pipeline.common.errors import UserError, one_of, require
from pipeline.config.settings import ComputeConfig, ModelConfig
from pipeline.jobs.gpus import warn_of_fallback
from pipeline.jobs.store import JobContext
from pipeline.models.kernels import onednn
from pipeline.training.gpu_probe import NO_GPU, why_unusable

DEVICES = ("auto", "cpu", "cuda", "mps")
# float16 has a narrow range, so the loss is multiplied by this before the backward pass. The scaler then adapts it.
# PyTorch's 2**16 overflows at first, which costs a short fine-tuning several of its steps.
INITIAL_LOSS_SCALE = 2.0**10


def choose_device(name: str, slot: int = 0) -> torch.device:
    """With `auto`, that is a CUDA GPU if it can run a kernel, and otherwise the CPU. Slots take the GPUs in turn."""
    one_of(name, DEVICES, "The device", "a kind of device")
    if name == "mps":
        require(torch.backends.mps.is_available(), "The device", "is mps, but PyTorch finds none here. Set it to auto.")
    if name in ("cpu", "mps"):
        return torch.device(name)
    index = slot % max(1, torch.cuda.device_count())
    problem = why_unusable(index)
    if not problem:
        return torch.device("cuda", index)
    if name == "cuda":
        raise UserError(f"The device is cuda, but {problem}. To use the CPU, set it to cpu.")
    if problem != NO_GPU:
        warn_of_fallback(problem)
    return torch.device("cpu")


def prepare_device(
    context: JobContext, threads: int, varying_shapes: ModelConfig | None = None, length: int | None = None
) -> torch.device:
    """Set PyTorch's global options for a job, and return the job's device.

    A job whose batches vary in shape passes its model's settings as `varying_shapes`, and any limit on its
    texts as `length`. oneDNN and cuDNN's attention build a kernel for each new shape, so they may then be slower.
    """
    torch.set_num_threads(threads)
    # Sharp attention has many subnormal weights (below 1e-38), on which Intel's processors are very slow.
    torch.set_flush_denormal(True)
    device = choose_device(context.compute.device, context.slot)
    if device.type != "cpu":
        onednn.use(False)
    elif varying_shapes:
        onednn.use(onednn.is_faster_on_varying_shapes(varying_shapes.width, length))
    else:
        onednn.use(onednn.is_faster())
    if device.type == "cuda":
        torch.cuda.set_device(device)  # or pinned memory and random numbers would go through the first GPU
        torch.backends.cuda.enable_cudnn_sdp(varying_shapes is None)
        # Where a Transformer trains in 16 bits, the LSTM trains in TF32, which has the ten-bit mantissa of float16.
        torch.backends.cudnn.allow_tf32 = precision_name(device, context.compute) != "float32"
    return device


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def precision_name(device: torch.device, compute: ComputeConfig) -> str:
    """Return the precision of training.

    By default a GPU has bfloat16 if it supports that natively, since emulation is many times slower than float32.
    A GPU that has tensor cores only for float16, such as the T4, has float16.
    """
    if compute.precision != "auto":
        return compute.precision
    if device.type != "cuda":
        return "float32"
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    return "float16" if torch.cuda.get_device_capability(device) >= (7, 0) else "float32"


def training_dtype(device: torch.device, compute: ComputeConfig) -> torch.dtype:
    return getattr(torch, precision_name(device, compute))


def mixed_precision(device: torch.device, compute: ComputeConfig) -> torch.autocast:
    """Return the autocast context for training's forward passes. The weights and all evaluation stay in float32."""
    dtype = training_dtype(device, compute)
    if dtype == torch.float32:
        return torch.autocast(device.type, enabled=False)
    return torch.autocast(device.type, dtype)


def loss_scaler(device: torch.device, dtype: torch.dtype) -> torch.amp.GradScaler:
    """Return the scaler that keeps small gradients from vanishing in float16. In other precisions it does nothing."""
    return torch.amp.GradScaler(device.type, INITIAL_LOSS_SCALE, enabled=dtype == torch.float16)


def synchronized_time(device: torch.device) -> float:
    """Wait until the device has finished its queued work, and return `time.perf_counter()`."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)
    return time.perf_counter()


def peak_flops(device: torch.device, compute: ComputeConfig) -> float:
    """Measure the device's peak FLOP/s, as the fastest of 12 large matrix products."""
    size = 1024 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=training_dtype(device, compute))
    seconds = []
    for _ in range(12):
        start_time = synchronized_time(device)
        matrix @ matrix
        seconds.append(synchronized_time(device) - start_time)
    return 2 * size**3 / min(seconds)
