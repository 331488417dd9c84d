"""Score an encoder on gaps in running text.

The text is read in the windows of pretraining, as `text SEP CLS`. Each window's first half goes into the memory, if the
model has one, and a gap lies in the second half. The first half never sees the second, so no gap changes the memory.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pipeline.config import registry
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import ModelConfig, PretrainConfig, Slice
from pipeline.config.window import reuse_length
from pipeline.data.corpora.held_out import read_held_out
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.evaluation.baselines.bigram import text_read
from pipeline.evaluation.baselines.two_sided import TwoSidedBigram
from pipeline.evaluation.inference.scoring import BATCH_TOKENS
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.evaluation.running_cloze.gaps import CLOSING_TOKENS, gaps_by_window, hidden_tokens, window_starts
from pipeline.evaluation.slices.tokens import slice_totals
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.attention_inputs import Memory
from pipeline.models.encoder import Encoder, EncoderInput
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device

GPU_BATCH_TOKENS = 16384


class Query(NamedTuple):
    """Asks for the first token of `hidden`. All positions are those of the stream."""

    window_start: int
    hidden: range
    memory: Memory


def running_cloze(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    slices: list[Slice],
    threads: int,
    pretrained: Path,
    data: Path,
    tokens: Path,
    seed: int,
) -> None:
    """Write totals.parquet, with a line for each slice, by its index, and each excerpt."""
    network = load_model(model, pretrained / "model.safetensors").to(prepare_device(context, threads)).eval()
    tokenizer, record = Tokenizer(pretrained / "tokenizer"), Pretrained.read(pretrained)
    config, training_text = record.pretrain, TokenStore(tokens, "train")
    assert isinstance(network, Encoder) and config
    excerpts = read_held_out(data / "test.parquet")
    valid, test = TextStream.of(tokenizer, read_held_out(data / "valid.parquet")), TextStream.of(tokenizer, excerpts)
    bigram = TwoSidedBigram(text_read(training_text, record, seed), len(training_text.counts), valid)
    text_length, reuse = config.length - CLOSING_TOKENS, reuse_length(config)
    gaps_of_slices = [list(gaps_by_window(chosen, test, valid, text_length, reuse)) for chosen in slices]

    # All slices share one pass over the text, since each window's memory needs that of the window before.
    windows = list(zip(*gaps_of_slices, strict=True))
    losses = gap_losses(network, config, test, [list(chain(*window)) for window in windows], context.send)
    slice_of_token = np.array([index for window in windows for index, gaps in enumerate(window) for _ in chain(*gaps)])

    totals = []
    for index, (chosen, gaps) in enumerate(zip(slices, gaps_of_slices, strict=True)):
        positions, sees_next = hidden_tokens(gaps, window_starts(test, text_length, reuse), text_length)
        groups = test.groups[np.searchsorted(test.scored, positions)]
        of_bigram = bigram.losses(test.tokens, positions, sees_next)
        table = slice_totals(chosen, groups, losses[slice_of_token == index], of_bigram, len(excerpts))
        totals.append(table.assign(slice=index))
    pd.concat(totals).to_parquet(folder / "totals.parquet", index=False)


@torch.no_grad()
def gap_losses(
    model: Encoder,
    config: PretrainConfig,
    test: TextStream,
    gaps: list[list[range]],
    send: Callable[[ProgressUpdate], None] = lambda update: None,
) -> np.ndarray:
    """Return the loss of every token of each window's gaps. A gap is filled from the left, with its rest hidden."""
    stream = torch.as_tensor(test.tokens, device=model.device)
    starts = window_starts(test, config.length - CLOSING_TOKENS, reuse_length(config))
    memories = _memories(model, stream, starts, reuse_length(config))
    queries = (
        Query(start, range(position, gap.stop), memory)
        for start, memory, of_window in zip(starts, memories, gaps, strict=True)
        for gap in of_window
        for position in gap
    )
    num_queries = sum(len(gap) for of_window in gaps for gap in of_window)
    batch_tokens = GPU_BATCH_TOKENS if stream.is_cuda else BATCH_TOKENS
    losses: list[float] = []
    while batch := list(islice(queries, max(1, batch_tokens // config.length))):
        losses += _score(model, config, stream, batch)
        send(ProgressUpdate(len(losses), num_queries))
    return np.array(losses)


def _memories(model: Encoder, stream: Tensor, starts: Iterable[int], reuse: int) -> Iterator[Memory]:
    """Yield the memory of each window. As in training, the first is all zeros."""
    memory = Memory()
    if model.config.memory:
        memory = [model.output_bias.new_zeros(1, model.config.memory, model.state_width)] * len(model.layers)
    one_state = stream.new_zeros(1, 1)  # The last layer's output is not needed.
    for start in starts:
        yield memory
        if memory:
            first_half = EncoderInput(stream[None, start : start + reuse], reuse=reuse)
            _, memory = model.encode(first_half, content=one_state, memory=memory)


def _score(model: Encoder, config: PretrainConfig, stream: Tensor, queries: list[Query]) -> list[float]:
    starts = stream.new_tensor([[query.window_start] for query in queries])
    firsts = stream.new_tensor([[query.hidden.start] for query in queries])
    stops = stream.new_tensor([[query.hidden.stop] for query in queries])
    positions = starts + torch.arange(config.length, device=stream.device)  # [B, T]
    closing = stream.new_tensor([model.specials.sep, model.specials.cls]).expand(len(queries), -1)
    tokens = torch.cat([stream[positions[:, :-CLOSING_TOKENS]], closing], 1)
    lengths = stream.new_full([len(queries)], config.length)
    is_hidden = (positions >= firsts) & (positions < stops)
    memory = [torch.cat(layer) for layer in zip(*(query.memory for query in queries), strict=True)]
    objective = registry.objective(config.objective)
    states = objective.predict_gap(model, tokens, lengths, is_hidden, reuse_length(config), memory)
    return model.losses(states, stream[firsts[:, 0]]).tolist()
