"""Steps of the real pretraining job, data included, against transformers in a bare loop with its batches made."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch
import torch.nn.functional as F
import transformers

from benchmarks.shapes import Shape, peer_config, prepared
from benchmarks.turns import UNTIMED, Race, Setup, Side
from pipeline.config.settings import Compute, Pretrain
from pipeline.config.window import SPECIALS, Specials, reused
from pipeline.data.tokens import TokenStore
from pipeline.objectives.base import Batch, build_objective
from pipeline.training.devices import mixed_precision
from pipeline.training.jobs import Context, Update
from pipeline.training.pretrain import pretrain

FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "xlnet": ("XLNetLMHeadModel", {"objective": "permutation"}),
    "txl": ("XLNetLMHeadModel", {"objective": "segments"}),
    "gpt2": ("GPT2LMHeadModel", {"objective": "causal"}),
    "bert": ("BertForMaskedLM", {"objective": "masked", "k": 6.67, "span": 1, "bidirectional": False}),
}


def _inputs(family: str, batch: Batch, specials: Specials) -> Batch:
    tokens, targets = batch["tokens"].contiguous(), batch["targets"].contiguous()
    if family in ("gpt2", "txl"):
        return {"input_ids": tokens, "labels": tokens if family == "gpt2" else targets}  # GPT-2's class shifts them
    sep = tokens == specials.sep
    inputs = {"input_ids": tokens, "token_type_ids": (sep.cumsum(1) > sep).long()}
    if family == "bert":
        return inputs | {"labels": torch.full_like(tokens, -100).scatter(1, batch["places"], targets)}
    mapping, order = F.one_hot(batch["places"], tokens.size(1)).float(), batch["order"]
    hidden = (order[:, None] > order[..., None]) | torch.diag_embed(mapping.sum(1)).bool()
    return inputs | {"labels": targets, "target_mapping": mapping, "perm_mask": hidden.float()}


def _peer_steps(side: Side, family: str, shape: Shape, config: Pretrain, tokens: Path) -> Iterator[None]:
    store = TokenStore(tokens, "train")
    objective, size = build_objective(store, config, 1), len(store.counts)
    settings = peer_config(shape.model(family), size + SPECIALS * (family in ("xlnet", "bert")), shape.peer_gelu)
    if family == "xlnet":
        settings.reuse_len, settings.bi_data = reused(config), True
    model = getattr(transformers, FAMILIES[family][0])(settings).to(side.device).train()
    optimiser = torch.optim.AdamW(model.parameters(), config.lr, fused=True)
    memory: dict[str, Any] = {"use_mems": True} if family in ("xlnet", "txl") else {}
    if memory:  # full from the first step
        empty = torch.zeros(settings.mem_len, config.batch, shape.width, device=side.device)
        memory["mems"] = [empty] * shape.layers
    for step in range(config.steps):
        inputs = {k: v.to(side.device) for k, v in _inputs(family, objective.batch(step), Specials.after(size)).items()}
        with side.turn():
            optimiser.zero_grad()
            with mixed_precision(side.device, Compute()):
                output = model(**inputs, **memory)
            output.loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip, foreach=True)
            optimiser.step()
        if memory:
            memory["mems"] = output.mems
        del output
        yield


def race(setup: Setup, scratch: Path, family: str, shape: Shape) -> Race:
    """The job reports each of so few steps, and the peer takes its turn meanwhile."""
    folder, (peer, options) = prepared(scratch, shape.pieces), FAMILIES[family]
    config = Pretrain(steps=UNTIMED + setup.turns, batch=16, length=shape.length, snapshots=1, valid_batches=1)
    config = config.model_copy(update=options | {"lr": 2.5e-4})
    found = Race(setup, peer, config.batch * config.length)
    peer_steps = _peer_steps(found.peer, family, shape, config, folder / "tokens")

    def between(update: Update) -> None:
        if "loss" in update.metrics:
            found.ours.stop()
            next(peer_steps)
        if update.step < config.steps:
            found.ours.start()

    pretrain(
        Path(mkdtemp(dir=scratch)),
        Context(Compute(device=setup.device.type, checkpoint_seconds=1e9), send=between),
        model=shape.model(family),
        config=config,
        seed=1,
        threads=setup.threads,
        tokenizer=folder / "tokenizer",
        tokens=folder / "tokens",
    )
    return found
