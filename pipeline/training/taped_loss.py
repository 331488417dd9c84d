"""Replay the forward and backward pass of a small model on a CPU, from a tape of its kernels."""

from typing import Any

import torch
from torch import Tensor, nn

from pipeline.models.attention_inputs import Memory
from pipeline.models.base import LanguageModel
from pipeline.models.kernels import onednn
from pipeline.models.kernels.tape.playing import make_tapes
from pipeline.models.kernels.tape.recording import CannotReplay, Recording
from pipeline.objectives.base import Batch
from pipeline.training.captured_loss import CapturedLoss, shapes


def can_be_taped(model: LanguageModel, dtype: torch.dtype) -> bool:
    has_lstm = any(isinstance(layer, nn.LSTM) for layer in model.layers)  # its kernel keeps a state of its own
    return model.device.type == "cpu" and dtype == torch.float32 and not has_lstm


class TapedLoss(CapturedLoss):
    """It gives the very bits of a plain pass, so no result depends on whether a pass was taped."""

    def capture(self) -> bool:
        # An interrupted backward pass may leave oneDNN switched off.
        with torch.random.fork_rng(devices=[]), onednn.using(onednn.in_use()):
            try:
                self._record()
                return self._agrees_with_a_plain_pass()
            except (CannotReplay, RuntimeError):  # the first plain pass raises a model's own fault again
                return False

    def _record(self) -> None:
        """Record passes until the model's memory of earlier segments has its full length, and tape the last."""
        self.grad_loss = torch.ones(())
        while True:
            with Recording() as recording:
                loss, self.new_memory = self.objective.loss(self.model, self.batch, self.memory)
                forward_calls = len(recording.calls)
                self.gradients = torch.autograd.grad(loss, self.weights, self.grad_loss, allow_unused=True)
            if shapes(self.new_memory) == shapes(self.memory):
                break
            self.memory = [layer.contiguous().clone() for layer in self.new_memory]
        self.loss = loss.detach()
        varying_entries = [tensor for name, tensor in self.batch.items() if name not in self.on_host]
        self.forward_tape, self.backward_tape = make_tapes(
            [recording.calls[:forward_calls], recording.calls[forward_calls:]],
            inputs=(self.weights, varying_entries, self.memory, self.grad_loss),
            outputs=(self.loss, self.new_memory, self.gradients),
        )

    def _agrees_with_a_plain_pass(self) -> bool:
        """Compare the two on other inputs than were recorded.

        That rejects a tape whose kernels round differently, or that lacks something which was done outside the kernels,
        as when a wide model resets the random generator to recompute its activation.
        """
        later = self.objective.batch(2)
        batch = {
            name: tensor if name in self.on_host else later.get(name, tensor)[: len(tensor)]
            for name, tensor in self.batch.items()
        }
        memory = [torch.randn_like(layer) for layer in self.memory]

        def plain(batch: Batch, memory: Memory) -> tuple[Tensor, Memory]:
            return self.objective.loss(self.model, batch, memory)

        results = []
        for compute_loss in (plain, self):
            torch.default_generator.manual_seed(0)
            loss, new_memory = compute_loss(batch, memory)
            gradients = torch.autograd.grad(loss / 3, self.weights, allow_unused=True, materialize_grads=True)
            results.append([loss, *new_memory, *gradients])
        return all(map(torch.equal, *results))

    def replay(self) -> Tensor:
        return _Replay.apply(self, *self.weights)


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        ctx.taped, *_weights = inputs
        ctx.taped.forward_tape.play()
        return ctx.taped.loss.clone()

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Tensor) -> tuple[Tensor | None, ...]:
        ctx.taped.grad_loss.copy_(grad_outputs[0])
        ctx.taped.backward_tape.play()
        return None, *ctx.taped.gradients
