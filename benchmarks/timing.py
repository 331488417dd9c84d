"""Times our code against a peer: another library that does the same work.

The two sides alternate, one repeat at a time, so that any other load on the machine slows both alike.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median
from typing import Any
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from pipeline.models.kernels import onednn
from pipeline.training.captured_loss import CapturedLoss
from pipeline.training.devices import synchronized_time

UNTIMED_REPEATS = 2  # the first warms up, and the second is profiled for its memory and FLOPs

# FLOP formulas that PyTorch's counter lacks: fused attention on a CPU, and in-place matrix products.
EXTRA_FLOP_FORMULAS = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
    ),
    torch.ops.aten.addmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * b[1],
    torch.ops.aten.baddbmm_: lambda _, a, b, **__: 2 * a[0] * a[1] * a[2] * b[2],
}


@dataclass(frozen=True)
class Setup:
    """The conditions under which both sides run."""

    device: torch.device
    threads: int
    timed_repeats: int
    compiled: bool = False  # whether both sides compile their model for pretraining
    peer_onednn: bool = False  # if false, the peer has PyTorch's default kernels, as its users do


@dataclass
class Stopwatch:
    """Measures the repeats of one side. Use `repeat` as a context, or call `start` and `stop` from callbacks."""

    device: torch.device
    use_onednn: bool
    count_flops: bool = False
    repeats: int = 0  # the number started so far, timed or not
    seconds: list[float] = field(default_factory=list)  # the duration of each timed repeat
    peak_bytes: int = 0  # the peak size of the tensors that a repeat allocates, gradients included
    activation_bytes: int = 0  # the size of the tensors that a repeat saves for its backward passes
    flops: int = 0
    _current_repeat: ExitStack = field(default_factory=ExitStack)

    def start(self) -> None:
        self._current_repeat.enter_context(self.repeat())

    def stop(self) -> None:
        self._current_repeat.close()

    @contextmanager
    def repeat(self) -> Iterator[None]:
        self.repeats += 1
        profiler = self._profile() if self.repeats == UNTIMED_REPEATS else nullcontext()
        with onednn.using(self.use_onednn), profiler:
            start_time = synchronized_time(self.device)
            yield
            duration = synchronized_time(self.device) - start_time
        if self.repeats > UNTIMED_REPEATS:
            self.seconds.append(duration)

    @contextmanager
    def _profile(self) -> Iterator[None]:
        """Measure the memory and the FLOPs of the code within the context.

        They are those of a plain pass. A captured pass holds its tensors all the time, and a second set of gradients.
        """
        counted_storages: WeakSet[torch.UntypedStorage] = WeakSet()

        def count_saved_tensor(tensor: torch.Tensor) -> torch.Tensor:
            storage = tensor.untyped_storage()
            is_weight = isinstance(tensor, nn.Parameter) or isinstance(tensor._base, nn.Parameter)
            if storage not in counted_storages and not is_weight:
                counted_storages.add(storage)
                self.activation_bytes += storage.nbytes()
            return tensor.detach()

        flop_counter = FlopCounterMode(display=False, custom_mapping=EXTRA_FLOP_FORMULAS)
        with (
            torch.compiler.set_stance("force_eager"),  # nothing can be counted inside compiled code
            patch.object(CapturedLoss, "fits", return_value=False),  # or inside a captured pass
            torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile,
            torch.autograd.graph.saved_tensors_hooks(count_saved_tensor, lambda tensor: tensor),
            flop_counter if self.count_flops else nullcontext(),
        ):
            yield
        memory_events = [
            event
            for event in profile.profiler.kineto_results.events()
            if event.name() == "[memory]" and event.device_type().name.lower() == self.device.type
        ]
        memory_events.sort(key=lambda event: event.start_ns())
        self.peak_bytes = max(accumulate(event.nbytes() for event in memory_events))  # freeing is a negative event
        self.flops = flop_counter.get_total_flops()


@dataclass
class Comparison:
    """The measurements of one benchmark, for our code and for the peer."""

    setup: Setup
    peer_name: str
    tokens_per_repeat: int
    notes: dict[str, Any] = field(default_factory=dict)  # further entries for the summary

    def __post_init__(self) -> None:
        self.ours = Stopwatch(self.setup.device, use_onednn=onednn.in_use(), count_flops=True)
        self.peer = Stopwatch(self.setup.device, use_onednn=onednn.in_use() and self.setup.peer_onednn)

    def run(self, run_ours: Callable[[Stopwatch], None], run_peer: Callable[[Stopwatch], None]) -> "Comparison":
        """Alternate between two functions, each of which does one repeat on the stopwatch that it is given."""
        for _ in range(UNTIMED_REPEATS + self.setup.timed_repeats):
            run_ours(self.ours)
            run_peer(self.peer)
        return self

    def summary(self, peak_flops: float) -> dict[str, Any]:
        """Return the figures for the JSON output. A ratio above 1 means that our code is faster."""

        def side_summary(stopwatch: Stopwatch) -> dict[str, Any]:
            return {
                "tokens_per_second": spread([self.tokens_per_repeat / seconds for seconds in stopwatch.seconds]),
                "peak_bytes": stopwatch.peak_bytes,
                "activation_bytes": stopwatch.activation_bytes,
                # Both sides are credited with our FLOPs, so the peer gains nothing from work that we avoid.
                "share_of_peak": self.ours.flops / median(stopwatch.seconds) / peak_flops,
            }

        ratios = [peer / ours for ours, peer in zip(self.ours.seconds, self.peer.seconds, strict=True)]
        return {
            "ratio": spread(ratios),
            "ours": side_summary(self.ours),
            "peer": side_summary(self.peer),
            "against": self.peer_name,
            **self.notes,
        }


def spread(values: list[float]) -> dict[str, float]:
    return {"median": median(values), "low": min(values), "high": max(values)}
