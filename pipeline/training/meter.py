"""The training loss and speed, averaged over equal stretches of a run."""

import math
import time

from pipeline.common.errors import Diverged
from pipeline.training.jobs import Update


def require_finite(loss: float, step: int, group: str) -> float:
    if not math.isfinite(loss):
        raise Diverged(f"the loss is {loss} at step {step}. Lower {group}.lr or raise {group}.warmup.")
    return loss


class Meter:
    def __init__(self, steps: int, group: str, points: int) -> None:
        self.steps, self.group, self.every = steps, group, max(1, steps // points)
        self.losses: list[float] = []  # of the stretch so far
        self.tokens, self.since = 0, time.perf_counter()

    def add(self, step: int, loss: float, tokens: int) -> Update | None:
        """Count one finished step. At the end of a stretch, return what to say of it."""
        self.losses.append(require_finite(loss, step, self.group))
        self.tokens += tokens
        if step % self.every and step != self.steps:
            return None
        now = time.perf_counter()
        metrics = {"loss": sum(self.losses) / len(self.losses)}
        update = Update(step, self.steps, metrics, self.tokens / (now - self.since))
        self.losses, self.tokens, self.since = [], 0, now
        return update
