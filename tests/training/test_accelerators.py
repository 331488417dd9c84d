"""The code paths of a GPU, as far as a CPU and the meta device can test them."""

import pytest
import torch
from safetensors.torch import load_file
from torch.nn.utils import parameters_to_vector

from pipeline.common.files import read_json
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import AdaptiveConfig, ComputeConfig, FinetuneConfig, PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.finetuning.classifier import Classifier
from pipeline.evaluation.finetuning.inputs import EncodedExample
from pipeline.evaluation.finetuning.job import accumulate_gradients
from pipeline.models.base import build_model
from pipeline.models.kernels import cross_entropy, projections, sdpa
from pipeline.objectives.base import build_objective
from pipeline.training.devices import mixed_precision
from pipeline.training.module import MicroBatch, Pretraining
from tests.helpers import ENCODERS, MODELS, randomise
from tests.training.test_pretrain import output_files, train

RUNS = {
    "gpt2": {},
    "txl": {"objective": "segments", "memory": 8},
    "xlnet": {"objective": "permutation", "memory": 8, "next_sentence": True},
    "bert": {"objective": "masked", "bidirectional": False},
}


def make_module(prepared, family, dropout=0.0):
    pretrain_changes = dict(RUNS[family])
    model_changes = {"memory": pretrain_changes.pop("memory", 0), "dropout": dropout}
    if family == "txl":  # a head width of 4 and narrow bins, which a GPU needs padded
        model_changes |= {"adaptive": AdaptiveConfig(cutoffs=[100, 300], shrink=2), "heads": 4}
    store = TokenStore(prepared / "tokens", "train")
    model = build_model((MODELS | ENCODERS)[family].model_copy(update=model_changes), len(store.counts) + 3, 1)
    config = PretrainConfig(batch=4, length=16, **pretrain_changes)
    return Pretraining(randomise(model), build_objective(store, config, 1), config, 1)


def loss_and_gradients(module):
    """Run two steps, so that the second has a memory. Return the last loss, followed by the summed gradients."""
    for step in range(2):
        loss = module.training_step(MicroBatch(module.objective.batch(step), index=0, targets_in_batch=1))
        loss.backward()
    return [loss, *(parameter.grad for parameter in module.parameters())]


def multiple_choice_batch():
    return [EncodedExample([[1, 2, 3, choice] for choice in range(4)], False)]


def finetune_config(family):
    return FinetuneConfig(lm_weight=0.5 if family == "gpt2" else 0.0)


@pytest.mark.parametrize("family", RUNS)
def test_a_step_reads_no_value_back_from_the_device(prepared, family):
    """A meta tensor has no values, so `item`, `nonzero` or a branch on one would raise."""
    loss, *_ = loss_and_gradients(make_module(prepared, family, dropout=0.1).to("meta"))
    assert loss.is_meta
    if family != "txl":
        classifier = Classifier(make_module(prepared, family).model, catalogue().tasks["race"], 0.1, 0).to("meta")
        labels = torch.zeros(1, device="meta")
        assert accumulate_gradients(classifier, multiple_choice_batch(), labels, finetune_config(family)).is_meta


@pytest.mark.parametrize("family", RUNS)
def test_the_gpu_code_paths_give_the_gradients_of_the_cpu_kernels(prepared, monkeypatch, family):
    expected = loss_and_gradients(make_module(prepared, family))
    for kernel_module in (projections, sdpa, cross_entropy):
        monkeypatch.setattr(kernel_module, "use_cpu_kernels", lambda x: False)
    torch.testing.assert_close(loss_and_gradients(make_module(prepared, family)), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("family", RUNS)
def test_activation_checkpointing_saves_memory_and_changes_no_weight(prepared, tmp_path, family):
    weights = {}
    activation_bytes = {}
    for name in ("stored", "recomputed"):
        compute = ComputeConfig(device="cpu", recompute=name == "recomputed")
        train(prepared, tmp_path / name, family, steps=4, compute=compute, **RUNS[family])
        weights[name] = output_files(tmp_path / name)["model.safetensors"]
        activation_bytes[name] = read_json(tmp_path / name / "pretraining.json")["activation_bytes"]
    assert weights["recomputed"] == weights["stored"]
    assert activation_bytes["recomputed"] < 0.7 * activation_bytes["stored"]


@pytest.mark.parametrize("family", RUNS)
def test_16_bits_follow_the_loss_curve_of_float32(prepared, tmp_path, family):
    """The gradients are clipped, so a clip of the scaled gradients of float16 would show."""
    settings = RUNS[family] | {"dropout": 0.0, "steps": 6, "clip": 0.1, "epsilon": 1e-3}
    histories, weights = {}, {}
    for precision in ("float32", "bfloat16", "float16"):
        train(prepared, tmp_path / precision, family, compute=ComputeConfig(precision=precision), **settings)
        record = read_json(tmp_path / precision / "pretraining.json")
        assert record["precision"] == precision
        histories[precision] = record["history"]
        weights[precision] = load_file(tmp_path / precision / "model.safetensors")
    for precision in ("bfloat16", "float16"):
        assert histories[precision] != histories["float32"]
        assert histories[precision] == [pytest.approx(entry, rel=0.01) for entry in histories["float32"]]
        assert {weight.dtype for weight in weights[precision].values()} == {torch.float32}
    half, full = (parameters_to_vector(weights[precision].values()) for precision in ("float16", "float32"))
    assert (half - full).abs().mean() < 3e-5


@pytest.mark.parametrize("family", ["gpt2", "xlnet"])
def test_fine_tuning_in_bfloat16_has_nearly_the_loss_of_float32(family):
    model = build_model((MODELS | ENCODERS)[family], 30, 0)
    classifier = randomise(Classifier(model, catalogue().tasks["race"], 0.0, 0))
    arguments = classifier, multiple_choice_batch(), torch.ones(1), FinetuneConfig()
    autocast = mixed_precision(torch.device("cpu"), ComputeConfig(precision="bfloat16"))
    mixed_loss = float(accumulate_gradients(*arguments, autocast))
    full_loss = float(accumulate_gradients(*arguments))
    assert full_loss != mixed_loss
    assert full_loss == pytest.approx(mixed_loss, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("family", RUNS)
def test_compiling_does_not_change_the_trained_weights(prepared, tmp_path, family):
    weights = {}
    for name in ("eager", "compiled"):
        compute = ComputeConfig(device="cpu", compile=name == "compiled")
        train(prepared, tmp_path / name, family, dropout=0.0, steps=4, epsilon=1e-3, compute=compute, **RUNS[family])
        weights[name] = load_file(tmp_path / name / "model.safetensors")
    torch.testing.assert_close(weights["compiled"], weights["eager"])
