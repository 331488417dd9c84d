"""Score held-out text at several lengths, and keep each token's loss."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from pipeline.common.errors import Diverged
from pipeline.common.files import write_json
from pipeline.config.settings import Model, Scoring
from pipeline.data.held_out import Excerpt, read_held_out
from pipeline.data.tokenizer import Tokenizer
from pipeline.evaluation.token_losses import Protocol, by_window, protocol_for, token_losses
from pipeline.models.base import LanguageModel
from pipeline.models.weights import load_model
from pipeline.training.devices import prepare_device
from pipeline.training.jobs import Context, Update


def score_excerpts(
    model: LanguageModel, tokenizer: Tokenizer, excerpts: list[Excerpt], protocol: Protocol
) -> pd.DataFrame:
    """A line for each token of the excerpts' texts: the excerpt's number, and the loss in nats.

    An end-of-text token opens each excerpt that continues no other. It is read but not scored.
    """
    stream: list[int] = []
    places = []
    for excerpt in excerpts:
        stream += [tokenizer.end_of_text] * (not excerpt.continues or not stream) + tokenizer.encode(excerpt.before)
        tokens = tokenizer.encode(excerpt.text)
        places.append(len(stream) + np.arange(len(tokens)))
        stream += tokens
    losses = token_losses(model, np.array(stream), np.concatenate(places), protocol)
    if not np.isfinite(losses).all():
        raise Diverged(f"a loss at length {protocol.length} is not a number. Lower pretrain.lr.")
    return pd.DataFrame({"group": np.repeat(np.arange(len(places)), list(map(len, places))), "loss": losses})


def totals(tokens: pd.DataFrame, excerpts: list[Excerpt]) -> pd.DataFrame:
    """For each excerpt, its loss and its size in every unit. Division comes last, in the report."""
    sums = tokens.astype({"loss": float}).groupby("group").loss.agg(nll="sum", tokens="size")
    sizes = {"words": [e.words for e in excerpts], "bytes": [e.bytes for e in excerpts]}
    return sums.reindex(range(len(excerpts)), fill_value=0).assign(**sizes).reset_index()


def perplexity(
    folder: Path,
    context: Context,
    *,
    model: Model,
    scoring: Scoring,
    lengths: list[int],
    exact: bool,
    threads: int,
    pretrained: Path,
    data: Path,
) -> None:
    """With `exact`, as RECL needs it: a test token is given exactly so many before it, and never a memory."""
    network = load_model(model, pretrained / "model.safetensors").to(prepare_device(context, threads))
    tokenizer = Tokenizer(pretrained / "tokenizer")
    splits = {split: read_held_out(data / f"{split}.parquet") for split in ["valid"] * (not exact) + ["test"]}
    protocols = [by_window(n, scoring, stride=1) if exact else protocol_for(model, n, scoring) for n in lengths]
    sums = []
    losses: dict[str, pd.Series] = {}
    for done, protocol in enumerate(protocols):
        context.send(Update(done, len(protocols)))
        for split, excerpts in splits.items():
            tokens = score_excerpts(network, tokenizer, excerpts, protocol)
            sums.append(totals(tokens, excerpts).assign(split=split, length=protocol.length))
        losses |= {"group": tokens.group, str(protocol.length): tokens.loss}  # of the test text, which came last
    pd.DataFrame(losses).to_parquet(folder / "losses.parquet", index=False)
    pd.concat(sums).to_parquet(folder / "totals.parquet", index=False)
    unknown = sum(tokenizer.unknown(excerpt.text) for excerpt in splits["test"])
    text = {"unknown": unknown, "simplified": any(tokenizer.simplifies(excerpt.text) for excerpt in splits["test"])}
    write_json(folder / "scoring.json", {"protocols": [asdict(each) for each in protocols]} | text)
