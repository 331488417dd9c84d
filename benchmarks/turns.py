"""Ours and a peer take turns at the same work, so that whatever else the machine does falls on both."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median
from typing import Any
from weakref import WeakSet

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from pipeline.models import onednn
from pipeline.training.devices import finished_at

UNTIMED = 2  # one turn warms up, and one is watched for its memory and operations
FUSED_ON_CPU = {  # the counter knows only the GPU's fused attention
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
    ),
    torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1],
    torch.ops.aten.baddbmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * a[2] * b[2],
}


@dataclass(frozen=True)
class Setup:
    device: torch.device
    threads: int
    turns: int  # that are timed
    compiled: bool = False  # both sides' pretraining
    peer_onednn: bool = False  # or the peer has PyTorch's default kernels, as it has for its users


@dataclass
class Side:
    """A stopwatch that a training loop's callback can start and stop."""

    device: torch.device
    onednn: bool
    counted: bool = False
    turns: int = 0
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0  # of the tensors that a turn adds, gradients included
    activation_bytes: int = 0  # kept for the backward passes of a turn
    flops: int = 0
    _open: ExitStack = field(default_factory=ExitStack)

    def start(self) -> None:
        self._open.enter_context(self.turn())

    def stop(self) -> None:
        self._open.close()

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.turns += 1
        with onednn.using(self.onednn), self._watched() if self.turns == UNTIMED else ExitStack():
            started = finished_at(self.device)
            yield
            self.seconds += [finished_at(self.device) - started] * (self.turns > UNTIMED)

    @contextmanager
    def _watched(self) -> Iterator[None]:
        seen: WeakSet[torch.UntypedStorage] = WeakSet()

        def keep(tensor: torch.Tensor) -> torch.Tensor:
            storage = tensor.untyped_storage()
            if storage not in seen and not any(isinstance(each, nn.Parameter) for each in (tensor, tensor._base)):
                seen.add(storage)
                self.activation_bytes += storage.nbytes()
            return tensor.detach()

        counter = FlopCounterMode(display=False, custom_mapping=FUSED_ON_CPU)
        with (
            torch.compiler.set_stance("force_eager"),  # nothing can be counted inside compiled code
            torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile,
            torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor),
            counter if self.counted else ExitStack(),
        ):
            yield
        events = [each for each in profile.profiler.kineto_results.events() if each.name() == "[memory]"]
        events = [each for each in events if each.device_type().name.lower() == self.device.type]
        self.peak_bytes = max(accumulate(each.nbytes() for each in sorted(events, key=lambda each: each.start_ns())))
        self.flops = counter.get_total_flops()


@dataclass
class Race:
    setup: Setup
    peer_name: str
    tokens: int  # a turn
    notes: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ours = Side(self.setup.device, onednn.in_use(), counted=True)
        self.peer = Side(self.setup.device, onednn.in_use() and self.setup.peer_onednn)

    def run(self, ours: Callable[[Side], None], peer: Callable[[Side], None]) -> "Race":
        for _ in range(UNTIMED + self.setup.turns):
            ours(self.ours)
            peer(self.peer)
        return self

    def record(self, matrix_peak: float) -> dict[str, Any]:
        """Both shares of the peak count our operations, so work that only the peer does is no credit to it."""

        def of(side: Side) -> dict[str, Any]:
            return {
                "tokens_per_second": spread([self.tokens / seconds for seconds in side.seconds]),
                "peak_bytes": side.peak_bytes,
                "activation_bytes": side.activation_bytes,
                "share_of_peak": self.ours.flops / median(side.seconds) / matrix_peak,
            }

        ratios = [peer / ours for ours, peer in zip(self.ours.seconds, self.peer.seconds, strict=True)]
        return {"ratio": spread(ratios), "ours": of(self.ours), "peer": of(self.peer), "against": self.peer_name} | (
            self.notes
        )


def spread(values: list[float]) -> dict[str, float]:
    return {"median": median(values), "low": min(values), "high": max(values)}
