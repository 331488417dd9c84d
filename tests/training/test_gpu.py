"""Training on a CUDA GPU matches training on the CPU."""

import pytest
import pytorch_lightning as pl
import torch
from safetensors.torch import load_file

from pipeline.common.files import read_json
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import ComputeConfig
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.evaluation.finetuning.job import accumulate_gradients
from pipeline.training import cuda_graph
from pipeline.training.pretrain import fit
from tests.training.test_accelerators import RUNS, finetune_config, loss_and_gradients, make_module
from tests.training.test_pretrain import sigterm_at, train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
FAMILIES = RUNS | {"gpt1": {}, "lstm": {"objective": "segments", "memory": 1}}


def trained_weights(prepared, folder, family, dropout=0.0, on_update=None, accumulate=1, **compute):
    """Train for eight steps, by default on the GPU, and return the weights.

    Adam's epsilon is large, because it would otherwise amplify the rounding errors in gradients that should be zero.
    """
    settings = {"steps": 8, "epsilon": 1e-3, "compute": ComputeConfig(**{"device": "cuda"} | compute)}
    settings["accumulate"] = accumulate
    train(prepared, folder, family, dropout=dropout, on_update=on_update, **settings, **FAMILIES[family])
    return load_file(folder / "model.safetensors")


@pytest.mark.parametrize("family", RUNS)
def test_pretraining_gradients_match_the_cpu(prepared, family):
    on_gpu = loss_and_gradients(make_module(prepared, family).cuda())
    on_cpu = loss_and_gradients(make_module(prepared, family))
    torch.testing.assert_close(on_gpu, on_cpu, atol=1e-4, rtol=1e-5, check_device=False)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("family", RUNS)
def test_bfloat16_gradients_are_close_to_those_of_the_cpu(prepared, family, compiled):
    module = make_module(prepared, family).cuda()
    module.model.configure_blocks(recompute=False, compiled=compiled)
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        on_gpu = loss_and_gradients(module)
    on_cpu = loss_and_gradients(make_module(prepared, family))
    for mixed, exact in zip(on_gpu, on_cpu, strict=True):
        if exact is None:
            assert mixed is None
        else:
            assert (mixed.cpu() - exact).norm() < 0.1 * exact.norm() + 1e-3


@pytest.mark.parametrize("family", ["gpt2", "xlnet", "bert"])
def test_fine_tuning_gradients_match_the_cpu(prepared, family):
    batch = [
        EncodedExample([[1, 2, 3] + [choice] * choice for choice in range(4)], False)
    ]  # the choices differ in length
    results = {}
    for device in ("cuda", "cpu"):
        torch.manual_seed(0)
        classifier = Classifier(make_module(prepared, family).model, catalogue().tasks["race"], 0.0, 0).to(device)
        loss = accumulate_gradients(classifier, batch, torch.ones(1, device=device), finetune_config(family))
        results[device] = [loss, *(parameter.grad for parameter in classifier.parameters())]
    torch.testing.assert_close(results["cuda"], results["cpu"], atol=1e-5, rtol=1e-4, check_device=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_float32_gives_the_weights_of_the_cpu_and_bfloat16_follows_its_loss_curve(prepared, tmp_path, family):
    on_cpu = trained_weights(prepared, tmp_path / "cpu", family, device="cpu")
    on_gpu = trained_weights(prepared, tmp_path / "float32", family, precision="float32")
    torch.testing.assert_close(on_gpu, on_cpu, atol=2e-5, rtol=0)
    trained_weights(prepared, tmp_path / "mixed", family)
    cpu_history = read_json(tmp_path / "cpu/pretraining.json")["history"]
    mixed_history = read_json(tmp_path / "mixed/pretraining.json")["history"]
    assert mixed_history == [pytest.approx(entry, rel=0.005) for entry in cpu_history]


@pytest.mark.parametrize("family", FAMILIES)
def test_resuming_and_activation_checkpointing_change_no_dropout_mask(prepared, tmp_path, family):
    def weights(name, **options):
        return trained_weights(prepared, tmp_path / name, family, dropout=0.1, precision="float32", **options)

    expected = weights("plain")
    with pytest.raises(SystemExit):
        weights("resumed", on_update=sigterm_at(3))
    torch.testing.assert_close(weights("resumed"), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(weights("recomputed", recompute=True), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("family", RUNS)
def test_compiling_does_not_change_the_trained_weights(prepared, tmp_path, family):
    eager = trained_weights(prepared, tmp_path / "eager", family, precision="float32")
    compiled = trained_weights(prepared, tmp_path / "compiled", family, precision="float32", compile=True)
    torch.testing.assert_close(compiled, eager, atol=2e-5, rtol=0)


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 1e-3)])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_cuda_graph_trains_the_weights_of_plain_steps(prepared, tmp_path, monkeypatch, family, precision, tolerance):
    def weights(name):
        return trained_weights(prepared, tmp_path / name, family, dropout=0.1, accumulate=2, precision=precision)

    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    replayed = weights("replayed")
    monkeypatch.setattr(cuda_graph, "MAX_ACTIVATION_BYTES", -1)
    torch.testing.assert_close(replayed, weights("plain"), atol=tolerance, rtol=0)
    assert len(replays) in (14, 16)  # two micro-batches in each step, except the first if that has no memory yet


class ForbidSynchronisation(pl.Callback):
    """Makes any wait for the GPU an error during steps 2 to 4, and then stops the run."""

    def on_train_batch_end(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if trainer.global_step < 4 else "default")
        trainer.should_stop = trainer.global_step == 4


@pytest.mark.parametrize("family", RUNS)
def test_the_cpu_never_waits_for_the_gpu_during_a_step(prepared, family):
    module = make_module(prepared, family, dropout=0.1)
    try:
        fit(module, torch.device("cuda", 0), [ForbidSynchronisation()], None, torch.bfloat16)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert module.global_step == 4
