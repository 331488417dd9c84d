"""Score held-out text at several attention lengths, and keep each token's loss."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.common.files import write_json
from pipeline.config.settings import ModelConfig, ScoringConfig
from pipeline.data.corpora.held_out import read_held_out
from pipeline.data.tokenizers.tokenizer import Tokenizer
from pipeline.evaluation.baselines import BIGRAM
from pipeline.evaluation.baselines.bigram import bigram_losses
from pipeline.evaluation.inference.nested_windows import losses_by_protocol
from pipeline.evaluation.inference.resuming import ResumingMap
from pipeline.evaluation.inference.text_stream import TextStream
from pipeline.evaluation.inference.token_losses import loss_table, protocol_for, totals_by_excerpt, window_protocol
from pipeline.jobs.store import JobContext, ProgressUpdate
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device


def perplexity(
    folder: Path,
    context: JobContext,
    *,
    model: ModelConfig,
    scoring: ScoringConfig,
    lengths: list[int],
    exact: bool,
    threads: int,
    pretrained: Path,
    data: Path,
    tokens: Path | None = None,
    seed: int = 0,
) -> None:
    """Write each test token's loss (losses.parquet), each excerpt's totals (totals.parquet) and scoring.json.

    With `exact`, only the test split is scored, and every token is predicted from a window of exactly the given length,
    never from a memory. The relative effective context length (RECL) needs that.
    Given the `tokens` and the `seed` of pretraining, the test split's totals also hold the bigram baseline's.
    """
    network = load_model(model, pretrained / "model.safetensors").to(prepare_device(context, threads))
    tokenizer = Tokenizer(pretrained / "tokenizer")
    if exact:
        split_names = ["test"]
        protocols = [window_protocol(length, scoring, stride=1) for length in lengths]
    else:
        split_names = ["valid", "test"]
        protocols = [protocol_for(model, length, scoring) for length in lengths]
    splits = {split: read_held_out(data / f"{split}.parquet") for split in split_names}

    map_batches = ResumingMap(folder, context, reports_progress=False)
    texts = {split: TextStream.of(tokenizer, excerpts) for split, excerpts in splits.items()}
    scorings = {
        split: losses_by_protocol(network, text.tokens, text.scored, protocols, map_batches)
        for split, text in texts.items()
    }
    totals = []
    test_losses: dict[str, pd.Series] = {}
    for done, protocol in enumerate(protocols):
        context.send(ProgressUpdate(done, len(protocols)))
        for split, excerpts in splits.items():
            losses = loss_table(texts[split], next(scorings[split]), protocol)
            totals.append(totals_by_excerpt(losses, excerpts).assign(split=split, length=protocol.length))
            if split == "test":
                test_losses["group"] = losses.group
                test_losses[str(protocol.length)] = losses.loss
    pd.DataFrame(test_losses).to_parquet(folder / "losses.parquet", index=False)
    table = pd.concat(totals)
    if tokens:
        valid, test = texts["valid"], texts["test"]
        of_bigram = bigram_losses(pretrained, tokens, seed, valid, test)
        by_excerpt = np.bincount(test.groups, of_bigram, minlength=len(splits["test"]))
        table[BIGRAM] = table.group.map(pd.Series(by_excerpt)).where(table.split == "test")
    table.to_parquet(folder / "totals.parquet", index=False)
    summary = {
        "protocols": [asdict(protocol) for protocol in protocols],
        "unknown": sum(tokenizer.count_unknown(excerpt.text) for excerpt in splits["test"]),
        "simplified": any(tokenizer.is_lossy_on(excerpt.text) for excerpt in splits["test"]),
    }
    write_json(folder / "scoring.json", summary)
