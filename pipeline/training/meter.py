"""Averages the training loss and the speed over logging intervals."""

import math
import time

import torch
from torch import Tensor

from pipeline.common.errors import Diverged
from pipeline.jobs.store import ProgressUpdate
from pipeline.training import ranks


def require_finite(loss: float, step: int, group: str) -> float:
    """Return `loss`, or raise Diverged. `group` is the group of settings to mend: "pretrain" or "finetune"."""
    if not math.isfinite(loss):
        raise Diverged(f"the loss is {loss} at step {step}. Lower {group}.lr or raise {group}.warmup.")
    return loss


class Meter:
    """Reports the mean loss and the tokens per second about `points` times in a run of `steps` steps.

    Reading a loss makes the CPU wait for the GPU, so the losses stay on the device until an interval ends.
    """

    def __init__(self, steps: int, group: str, points: int) -> None:
        self.steps = steps
        self.group = group
        self.interval = max(1, steps // points)
        self.step = 0
        # The rest describes the current interval.
        self.losses: list[float] = []
        self.losses_on_device: list[Tensor] = []
        self.tokens = 0
        self.start_time = time.perf_counter()

    def add(self, step: int, loss: Tensor, tokens: int) -> ProgressUpdate | None:
        """Record a finished step, given this rank's share of its loss. Return a report if the step ends an interval."""
        self.losses_on_device.append(loss)
        self.step = step
        self.tokens += tokens
        ends_interval = step % self.interval == 0 or step == self.steps
        if not ends_interval:
            return None
        losses = self.read_losses()
        now = time.perf_counter()
        tokens_per_second = self.tokens / (now - self.start_time)
        self.losses = []
        self.tokens = 0
        self.start_time = now
        return ProgressUpdate(step, self.steps, {"loss": sum(losses) / len(losses)}, tokens_per_second)

    def read_losses(self) -> list[float]:
        """Return the loss of each step in the current interval, summed over the ranks. Every rank must call this."""
        local_losses = torch.stack(self.losses_on_device).tolist() if self.losses_on_device else []
        losses_by_rank = ranks.all_gather_object(local_losses)
        first_step = self.step - len(local_losses) + 1
        for step, shares in enumerate(zip(*losses_by_rank, strict=True), first_step):
            self.losses.append(require_finite(sum(shares), step, self.group))
        self.losses_on_device = []
        return self.losses
