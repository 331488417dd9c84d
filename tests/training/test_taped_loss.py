"""Training from a tape gives the bits of plain training."""

import pytest
import torch

from pipeline.doctor.cases import CASES
from pipeline.models.kernels import onednn, projections
from pipeline.models.kernels.tape import playing, recording
from pipeline.training import module, optimiser
from pipeline.training.module import Pretraining
from pipeline.training.taped_loss import TapedLoss
from tests.training.test_pretrain import output_files, train

RUNS = {
    "gpt1": {},
    "gpt2": {},
    "txl": {"objective": "segments", "memory": 24},
    "xlnet": {"objective": "permutation", "memory": 8, "next_sentence": True},
    "bert": {"objective": "masked", "bidirectional": False, "next_sentence": True, "short_start": 0.7},
}


def captured(name, dropout=0.0, **settings):
    case = CASES[name]._replace(model_settings=CASES[name].model_settings | settings)
    pretraining = Pretraining(case.model(dropout), case.objective(), case.config, seed=0)
    pretraining.capture_loss(torch.float32)
    return pretraining.captured_loss


@pytest.mark.parametrize("accumulate", [1, 2])
@pytest.mark.parametrize(
    ("family", "optimizer"), [*((family, "adamw") for family in RUNS), ("xlnet", "sgd"), ("xlnet", "muon")]
)
def test_a_tape_trains_the_bits_of_plain_steps(prepared, tmp_path, monkeypatch, family, optimizer, accumulate):
    def files(name):
        train(prepared, tmp_path / name, family, steps=10, accumulate=accumulate, optimizer=optimizer, **RUNS[family])
        return output_files(tmp_path / name)

    replays, replay = [], TapedLoss.replay
    monkeypatch.setattr(TapedLoss, "replay", lambda taped: replays.append(1) or replay(taped))
    taped = files("taped")
    assert len(replays) > 5 * accumulate
    monkeypatch.setattr(module, "can_be_taped", lambda *_: False)
    assert taped == files("plain")


@pytest.mark.parametrize("use_onednn", [False, True])
@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize("name", ["gpt1", "gpt2", "gpt2-wide", "txl-one-softmax", "xlnet", "bert"])
def test_every_transformer_is_taped_and_leaves_chance_alone(name, dropout, use_onednn):
    with onednn.using(use_onednn and onednn.is_faster()):
        state = torch.get_rng_state()
        assert isinstance(captured(name, dropout), TapedLoss)
        assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    "settings",
    [{"positions": name} for name in ("shaw", "vaswani", "al-rfou", "rope", "alibi")]
    + [{"norm": "rmsnorm", "pre_norm": True, "activation": "swiglu"}],
    ids=str,
)
def test_every_built_in_part_is_taped(settings):
    assert isinstance(captured("txl-one-softmax", 0.1, memory=0, **settings), TapedLoss)


def test_a_pass_that_recomputes_its_dropout_is_not_taped(monkeypatch):
    monkeypatch.setattr(projections, "RECOMPUTE_GELU_FROM_WIDTH", 1)
    assert captured("xlnet", dropout=0.1) is None


def test_an_optimiser_that_replaces_the_weights_trains_as_without_a_tape(prepared, tmp_path, monkeypatch):
    class Replacing(torch.optim.SGD):
        def step(self, closure):
            closure()
            for group in self.param_groups:
                for weight in group["params"]:
                    weight.data = weight.data - group["lr"] * weight.grad

    def files(name):
        train(prepared, tmp_path / name, steps=4, optimizer="sgd")
        return output_files(tmp_path / name)

    monkeypatch.setattr(optimiser, "SGD", Replacing)
    taped = files("taped")
    monkeypatch.setattr(module, "can_be_taped", lambda *_: False)
    assert taped == files("plain")


def test_a_tape_that_disagrees_with_a_plain_pass_is_not_used(monkeypatch):
    monkeypatch.setattr(playing, "ALLOCATIONS", (*playing.ALLOCATIONS, torch.ops.aten.embedding))
    assert captured("gpt2") is None


def test_a_tape_whose_python_function_refuses_a_kernels_arguments_is_not_used(monkeypatch):
    monkeypatch.setitem(playing.PYTHON_FUNCTIONS, torch.ops.aten.mm.out, torch.neg)
    assert captured("gpt2") is None


@pytest.mark.parametrize("name", ["gpt2", "txl", "lstm"])
def test_a_large_pass_an_adaptive_softmax_and_an_lstm_take_plain_steps(monkeypatch, name):
    if name == "gpt2":
        monkeypatch.setattr(recording, "MAX_RECORDED_BYTES", 1e6)
    assert captured(name) is None
