"""The pretraining job: resuming, seeding, gradient accumulation, and agreement with a plain training loop."""

import gc
import os
import signal

import pytest
import torch
from safetensors.torch import load_file

from pipeline.common.errors import UserError
from pipeline.common.files import read_json
from pipeline.config.settings import ComputeConfig, PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.jobs.store import JobContext
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.base import build_model
from pipeline.objectives.causal import Causal
from pipeline.objectives.segments import Segments
from pipeline.training.devices import prepare_device
from pipeline.training.module import MicroBatch, Pretraining
from pipeline.training.optimiser import build_optimiser, cosine, linear
from pipeline.training.pretrain import fit, pretrain
from tests.helpers import ENCODERS, MODELS
from tests.two_ranks import RecordsGradients

CPU = ComputeConfig(device="cpu")
CHECKPOINT_EVERY_STEP = ComputeConfig(device="cpu", checkpoint_seconds=0)


def train(
    prepared,
    folder,
    family="gpt1",
    seed=1,
    dropout=0.1,
    on_update=None,
    compute=CHECKPOINT_EVERY_STEP,
    memory=0,
    **changes,
):
    """Pretrain a tiny model into `folder`, and return the steps for which this call reported a training loss."""
    reported_steps = []

    def send(update):
        if "loss" in update.metrics:
            reported_steps.append(update.step)
        if on_update:
            on_update(update)

    pretrain(
        folder,
        JobContext(compute, send=send),
        model=(MODELS | ENCODERS)[family].model_copy(update={"dropout": dropout, "memory": memory}),
        config=PretrainConfig(**{"steps": 20, "batch": 4, "length": 16, "lr": 1e-2, "valid_batches": 2} | changes),
        seed=seed,
        threads=1,
        tokenizer=prepared / "tokenizer",
        tokens=prepared / "tokens",
    )
    return reported_steps


def output_files(folder):
    """Return the bytes of a run's weights, snapshots and summary, by file name."""
    paths = [*folder.rglob("*.safetensors"), folder / "pretraining.json"]
    return {path.name: path.read_bytes() for path in paths}


def sigterm_at(step):
    def on_update(update):
        if update.step == step:
            os.kill(os.getpid(), signal.SIGTERM)

    return on_update


def crash_at(step):
    def on_update(update):
        if update.step == step:
            raise RuntimeError("crash")

    return on_update


@pytest.mark.parametrize(
    ("family", "memory", "objective"),
    [
        ("gpt1", 0, "causal"),
        ("lstm", 0, "causal"),
        ("txl", 24, "segments"),
        ("lstm", 1, "segments"),
        ("xlnet", 12, "permutation"),
    ],
)
@pytest.mark.parametrize(("stop", "accumulate"), [(7, 1), (7, 2), (10, 2), (20, 1)])  # steps 10 and 20 are validated
def test_a_resumed_run_ends_with_the_weights_and_losses_of_an_uninterrupted_run(
    prepared, tmp_path, family, memory, objective, stop, accumulate
):
    settings = {"family": family, "memory": memory, "objective": objective, "accumulate": accumulate, "compute": CPU}
    assert train(prepared, tmp_path / "uninterrupted", **settings) == list(range(1, 21))
    with pytest.raises(SystemExit) as stopped:
        train(prepared, tmp_path / "resumed", on_update=sigterm_at(stop), **settings)
    assert stopped.value.code == 143
    assert not (tmp_path / "resumed/pretraining.json").exists()
    assert train(prepared, tmp_path / "resumed", **settings) == list(range(stop + 1, 21))
    assert output_files(tmp_path / "resumed") == output_files(tmp_path / "uninterrupted")


def test_a_run_resumes_exactly_within_a_logging_interval_and_after_the_first_epoch(prepared, tmp_path):
    settings = {"family": "lstm", "steps": 300, "snapshots": 3, "batch": 2, "compute": CPU}
    train(prepared, tmp_path / "uninterrupted", **settings)
    with pytest.raises(SystemExit):
        train(prepared, tmp_path / "resumed", on_update=sigterm_at(200), **settings)  # losses are logged every 3 steps
    train(prepared, tmp_path / "resumed", **settings)
    assert output_files(tmp_path / "resumed") == output_files(tmp_path / "uninterrupted")
    summary = read_json(tmp_path / "uninterrupted/pretraining.json")
    assert summary["held_out_loss"] < 0.8 * summary["unigram_loss"]


