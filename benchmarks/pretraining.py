"""Steps of the real pretraining job, data included, against transformers in a bare loop with its batches made."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch
import torch.nn.functional as F
import transformers

from benchmarks.shapes import Shape, peer_config, prepared
from benchmarks.turns import UNTIMED, Race, Setup
from pipeline.config.settings import Compute, Pretrain
from pipeline.config.window import SPECIALS, Specials, reused
from pipeline.data.tokenizer import Tokenizer
from pipeline.data.tokens import TokenStore
from pipeline.objectives.base import Batch, build_objective
from pipeline.training.devices import mixed_precision
from pipeline.training.jobs import Context, Update
from pipeline.training.pretrain import pretrain
from pipeline.training.recorder import REPORTS

FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "xlnet": ("XLNetLMHeadModel", {"objective": "permutation"}),
    "txl": ("XLNetLMHeadModel", {"objective": "segments"}),
    "gpt2": ("GPT2LMHeadModel", {"objective": "causal"}),
    "bert": ("BertForMaskedLM", {"objective": "masked", "k": 6.67, "span": 1, "bidirectional": False}),
}
STEPS_ON_GPU = 6  # of a turn, so that the host can work ahead as it does in a run


class Over(Exception):
    """The last turn has been taken."""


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


def _peer_turns(found: Race, family: str, shape: Shape, config: Pretrain, tokens: Path) -> Iterator[None]:
    side, steps, store = found.peer, config.steps // REPORTS, TokenStore(tokens, "train")
    objective, size = build_objective(store, config, 1), len(store.counts)
    settings = peer_config(shape.model(family), size + SPECIALS * (family in ("xlnet", "bert")), shape.peer_gelu)
    if family == "xlnet":
        settings.reuse_len, settings.bi_data = reused(config), True
    model = getattr(transformers, FAMILIES[family][0])(settings).to(side.device).train()
    if found.setup.compiled:
        model.compile(dynamic=False)
    optimiser = torch.optim.AdamW(model.parameters(), config.lr, fused=True)
    memory: dict[str, Any] = {"use_mems": True} if family in ("xlnet", "txl") else {}
    if memory:  # full from the first step
        empty = torch.zeros(settings.mem_len, config.batch, shape.width, device=side.device)
        memory["mems"] = [empty] * shape.layers

    def step(inputs: Batch) -> None:
        optimiser.zero_grad()
        with mixed_precision(side.device, Compute()):
            output = model(**inputs, **memory)
        output.loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config.clip, foreach=True)
        optimiser.step()
        if memory:
            memory["mems"] = output.mems

    for first in range(0, config.steps, steps):
        batches = [_inputs(family, objective.batch(first + n), Specials.after(size)) for n in range(steps)]
        batches = [{name: tensor.to(side.device) for name, tensor in batch.items()} for batch in batches]
        with side.turn():
            for batch in batches:
                step(batch)
        yield


def race(setup: Setup, scratch: Path, family: str, shape: Shape) -> Race:
    """The peer takes its turn while the job reports."""
    folder, (peer, options) = prepared(scratch, shape.pieces), FAMILIES[family]
    steps = 1 if setup.device.type == "cpu" else STEPS_ON_GPU
    config = Pretrain(steps=REPORTS * steps, batch=shape.batch, length=shape.length, snapshots=1, valid_batches=1)
    config = config.model_copy(update=options | {"lr": 2.5e-4})
    found = Race(setup, peer, steps * config.batch * config.length, {"pieces": Tokenizer(folder / "tokenizer").size})
    peer_turns = _peer_turns(found, family, shape, config, folder / "tokens")

    def between(update: Update) -> None:
        if "loss" in update.metrics:
            found.ours.stop()
            next(peer_turns)
        if found.peer.turns == UNTIMED + setup.turns:
            raise Over
        found.ours.start()

    with suppress(Over):
        pretrain(
            Path(mkdtemp(dir=scratch)),
            Context(Compute(device=setup.device.type, compile=setup.compiled, checkpoint_seconds=1e9), send=between),
            model=shape.model(family),
            config=config,
            seed=1,
            threads=setup.threads,
            tokenizer=folder / "tokenizer",
            tokens=folder / "tokens",
        )
    for side in (found.ours, found.peer):
        side.activation_bytes //= steps
    return found
