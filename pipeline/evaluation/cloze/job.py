"""Score an encoder on the cloze set: gaps in held-out passages, with no fine-tuning and no memory.

The pretraining losses of different objectives, or of different K, cannot be compared. Here every model gets the same
gaps, and predicts a gap's tokens one by one from the left. It sees the text outside the gap, and the gap's earlier
tokens.
"""

from pathlib import Path
from random import Random
from typing import NamedTuple

import pandas as pd
import torch

from pipeline.common.hashing import derive_seed
from pipeline.config import registry
from pipeline.config.settings import ModelConfig
from pipeline.data.tasks.examples import Example, read_examples
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.finetuning.classifier import transfer_weights
from pipeline.evaluation.inference.batching import chunks, grown_batch_size, pad_sequences
from pipeline.evaluation.inference.predictions import prediction_table
from pipeline.evaluation.inference.scoring import BATCH_TOKENS
from pipeline.jobs.store import JobContext
from pipeline.models.encoder import Encoder
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device

GAPS_PER_PASSAGE = 3  # They are hidden one at a time.
# The least and the most tokens of a gap, by the example's subset.
GAP_LENGTHS = {"token": (1, 1), "span": (2, 5)}


class GapQuery(NamedTuple):
    """Asks for the token at `start`, while the positions from `start` up to but not including `end` are hidden."""

    tokens: list[int]
    start: int
    end: int


def cloze(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    objective: str,
    transfer: str | int,
    length: int,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    """Write predictions.parquet, with each passage's mean loss over the tokens of its gaps."""
    device = prepare_device(context, threads, varying_shapes=model, length=length)
    tokenizer = Tokenizer(pretrained / "tokenizer")
    network = transfer_weights(load_model(model, pretrained / "model.safetensors"), transfer, seed).to(device).eval()
    assert isinstance(network, Encoder)
    examples = read_examples(data / "test.parquet")
    passages = [tokenizer.encode_words(example.first) for example in examples]
    max_tokens = length - 2  # SEP and CLS take two positions.

    queries = []
    passage_of_query = []
    for index in sorted(range(len(passages)), key=lambda index: len(passages[index])):  # which saves padding
        tokens = passages[index][:max_tokens]
        for gap in sample_gaps(examples[index], len(tokens)):
            queries += [GapQuery(tokens, position, gap.stop) for position in gap]
            passage_of_query += [index] * len(gap)
    results = []
    batch_size = grown_batch_size(max(1, BATCH_TOKENS // length), length, model.width)
    for batch in chunks(queries, batch_size):
        results += score_gaps(network, objective, batch)

    by_passage = pd.DataFrame(results, columns=["loss", "prediction"]).groupby(passage_of_query)
    table = prediction_table(examples, by_passage.prediction.first().tolist())
    table = table.assign(loss=by_passage.loss.mean(), truncated=[len(passage) > max_tokens for passage in passages])
    table.to_parquet(folder / "predictions.parquet", index=False)


def sample_gaps(example: Example, tokens: int) -> list[range]:
    """Return the gaps of a passage of `tokens` tokens. They are seeded by its text, and may start at any token."""
    rng = Random(derive_seed("gaps", example.first))
    gap_lengths = [min(tokens, rng.randint(*GAP_LENGTHS[example.subset])) for _ in range(GAPS_PER_PASSAGE)]
    starts = [rng.randint(0, tokens - gap_length) for gap_length in gap_lengths]
    return [range(start, start + gap_length) for start, gap_length in zip(starts, gap_lengths, strict=True)]


@torch.no_grad()
def score_gaps(model: Encoder, objective: str, queries: list[GapQuery]) -> list[tuple[float, int]]:
    """Return for each query the loss in nats of the true token, and the token that the model finds likeliest."""
    sequences = [[*query.tokens, model.specials.sep, model.specials.cls] for query in queries]
    tokens, lengths = pad_sequences(sequences, model.device)
    starts = tokens.new_tensor([[query.start] for query in queries])
    ends = tokens.new_tensor([[query.end] for query in queries])
    positions = torch.arange(tokens.size(1), device=tokens.device)
    is_hidden = (positions >= starts) & (positions < ends)
    states = registry.objective(objective).predict_gap(model, tokens, lengths, is_hidden)
    losses = -model.logits(states).log_softmax(-1)  # [queries, vocabulary]
    target_losses = losses.gather(1, tokens.gather(1, starts))[:, 0]
    return list(zip(target_losses.tolist(), losses.argmin(1).tolist(), strict=True))
