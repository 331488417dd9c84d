"""The cloze set: the same gaps in the same held-out passages for every row, with no fine-tuning and no memory.

Pretraining losses of different objectives or K cannot be compared. Here each objective gives the probability of a
gap's tokens one by one, from the left: it is shown all that is outside the gap, and the gap's earlier tokens.
"""

from pathlib import Path
from random import Random

import pandas as pd
import torch

from pipeline.common.hashing import derive_seed
from pipeline.config import registry
from pipeline.config.settings import Model
from pipeline.data.examples import Example, read_examples
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.classifier import transferred
from pipeline.evaluation.inputs import pad
from pipeline.evaluation.predictions import prediction_table
from pipeline.evaluation.scoring import BATCH_TOKENS
from pipeline.models.encoder import Encoder
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context

GAPS = 3  # in each passage, one at a time
LENGTHS = {"token": (1, 1), "span": (2, 5)}


def cloze(
    folder: Path,
    context: Context,
    *,
    model: Model,
    objective: str,
    transfer: str | int,
    length: int,
    seed: int,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    device, tokenizer = prepare_device(context, threads, ragged=model), Tokenizer(pretrained / "tokenizer")
    network = transferred(load_model(model, pretrained / "model.safetensors"), transfer, seed).to(device).eval()
    assert isinstance(network, Encoder)
    examples = read_examples(data / "test.parquet")
    texts = [tokenizer.encode_words(example.first) for example in examples]
    asked = [
        (n, text[: length - 2], place, gap.stop)
        for n, (example, text) in enumerate(zip(examples, texts, strict=True))
        for gap in gaps_of(example, min(len(text), length - 2))
        for place in gap
    ]
    rows = max(1, BATCH_TOKENS // length)
    scored = [
        line
        for first in range(0, len(asked), rows)
        for line in score_gaps(network, objective, [each[1:] for each in asked[first : first + rows]])
    ]
    passages = pd.DataFrame(scored, columns=["loss", "guess"]).groupby([n for n, *_ in asked])
    table = prediction_table(examples, passages.guess.first().tolist())
    table = table.assign(loss=passages.loss.mean(), truncated=[len(text) > length - 2 for text in texts])
    table.to_parquet(folder / "predictions.parquet", index=False)


def gaps_of(example: Example, tokens: int) -> list[range]:
    """They follow from the passage alone, and may start at any token."""
    rng = Random(derive_seed("gaps", example.first))
    sizes = [min(tokens, rng.randint(*LENGTHS[example.subset])) for _ in range(GAPS)]
    return [range(start := rng.randint(0, tokens - size), start + size) for size in sizes]


@torch.no_grad()
def score_gaps(model: Encoder, objective: str, asked: list[tuple[list[int], int, int]]) -> list[tuple[float, int]]:
    """For each (text, start, end): the nats of the token at `start` with [start, end) hidden, and the best guess."""
    tokens, lengths = pad([[*text, model.specials.sep, model.specials.cls] for text, *_ in asked], model.device)
    start, end = tokens.new_tensor([gap for _, *gap in asked]).T[..., None]
    place = torch.arange(tokens.size(1), device=tokens.device)
    states = registry.objective(objective).guess(model, tokens, lengths, (place >= start) & (place < end))
    losses = -model.logits(states).log_softmax(-1)
    return list(zip(losses.gather(1, tokens.gather(1, start))[:, 0].tolist(), losses.argmin(1).tolist(), strict=True))
