"""Run by torchrun: trains each kind of run, whole and broken, and leaves what each rank saw in a folder."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from pipeline.config.settings import Compute, Pretrain
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.objectives.segments import Segments
from pipeline.training import ranks
from pipeline.training.jobs import Context
from pipeline.training.module import Pretraining
from pipeline.training.pretrain import fit, pretrain
from tests.helpers import ENCODERS, MODELS, randomise

CPU = torch.device("cpu")
RUNS = {
    "causal": ("gpt2", 0, {}),
    "recurrent": ("txl", 12, {"objective": "segments", "accumulate": 4}),
    "lstm": ("lstm", 1, {"objective": "segments"}),
    "permutation": ("xlnet", 12, {"objective": "permutation"}),  # its next-sentence head has no gradient
}


def settings(name, dropout=0.0, **changes):
    family, memory, own = RUNS[name]
    model = (MODELS | ENCODERS)[family].model_copy(update={"memory": memory, "dropout": dropout})
    common = {"steps": 12, "batch": 8, "length": 16, "lr": 3e-3, "valid_batches": 2, "snapshots": 2, "epsilon": 1e-4}
    return model, Pretrain(**common | own | changes)


def train(prepared, folder, name, dropout=0.0, stop_at=None):
    """With `stop_at`, the last rank alone gets SIGTERM."""

    def send(update):
        if update.step == stop_at and ranks.rank() == ranks.count() - 1:
            os.kill(os.getpid(), signal.SIGTERM)

    (model, config), inputs = settings(name, dropout), {each: prepared / each for each in ("tokenizer", "tokens")}
    with suppress(SystemExit):
        pretrain(
            folder, Context(Compute(device="cpu"), send=send), model=model, config=config, seed=1, threads=1, **inputs
        )
    ranks.gathered(None)


def gradients(prepared, name):
    """Of the second step, which has a memory."""

    class Watched(Pretraining):
        def on_before_optimizer_step(self, optimizer):
            self.found = {key: each.grad.clone() for key, each in self.named_parameters() if each.grad is not None}

    (model, config), store = settings(name, steps=2), TokenStore(prepared / "tokens", "train")
    module = Watched(
        randomise(build_model(model, len(store.counts) + 3, 1)), build_objective(store, config, 1), config, 1
    )
    fit(module, CPU, [], None)
    return module.found


def segments_and_memories(accumulate):
    """On the tokens 0 to 399 in four streams. The memory is the piece's own tokens."""
    seen, tokens = [], np.arange(400)

    class Watched(Segments):
        def loss(self, model, batch, memory):
            seen.append((batch["tokens"].tolist(), memory and memory[0].tolist()))
            return super().loss(model, batch, [])[0], [batch["tokens"]]

    store = SimpleNamespace(tokens=tokens, around=lambda places: tokens.take(places, mode="wrap"))
    config = Pretrain(objective="segments", steps=10, batch=4, length=10, accumulate=accumulate)
    fit(Pretraining(build_model(MODELS["txl"], 400, 1), Watched(store, config, 1), config, 1), CPU, [], None)
    return seen


def main(prepared, folder):
    torch.set_num_threads(1)
    with ranks.joined(CPU):
        found = {n: segments_and_memories(n) for n in (2, 4)} | {name: gradients(prepared, name) for name in RUNS}
        torch.save(found, folder / f"rank-{ranks.rank()}.pt")
        for name in RUNS:
            train(prepared, folder / name / "whole", name)
            train(prepared, folder / name / "stopped", name, stop_at=5)
            train(prepared, folder / name / "dropout", name, 0.1)
            for stop_at in (5, None):
                train(prepared, folder / name / "resumed", name, 0.1, stop_at)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
