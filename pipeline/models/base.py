"""The interface that every model family implements, and `build_model`, which builds and initialises a model.

Axes: B batch, T time, D model width, H heads, V vocabulary.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.hashing import derive_seed
from pipeline.config import registry
from pipeline.config.parts import Part, plugin_parts
from pipeline.config.settings import ModelConfig
from pipeline.models.attention_inputs import KVCache, Memory, SegmentOptions
from pipeline.models.initial_values import InitialValues
from pipeline.models.kernels import onednn
from pipeline.models.kernels.cross_entropy import chunked_cross_entropy
from pipeline.models.kernels.devices import to_device

OutputLayer = tuple[Tensor, Tensor, Tensor | None]  # the input, weight and bias of the layer that gives the logits

# The most input shapes that a block is compiled for. A memory has a new shape with each segment until it is full.
MAX_COMPILED_SHAPES = 64


class LanguageModel(nn.Module):
    """The base class of every family. `forward` maps tokens [B, T] to states [B, T, state_width].

    Padding goes on the right. The parameters of layer n must be under `layers[n]`: when fine-tuning transfers only
    some layers, everything outside `layers` counts as embeddings.
    """

    state_width: int
    layers: nn.ModuleList
    memory_batch_axis = 0  # the axis of the memory's tensors that runs over the batch
    compiled = False

    def __init__(self, config: ModelConfig, vocabulary: int) -> None:
        super().__init__()
        self.config = config
        self.vocabulary = vocabulary
        # A plugin's layer may mix neighbouring positions, so it always gets whole sequences: no KV cache, no packing.
        self.has_plugin_layers = bool(config.feed_forward or config.attention or config.block) or (
            Part("norm", config.norm).is_plugin
        )

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward_segment(self, tokens: Tensor, memory: Memory, options: SegmentOptions) -> tuple[Tensor, Memory]:
        """Return the states of one segment of a longer text, and the memory for the next. By default it is empty."""
        return options.final_states(self(tokens)), []

    def next_state(self, tokens: Tensor, cache: KVCache, length: int) -> Tensor:
        """Return the last state [B, state_width] of a text that has grown by one token since the last call.

        This default ignores `cache` and reads the last `length` tokens again. Families that use the cache fall back
        on it when the text outgrows their context window.
        """
        return self(tokens[:, -length:])[:, -1]

    def _next_state_from_memory(self, tokens: Tensor, cache: KVCache, options: SegmentOptions) -> Tensor:
        """Implement `next_state` for a family with a memory, by reading only the tokens that are new."""
        states, cache.memory = self.forward_segment(tokens[:, cache.tokens :], cache.memory, options)
        cache.tokens = tokens.size(1)
        return states[:, -1]

    def configure_blocks(self, recompute: bool, compiled: bool = False) -> None:
        """Set activation checkpointing (`recompute`) and torch.compile (`compiled`) for the Transformer blocks.

        Compiling each block in place lets all blocks share one graph, and keeps the names of the weights.
        """
        self.compiled = compiled
        if compiled:
            onednn.use(False)  # compiled code cannot switch it off around fused attention, which it slows down
            torch.compiler.reset()  # otherwise the shapes of a worker's earlier jobs would count towards the limit
            torch._dynamo.config.recompile_limit = MAX_COMPILED_SHAPES
        blocks = [layer for layer in self.layers if hasattr(layer, "recompute")]
        for block in blocks:
            block.recompute = recompute  # type: ignore[assignment]
            if compiled:
                block.compile(dynamic=False)

    def output(self, states: Tensor) -> OutputLayer:
        """Return the input, weight and bias of the output layer, from which logits and losses are computed."""
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        """Return the logits [..., V] of states [..., state_width]."""
        return F.linear(*self.output(states))

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the cross-entropy [N], in nats, of states [N, state_width] against targets [N]."""
        return F.cross_entropy(self.logits(states), to_device(targets, states.device), reduction="none")

    def total_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the sum of `losses`, without holding the logits of all states at once."""
        return chunked_cross_entropy(*self.output(states), targets, self.compiled)

    def init_weights(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        """Initialise one parameter in place. `build_model` calls this with a generator for each parameter."""
        if parameter.dim() > 1:
            parameter.normal_(0, self.config.init_std, generator=generator)
        elif "bias" in name:
            parameter.fill_(0)
        else:  # the gain of a norm
            parameter.fill_(1)


def build_model(config: ModelConfig, vocabulary: int, seed: int) -> LanguageModel:
    """Build a model of the family `config.family`, and initialise its weights.

    Each parameter is drawn from the seed and its name, so two runs of an ablation start with the same values wherever
    their shapes agree. Initial values that a module sets itself are kept. If they are random, they follow the seed too.
    """
    family = Part("family", config.family)
    registry.load(family.target)  # so that what a plugin does as it is imported is not taken for initial values
    initial_values = InitialValues(watch_layers=any(part.setting != "positions" for part in plugin_parts(config)))
    with torch.random.fork_rng(devices=[]), initial_values:
        torch.default_generator.manual_seed(derive_seed(seed, "own initial values"))
        model: LanguageModel = family.build(config.options, config, vocabulary)
    already_initialised = initial_values.self_initialised(model)
    for name, parameter in model.named_parameters():
        if name not in already_initialised:
            # A plugin's feed-forward layer starts like the usual one, where its matrices have the same names.
            usual_name = name.replace(".feed_forward.", ".") if config.feed_forward else name
            generator = torch.Generator().manual_seed(derive_seed(seed, "weights", usual_name))
            model.init_weights(name, parameter.data, generator)
    return model


def model_without_weights(config: ModelConfig, vocabulary: int) -> LanguageModel:
    """Build a model on PyTorch's meta device, where it has shapes and takes no memory."""
    with torch.device("meta"):
        return Part("family", config.family).build(config.options, config, vocabulary)


def parameters_of(config: ModelConfig, vocabulary: int) -> int:
    return count_parameters(model_without_weights(config, vocabulary))


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
