import os
import signal

import pytest
import torch
from safetensors.torch import load_file

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.settings import Compute, Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model
from pipeline.models.span import Reach
from pipeline.objectives.causal import Causal
from pipeline.objectives.segments import Segments
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context
from pipeline.training.module import Item, Pretraining
from pipeline.training.optimiser import build_optimiser, cosine, linear
from pipeline.training.pretrain import fit, pretrain
from tests.helpers import ENCODERS, MODELS

CPU = Compute(device="cpu", checkpoint_seconds=0)


def train(prepared, folder, family="gpt1", seed=1, dropout=0.1, watch=None, compute=CPU, memory=0, **changes):
    """Returns the steps that this call trained."""
    steps = []

    def send(update):
        steps.extend([update.step] * ("loss" in update.metrics))
        if watch:
            watch(update)

    pretrain(
        folder,
        Context(compute, send=send),
        model=(MODELS | ENCODERS)[family].model_copy(update={"dropout": dropout, "memory": memory}),
        config=Pretrain(**{"steps": 20, "batch": 4, "length": 16, "lr": 1e-2, "valid_batches": 2} | changes),
        seed=seed,
        threads=1,
        tokenizer=prepared / "tokenizer",
        tokens=prepared / "tokens",
    )
    return steps


def record(folder):
    files = [*folder.rglob("*.safetensors"), folder / "pretraining.json"]
    return {path.name: path.read_bytes() for path in files}


def sigterm_at(step):
    return lambda update: update.step == step and os.kill(os.getpid(), signal.SIGTERM)


def crash_at(step):
    def watch(update):
        if update.step == step:
            raise RuntimeError("crash")

    return watch


@pytest.mark.parametrize(("family", "memory"), [("gpt1", 0), ("lstm", 0), ("txl", 24), ("lstm", 1), ("xlnet", 12)])
@pytest.mark.parametrize(("stop", "accumulate"), [(7, 1), (7, 2), (10, 2), (20, 1)])  # 10 and 20 are validated
def test_a_stopped_run_ends_with_the_weights_and_losses_of_an_unbroken_one(
    prepared, tmp_path, family, memory, stop, accumulate
):
    settings = {"family": family, "accumulate": accumulate, "compute": Compute(device="cpu")}
    settings |= {"memory": memory, "objective": "permutation" if family == "xlnet" else "segments"} if memory else {}
    assert train(prepared, tmp_path / "whole", **settings) == list(range(1, 21))
    with pytest.raises(SystemExit) as stopped:
        train(prepared, tmp_path / "broken", watch=sigterm_at(stop), **settings)
    assert stopped.value.code == 143 and not (tmp_path / "broken/pretraining.json").exists()
    assert train(prepared, tmp_path / "broken", **settings) == list(range(stop + 1, 21))
    assert record(tmp_path / "broken") == record(tmp_path / "whole")


def test_a_run_resumes_in_the_middle_of_a_logged_stretch_and_past_an_epoch(prepared, tmp_path):
    settings = {"family": "lstm", "steps": 300, "snapshots": 3, "batch": 2, "compute": Compute(device="cpu")}
    train(prepared, tmp_path / "whole", **settings)
    with pytest.raises(SystemExit):
        train(prepared, tmp_path / "broken", watch=sigterm_at(200), **settings)  # losses are logged every 3 steps
    train(prepared, tmp_path / "broken", **settings)
    assert record(tmp_path / "broken") == record(tmp_path / "whole")
    summary = read_json(tmp_path / "whole/pretraining.json")
    assert summary["held_out_loss"] < 0.8 * summary["unigram_loss"]


