"""The training loss and speed, averaged over equal stretches of a run."""

import math
import time

import torch
from torch import Tensor

from pipeline.common.errors import Diverged
from pipeline.training import ranks
from pipeline.training.jobs import Update


def require_finite(loss: float, step: int, group: str) -> float:
    if not math.isfinite(loss):
        raise Diverged(f"the loss is {loss} at step {step}. Lower {group}.lr or raise {group}.warmup.")
    return loss


class Meter:
    """To read a loss is to wait for the device, so they are read only at the end of a stretch."""

    def __init__(self, steps: int, group: str, points: int) -> None:
        self.steps, self.group, self.every = steps, group, max(1, steps // points)
        self.losses: list[float] = []  # of the stretch so far
        self.unread: list[Tensor] = []
        self.step, self.tokens, self.since = 0, 0, time.perf_counter()

    def add(self, step: int, loss: Tensor, tokens: int) -> Update | None:
        """Count one finished step, by this rank's share of its loss. At the end of a stretch, say how it went."""
        self.unread.append(loss)
        self.step, self.tokens = step, self.tokens + tokens
        if step % self.every and step != self.steps:
            return None
        metrics = {"loss": sum(self.read()) / len(self.losses)}
        now = time.perf_counter()
        update = Update(step, self.steps, metrics, self.tokens / (now - self.since))
        self.losses, self.tokens, self.since = [], 0, now
        return update

    def read(self) -> list[float]:
        shares = ranks.gathered(torch.stack(self.unread).tolist() if self.unread else [])
        for step, each in enumerate(zip(*shares, strict=True), self.step - len(self.unread) + 1):
            self.losses.append(require_finite(sum(each), step, self.group))
        self.unread = []
        return self.losses
