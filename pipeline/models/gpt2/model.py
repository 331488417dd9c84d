"""GPT-2 (Radford et al., 2019), section 2.3: GPT-1 with pre-LayerNorm blocks and a final LayerNorm."""

import torch
from torch import Tensor

from pipeline.config.settings import ModelConfig
from pipeline.models.gpt1.model import GPT1
from pipeline.models.norms import build_norm


class GPT2(GPT1):
    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config.model_copy(update={"pre_norm": True}), vocabulary)
        self.final_norm = build_norm(config)

    def finish(self, h: Tensor) -> Tensor:
        return self.final_norm(h)

    def init_weights(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        super().init_weights(name, parameter, generator)
        if name.endswith(("attention.out.weight", "down.weight")):
            # The paper scales the N residual layers by 1 / sqrt(N). Its released code omits this.
            parameter.mul_((2 * self.config.layers) ** -0.5)
        elif name == "positions.weight":
            parameter.mul_(0.5)
