"""The linear layers of a Transformer block, computed in the way that suits the device."""

import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from pipeline.models.kernels.devices import use_cpu_kernels

# From this model width on, recomputing GELU costs little beside the matrix products.
RECOMPUTE_GELU_FROM_WIDTH = 512


def project_qkv(qkv: nn.Linear, x: Tensor, context: Tensor | None) -> tuple[Tensor, ...]:
    """Return the queries of x, and the keys and values of `context`, which is x by default.

    A GPU is faster with one large product. A CPU is faster with three, whose results need no splitting. A separate
    `context` always takes three, so that no queries are computed for the memory.
    """
    if context is None:
        if not use_cpu_kernels(x):
            return qkv(x).chunk(3, -1)
        context = x
    q_weight, k_weight, v_weight = qkv.weight.chunk(3)
    q_bias, k_bias, v_bias = (None, None, None) if qkv.bias is None else qkv.bias.chunk(3)
    return F.linear(x, q_weight, q_bias), F.linear(context, k_weight, k_bias), F.linear(context, v_weight, v_bias)


def project_queries(qkv: nn.Linear, x: Tensor) -> Tensor:
    width = qkv.out_features // 3
    return F.linear(x, qkv.weight[:width], None if qkv.bias is None else qkv.bias[:width])


def activate_and_project(x: Tensor, activation: nn.Module, projection: nn.Linear) -> Tensor:
    """Return projection(activation(x)), the second half of a feed-forward network.

    A wide model on a CPU recomputes GELU in the backward pass, so that it stores only GELU's input and not its output
    as well. ReLU would gain nothing, since it stores a single tensor anyway.
    """
    recompute = (
        projection.out_features >= RECOMPUTE_GELU_FROM_WIDTH
        and projection.training
        and use_cpu_kernels(x)
        and any(isinstance(module, nn.GELU) for module in activation.modules())
    )
    if recompute:
        return checkpoint(lambda x: projection(activation(x)), x, use_reentrant=False)
    return projection(activation(x))
