"""A script for torchrun, on which tests/training/test_ranks.py depends.

It trains each kind of run with and without an interruption, and saves what each rank saw in a folder.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from pipeline.config.settings import ComputeConfig, PretrainConfig
from pipeline.data.tokens import TokenStore
from pipeline.jobs.store import JobContext
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.objectives.segments import Segments
from pipeline.training import ranks
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit, pretrain
from tests.helpers import ENCODERS, MODELS, randomise

CPU = torch.device("cpu")
# Each run has a family, a memory length, and changes to the pretraining settings.
RUNS = {
    "causal": ("gpt2", 0, {}),
    "recurrent": ("txl", 12, {"objective": "segments", "accumulate": 4}),
    "lstm": ("lstm", 1, {"objective": "segments"}),
    "permutation": ("xlnet", 12, {"objective": "permutation"}),  # its next-sentence head has no gradient
}


def run_configs(name, dropout=0.0, **changes):
    """Return the ModelConfig and the PretrainConfig of one of RUNS."""
    family, memory, run_changes = RUNS[name]
    model_config = (MODELS | ENCODERS)[family].model_copy(update={"memory": memory, "dropout": dropout})
    defaults = {"steps": 12, "batch": 8, "length": 16, "lr": 3e-3, "valid_batches": 2, "snapshots": 2, "epsilon": 1e-4}
    return model_config, PretrainConfig(**defaults | run_changes | changes)


def train(prepared, folder, name, dropout=0.0, stop_at=None):
    """Pretrain one of RUNS. At step `stop_at`, only the last rank gets SIGTERM."""

    def on_update(update):
        if update.step == stop_at and ranks.rank() == ranks.world_size() - 1:
            os.kill(os.getpid(), signal.SIGTERM)

    model_config, config = run_configs(name, dropout)
    with suppress(SystemExit):
        pretrain(
            folder,
            JobContext(ComputeConfig(device="cpu"), send=on_update),
            model=model_config,
            config=config,
            seed=1,
            threads=1,
            tokenizer=prepared / "tokenizer",
            tokens=prepared / "tokens",
        )
    ranks.all_gather_object(None)  # wait until rank 0 has written its files


class RecordsGradients(Pretraining):
    """Keeps the gradients of the latest step in `gradients`, as they were before clipping."""

    def on_before_optimizer_step(self, optimizer):
        self.gradients = {
            name: parameter.grad.clone() for name, parameter in self.named_parameters() if parameter.grad is not None
        }


def second_step_gradients(prepared, name):
    """Return the gradients of a run's second step, which is the first to have a memory."""
    model_config, config = run_configs(name, steps=2)
    store = TokenStore(prepared / "tokens", "train")
    model = randomise(build_model(model_config, len(store.counts) + 3, 1))
    module = RecordsGradients(model, build_objective(store, config, 1), config, 1)
    fit(module, CPU, [], None)
    return module.gradients


def segments_and_memories(accumulate):
    """Train on the tokens 0 to 399 in four rows, and return the tokens and the memory of each micro-batch.

    The objective returns a micro-batch's tokens as its memory, so that a test can tell where a memory came from.
    """
    calls = []

    class RecordsCalls(Segments):
        def loss(self, model, batch, memory):
            calls.append((batch["tokens"].tolist(), memory[0].tolist() if memory else []))
            loss, _ = super().loss(model, batch, [])
            return loss, [batch["tokens"]]

    tokens = np.arange(400)
    store = SimpleNamespace(tokens=tokens, take_wrapped=lambda positions: tokens.take(positions, mode="wrap"))
    config = PretrainConfig(objective="segments", steps=10, batch=4, length=10, accumulate=accumulate)
    fit(Pretraining(build_model(MODELS["txl"], 400, 1), RecordsCalls(store, config, 1), config, 1), CPU, [], None)
    return calls


def main(prepared, folder):
    torch.set_num_threads(1)
    with ranks.process_group(CPU):
        observations = {
            "micro-batches": {accumulate: segments_and_memories(accumulate) for accumulate in (2, 4)},
            "gradients": {name: second_step_gradients(prepared, name) for name in RUNS},
        }
        torch.save(observations, folder / f"rank-{ranks.rank()}.pt")
        for name in RUNS:
            train(prepared, folder / name / "uninterrupted", name)
            train(prepared, folder / name / "stopped", name, stop_at=5)
            train(prepared, folder / name / "dropout", name, dropout=0.1)
            train(prepared, folder / name / "resumed", name, dropout=0.1, stop_at=5)
            train(prepared, folder / name / "resumed", name, dropout=0.1)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
