"""Read a Transformer-XL in the weight layout of its authors' PyTorch code (kimiyoung/transformer-xl)."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from pipeline.common.errors import UserError
from pipeline.config.registry import ABSOLUTE
from pipeline.config.settings import Adaptive, Model
from pipeline.models.span import Reach
from pipeline.models.txl import TransformerXL

SCHEMES = ("relative", "shaw", "vaswani", "al-rfou")  # by `attn_type`
IN_A_LAYER = {
    "attention.out": "dec_attn.o_net",
    "attention.positions.w_r": "dec_attn.r_net",
    "attention_norm": "dec_attn.layer_norm",
    "up": "pos_ff.CoreNet.0",
    "down": "pos_ff.CoreNet.3",
    "feed_forward_norm": "pos_ff.layer_norm",
}
Weights = Mapping[str, Tensor]


def import_transformer_xl(config: Mapping[str, Any], weights: Weights) -> tuple[TransformerXL, Reach]:
    """The model, and the way that `config` reads text. `config` holds the arguments of the authors' constructor."""
    try:
        settings = _settings(config, weights)
        model = TransformerXL(settings, config["n_token"])
        theirs = dict(_vocabulary(model, weights)) | dict(_layers(settings, weights))
    except KeyError as error:
        raise UserError(f"This is not a whole Transformer-XL in its authors' layout: {error} is missing.") from None
    for name, tensor in model.state_dict().items():
        if name not in theirs or theirs[name].shape != tensor.shape:
            raise UserError(f"The weights do not fit their settings: {name} should be {list(tensor.shape)}.")
        tensor.copy_(theirs[name])

    clamp = config.get("clamp_len", -1)
    if clamp <= 0 or settings.positions == "al-rfou":
        clamp = None
    elif settings.positions == "shaw":  # their code keeps `clamp_len` rows, from distance 0
        clamp -= 1
    return model.eval(), Reach(settings.memory, config.get("same_length", False), clamp, config.get("ext_len", 0))


def _settings(config: Mapping[str, Any], weights: Weights) -> Model:
    positions, memory = SCHEMES[config.get("attn_type", 0)], config.get("eval_mem_len", config["mem_len"])
    pre_norm, cutoffs = config.get("pre_lnorm", False), list(config.get("cutoffs", []))
    if positions in ABSOLUTE and (memory or pre_norm):
        raise UserError(
            "With absolute positions, the authors' code adds positions to the memory a second time, and its "
            "pre_lnorm leaves the queries out. Such a model is not in the paper, and cannot be read."
        )
    return Model(
        family="txl",
        layers=config["n_layer"],
        width=config["d_model"],
        heads=config["n_head"],
        head_width=config["d_head"],
        inner=config["d_inner"],
        context=weights["r_emb"].size(1) if "r_emb" in weights else config["tgt_len"] + memory,
        dropout=0.0,
        pre_norm=pre_norm,
        positions=positions,
        memory=memory,
        adaptive=Adaptive(
            cutoffs=cutoffs,
            shrink=config.get("div_val", 1),
            width=config.get("d_embed"),
            tie_tables=config.get("tie_weight", True),
            tie_projections=_projections_are_tied(config, weights),
        ),
    )


def _projections_are_tied(config: Mapping[str, Any], weights: Weights) -> bool:
    """Judged by the weights: their `tie_projs` may be short, or tie only some of the bins."""
    bins = range(1, len(config.get("cutoffs", [])) + 1)
    pairs = [(f"crit.out_projs.{n}", f"word_emb.emb_projs.{n * (config.get('div_val', 1) > 1)}") for n in bins]
    return all(torch.equal(weights[out], weights[into]) for out, into in pairs if out in weights)


def _vocabulary(model: TransformerXL, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    one_table = model.config.adaptive.shrink == 1  # there the bins are slices of it
    for n, each in enumerate([model.words.head, *model.words.tails]):
        ours = f"words.later.{n - 1}" if n else "words.head"
        table, rows = (0, slice(each.first, each.end)) if one_table else (n, slice(None))
        yield f"{ours}.embedding.weight", weights[f"word_emb.emb_layers.{table}.weight"][rows]
        yield f"{ours}.bias", weights[f"crit.out_layers.{table}.bias"][rows]
        if each.output is not None:
            yield f"{ours}.output", weights[f"crit.out_layers.{table}.weight"][rows]
        if each.in_projection is not None:
            yield f"{ours}.in_projection", weights[f"word_emb.emb_projs.{table}"]
        if each.out_projection is not None:
            yield f"{ours}.out_projection", weights[f"crit.out_projs.{n}"]
    if model.words.tails:  # theirs count the later bins from the end
        yield "words.clusters.weight", weights["crit.cluster_weight"].flip(0)
        yield "words.clusters.bias", weights["crit.cluster_bias"].flip(0)


def _layers(settings: Model, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    for n in range(settings.layers):
        layer = f"layers.{n}"
        for ours, theirs in IN_A_LAYER.items():
            for kind in ("weight", "bias"):
                if f"{layer}.{theirs}.{kind}" in weights:
                    yield f"{layer}.{ours}.{kind}", weights[f"{layer}.{theirs}.{kind}"]
        parts = ["qkv"] if settings.positions in ("relative", "shaw") else ["q", "kv"]
        yield f"{layer}.attention.qkv.weight", torch.cat([weights[f"{layer}.dec_attn.{p}_net.weight"] for p in parts])

        scheme = f"{layer}.attention.positions"  # their tables end with distance 0, and ours start with it
        if settings.positions == "relative":
            for ours, theirs in (("u", "r_w_bias"), ("v", "r_r_bias")):  # shared by the layers, unless untied
                own = f"{layer}.dec_attn.{theirs}"
                yield f"{scheme}.{ours}", weights[own if own in weights else theirs][:, None]
        elif settings.positions == "shaw":
            yield f"{scheme}.u", weights["r_w_bias"][n][:, None]
            yield f"{scheme}.a", weights["r_emb"][n].flip(0)
            yield f"{scheme}.b", weights["r_bias"][n].flip(0)
        elif settings.positions == "al-rfou":
            yield f"{scheme}.table", weights["r_emb"][n].flip(0).flatten(1)
