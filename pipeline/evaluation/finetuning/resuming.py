"""Save and restore all that the next step of a fine-tuning depends on."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from pipeline.training.meter import Meter


@dataclass
class TrainingState:
    model: nn.Module
    optimiser: Optimizer
    schedule: LRScheduler
    scaler: torch.amp.GradScaler
    meter: Meter
    device: torch.device
    history: list[dict[str, float]] = field(default_factory=list)
    step: int = 0  # the number of steps that are done

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "schedule": self.schedule.state_dict(),
            "scaler": self.scaler.state_dict(),
            "losses": self.meter.read_losses(),
            "history": self.history,
            "step": self.step,
            "rng": {kind: module.get_rng_state() for kind, module in self._generators().items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.schedule.load_state_dict(state["schedule"])
        self.meter.losses, self.history, self.step = state["losses"], state["history"], state["step"]
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        for kind, module in self._generators().items():
            if kind in state["rng"]:  # the job may have moved to another kind of device
                module.set_rng_state(state["rng"][kind])

    def _generators(self) -> dict[str, Any]:
        """Return the modules of PyTorch whose random numbers the job draws, by the kind of their device."""
        return {self.device.type: torch.get_device_module(self.device), "cpu": torch}
