"""What every family offers. Axes: B batch, T time, D width, H heads, V vocabulary."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pipeline.common.hashing import derive_seed
from pipeline.config import registry
from pipeline.config.settings import Model
from pipeline.models import onednn
from pipeline.models.hardware import sent
from pipeline.models.softmax import summed_in_chunks
from pipeline.models.span import Cache, Memory, Reach

Output = tuple[Tensor, Tensor, Tensor | None]  # the input, weight and bias of the layer that gives the logits
SHAPES_COMPILED = 64  # at most. A memory has another with each segment until it is full


class LanguageModel(nn.Module):
    """`forward` maps tokens [B, T] to states [B, T, state_width]. Padding goes on the right.

    Whatever belongs to layer n is kept under `layers[n]`; the rest counts as embeddings when layers are
    transferred.
    """

    state_width: int
    layers: nn.ModuleList
    memory_rows = 0  # the axis of a memory's tensors that runs over the batch
    compiled = False

    def __init__(self, config: Model, vocabulary: int) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def read(self, tokens: Tensor, memory: Memory, reach: Reach) -> tuple[Tensor, Memory]:
        """One segment of a longer text: its states, and what to carry on. By default that is nothing."""
        return self(tokens)[:, -(reach.last or 0) :], []

    def next_state(self, tokens: Tensor, cache: Cache, length: int) -> Tensor:
        """The last state [B, state_width] of a text that has grown by one token since `cache` was last passed.

        By default, and once a window has to slide, the last `length` tokens are read afresh.
        """
        return self(tokens[:, -length:])[:, -1]

    def _read_on(self, tokens: Tensor, cache: Cache, reach: Reach) -> Tensor:
        states, cache.memory = self.read(tokens[:, cache.tokens :], cache.memory, reach)
        cache.tokens = tokens.size(1)
        return states[:, -1]

    def adapt(self, recompute: bool, compiled: bool = False) -> None:
        """A block at a time: all share one compiled graph, and the names of the weights stay."""
        self.compiled = compiled
        if compiled:
            onednn.use(False)  # compiled code cannot leave it for fused attention
            torch.compiler.reset()  # or the shapes of a worker's earlier jobs would count towards the limit
            torch._dynamo.config.recompile_limit = SHAPES_COMPILED
        for block in (layer for layer in self.layers if hasattr(layer, "recompute")):
            block.recompute = recompute  # type: ignore[assignment]
            if compiled:
                block.compile(dynamic=False)

    def output(self, states: Tensor) -> Output:
        raise NotImplementedError

    def logits(self, states: Tensor) -> Tensor:
        return F.linear(*self.output(states))

    def losses(self, states: Tensor, targets: Tensor) -> Tensor:
        """Nats for each of the states [N, state_width]."""
        return F.cross_entropy(self.logits(states), sent(targets, states.device), reduction="none")

    def total_loss(self, states: Tensor, targets: Tensor) -> Tensor:
        """The sum of `losses`, which never holds the logits of all the states at once."""
        return summed_in_chunks(*self.output(states), targets, self.compiled)

    def draw(self, name: str, parameter: Tensor, generator: torch.Generator) -> None:
        if parameter.dim() > 1:
            parameter.normal_(0, self.config.init_std, generator=generator)
        else:
            parameter.fill_(0 if "bias" in name else 1)  # or a norm's gain


def build_model(config: Model, vocabulary: int, seed: int) -> LanguageModel:
    """Each tensor is drawn from the seed and its own name, so rows start alike wherever their shapes agree."""
    model: LanguageModel = registry.family(config.family)(config, vocabulary)
    for name, parameter in model.named_parameters():
        model.draw(name, parameter.data, torch.Generator().manual_seed(derive_seed(seed, "weights", name)))
    return model


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
