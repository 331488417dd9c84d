"""Turn recorded calls into steps that write their results to fixed tensors, and play those steps."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tag, Tensor
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from pipeline.models.kernels import onednn
from pipeline.models.kernels.tape.memory import SharedMemory
from pipeline.models.kernels.tape.recording import Call, calls_to_repeat

aten = torch.ops.aten
ALLOCATIONS = (aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided)
# The commonest kernels have a Python function with the same arguments, which is quicker to call than `torch.ops`.
PYTHON_FUNCTIONS: dict[OpOverload, Callable[..., Tensor]] = {
    aten.add.out: torch.add,
    aten.add_.Tensor: Tensor.add_,
    aten.addcmul.out: torch.addcmul,
    aten.addmm.out: torch.addmm,
    aten.bmm.out: torch.bmm,
    aten.cat.out: torch.cat,
    aten.gather.out: torch.gather,
    aten.index_select.out: torch.index_select,
    aten.mm.out: torch.mm,
    aten.mul.out: torch.mul,
    aten.mul_.Tensor: Tensor.mul_,
    aten.sub.out: torch.sub,
    aten.sum.IntList_out: torch.sum,
}

Step = Callable[[], object]


class Tape:
    def __init__(self, calls: list[Call], memory: SharedMemory) -> None:
        self.steps = []
        for call in calls:
            if call.kernel.overloadpacket not in ALLOCATIONS:
                step = _step(call.kernel, *tree_map_only(Tensor, memory.placed, (call.args, call.kwargs, call.result)))
                is_switched = call.uses_onednn != onednn.in_use()
                self.steps.append(onednn.using(call.uses_onednn)(step) if is_switched else step)

    @torch.inference_mode()
    def play(self) -> None:
        """Compute the outputs anew, from what the inputs hold now."""
        for step in self.steps:
            step()


def make_tapes(parts: list[list[Call]], inputs: Any, outputs: Any) -> list[Tape]:
    """Return a tape for each part of a recording, such as a forward and a backward pass. Play them in this order."""
    repeated = calls_to_repeat([call for part in parts for call in part], inputs)
    memory, is_repeated = SharedMemory(repeated, outputs), set(repeated)
    return [Tape([call for call in part if call in is_repeated], memory) for part in parts]


def _step(kernel: OpOverload, args: Any, kwargs: Any, result: Any) -> Step:
    """Return a function that does the call again, and leaves its result in the tensors of `result`."""
    if kernel._schema.is_mutable:  # it writes to one of its arguments
        return _bound(kernel, *args, **kwargs)
    if kernel.overloadpacket in (aten.clone, aten._to_copy):
        return partial(result.copy_, args[0])
    if kernel.overloadpacket in (aten.zeros, aten.zeros_like, aten.new_zeros):
        return result.zero_
    if kernel.overloadpacket is aten.relu:  # this is what it calls, and it has no `out=` of its own
        return partial(torch.clamp_min, args[0], 0, out=result)
    if with_out := _variant_with_out(kernel):
        names = [argument.name for argument in with_out._schema.arguments if argument.is_out]
        return _bound(with_out, *args, **kwargs, **dict(zip(names, tree_leaves(result), strict=True)))
    return partial(_compute_and_copy, partial(kernel, *args, **kwargs), result)


def _bound(kernel: OpOverload, /, *args: Any, **kwargs: Any) -> Step:
    return partial(PYTHON_FUNCTIONS.get(kernel, kernel), *args, **kwargs)


@cache
def _variant_with_out(kernel: OpOverload) -> OpOverload | None:
    """Return the kernel's form with `out=`, if it has one. A generated form only computes and copies."""
    for name in kernel.overloadpacket.overloads():
        variant = getattr(kernel.overloadpacket, name)
        has_out = any(argument.is_out for argument in variant._schema.arguments)
        if has_out and Tag.generated not in variant.tags and _inputs_of(variant) == _inputs_of(kernel):
            return variant
    return None


def _inputs_of(kernel: OpOverload) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in kernel._schema.arguments if not argument.is_out]


def _compute_and_copy(compute: Step, result: Tensor | tuple[Tensor | None, ...]) -> None:
    computed: Any = compute()
    if isinstance(result, Tensor):
        result.copy_(computed)
        return
    for tensor, values in zip(result, computed, strict=True):
        if tensor is not None:
            tensor.copy_(values)