def test_a_cut_off_checkpoint_falls_back_to_the_one_before(prepared, tmp_path):
    train(prepared, tmp_path / "whole")
    with pytest.raises(RuntimeError, match="crash"):
        train(prepared, tmp_path / "broken", watch=crash_at(9))
    _, newest = sorted((tmp_path / "broken/checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:1000])
    assert train(prepared, tmp_path / "broken")[0] == 8
    assert record(tmp_path / "broken") == record(tmp_path / "whole")


def test_the_seed_decides_weights_order_and_masks(prepared, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(prepared, tmp_path / name, seed=seed, steps=4)
    a, b, c = (record(tmp_path / name) for name in "abc")
    assert a == b and all(a[name] != c[name] for name in a)

    store, config = TokenStore(prepared / "tokens", "train"), Pretrain(batch=4, length=16)
    one, two = (Causal(store, config, seed) for seed in (1, 2))
    assert not torch.equal(one.batch(0)["tokens"], two.batch(0)["tokens"])
    model = build_model(MODELS["gpt1"].model_copy(update={"dropout": 0.5}), len(store.counts), 1)
    masked = [Pretraining(model, one, config, seed).training_step(Item(one.batch(0), 0, 64)) for seed in (1, 1, 2)]
    assert masked[0] == masked[1] != masked[2]


def test_accumulated_pieces_with_unequal_targets_give_the_whole_batchs_gradient(prepared):
    store = TokenStore(prepared / "tokens", "train")

    class Uneven(Causal):
        def batch(self, step):
            batch = {name: tensor.clone() for name, tensor in super().batch(step).items()}
            batch["targets"][0, 10:] = -100  # 10 targets in one row, and 100 in the other
            return batch

    class Watched(Pretraining):
        def on_before_optimizer_step(self, optimizer):
            self.gradients = [parameter.grad.clone() for parameter in self.parameters()]

    modules = []
    for accumulate in (1, 2):
        config = Pretrain(steps=1, batch=2, length=100, accumulate=accumulate)
        modules.append(Watched(build_model(MODELS["gpt1"], len(store.counts), 1), Uneven(store, config, 1), config, 1))
        fit(modules[-1], torch.device("cpu"), [], None)
    torch.testing.assert_close(modules[0].gradients, modules[1].gradients, atol=1e-5, rtol=0)
    torch.testing.assert_close(modules[0].step_loss, modules[1].step_loss)


def test_bidirectional_data_in_pieces_of_three_rows_trains_as_the_whole_batch(prepared, tmp_path):
    settings = {"family": "xlnet", "objective": "permutation", "memory": 12, "next_sentence": True, "dropout": 0.0}
    for accumulate in (1, 2, 6):
        train(prepared, tmp_path / str(accumulate), batch=6, steps=4, accumulate=accumulate, epsilon=1e-3, **settings)
    whole, *others = (load_file(tmp_path / f"{n}/model.safetensors") for n in (1, 2, 6))
    torch.testing.assert_close(others, [whole] * 2, atol=1e-5, rtol=0)


def test_lightning_trains_as_a_plain_loop_does(prepared, tmp_path, tokenizer):
    train(prepared, tmp_path, dropout=0.0, family="lstm", steps=6, clip=0.1)
    config = Pretrain(steps=6, batch=4, length=16, lr=1e-2)
    model = build_model(MODELS["lstm"], tokenizer.size, 1)
    objective = Causal(TokenStore(prepared / "tokens", "train"), config, 1)
    optimiser, schedule = build_optimiser(model, config, 6, cosine)
    for step in range(6):
        optimiser.zero_grad()
        (objective.loss(model, objective.batch(step), [])[0] / 64).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), dict(model.state_dict()))


@pytest.mark.parametrize(("accumulate", "snapshots", "loss"), [(1, 1, "full"), (2, 5, "full"), (4, 1, "half")])
def test_each_row_keeps_its_own_memory_through_accumulation_and_validation(
    prepared, tmp_path, tokenizer, accumulate, snapshots, loss
):
    """The plain loop reads whole batches, never validates, and scores by slicing. It passes an epoch's end."""
    store = TokenStore(prepared / "tokens", "train")
    length = len(store.tokens) // (32 * 8)  # eight steps an epoch
    changes = {"objective": "segments", "steps": 10, "batch": 32, "length": length, "loss": loss, "lr": 1e-3}
    train(prepared, tmp_path, "txl", dropout=0.0, memory=6, accumulate=accumulate, snapshots=snapshots, **changes)

    config, model = Pretrain(**changes), build_model(MODELS["txl"], tokenizer.size, 1)
    streams, memory, expected = Segments(store, config, 1).streams, [], []
    optimiser, schedule = build_optimiser(model, config, 10, cosine)
    for step in range(10):
        window = torch.from_numpy(streams.take(step))
        states, memory = model.read(window[:, :-1], memory if step != 8 else [], Reach(6))
        losses = -model.logits(states).gather(-1, window[:, 1:, None])
        mean = losses[:, -(length // 2) :].mean() if loss == "half" else losses.mean()
        optimiser.zero_grad()
        mean.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        expected.append(mean.item())
    history = read_json(tmp_path / "pretraining.json")["history"]
    assert [line["loss"] for line in history if "loss" in line] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("decay", "rates"), [(linear, [0.75, 0.5, 0.25]), (cosine, [0.8536, 0.5, 0.1464])])
def test_the_rate_warms_up_and_decays_and_spares_biases(decay, rates):
    layer = torch.nn.Linear(2, 2)
    optimiser, schedule = build_optimiser(layer, Pretrain(lr=1, warmup=0.34), 6, decay)
    seen = []
    for _ in range(6):
        seen.append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
    assert seen == pytest.approx([0.5, 1, 1, *rates], abs=1e-4)
    assert [(g["params"][0].dim(), g["weight_decay"]) for g in optimiser.param_groups] == [(2, 0.01), (1, 0)]


def test_a_loss_that_is_not_a_number_fails_the_run(prepared, tmp_path):
    with pytest.raises(UserError, match=r"the loss is (nan|inf) at step \d+. Lower pretrain.lr"):
        train(prepared, tmp_path, lr=1e30)
    assert not (tmp_path / "pretraining.json").exists()


def test_the_device_is_a_gpu_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert prepare_device(Context(), 1) == torch.device("cpu")
    with pytest.raises(UserError, match=r"compute\.device is cuda"):
        prepare_device(Context(Compute(device="cuda")), 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert prepare_device(Context(slot=3), 1) == torch.device("cuda:1")


def test_a_job_takes_subnormal_numbers_for_zero():
    def weight():
        return torch.tensor([0.0, -95.0]).softmax(0)[1].item()

    assert 0 < weight() < torch.finfo().tiny
    prepare_device(Context(Compute(device="cpu")), 1)
    assert weight() == 0
