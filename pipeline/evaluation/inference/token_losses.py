"""Compute the loss of every token of a long text, with a memory, a recurrent state or a sliding window."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from pipeline.common.errors import Diverged
from pipeline.config import registry
from pipeline.config.settings import ModelConfig, ScoringConfig
from pipeline.data.corpora.held_out import Excerpt
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.inference.batching import grown_batch_size
from pipeline.evaluation.inference.resuming import MapFunction, plain_map
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.models.attention_inputs import Memory, SegmentOptions
from pipeline.models.base import LanguageModel


@dataclass(frozen=True)
class ScoringProtocol:
    """How a model reads a long text. It is stored with every score, since it changes the perplexity."""

    method: Literal["memory", "state", "window"]
    length: int  # The attention length: the most keys that a token sees in a layer, itself included.
    segment: int  # The number of tokens that one forward pass scores. For a sliding window, this is the stride.
    memory: int = 0
    same_length: bool = False
    clamp: int | None = None
    streams: int = 1  # The batch size, which `windows_at_once` may raise.

    @property
    def segment_options(self) -> SegmentOptions:
        return SegmentOptions(self.memory, self.same_length, self.clamp, logits_to_keep=self.segment)

    @property
    def in_words(self) -> str:
        if self.method == "state":
            return "with the LSTM's state carried through the text"
        if self.method == "memory":
            return f"with a memory of {self.memory} tokens"
        return f"in a window of {self.length} tokens with stride {self.segment}"


def memory_protocol(length: int, config: ScoringConfig) -> ScoringProtocol:
    """Return the protocol that reaches the attention length `length` with a memory of earlier segments."""
    if config.same_length:
        segment = config.segment
        memory = length
    else:
        segment = min(config.segment, length // 2)
        memory = length - segment
    return ScoringProtocol("memory", length, segment, memory, config.same_length, config.clamp, config.streams)


def window_protocol(length: int, config: ScoringConfig, stride: int = 0) -> ScoringProtocol:
    """Return the protocol of a sliding window.

    Consecutive windows overlap by at least a half. `streams` windows have as many tokens as a batch with a memory.
    """
    stride = max(1, min(stride or config.stride, length // 2))
    batch_size = max(1, config.streams * config.segment // length)
    return ScoringProtocol("window", length, stride, clamp=config.clamp, streams=batch_size)


def protocol_for(model: ModelConfig, length: int, config: ScoringConfig) -> ScoringProtocol:
    """Return the protocol that matches how the model was trained.

    A recurrent state has no attention length, so there `length` only labels the result.
    """
    if not model.memory:
        return window_protocol(length, config)
    if registry.family(model.family).memory == "recurrent state":
        return ScoringProtocol("state", length, config.streams * config.segment, memory=1)
    return memory_protocol(length, config)


def score_excerpts(
    model: LanguageModel,
    tokenizer: Tokenizer,
    excerpts: list[Excerpt],
    protocol: ScoringProtocol,
    map_batches: MapFunction = plain_map,
) -> pd.DataFrame:
    """Return a row for each token of the excerpts' texts, with the excerpt's index (`group`) and the `loss` in nats."""
    text = TextStream.of(tokenizer, excerpts)
    return loss_table(text, token_losses(model, text.tokens, text.scored, protocol, map_batches), protocol)


def loss_table(text: TextStream, losses: np.ndarray, protocol: ScoringProtocol) -> pd.DataFrame:
    if not np.isfinite(losses).all():
        raise Diverged(f"a loss at length {protocol.length} is not a number. Lower pretrain.lr.")
    return pd.DataFrame({"group": text.groups, "loss": losses})


def totals_by_excerpt(losses: pd.DataFrame, excerpts: list[Excerpt]) -> pd.DataFrame:
    """Return each excerpt's summed loss with its numbers of tokens, words and bytes. The report divides them."""
    totals = losses.astype({"loss": float}).groupby("group").loss.agg(nll="sum", tokens="size")
    totals = totals.reindex(range(len(excerpts)), fill_value=0)
    totals["words"] = [excerpt.words for excerpt in excerpts]
    totals["bytes"] = [excerpt.bytes for excerpt in excerpts]
    return totals.reset_index()


@torch.no_grad()
def token_losses(
    model: LanguageModel,
    stream: np.ndarray,
    positions: np.ndarray,
    protocol: ScoringProtocol,
    map_batches: MapFunction = plain_map,
) -> np.ndarray:
    """Return the loss in nats of the stream's tokens at `positions`, which must ascend and be at least 1."""
    tokens = torch.as_tensor(stream, device=model.device)
    inputs, targets = tokens[:-1], tokens[1:]
    target_indices = torch.as_tensor(positions, device=model.device) - 1
    if protocol.method == "window":
        return _losses_in_windows(model, inputs, targets, target_indices, protocol, map_batches)[positions - 1]
    read = _losses_with_memory if protocol.method == "memory" else _losses_with_state
    # Each segment needs the one before, so the whole pass is one batch to `map_batches`.
    (losses,) = map_batches(lambda _: read(model, inputs, targets, protocol)[target_indices].tolist(), [0])
    return np.array(losses, np.float32)


