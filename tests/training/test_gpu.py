"""A CUDA GPU against the CPU."""

import pytest
import pytorch_lightning as pl
import torch
from safetensors.torch import load_file

from pipeline.common.files import read_json
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Compute, Finetune
from pipeline.evaluation.classifier import Classifier
from pipeline.evaluation.finetune import backward
from pipeline.evaluation.inputs import Encoded
from pipeline.training.pretrain import fit
from tests.training.test_accelerators import RUNS, module_of, two_steps
from tests.training.test_pretrain import sigterm_at, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
FAMILIES = RUNS | {"gpt1": {}, "lstm": {"objective": "segments", "memory": 1}}


def trained(prepared, folder, family, dropout=0.0, watch=None, **compute):
    """A large epsilon, or Adam would blow up the rounding errors in gradients that should be zero."""
    settings = {"steps": 8, "epsilon": 1e-3, "compute": Compute(**{"device": "cuda"} | compute)}
    train(prepared, folder, family, dropout=dropout, watch=watch, **settings, **FAMILIES[family])
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("family", RUNS)
def test_the_gradients_are_the_cpus(prepared, family):
    found = [two_steps(module_of(prepared, family).to(device)) for device in ("cuda", "cpu")]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-5, check_device=False)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("family", RUNS)
def test_the_gradients_in_bfloat16_point_the_same_way(prepared, family, compiled):
    module = module_of(prepared, family).cuda()
    module.model.adapt(recompute=False, compiled=compiled)
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        found = two_steps(module)
    for mixed, exact in zip(found, two_steps(module_of(prepared, family)), strict=True):
        assert mixed is exact is None or (mixed.cpu() - exact).norm() < 0.1 * exact.norm() + 1e-3


@pytest.mark.parametrize("family", ["gpt2", "xlnet", "bert"])
def test_fine_tuning_has_the_cpus_gradients(prepared, family):
    batch, found = [Encoded([[1, 2, 3, *[n] * n] for n in range(4)], False)], []
    for device in ("cuda", "cpu"):
        torch.manual_seed(0)
        model = Classifier(module_of(prepared, family).model, catalogue().tasks["race"], 0.0, 0).to(device)
        loss = backward(model, batch, torch.ones(1, device=device), Finetune(lm_weight=0.5 * (family == "gpt2")))
        found.append([loss, *(each.grad for each in model.parameters())])
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-4, check_device=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_run_ends_with_the_cpus_weights_and_in_bfloat16_follows_its_curve(prepared, tmp_path, family):
    expected = trained(prepared, tmp_path / "cpu", family, device="cpu")
    found = trained(prepared, tmp_path / "exact", family, precision="float32")
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=0)
    trained(prepared, tmp_path / "mixed", family)
    cpu, mixed = (read_json(tmp_path / name / "pretraining.json") for name in ("cpu", "mixed"))
    assert mixed["history"] == [pytest.approx(line, rel=0.005) for line in cpu["history"]]


@pytest.mark.parametrize("family", FAMILIES)
def test_stopping_and_recomputing_change_no_dropout_mask(prepared, tmp_path, family):
    expected = trained(prepared, tmp_path / "plain", family, 0.1, precision="float32")
    with pytest.raises(SystemExit):
        trained(prepared, tmp_path / "stopped", family, 0.1, sigterm_at(3), precision="float32")
    for name, recompute in (("stopped", False), ("recomputed", True)):
        found = trained(prepared, tmp_path / name, family, 0.1, precision="float32", recompute=recompute)
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", RUNS)
def test_a_compiled_run_ends_with_the_same_weights(prepared, tmp_path, family):
    found = [trained(prepared, tmp_path / str(on), family, precision="float32", compile=on) for on in (False, True)]
    torch.testing.assert_close(*found, atol=2e-5, rtol=0)


class ForbidWaiting(pl.Callback):
    def on_train_batch_end(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if trainer.global_step < 4 else "default")
        trainer.should_stop = trainer.global_step == 4


@pytest.mark.parametrize("family", RUNS)
def test_the_host_never_waits_for_a_step(prepared, family):
    module = module_of(prepared, family, dropout=0.1)
    try:
        fit(module, torch.device("cuda", 0), [ForbidWaiting()], None, bfloat16=True)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert module.global_step == 4
