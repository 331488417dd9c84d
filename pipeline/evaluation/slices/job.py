"""Score a causal model on the slices of held-out text."""

from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.config import registry
from pipeline.config.pretrained import Pretrained
from pipeline.config.settings import ModelConfig, ScoringConfig, Slice
from pipeline.data.corpora.held_out import read_held_out
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.baselines.bigram import bigram_losses
from pipeline.evaluation.inference.resuming import ResumingMap
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.evaluation.inference.token_losses import ScoringProtocol, protocol_for, token_losses
from pipeline.evaluation.slices.base import ends_of
from pipeline.evaluation.slices.tokens import distances_to_last_copy, is_rare, is_within, slice_totals
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device


def score_slices(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    slices: list[Slice],
    scoring: ScoringConfig,
    threads: int,
    pretrained: Path,
    data: Path,
    tokens: Path,
    seed: int,
) -> None:
    """Write totals.parquet, with a line for each slice, by its index, and each excerpt."""
    network = load_model(model, pretrained / "model.safetensors").to(prepare_device(context, threads))
    tokenizer, segment = Tokenizer(pretrained / "tokenizer"), Pretrained.read(pretrained).segment_length
    excerpts = read_held_out(data / "test.parquet")
    valid, test = TextStream.of(tokenizer, read_held_out(data / "valid.parquet")), TextStream.of(tokenizer, excerpts)
    of_bigram = bigram_losses(pretrained, tokens, seed, valid, test)
    # With a whole last segment, every token keeps its position.
    stream = np.pad(test.tokens, (0, -(len(test.tokens) - 1) % segment), constant_values=tokenizer.end_of_text)

    map_batches = ResumingMap(folder, context, reports_progress=False)
    losses: dict[ScoringProtocol, np.ndarray] = {}  # Slices that are read alike share one pass.
    totals = []
    for index, chosen in enumerate(slices):
        context.send(ProgressUpdate(index, len(slices)))
        protocol = protocol_of(chosen, model, segment, scoring)
        if protocol not in losses:
            losses[protocol] = token_losses(network, stream, test.scored, protocol, map_batches)
        keep = is_in_slice(chosen, test, valid, segment)
        table = slice_totals(chosen, test.groups[keep], losses[protocol][keep], of_bigram[keep], len(excerpts))
        totals.append(table.assign(slice=index))
    pd.concat(totals).to_parquet(folder / "totals.parquet", index=False)


def protocol_of(chosen: Slice, model: ModelConfig, segment: int, scoring: ScoringConfig) -> ScoringProtocol:
    """Return how the text is read for a slice. `segment` is the length of a segment in training."""

    def windows(length: int, stride: int, clamp: int | None) -> ScoringProtocol:
        batch_size = max(1, scoring.streams * scoring.segment // length)
        return ScoringProtocol("window", length, stride, clamp=clamp, streams=batch_size)

    if chosen.context:
        least, most = ends_of(chosen.context)
        return windows(most, most - least + 1, scoring.clamp)
    if chosen.position and not model.memory:
        return windows(segment, segment, clamp=None)
    if chosen.position and registry.family(model.family).memory == "hidden states":
        return ScoringProtocol("memory", segment + model.memory, segment, model.memory, streams=scoring.streams)
    return protocol_for(model, chosen.length or segment + model.memory, scoring)


def is_in_slice(chosen: Slice, test: TextStream, valid: TextStream, segment: int) -> np.ndarray:
    """Return whether each scored token belongs to a slice."""
    keep = np.ones(len(test.scored), bool)
    if chosen.position:
        keep &= is_within((test.scored - 1) % segment + 1, chosen.position)
    if chosen.distance:
        keep &= is_rare(test.tokens[test.scored], valid, chosen.common)
        keep &= is_within(distances_to_last_copy(test.tokens)[test.scored], chosen.distance)
    return keep
