"""The choice of a device and of its precision, with stand-ins for what PyTorch says of a GPU."""

import warnings
from unittest.mock import Mock

import pytest
import torch

from pipeline.common.errors import UserError
from pipeline.config.settings import ComputeConfig
from pipeline.jobs.store import JobContext
from pipeline.models.kernels.devices import to_device
from pipeline.training import devices, gpu_probe
from pipeline.training.devices import choose_device, precision_name, prepare_device
from pipeline.training.lean_updates import clip_gradients
from tests.helpers import MODELS

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="a real GPU would answer in place of the stand-ins")


def have_too_old_a_card(monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nCompile with...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)


def have_too_old_a_driver(monkeypatch):
    def is_available():
        warnings.warn("CUDA initialization: The NVIDIA driver on your system is too old.", stacklevel=1)
        return False

    monkeypatch.setattr(torch.cuda, "is_available", is_available)


@pytest.mark.parametrize(
    ("arrange", "reason"), [(have_too_old_a_card, "no kernel image"), (have_too_old_a_driver, "driver .* is too old")]
)
def test_a_gpu_that_cannot_run_a_kernel_is_left_with_its_reason(monkeypatch, capsys, arrange, reason):
    arrange(monkeypatch)
    assert choose_device("auto") == torch.device("cpu")
    assert capsys.readouterr().err == f"warning: the CPU is used, because {gpu_probe.why_unusable(0)}.\n"
    with pytest.raises(UserError, match=reason):
        choose_device("cuda")


def test_a_machine_without_a_gpu_uses_its_cpu_in_silence(monkeypatch, capsys):
    monkeypatch.setattr(gpu_probe, "DRIVER_PROGRAMS", ())
    assert choose_device("auto") == torch.device("cpu")
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(("capability", "precision"), [((6, 1), "float32"), ((7, 5), "float16"), ((8, 0), "bfloat16")])
def test_the_default_precision_is_the_one_that_the_gpu_has_tensor_cores_for(monkeypatch, capability, precision):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: capability >= (8, 0))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert precision_name(torch.device("cuda"), ComputeConfig()) == precision
    assert precision_name(torch.device("cuda"), ComputeConfig(precision="float32")) == "float32"
    assert precision_name(torch.device("cpu"), ComputeConfig()) == "float32"


def test_a_worker_selects_its_own_gpu_and_keeps_ragged_batches_from_cudnn(monkeypatch):
    selected, uses_cudnn_attention = [], []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(devices, "why_unusable", lambda index: "")
    monkeypatch.setattr(devices.onednn, "use", lambda _: None)
    monkeypatch.setattr(torch.cuda, "set_device", selected.append)
    monkeypatch.setattr(torch.backends.cuda, "enable_cudnn_sdp", uses_cudnn_attention.append)
    with torch.backends.cudnn.flags(allow_tf32=False):
        prepare_device(JobContext(ComputeConfig(precision="bfloat16"), slot=3), 1)
        assert torch.backends.cudnn.allow_tf32
        prepare_device(JobContext(ComputeConfig(precision="float32"), slot=2), 1, varying_shapes=MODELS["gpt2"])
        assert not torch.backends.cudnn.allow_tf32
    assert selected == [torch.device("cuda", 1), torch.device("cuda", 0)]
    assert uses_cudnn_attention == [True, False]


@pytest.mark.parametrize(("device", "pinned_and_not_waited_for"), [("cuda", True), ("mps", False)])
def test_only_a_pinned_copy_to_cuda_is_not_waited_for(monkeypatch, device, pinned_and_not_waited_for):
    pinned, copies = torch.tensor([1, 2]), []

    def to(x, device, non_blocking=False):
        copies.append((device.type, x is pinned, non_blocking))

    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda _: pinned)
    monkeypatch.setattr(torch.Tensor, "to", to)
    to_device([1, 2], torch.device(device))
    assert copies == [(device, pinned_and_not_waited_for, pinned_and_not_waited_for)]


def test_gradients_are_clipped_on_a_device_that_has_no_foreach_kernels(monkeypatch):
    weight = torch.nn.Parameter(torch.empty(3, device="meta"))
    weight.grad = torch.empty_like(weight)
    with pytest.raises(RuntimeError, match="foreach=True"):  # as on MPS
        torch.nn.utils.clip_grad_norm_([weight], 1.0, foreach=True)
    version = weight.grad._version
    clip = Mock(wraps=torch.nn.utils.clip_grad_norm_)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", clip)
    clip_gradients([weight], 0.25)
    clip.assert_called_once_with([weight], 0.25)  # a gradient on this device has no values to compare
    assert weight.grad._version > version  # it was scaled in place
