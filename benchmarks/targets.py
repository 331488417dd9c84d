"""The share of a pretraining step that goes on making its batch: the text, the targets and the order.

python -m benchmarks.targets [PROFILE], after `dvc repro tokenize@xlnet`, with nothing else running.
"""

import sys
import time
from pathlib import Path
from statistics import median

import torch

from pipeline.config.folders import plan_folder
from pipeline.config.plans import PretrainPlan
from pipeline.config.window import SPECIALS
from pipeline.data.tokens import TokenStore
from pipeline.models.base import build_model
from pipeline.models.span import Memory
from pipeline.objectives.base import build_objective
from pipeline.training.optimiser import build_optimiser, linear

STEPS = 40


def timings(plan: PretrainPlan) -> tuple[float, float]:
    """The median seconds for a batch, and for the rest of a step."""
    torch.set_num_threads(plan.threads)
    store = TokenStore(plan.folders / "tokens", "train")
    objective = build_objective(store, plan.pretrain, 1)
    model = build_model(plan.model, len(store.counts) + SPECIALS, 1)
    optimiser, _ = build_optimiser(model, plan.pretrain, STEPS, linear)
    memory: Memory = []
    drawing, training = [], []
    for step in range(STEPS):
        started = time.perf_counter()
        batch = objective.batch(step)
        drawn = time.perf_counter()
        loss, memory = objective.loss(model, batch, memory)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        drawing.append(drawn - started)
        training.append(time.perf_counter() - drawn)
    return median(drawing), median(training)


def main(folder: Path) -> None:
    for path in sorted(folder.glob("xlnet-*.pretrain.json")):
        if '"enabled": true' in path.read_text():
            drawing, training = timings(plan := PretrainPlan.read(path))
            step = drawing + training
            print(f"{plan.run:24} {1000 * drawing:5.2f} ms of {1000 * step:6.1f} ms: {drawing / step:.1%}")


if __name__ == "__main__":
    main(plan_folder(sys.argv[1] if sys.argv[1:] else "quick"))
