"""The LSTM baseline of GPT-1's Table 5.

The paper gives only its size: one layer of 2,048 units. Here it has the Transformer's embeddings, and a
projection back to their width lets it tie its output to them too.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.base import LanguageModel


class LSTM(LanguageModel):
    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.inner
        self.dropout = nn.Dropout(config.dropout)
        inputs = [config.width] + [config.inner] * (config.layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(width, config.inner, batch_first=True) for width in inputs)
        self.projection = nn.Linear(config.inner, config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        h = self.dropout(self.embedding(tokens))
        for layer in self.layers:
            h = self.dropout(layer(h)[0])
        return h

    def logits(self, states: Tensor) -> Tensor:
        return super().logits(self.projection(states))

    def draw(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """No norm rescales what passes through an LSTM, so its matrices start at the scale of their inputs."""
        if parameter.dim() > 1 and not name.startswith("embedding"):
            parameter.normal_(0, parameter.size(1) ** -0.5, generator=generator)
        else:
            super().draw(name, parameter, generator)
