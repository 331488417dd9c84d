"""Each token's loss in one long stream, from a memory or from a sliding window. No token is dropped."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.config.settings import Model, Scoring
from pipeline.models.base import LanguageModel
from pipeline.models.span import Memory, Reach


@dataclass(frozen=True)
class Protocol:
    """How a text is read. It is stored with every score."""

    method: Literal["memory", "window"]
    length: int  # the most keys that a token sees in a layer, itself included
    segment: int  # tokens scored a pass: with a window, its stride
    memory: int = 0
    same_length: bool = False
    clamp: int | None = None
    streams: int = 1  # rows of a batch

    @property
    def reach(self) -> Reach:
        return Reach(self.memory, self.same_length, self.clamp, last=self.segment)

    @property
    def in_words(self) -> str:
        if self.method == "memory":
            return f"with a memory of {self.memory} tokens"
        return f"in a window of {self.length} tokens with stride {self.segment}"


def by_memory(length: int, config: Scoring) -> Protocol:
    if config.same_length:
        return Protocol("memory", length, config.segment, length, True, config.clamp, config.streams)
    segment = min(config.segment, length // 2)
    return Protocol("memory", length, segment, length - segment, False, config.clamp, config.streams)


def by_window(length: int, config: Scoring, stride: int = 0) -> Protocol:
    """A batch has as many tokens as one that is read by memory. Windows overlap by at least a half."""
    rows = max(1, config.streams * config.segment // length)
    return Protocol(
        "window", length, max(1, min(stride or config.stride, length // 2)), clamp=config.clamp, streams=rows
    )


def protocol_for(model: Model, length: int, config: Scoring) -> Protocol:
    """Only a Transformer that was trained with a memory is given one."""
    return (by_memory if model.memory and model.family != "lstm" else by_window)(length, config)


@torch.no_grad()
def token_losses(model: LanguageModel, stream: np.ndarray, scored: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Nats for the tokens at the places `scored`, which ascend from 1 or later."""
    tokens, places = (torch.as_tensor(each, device=model.device) for each in (stream, scored))
    read = _from_memory if protocol.method == "memory" else _from_windows
    return read(model, tokens[:-1], tokens[1:], places - 1, protocol)[places - 1].cpu().numpy()


def _losses(model: LanguageModel, states: Tensor, targets: Tensor) -> Tensor:
    return model.losses(states.flatten(0, 1), targets.flatten()).view_as(targets)


def _from_memory(model: LanguageModel, inputs: Tensor, targets: Tensor, wanted: Tensor, protocol: Protocol) -> Tensor:
    """The stream is cut into rows. Each first reads all that can reach its own part, so the cuts change nothing."""
    T, count = protocol.segment, len(inputs)
    segments = -(-count // T)
    warm_up = model.config.layers * -(-protocol.memory // T)  # in segments
    own = max(warm_up, -(-segments // protocol.streams))
    rows = torch.arange(-(-segments // own), device=inputs.device)
    starts = (rows * own - warm_up).clamp(min=0)  # the first row has nothing before it
    steps = min(segments, own + warm_up)
    inputs, targets = (F.pad(each, (0, (len(rows) * own + steps) * T - count)) for each in (inputs, targets))
    losses, memory = torch.full([len(inputs)], torch.nan, device=inputs.device), Memory()
    for step in range(steps):
        places = (starts + step)[:, None] * T + torch.arange(T, device=inputs.device)  # [rows, T]
        states, memory = model.read(inputs[places], memory, protocol.reach)
        mine = (starts + step) // own == rows
        losses[places[mine]] = _losses(model, states[mine], targets[places[mine]]).float()
    return losses


def _from_windows(model: LanguageModel, inputs: Tensor, targets: Tensor, wanted: Tensor, protocol: Protocol) -> Tensor:
    """Every window is computed afresh, and only its last `segment` tokens are scored."""
    stride = protocol.segment
    ends = ((wanted // stride + 1) * stride).clamp(max=len(inputs)).unique()
    short = int((ends < protocol.length).sum())  # at the start of the stream
    losses = torch.full([len(inputs)], torch.nan, device=inputs.device)
    for batch in filter(len, [*ends[:short].split(1), *ends[short:].split(protocol.streams)]):
        places = batch[:, None] + torch.arange(-min(protocol.length, int(batch[0])), 0, device=inputs.device)
        states, _ = model.read(inputs[places], [], protocol.reach)
        last = places[:, -stride:]
        new = last >= (batch[:, None] - 1) // stride * stride  # the final window may overlap the one before it
        losses[last[new]] = _losses(model, states, targets[last])[new].float()
    return losses
