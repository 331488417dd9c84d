"""Note every kernel that some code calls, and find the calls that must be repeated when its inputs change."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tag, Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pipeline.models.kernels import onednn

# A recording holds every tensor of a pass. A pass that makes more than this spends its time in arithmetic anyway.
MAX_RECORDED_BYTES = 3e8


class CannotReplay(Exception):
    """The code is too large for a tape, or depends on the values in its tensors."""


def storages_of(tensors: Any) -> list[UntypedStorage]:
    """Return the memory behind each tensor in these nested lists, tuples and dicts. A view shares that of its base."""
    return [leaf.untyped_storage() for leaf in tree_leaves(tensors) if isinstance(leaf, Tensor)]


@dataclass(eq=False)
class Call:
    kernel: OpOverload
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    uses_onednn: bool

    def __post_init__(self) -> None:
        self.reads = storages_of((self.args, self.kwargs))
        self.creates = [storage for storage in storages_of(self.result) if storage not in self.reads]
        self.overwrites = storages_of(self.result) if self.kernel._schema.is_mutable else []


class Recording(TorchDispatchMode):
    """A context that notes its calls, those of a backward pass too. Views are left out, since they compute nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []
        self.created_bytes = 0

    def __torch_dispatch__(self, kernel: OpOverload, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = kernel(*args, **(kwargs or {}))
        if kernel.is_view or Tag.inplace_view in kernel.tags:
            return result
        # A detached tensor keeps its present shape, whatever is done to the original.
        noted_args, noted_kwargs, noted_result = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))
        call = Call(kernel, noted_args, noted_kwargs, noted_result, onednn.in_use())
        self.calls.append(call)
        self.created_bytes += sum(storage.nbytes() for storage in call.creates)
        if self.created_bytes > MAX_RECORDED_BYTES:
            raise CannotReplay("the pass is too large")
        return result


def calls_to_repeat(calls: list[Call], inputs: Any) -> list[Call]:
    """Return the calls that depend on the `inputs` or on chance. The others, such as a causal mask's, are done."""
    varying = set(storages_of(inputs)) | {storage for call in calls for storage in call.overwrites}
    repeated = []
    for call in calls:
        if varying.isdisjoint(call.reads + call.creates) and Tag.nondeterministic_seeded not in call.kernel.tags:
            continue
        if _shows_values_to_python(call):
            raise CannotReplay(f"{call.kernel} lets the code depend on a tensor's values")
        if call.creates or call.overwrites:
            varying.update(call.creates)
            repeated.append(call)
    return repeated


def _shows_values_to_python(call: Call) -> bool:
    """Return whether the result is a plain number, or a tensor whose shape follows from the values of others."""
    if call.kernel is torch.ops.aten.index.Tensor:  # for which that is so only if an index is a mask
        return any(index is not None and index.dtype == torch.bool for index in call.args[1])
    return Tag.data_dependent_output in call.kernel.tags or Tag.dynamic_output_shape in call.kernel.tags
