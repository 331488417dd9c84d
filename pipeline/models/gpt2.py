"""GPT-2 (Radford et al., 2019), section 2.3: GPT-1 with each norm opening its branch, and one after the last block."""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.gpt1 import GPT1
from pipeline.models.span import Cache


class GPT2(GPT1):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config.model_copy(update={"pre_norm": True}), vocabulary)
        self.final_norm = nn.LayerNorm(config.width, eps=1e-5)

    def forward(self, tokens: Tensor, cache: Cache | None = None) -> Tensor:
        return self.final_norm(super().forward(tokens, cache))

    def read_tree(self, tokens: Tensor, positions: Tensor, branches: Tensor | None, wanted: Tensor | None) -> Tensor:
        return self.final_norm(super().read_tree(tokens, positions, branches, wanted))

    def draw(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        super().draw(name, parameter, generator)
        if name.endswith(("attention.out.weight", "down.weight")):  # the paper's 1 / sqrt(N); its code omits this
            parameter.mul_((2 * self.config.layers) ** -0.5)
        elif name == "positions.weight":
            parameter.mul_(0.5)
