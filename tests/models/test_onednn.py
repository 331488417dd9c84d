"""oneDNN's matrix products against float64, and against PyTorch's default kernels."""

import pytest
import torch

from pipeline.config.settings import Compute
from pipeline.models import onednn
from pipeline.models.base import build_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context
from tests.helpers import ENCODERS, MODELS, randomise

needs_amd = pytest.mark.skipif(not onednn.suits(), reason="oneDNN is used only on AMD's processors with AVX-512")


@needs_amd
@pytest.mark.parametrize("shape", [(1, 1, 768, 3072), (1, 2048, 128, 512), (1, 77, 41, 1003), (12, 128, 32, 256)])
@pytest.mark.parametrize("transposed", [False, True])
def test_products_keep_the_precision_of_float32(shape, transposed):
    B, M, K, N = shape
    a, b = torch.randn(B, M, K).squeeze(0), torch.randn(B, K, N).squeeze(0)
    a, b = (each.mT.contiguous().mT if transposed else each for each in (a, b))
    exact = a.double() @ b.double()
    assert onednn.in_use() and (a @ b - exact).norm() < 2e-6 * exact.norm()  # bfloat16 would give 2e-3


@needs_amd
@pytest.mark.parametrize("family", MODELS | ENCODERS)
def test_a_model_has_the_gradients_of_the_default_kernels(family):
    model = randomise(build_model((MODELS | ENCODERS)[family], 50, 0)).eval()
    tokens, found = torch.randint(40, (8, 16)), []
    for on in (True, False):
        onednn.use(on)
        loss = model.total_loss(model(tokens).flatten(0, 1), tokens.roll(1).flatten()) / tokens.numel()
        found.append([loss, *torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)])
        assert onednn.in_use() == on  # fused attention has switched back
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["Intel(R) Xeon(R) Processor", "Apple M2"])
def test_other_processors_keep_the_default(monkeypatch, name):
    monkeypatch.setattr(onednn, "processor", lambda: name)
    assert not onednn.suits.__wrapped__()


def test_a_job_uses_it_where_it_suits_unless_it_compiles_or_is_narrow_and_ragged():
    for compiled in (True, False):
        prepare_device(Context(Compute(device="cpu", compile=True)), 1)
        build_model(MODELS["gpt2"], 9, 0).adapt(recompute=False, compiled=compiled)
        assert onednn.in_use() == (onednn.suits() and not compiled)
    for width in (64, 128):
        prepare_device(Context(Compute(device="cpu")), 1, ragged=MODELS["gpt2"].model_copy(update={"width": width}))
        assert onednn.in_use() == (onednn.suits() and width == 128)


def test_a_callers_own_setting_is_left_as_it_was(monkeypatch):
    onednn.use(False)
    monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")
    with onednn.using(True):
        assert onednn.in_use()
    assert onednn.MATMUL.fp32_precision == "tf32"
    torch.backends.fp32_precision = "ieee"
    assert onednn.MATMUL.fp32_precision == "ieee"
