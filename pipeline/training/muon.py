"""Muon (Jordan et al., 2024) for the matrices inside the layers, and AdamW for all else. Both are PyTorch's."""

from collections.abc import Callable
from typing import Any

from torch import nn
from torch.optim import Muon, Optimizer

from pipeline.config.settings import PretrainConfig
from pipeline.training.optimiser import NamedParameters, adamw, parameter_groups


def muon(parameters: NamedParameters, config: PretrainConfig) -> Optimizer:
    """Muon's updates are scaled to the size of AdamW's (Liu et al., 2025), so that one learning rate serves both."""
    matrices = {name: parameter for name, parameter in parameters.items() if _is_hidden_matrix(name, parameter)}
    others = {name: parameter for name, parameter in parameters.items() if name not in matrices}
    of_matrices = Muon(parameter_groups(matrices, config), adjust_lr_fn="match_rms_adamw")
    return Combined([of_matrices, adamw(others, config)])


def _is_hidden_matrix(name: str, parameter: nn.Parameter) -> bool:
    """Embeddings, the output layer and tables of positions are left to AdamW."""
    return name.startswith("layers.") and parameter.dim() == 2 and "weight" in name.rpartition(".")[2]


class Combined(Optimizer):
    """Several optimisers as one, with one state and one schedule, which is what Lightning expects."""

    def __init__(self, optimisers: list[Optimizer]) -> None:
        super().__init__([group for optimiser in optimisers for group in optimiser.param_groups], {})
        self.optimisers = optimisers

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        groups = iter(self.param_groups)
        for optimiser in self.optimisers:
            # Loading a checkpoint replaces the groups and the state, so they are handed over at every step.
            optimiser.param_groups = [next(groups) for _ in optimiser.param_groups]
            optimiser.state = self.state
            optimiser.step()
        return loss