def test_a_run_with_a_truncated_checkpoint_resumes_from_the_previous_one(prepared, tmp_path):
    train(prepared, tmp_path / "uninterrupted")
    with pytest.raises(RuntimeError, match="crash"):
        train(prepared, tmp_path / "resumed", on_update=crash_at(9))
    _, newest = sorted((tmp_path / "resumed/checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:1000])
    assert train(prepared, tmp_path / "resumed")[0] == 8
    assert output_files(tmp_path / "resumed") == output_files(tmp_path / "uninterrupted")


def test_the_seed_determines_the_weights_the_order_of_data_and_the_dropout_masks(prepared, tmp_path):
    outputs = {}
    for name, seed in (("first", 1), ("same seed", 1), ("other seed", 2)):
        train(prepared, tmp_path / name, seed=seed, steps=4)
        outputs[name] = output_files(tmp_path / name)
    assert outputs["first"] == outputs["same seed"]
    assert all(content != outputs["other seed"][name] for name, content in outputs["first"].items())

    store = TokenStore(prepared / "tokens", "train")
    config = PretrainConfig(batch=4, length=16)
    objective = Causal(store, config, seed=1)
    assert not torch.equal(objective.batch(0)["tokens"], Causal(store, config, seed=2).batch(0)["tokens"])

    model = build_model(MODELS["gpt1"].model_copy(update={"dropout": 0.5}), len(store.counts), 1)
    micro_batch = MicroBatch(objective.batch(0), index=0, targets_in_batch=64)
    losses = [Pretraining(model, objective, config, seed).training_step(micro_batch) for seed in (1, 1, 2)]
    assert losses[0] == losses[1] != losses[2]


def test_micro_batches_with_unequal_numbers_of_targets_give_the_gradient_of_the_whole_batch(prepared):
    store = TokenStore(prepared / "tokens", "train")

    class UnequalTargets(Causal):
        def batch(self, step):
            batch = {name: tensor.clone() for name, tensor in super().batch(step).items()}
            batch["targets"][0, 10:] = -100  # this leaves 10 targets in one row, and 100 in the other
            return batch

    def train_one_step(accumulate):
        config = PretrainConfig(steps=1, batch=2, length=100, accumulate=accumulate)
        model = build_model(MODELS["gpt1"], len(store.counts), 1)
        module = RecordsGradients(model, UnequalTargets(store, config, 1), config, 1)
        fit(module, torch.device("cpu"), [], None)
        return module

    whole = train_one_step(accumulate=1)
    accumulated = train_one_step(accumulate=2)
    torch.testing.assert_close(accumulated.gradients, whole.gradients, atol=1e-5, rtol=0)
    torch.testing.assert_close(accumulated.step_loss, whole.step_loss)


def test_bidirectional_data_trains_the_same_in_micro_batches_of_an_odd_size(prepared, tmp_path):
    settings = {"family": "xlnet", "objective": "permutation", "memory": 12, "next_sentence": True, "dropout": 0.0}

    def final_weights(accumulate):
        folder = tmp_path / str(accumulate)
        train(prepared, folder, batch=6, steps=4, accumulate=accumulate, epsilon=1e-3, **settings)
        return load_file(folder / "model.safetensors")

    expected = final_weights(accumulate=1)
    for accumulate in (2, 6):
        torch.testing.assert_close(final_weights(accumulate), expected, atol=1e-5, rtol=0)


def test_lightning_gives_the_weights_of_a_plain_training_loop(prepared, tmp_path, tokenizer):
    train(prepared, tmp_path, dropout=0.0, family="lstm", steps=6, clip=0.1)
    config = PretrainConfig(steps=6, batch=4, length=16, lr=1e-2)
    model = build_model(MODELS["lstm"], tokenizer.size, 1)
    objective = Causal(TokenStore(prepared / "tokens", "train"), config, 1)
    optimiser, schedule = build_optimiser(model, config, 6, cosine)
    for step in range(6):
        optimiser.zero_grad()
        summed_loss, _ = objective.loss(model, objective.batch(step), [])
        (summed_loss / (config.batch * config.length)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimiser.step()
        schedule.step()
    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), dict(model.state_dict()))


@pytest.mark.parametrize(("accumulate", "snapshots", "loss"), [(1, 1, "full"), (2, 5, "full"), (4, 1, "half")])
def test_each_row_keeps_its_memory_through_gradient_accumulation_and_validation(
    prepared, tmp_path, tokenizer, accumulate, snapshots, loss
):
    """The expected losses come from a plain loop, which neither accumulates nor validates."""
    store = TokenStore(prepared / "tokens", "train")
    steps_per_epoch = 8
    length = len(store.tokens) // (32 * steps_per_epoch)
    changes = {"objective": "segments", "steps": 10, "batch": 32, "length": length, "loss": loss, "lr": 1e-3}
    train(prepared, tmp_path, "txl", dropout=0.0, memory=6, accumulate=accumulate, snapshots=snapshots, **changes)

    config = PretrainConfig(**changes)
    model = build_model(MODELS["txl"], tokenizer.size, 1)
    streams = Segments(store, config, 1).streams
    optimiser, schedule = build_optimiser(model, config, 10, cosine)
    expected = []
    for step in range(10):
        if step % steps_per_epoch == 0:
            memory = []
        window = torch.from_numpy(streams.take(step))
        states, memory = model.forward_segment(window[:, :-1], memory, SegmentOptions(memory=6))
        losses = -model.logits(states).gather(-1, window[:, 1:, None])
        mean_loss = losses[:, -(length // 2) :].mean() if loss == "half" else losses.mean()
        optimiser.zero_grad()
        mean_loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()
        schedule.step()
        expected.append(mean_loss.item())
    history = read_json(tmp_path / "pretraining.json")["history"]
    assert [entry["loss"] for entry in history if "loss" in entry] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("decay", "decayed"), [(linear, [0.75, 0.5, 0.25]), (cosine, [0.8536, 0.5, 0.1464])])
def test_the_learning_rate_warms_up_and_decays_and_biases_have_no_weight_decay(decay, decayed):
    optimiser, schedule = build_optimiser(torch.nn.Linear(2, 2), PretrainConfig(lr=1, warmup=0.34), 6, decay)
    learning_rates = []
    for _ in range(6):
        learning_rates.append(schedule.get_last_lr()[0])
        optimiser.step()
        schedule.step()
    assert learning_rates == pytest.approx([0.5, 1, 1, *decayed], abs=1e-4)
    weight_decay_by_dim = {group["params"][0].dim(): group["weight_decay"] for group in optimiser.param_groups}
    assert weight_decay_by_dim == {2: 0.01, 1: 0}


def test_a_loss_that_is_not_finite_fails_the_run(prepared, tmp_path):
    with pytest.raises(UserError, match=r"the loss is (nan|inf) at step \d+. Lower pretrain.lr"):
        train(prepared, tmp_path, lr=1e30)
    assert not (tmp_path / "pretraining.json").exists()


def test_a_job_flushes_subnormal_numbers_to_zero():
    def tiny_attention_weight():
        return torch.tensor([0.0, -95.0]).softmax(0)[1].item()

    assert 0 < tiny_attention_weight() < torch.finfo().tiny
    prepare_device(JobContext(CPU), 1)
    assert tiny_attention_weight() == 0


def live_parameters():
    gc.collect()
    return sum(type(thing) is torch.nn.Parameter for thing in gc.get_objects())


@pytest.mark.parametrize("family", ["gpt1", "txl"])
def test_a_finished_job_leaves_no_model_in_its_workers_memory(prepared, tmp_path, family):
    before = live_parameters()
    train(prepared, tmp_path, family, compute=CPU, steps=4)
    assert live_parameters() <= before
