"""Our models as transformers describes them: a config, and each tensor's name and shape."""

import re
from typing import Any

from torch import Tensor

from pipeline.common.errors import UserError, require
from pipeline.config.settings import Model

GPT = {
    r"^layers": "h",
    r"attention\.qkv": "attn.c_attn",
    r"attention\.out": "attn.c_proj",
    r"attention_norm": "ln_1",
    r"\.up\.": ".mlp.c_fc.",
    r"\.down\.": ".mlp.c_proj.",
    r"feed_forward_norm": "ln_2",
}
NAMES = {
    "gpt1": {r"^embedding": "tokens_embed", r"^positions": "positions_embed", **GPT, r"^": "transformer."},
    "gpt2": {r"^embedding": "wte", r"^positions": "wpe", r"^final_norm": "ln_f", **GPT, r"^": "transformer."},
    "bert": {
        r"^embedding": "bert.embeddings.word_embeddings",
        r"^positions": "bert.embeddings.position_embeddings",
        r"^types": "bert.embeddings.token_type_embeddings",
        r"^input_norm": "bert.embeddings.LayerNorm",
        r"^pooler\.0": "bert.pooler.dense",
        r"^next_sentence": "cls.seq_relationship",
        r"^transform\.0": "cls.predictions.transform.dense",
        r"^output_norm": "cls.predictions.transform.LayerNorm",
        r"^output_bias": "cls.predictions.bias",
        r"^layers": "bert.encoder.layer",
        r"attention\.out": "attention.output.dense",
        r"attention_norm": "attention.output.LayerNorm",
        r"\.up\.": ".intermediate.dense.",
        r"\.down\.": ".output.dense.",
        r"feed_forward_norm": "output.LayerNorm",
    },
    "xlnet": {
        r"^embedding": "transformer.word_embedding",
        r"^query": "transformer.mask_emb",
        r"^output_bias": "lm_loss.bias",
        r"^layers": "transformer.layer",
        r"attention\.qkv\.weight": "rel_attn.qkv",
        r"attention\.out\.weight": "rel_attn.o",
        r"attention\.positions\.w_r\.weight": "rel_attn.r",
        r"attention\.positions\.u": "rel_attn.r_w_bias",
        r"attention\.positions\.v": "rel_attn.r_r_bias",
        r"attention\.positions\.b": "rel_attn.r_s_bias",
        r"attention\.positions\.s": "rel_attn.seg_embed",
        r"attention_norm": "rel_attn.layer_norm",
        r"\.up\.": ".ff.layer_1.",
        r"\.down\.": ".ff.layer_2.",
        r"feed_forward_norm": "ff.layer_norm",
    },
}
TYPES = {"gpt1": "openai-gpt", "gpt2": "gpt2", "xlnet": "xlnet", "bert": "bert"}
CLASSES = {
    "gpt1": "OpenAIGPTLMHeadModel",
    "gpt2": "GPT2LMHeadModel",
    "xlnet": "XLNetLMHeadModel",
    "bert": "BertForPreTraining",
}
GPT_KEYS = {"layers": "n_layer", "width": "n_embd", "heads": "n_head", "context": "n_positions"}
GPT_KEYS |= {"dropout": "resid_pdrop", "attention_dropout": "attn_pdrop"}
KEYS = {
    "gpt1": GPT_KEYS,
    "gpt2": GPT_KEYS | {"inner": "n_inner"},
    "xlnet": {"layers": "n_layer", "width": "d_model", "heads": "n_head", "inner": "d_inner", "dropout": "dropout"},
    "bert": {
        "layers": "num_hidden_layers",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "inner": "intermediate_size",
        "context": "max_position_embeddings",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    },
}
# What a config may say, with transformers' default first. Any other value is another function than ours.
COMMON: dict[str, tuple[Any, ...]] = {"add_cross_attention": (False,), "tie_word_embeddings": (True,)}
ASSUMED = {
    "gpt1": COMMON | {"afn": ("gelu",), "layer_norm_epsilon": (1e-5,)},
    "gpt2": COMMON
    | {"activation_function": ("gelu_new", "gelu_pytorch_tanh"), "layer_norm_epsilon": (1e-5,)}
    | {"scale_attn_weights": (True,), "scale_attn_by_inverse_layer_idx": (False,)},
    # The released XLNet says "gelu" and was trained with the tanh form, which is ours.
    "xlnet": COMMON
    | {"ff_activation": ("gelu", "gelu_new"), "layer_norm_eps": (1e-12,), "attn_type": ("bi",)}
    | {"clamp_len": (-1,), "same_length": (False,)},
    "bert": COMMON
    | {"hidden_act": ("gelu",), "layer_norm_eps": (1e-12,), "position_embedding_type": ("absolute",)}
    | {"is_decoder": (False,)},
}


