"""The LSTM baseline of GPT-1's Table 5 and Transformer-XL's Table 8.

GPT-1 gives only its size: one layer of 2,048 units. Here it has embeddings as wide as the Transformer's. A projection
back to that width lets it tie its output layer to them, as the Transformer does.
"""

import torch
from torch import Tensor, nn

from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import KVCache, Memory, SegmentOptions
from pipeline.models.base import LanguageModel, OutputLayer
from pipeline.models.kernels.devices import recurrent_precision
from pipeline.models.kernels.dropout import Dropout


class LSTM(LanguageModel):
    memory_batch_axis = 2  # a layer's memory is its hidden and cell states, stacked to [2, 1, B, units]

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__(config, vocabulary)
        self.state_width = config.inner
        self.embedding = nn.Embedding(vocabulary, config.width)
        self.dropout = Dropout(config.dropout)
        input_widths = [config.width] + [config.inner] * (config.layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(width, config.inner, batch_first=True) for width in input_widths)
        self.projection = nn.Linear(config.inner, config.width)

    def forward(self, tokens: Tensor) -> Tensor:
        states, _ = self.forward_segment(tokens, [], SegmentOptions())
        return states

    def forward_segment(self, tokens: Tensor, memory: Memory, options: SegmentOptions) -> tuple[Tensor, Memory]:
        """Read one segment. Any memory length above 0 carries the state on: truncated backpropagation through time."""
        h = self.dropout(self.embedding(tokens))
        new_memory = []
        for index, layer in enumerate(self.layers):
            previous_state = tuple(memory[index]) if memory else None
            with recurrent_precision(h.device, self.training):
                h, state = layer(h, previous_state)
            h = self.dropout(h)
            if options.memory:
                new_memory.append(torch.stack(state).detach())
        return options.final_states(h), new_memory

    def next_state(self, tokens: Tensor, cache: KVCache, length: int) -> Tensor:
        if tokens.size(1) > length and not self.config.memory:  # it was never trained to carry its state further
            return super().next_state(tokens, cache, length)
        return self._next_state_from_memory(tokens, cache, SegmentOptions(memory=1))

    def output(self, states: Tensor) -> OutputLayer:
        return self.projection(states), self.embedding.weight, None

    def init_weights(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """Draw matrices with a standard deviation of 1 / sqrt(fan-in), since no LayerNorm rescales the activations."""
        if parameter.dim() > 1 and not name.startswith("embedding"):
            parameter.normal_(0, parameter.size(1) ** -0.5, generator=generator)
        else:
            super().init_weights(name, parameter, generator)
