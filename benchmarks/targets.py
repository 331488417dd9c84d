"""Measures the share of an XLNet pretraining step that is spent on making the batch: its text, targets and order.

Run `python -m benchmarks.targets [PROFILE]` after `dvc repro tokenize@xlnet`, on an otherwise idle machine.
"""

import sys
import time
from pathlib import Path
from statistics import median

import torch

from pipeline.config.folders import plan_folder
from pipeline.config.plans import PretrainPlan
from pipeline.config.window import NUM_SPECIAL_TOKENS
from pipeline.data.tokens import TokenStore
from pipeline.models.attention_inputs import Memory
from pipeline.models.base import build_model
from pipeline.objectives.base import build_objective
from pipeline.training.optimiser import build_optimiser, linear

STEPS = 40


def time_step(plan: PretrainPlan) -> tuple[float, float]:
    """Return the median seconds for making a batch, and for the rest of a step."""
    torch.set_num_threads(plan.threads)
    store = TokenStore(plan.folders.work / "tokens", "train")
    objective = build_objective(store, plan.pretrain, 1)
    model = build_model(plan.model, len(store.counts) + NUM_SPECIAL_TOKENS, 1)
    optimiser, _ = build_optimiser(model, plan.pretrain, STEPS, linear)
    memory: Memory = []
    batch_seconds = []
    model_seconds = []
    for step in range(STEPS):
        start_time = time.perf_counter()
        batch = objective.batch(step)
        batch_ready_time = time.perf_counter()
        loss, memory = objective.loss(model, batch, memory)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        batch_seconds.append(batch_ready_time - start_time)
        model_seconds.append(time.perf_counter() - batch_ready_time)
    return median(batch_seconds), median(model_seconds)


def main(folder: Path) -> None:
    for path in sorted(folder.glob("xlnet-*.pretrain.json")):
        if '"enabled": true' in path.read_text():
            plan = PretrainPlan.read(path)
            batch_seconds, model_seconds = time_step(plan)
            total = batch_seconds + model_seconds
            print(
                f"{plan.run:24} {1000 * batch_seconds:5.2f} ms of {1000 * total:6.1f} ms: {batch_seconds / total:.1%}"
            )


if __name__ == "__main__":
    main(plan_folder(sys.argv[1] if sys.argv[1:] else "quick"))