def views(config: Model, name: str, tensor: Tensor) -> dict[str, Tensor]:
    """One of our tensors as transformers has it. They are views, so writing to them loads it."""
    for ours, theirs in NAMES[config.family].items():
        name = re.sub(ours, theirs, name)
    if config.family == "xlnet":
        return _xlnet_views(name, tensor, config.heads)
    if "qkv" in name:
        parts = zip(("query", "key", "value"), tensor.chunk(3), strict=True)
        return {name.replace("qkv", f"self.{part}"): each for part, each in parts}
    return {name: tensor.T if ".c_" in name and tensor.dim() == 2 else tensor}  # a GPT's matrices are (in, out)


def other_way(key: str, tensor: Tensor) -> Tensor:
    """In either direction. For transformers' BERT, class 0 means that B follows A."""
    return tensor.flip(0) if "seq_relationship" in key else tensor


def _xlnet_views(name: str, tensor: Tensor, heads: int) -> dict[str, Tensor]:
    match name.rpartition(".")[2]:
        case "qkv":
            return {
                name[:-3] + key: t.T.unflatten(1, (heads, -1)) for key, t in zip("qkv", tensor.chunk(3), strict=True)
            }
        case "r":
            return {name: tensor.T.unflatten(1, (heads, -1))}
        case "o":
            return {name: tensor.unflatten(1, (heads, -1))}
        case "seg_embed":
            return {name: tensor.permute(2, 0, 1)}
        case "r_w_bias" | "r_r_bias" | "r_s_bias":
            return {name: tensor[:, 0]}
    return {} if name.startswith(("pooler", "next_sentence")) else {name: tensor}  # XLNetLMHeadModel has neither


def their_config(config: Model, vocabulary: int, end_of_text: int) -> dict[str, Any]:
    family = config.family
    require(
        family in TYPES, f"The family {family}", f"has no counterpart in transformers. These have: {', '.join(TYPES)}."
    )
    for key, foreign in (
        ("pre_norm", config.pre_norm and family != "gpt2"),
        ("head_width", config.head_width and config.head_width * config.heads != config.width),
        ("inner", family == "gpt1" and config.inner != 4 * config.width),
    ):
        require(not foreign, f"model.{key}", f"is {getattr(config, key)}, which {CLASSES[family]} cannot express.")
    values = config.model_dump()
    values["attention_dropout"] = config.dropout if config.attention_dropout is None else config.attention_dropout
    own = {key: values[ours] for ours, key in KEYS[family].items()}
    if family == "xlnet":
        own |= {"ff_activation": "gelu_new", "mem_len": config.memory or None, "use_mems_eval": False}
    elif family != "bert":
        own["embd_pdrop"] = config.dropout
    ids = {"bos_token_id": end_of_text, "eos_token_id": end_of_text, "pad_token_id": None}
    return {
        "model_type": TYPES[family],
        "architectures": [CLASSES[family]],
        "vocab_size": vocabulary,
        **ids,
        **own,
    }


def our_config(theirs: dict[str, Any], where: str) -> Model:
    family = {kind: name for name, kind in TYPES.items()}.get(theirs.get("model_type", ""))
    if not family:
        kinds = ", ".join(TYPES.values())
        raise UserError(f"{where} is of the type {theirs.get('model_type')!r}. Only these can be read: {kinds}.")
    for key, allowed in ASSUMED[family].items():
        value = theirs.get(key, allowed[0])
        require(value in allowed, f"{where}: {key}", f"is {value!r}, and only {allowed[0]!r} can be read.")
    shape = {ours: theirs[key] for ours, key in KEYS[family].items() if theirs.get(key) is not None}
    for ours in {"layers", "width", "heads", "context"} & KEYS[family].keys() - shape.keys():
        raise UserError(f"{where}: config.json lacks {KEYS[family][ours]}. Replace it with a whole copy.")
    return Model(**{"family": family, "inner": 4 * shape["width"]} | shape)
