"""Replay the forward and backward pass of a small model on a CPU, from a tape of its kernels."""

import torch
from torch import Tensor, nn

from pipeline.config.parts import Part
from pipeline.config.settings import PretrainConfig
from pipeline.models.base import LanguageModel
from pipeline.models.kernels import onednn
from pipeline.models.kernels.tape.playing import make_tapes
from pipeline.models.kernels.tape.recording import CannotReplay, Recording
from pipeline.training.captured_loss import CapturedLoss, shapes


def can_be_taped(model: LanguageModel, config: PretrainConfig, dtype: torch.dtype) -> bool:
    return (
        model.device.type == "cpu"
        and dtype == torch.float32
        and not any(isinstance(layer, nn.LSTM) for layer in model.layers)  # its kernel keeps a state of its own
        and not Part("optimizer", config.optimizer).is_plugin  # it may keep a `grad`, which the next replay overwrites
    )


class TapedLoss(CapturedLoss):
    """It gives the very bits of a plain pass, so no result depends on whether a pass was taped."""

    def capture(self) -> bool:
        # An interrupted backward pass may leave oneDNN switched off.
        with torch.random.fork_rng(devices=[]), onednn.using(onednn.in_use()):
            try:
                self._fill_memory()
                self._record()
                return self._agrees_with_a_plain_pass()
            except (CannotReplay, RuntimeError, TypeError):  # the first plain pass raises a model's own fault again
                return False

    @torch.no_grad()
    def _fill_memory(self) -> None:
        """Read the batch until the model's memory of earlier segments has its full length."""
        while self.model.config.memory:
            _, longer = self.objective.loss(self.model, self.batch, self.memory)
            if shapes(longer) == shapes(self.memory):
                break
            self.memory = [layer.contiguous().clone() for layer in longer]

    def _record(self) -> None:
        self.grad_loss = torch.ones(())
        with Recording() as recording:
            loss, self.new_memory = self.objective.loss(self.model, self.batch, self.memory)
            forward_calls = len(recording.calls)
            gradients = torch.autograd.grad(loss, self.weights, self.grad_loss, allow_unused=True)
            # Autograd's results may share memory or be transposed. The parts of this copy can serve as `grad`.
            joined = torch.cat([gradient.flatten() for gradient in gradients if gradient is not None])
        self.loss = loss.detach()
        trained = [weight for weight, gradient in zip(self.weights, gradients, strict=True) if gradient is not None]
        parts = joined.split([weight.numel() for weight in trained])
        self.gradients: list[tuple[Tensor, Tensor]] = [
            (weight, part.view_as(weight)) for weight, part in zip(trained, parts, strict=True)
        ]

        varying_entries = [tensor for name, tensor in self.batch.items() if name not in self.on_host]
        self.forward_tape, self.backward_tape = make_tapes(
            [recording.calls[:forward_calls], recording.calls[forward_calls:]],
            inputs=(self.weights, varying_entries, self.memory, self.grad_loss),
            outputs=(self.loss, self.new_memory, joined),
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

        torch.default_generator.manual_seed(0)
        loss, new_memory = self.objective.loss(self.model, batch, memory)
        gradients = torch.autograd.grad(loss, [weight for weight, _ in self.gradients], torch.tensor(0.3))
        plain = [loss, *new_memory, *gradients]

        torch.default_generator.manual_seed(0)
        loss, new_memory = self(batch, memory)
        self._play_backward(torch.tensor(0.3))
        taped = [loss, *new_memory, *(gradient for _, gradient in self.gradients)]
        return len(plain) == len(taped) and all(map(torch.equal, plain, taped))

    def replay(self) -> Tensor:
        self.forward_tape.play()
        loss = self.loss.clone().requires_grad_()
        loss.register_hook(self._accumulate_gradients)
        return loss

    def _accumulate_gradients(self, grad_loss: Tensor) -> None:
        """Do what `backward` does. Where a weight has no `grad` yet, it gets the tape's own tensor and not a copy."""
        for weight, gradient in self.gradients:
            if weight.grad is gradient:  # that of an earlier micro-batch, which the tape is about to overwrite
                weight.grad = gradient.clone()
        self._play_backward(grad_loss)
        for weight, gradient in self.gradients:
            weight.grad = gradient if weight.grad is None else weight.grad.add_(gradient)

    def _play_backward(self, grad_loss: Tensor) -> None:
        self.grad_loss.copy_(grad_loss)
        self.backward_tape.play()
