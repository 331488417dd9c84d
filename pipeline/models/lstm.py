"""The LSTM baseline of GPT-1's Table 5 and Transformer-XL's Table 8.

GPT-1 gives only its size: one layer of 2,048 units. Here it has the Transformer's embeddings, and a
projection back to their width lets it tie its output to them too.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import Model
from pipeline.models.base import LanguageModel, Output
from pipeline.models.dropout import Dropout
from pipeline.models.span import Cache, Memory, Reach


class LSTM(LanguageModel):
    memory_rows = 2

    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.inner
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.dropout = Dropout(config.dropout)
        inputs = [config.width] + [config.inner] * (config.layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(width, config.inner, batch_first=True) for width in inputs)
        self.projection = nn.Linear(config.inner, config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.read(tokens, [], Reach())[0]

    def read(self, tokens: Tensor, memory: Memory, reach: Reach) -> tuple[Tensor, Memory]:
        """A memory of any length means the state: truncated back-propagation through time."""
        h, kept = self.dropout(self.embedding(tokens)), []
        for n, layer in enumerate(self.layers):
            with torch.autocast("cuda", enabled=False):  # or cuDNN works in float16, where small gradients vanish
                h, state = layer(h, tuple(memory[n]) if memory else None)
            h = self.dropout(h)
            kept += [torch.stack(state).detach()] * bool(reach.memory)
        return h[:, -(reach.last or 0) :], kept

    def next_state(self, tokens: Tensor, cache: Cache, length: int) -> Tensor:
        if tokens.size(1) > length and not self.config.memory:
            return super().next_state(tokens, cache, length)
        return self._read_on(tokens, cache, Reach(memory=1))

    def output(self, states: Tensor) -> Output:
        return self.projection(states), self.embedding.weight, None

    def draw(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """No norm rescales what passes through an LSTM, so its matrices start at the scale of their inputs."""
        if parameter.dim() > 1 and not name.startswith("embedding"):
            parameter.normal_(0, parameter.size(1) ** -0.5, generator=generator)
        else:
            super().draw(name, parameter, generator)
