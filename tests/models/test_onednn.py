"""oneDNN's matrix products keep the precision of float32, and are used only where they are faster."""

import pytest
import torch

from pipeline.config.settings import ComputeConfig
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.models.kernels import onednn
from pipeline.training.devices import prepare_device
from tests.helpers import ENCODERS, MODELS, randomise

needs_amd = pytest.mark.skipif(not onednn.is_faster(), reason="oneDNN is used only on AMD's processors with AVX-512")


@needs_amd
@pytest.mark.parametrize("shape", [(1, 1, 768, 3072), (1, 2048, 128, 512), (1, 77, 41, 1003), (12, 128, 32, 256)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_keep_the_precision_of_float32(shape, transposed):
    B, M, K, N = shape
    a = torch.randn(B, M, K).squeeze(0)
    b = torch.randn(B, K, N).squeeze(0)
    if transposed:  # the same values, stored by columns
        a = a.mT.contiguous().mT
        b = b.mT.contiguous().mT
    exact = a.double() @ b.double()
    assert onednn.in_use()
    assert (a @ b - exact).norm() < 2e-6 * exact.norm()  # bfloat16 would give 2e-3


@needs_amd
@pytest.mark.parametrize("family", MODELS | ENCODERS)
def test_gradients_match_those_of_the_default_kernels(family):
    model = randomise(build_model((MODELS | ENCODERS)[family], 50, 0)).eval()
    tokens = torch.randint(40, (8, 16))

    def loss_and_gradients(use_onednn):
        onednn.use(use_onednn)
        loss = model.total_loss(model(tokens).flatten(0, 1), tokens.roll(1).flatten()) / tokens.numel()
        gradients = torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)
        assert onednn.in_use() == use_onednn  # fused attention switches it off, and must switch it back
        return [loss, *gradients]

    torch.testing.assert_close(loss_and_gradients(True), loss_and_gradients(False), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["Intel(R) Xeon(R) Processor", "Apple M2"])
def test_other_processors_keep_the_default_kernels(monkeypatch, name):
    monkeypatch.setattr(onednn, "processor", lambda: name)
    assert not onednn.is_faster.__wrapped__()


@pytest.mark.parametrize("compiled", [False, True])
def test_a_job_uses_onednn_only_if_its_model_is_not_compiled(compiled):
    prepare_device(JobContext(ComputeConfig(device="cpu", compile=True)), 1)
    build_model(MODELS["gpt2"], 9, 0).configure_blocks(recompute=False, compiled=compiled)
    assert onednn.in_use() == (onednn.is_faster() and not compiled)


@pytest.mark.parametrize(
    ("width", "length", "gains"), [(64, None, False), (64, 128, False), (64, 42, True), (128, None, True)]
)
def test_a_job_whose_batches_vary_in_shape_uses_onednn_only_for_a_wide_model_or_short_texts(width, length, gains):
    model_config = MODELS["gpt2"].model_copy(update={"width": width})
    prepare_device(JobContext(ComputeConfig(device="cpu")), 1, varying_shapes=model_config, length=length)
    assert onednn.in_use() == (onednn.is_faster() and gains)


def test_using_onednn_restores_the_precision_setting_of_the_caller(monkeypatch):
    onednn.use(False)
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with onednn.using(True):
        assert onednn.in_use()
    assert onednn.MATMUL.fp32_precision == "tf32"
    torch.backends.fp32_precision = "ieee"
    assert onednn.MATMUL.fp32_precision == "ieee"
