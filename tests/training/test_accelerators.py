"""What a GPU would run, as far as a CPU and the meta device can show it."""

import pytest
import torch
from safetensors.torch import load_file

from pipeline.common.files import read_json
from pipeline.config.catalogue import catalogue
from pipeline.config.settings import Adaptive, Compute, Finetune, Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.classifier import Classifier
from pipeline.evaluation.finetune import backward
from pipeline.evaluation.inputs import Encoded
from pipeline.models import attention, mixing, softmax
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.training import workers
from pipeline.training.devices import mixed_precision, uses_bfloat16
from pipeline.training.module import Item, Pretraining
from tests.helpers import ENCODERS, MODELS, randomise
from tests.training.test_pretrain import record, train

RUNS = {
    "gpt2": {},
    "txl": {"objective": "segments", "memory": 8},
    "xlnet": {"objective": "permutation", "memory": 8, "next_sentence": True},
    "bert": {"objective": "masked", "bidirectional": False},
}


def module_of(prepared, family, dropout=0.0):
    settings, store = dict(RUNS[family]), TokenStore(prepared / "tokens", "train")
    changes = {"memory": settings.pop("memory", 0), "dropout": dropout}
    changes |= {"adaptive": Adaptive(cutoffs=[100, 300], shrink=2), "heads": 4} if family == "txl" else {}
    model = build_model((MODELS | ENCODERS)[family].model_copy(update=changes), len(store.counts) + 3, 1)
    config = Pretrain(batch=4, length=16, **settings)
    return Pretraining(randomise(model), build_objective(store, config, 1), config, 1)


def two_steps(module):
    for step in range(2):  # the second has a memory
        loss = module.training_step(Item(module.objective.batch(step), 0, 1))
        loss.backward()
    return [loss, *(each.grad for each in module.parameters())]


@pytest.mark.parametrize("family", RUNS)
def test_a_step_reads_no_value_back_from_the_device(prepared, family):
    """A meta tensor has none, so `item`, `nonzero` and a branch on it would raise."""
    module = module_of(prepared, family, dropout=0.1).to("meta")
    assert two_steps(module)[0].is_meta
    if family != "txl":
        task = catalogue().tasks["race"]
        batch, config = [Encoded([[1, 2, 3, n] for n in range(4)], False)], Finetune(lm_weight=0.5 * (family == "gpt2"))
        model = Classifier(module_of(prepared, family).model, task, 0.1, 0).to("meta")
        assert backward(model, batch, torch.zeros(1, device="meta"), config).is_meta


@pytest.mark.parametrize("family", RUNS)
def test_the_gpus_paths_give_the_gradients_of_the_cpus_own(prepared, monkeypatch, family):
    expected = two_steps(module_of(prepared, family))
    for module in (attention, mixing, softmax):
        monkeypatch.setattr(module, "by_hand", lambda x: False)
    torch.testing.assert_close(two_steps(module_of(prepared, family)), expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("family", RUNS)
def test_recomputing_changes_no_weight_and_keeps_less(prepared, tmp_path, family):
    for name in ("kept", "again"):
        compute = Compute(device="cpu", recompute=name == "again")
        train(prepared, tmp_path / name, family, steps=4, compute=compute, **RUNS[family])
    assert record(tmp_path / "again")["model.safetensors"] == record(tmp_path / "kept")["model.safetensors"]
    kept, again = (read_json(tmp_path / name / "pretraining.json")["activation_bytes"] for name in ("kept", "again"))
    assert again < 0.7 * kept


@pytest.mark.parametrize("family", RUNS)
def test_bfloat16_follows_the_float32_curve(prepared, tmp_path, family):
    for name in ("float32", "bfloat16"):
        train(prepared, tmp_path / name, family, dropout=0.0, steps=6, compute=Compute(precision=name), **RUNS[family])
    full, mixed = (read_json(tmp_path / name / "pretraining.json") for name in ("float32", "bfloat16"))
    assert mixed["precision"] == "bfloat16" and mixed["history"] != full["history"]
    assert mixed["history"] == [pytest.approx(line, rel=0.01) for line in full["history"]]
    assert {each.dtype for each in load_file(tmp_path / "bfloat16/model.safetensors").values()} == {torch.float32}


@pytest.mark.parametrize("family", ["gpt2", "xlnet"])
def test_fine_tuning_in_bfloat16_has_about_the_same_loss(family):
    model = randomise(Classifier(build_model((MODELS | ENCODERS)[family], 30, 0), catalogue().tasks["race"], 0.0, 0))
    work = model, [Encoded([[1, 2, 3, n] for n in range(4)], False)], torch.ones(1), Finetune()
    mixed = float(backward(*work, mixed_precision(torch.device("cpu"), Compute(precision="bfloat16"))))
    assert mixed != float(backward(*work)) == pytest.approx(mixed, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("family", RUNS)
def test_compiled_blocks_train_as_plain_ones(prepared, tmp_path, family):
    for name in ("plain", "compiled"):
        compute = Compute(device="cpu", compile=name == "compiled")
        train(prepared, tmp_path / name, family, dropout=0.0, steps=4, epsilon=1e-3, compute=compute, **RUNS[family])
    torch.testing.assert_close(*(load_file(tmp_path / n / "model.safetensors") for n in ("plain", "compiled")))


def test_precision_and_workers_follow_the_device(monkeypatch):
    for native in (False, True):
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation, has=native: has)
        assert uses_bfloat16(torch.device("cuda"), Compute()) == native
    assert not uses_bfloat16(torch.device("cpu"), Compute())
    monkeypatch.setattr(workers, "_gpu_count", lambda: 3)
    monkeypatch.setattr(workers, "cpu_count", lambda: 16)
    stated = [Compute(), Compute(device="cpu"), Compute(workers=6)]
    assert [workers.worker_count(compute, threads=2) for compute in stated] == [3, 8, 6]