def _batch_losses(model: LanguageModel, states: Tensor, targets: Tensor) -> Tensor:
    return model.losses(states.flatten(0, 1), targets.flatten()).view_as(targets)


def _losses_with_memory(model: LanguageModel, inputs: Tensor, targets: Tensor, protocol: ScoringProtocol) -> Tensor:
    """Cut the stream into the rows of a batch, and read each row segment by segment.

    Each row first reads, without scoring them, all the earlier segments that can reach its part through the memory.
    The result is therefore the same as if the stream were read in one row.
    """
    device = inputs.device
    segment_length = protocol.segment
    num_segments = math.ceil(len(inputs) / segment_length)
    warm_up_segments = model.config.layers * math.ceil(protocol.memory / segment_length)
    segments_per_row = max(warm_up_segments, math.ceil(num_segments / protocol.streams))
    rows = torch.arange(math.ceil(num_segments / segments_per_row), device=device)
    first_segments = (rows * segments_per_row - warm_up_segments).clamp(min=0)  # The first row needs no warm-up.
    steps = min(num_segments, segments_per_row + warm_up_segments)

    padding = (len(rows) * segments_per_row + steps) * segment_length - len(inputs)
    inputs = F.pad(inputs, (0, padding))
    targets = F.pad(targets, (0, padding))
    losses = torch.full([len(inputs)], torch.nan, device=device)
    memory = Memory()
    for step in range(steps):
        segments = first_segments + step
        positions = segments[:, None] * segment_length + torch.arange(segment_length, device=device)  # [rows, T]
        states, memory = model.forward_segment(inputs[positions], memory, protocol.segment_options)
        is_scored = segments // segments_per_row == rows  # A row scores only the segments of its own part.
        scored_positions = positions[is_scored]
        losses[scored_positions] = _batch_losses(model, states[is_scored], targets[scored_positions]).float()
    return losses


def _losses_with_state(model: LanguageModel, inputs: Tensor, targets: Tensor, protocol: ScoringProtocol) -> Tensor:
    """Read the stream as a single row, since every earlier token can reach a recurrent state."""
    losses = []
    recurrent_state = Memory()
    segments = zip(inputs.split(protocol.segment), targets.split(protocol.segment), strict=True)
    for segment_inputs, segment_targets in segments:
        outputs, recurrent_state = model.forward_segment(
            segment_inputs[None], recurrent_state, protocol.segment_options
        )
        losses.append(model.losses(outputs[0], segment_targets).float())
    return torch.cat(losses)


def windows_at_once(model: LanguageModel, protocol: ScoringProtocol) -> int:
    """Return the batch size. Stride 1 takes logits at few positions, so a narrow model can exceed `streams`."""
    if protocol.segment > 1:
        return protocol.streams
    return grown_batch_size(protocol.streams, protocol.length, model.config.width)


def _losses_in_windows(
    model: LanguageModel,
    inputs: Tensor,
    targets: Tensor,
    target_indices: Tensor,
    protocol: ScoringProtocol,
    map_batches: MapFunction,
) -> np.ndarray:
    """Compute each window from scratch and score its last `stride` tokens. Windows that score no target are skipped."""
    stride = protocol.segment
    window_ends = ((target_indices // stride + 1) * stride).clamp(max=len(inputs)).unique()
    # The windows at the start of the stream are shorter than the rest, so each of them is a batch by itself.
    num_short = int((window_ends < protocol.length).sum())
    batches = [*window_ends[:num_short].split(1), *window_ends[num_short:].split(windows_at_once(model, protocol))]

    def score_windows(ends: Tensor) -> tuple[list[int], list[float]]:
        window_length = min(protocol.length, int(ends[0]))
        positions = ends[:, None] + torch.arange(-window_length, 0, device=inputs.device)
        states, _ = model.forward_segment(inputs[positions], [], protocol.segment_options)
        last_positions = positions[:, -stride:]
        # The final window may advance by less than the stride, and must not score a token a second time.
        is_new = last_positions >= (ends[:, None] - 1) // stride * stride
        window_losses = _batch_losses(model, states, targets[last_positions])
        return last_positions[is_new].tolist(), window_losses[is_new].float().tolist()

    losses = np.full(len(inputs), np.nan, np.float32)
    for scored_positions, window_losses in map_batches(score_windows, [ends for ends in batches if len(ends)]):
        losses[scored_positions] = window_losses
    return losses
