"""Read a Transformer-XL in the weight layout of its authors' PyTorch code (kimiyoung/transformer-xl)."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from pipeline.common.errors import UserError
from pipeline.config.registry import ABSOLUTE_POSITIONS
from pipeline.config.settings import AdaptiveConfig, ModelConfig
from pipeline.models.attention_inputs import SegmentOptions
from pipeline.models.txl.model import TransformerXL

POSITIONS_BY_ATTN_TYPE = ("relative", "shaw", "vaswani", "al-rfou")
# Our name for each module of a layer, and the authors' name for it.
LAYER_MODULE_NAMES = {
    "attention.out": "dec_attn.o_net",
    "attention.positions.w_r": "dec_attn.r_net",
    "attention_norm": "dec_attn.layer_norm",
    "up": "pos_ff.CoreNet.0",
    "down": "pos_ff.CoreNet.3",
    "feed_forward_norm": "pos_ff.layer_norm",
}
Weights = Mapping[str, Tensor]


def import_transformer_xl(config: Mapping[str, Any], weights: Weights) -> tuple[TransformerXL, SegmentOptions]:
    """Return the model, and the options with which the authors' code would evaluate it.

    `config` holds the arguments of the authors' constructor, and `weights` is their state dict.
    """
    try:
        model_config = _model_config(config, weights)
        model = TransformerXL(model_config, config["n_token"])
        converted = dict(_embedding_and_softmax_weights(model, weights)) | dict(_layer_weights(model_config, weights))
    except KeyError as error:
        raise UserError(f"This is not a whole Transformer-XL in its authors' layout: {error} is missing.") from None
    for name, tensor in model.state_dict().items():
        if name not in converted or converted[name].shape != tensor.shape:
            raise UserError(f"The weights do not fit their settings: {name} should be {list(tensor.shape)}.")
        tensor.copy_(converted[name])

    clamp = config.get("clamp_len", -1)
    if clamp <= 0 or model_config.positions == "al-rfou":
        clamp = None
    elif model_config.positions == "shaw":  # the authors' code keeps `clamp_len` rows, starting at distance 0
        clamp -= 1
    options = SegmentOptions(
        memory=model_config.memory,
        same_length=config.get("same_length", False),
        clamp=clamp,
        ext_len=config.get("ext_len", 0),
    )
    return model.eval(), options


def _model_config(config: Mapping[str, Any], weights: Weights) -> ModelConfig:
    """Translate the arguments of the authors' constructor into our settings."""
    positions = POSITIONS_BY_ATTN_TYPE[config.get("attn_type", 0)]
    memory = config.get("eval_mem_len", config["mem_len"])
    pre_norm = config.get("pre_lnorm", False)
    if positions in ABSOLUTE_POSITIONS and (memory or pre_norm):
        raise UserError(
            "With absolute positions, the authors' code adds positions to the memory a second time, and its "
            "pre_lnorm leaves the queries out. Such a model is not in the paper, and cannot be read."
        )
    return ModelConfig(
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
        adaptive=AdaptiveConfig(
            cutoffs=list(config.get("cutoffs", [])),
            shrink=config.get("div_val", 1),
            width=config.get("d_embed"),
            tie_tables=config.get("tie_weight", True),
            tie_projections=_projections_are_tied(config, weights),
        ),
    )


def _projections_are_tied(config: Mapping[str, Any], weights: Weights) -> bool:
    """Return whether every tail's output projection equals its input projection.

    The weights decide, because the authors' `tie_projs` may be too short, or may tie only some of the bins.
    """
    has_projection_per_bin = config.get("div_val", 1) > 1
    for index in range(1, len(config.get("cutoffs", [])) + 1):
        output_name = f"crit.out_projs.{index}"
        input_name = f"word_emb.emb_projs.{index if has_projection_per_bin else 0}"
        if output_name in weights and not torch.equal(weights[output_name], weights[input_name]):
            return False
    return True


def _embedding_and_softmax_weights(model: TransformerXL, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors of the adaptive embeddings and softmax, under our names."""
    has_one_table = model.config.adaptive.shrink == 1  # the authors' code then treats the bins as slices of one table
    for index, token_bin in enumerate([model.words.head, *model.words.tails]):
        prefix = f"words.later.{index - 1}" if index else "words.head"
        table = 0 if has_one_table else index
        rows = slice(token_bin.first, token_bin.end) if has_one_table else slice(None)
        yield f"{prefix}.embedding.weight", weights[f"word_emb.emb_layers.{table}.weight"][rows]
        yield f"{prefix}.bias", weights[f"crit.out_layers.{table}.bias"][rows]
        if token_bin.output is not None:
            yield f"{prefix}.output", weights[f"crit.out_layers.{table}.weight"][rows]
        if token_bin.in_projection is not None:
            yield f"{prefix}.in_projection", weights[f"word_emb.emb_projs.{table}"]
        if token_bin.out_projection is not None:
            yield f"{prefix}.out_projection", weights[f"crit.out_projs.{index}"]
    if model.words.tails:  # the authors' code numbers the tails from the end
        yield "words.clusters.weight", weights["crit.cluster_weight"].flip(0)
        yield "words.clusters.bias", weights["crit.cluster_bias"].flip(0)


def _layer_weights(model_config: ModelConfig, weights: Weights) -> Iterator[tuple[str, Tensor]]:
    """Yield the tensors of the Transformer blocks, under our names."""
    for index in range(model_config.layers):
        layer = f"layers.{index}"
        for our_name, authors_name in LAYER_MODULE_NAMES.items():
            for kind in ("weight", "bias"):
                if f"{layer}.{authors_name}.{kind}" in weights:
                    yield f"{layer}.{our_name}.{kind}", weights[f"{layer}.{authors_name}.{kind}"]
        projections = ["qkv_net"] if model_config.positions in ("relative", "shaw") else ["q_net", "kv_net"]
        qkv = torch.cat([weights[f"{layer}.dec_attn.{projection}.weight"] for projection in projections])
        yield f"{layer}.attention.qkv.weight", qkv

        # The authors' tables of positions end with distance 0, and ours start with it, so they are flipped.
        scheme = f"{layer}.attention.positions"
        if model_config.positions == "relative":
            for our_name, shared_name in (("u", "r_w_bias"), ("v", "r_r_bias")):
                per_layer_name = f"{layer}.dec_attn.{shared_name}"  # present only if the layers do not share u and v
                authors_name = per_layer_name if per_layer_name in weights else shared_name
                yield f"{scheme}.{our_name}", weights[authors_name][:, None]
        elif model_config.positions == "shaw":
            yield f"{scheme}.u", weights["r_w_bias"][index][:, None]
            yield f"{scheme}.a", weights["r_emb"][index].flip(0)
            yield f"{scheme}.b", weights["r_bias"][index].flip(0)
        elif model_config.positions == "al-rfou":
            yield f"{scheme}.table", weights["r_emb"][index].flip(0).flatten(1)
